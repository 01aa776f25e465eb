"""What every layer stands on: operations, errors, limits, settings and workers."""
