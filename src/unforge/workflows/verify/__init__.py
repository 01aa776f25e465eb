"""Runs source and machine code side by side in an emulator, and compares what they do."""
