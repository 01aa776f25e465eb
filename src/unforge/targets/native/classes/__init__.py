"""C++ classes and their vtables, from run-time type information."""
