"""The inputs of a trial: how they are made, varied, shrunk and shown."""
