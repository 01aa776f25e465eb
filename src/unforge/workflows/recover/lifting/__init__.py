"""From machine code to a graph of values."""
