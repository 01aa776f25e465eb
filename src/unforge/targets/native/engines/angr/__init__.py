"""The built-in engine: angr, shown one function at a time."""
