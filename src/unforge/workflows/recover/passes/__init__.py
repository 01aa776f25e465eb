"""From a graph of values to variables and structured statements."""
