"""The emulated process in which both sides run."""
