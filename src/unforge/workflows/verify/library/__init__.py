"""What answers a call that leaves the program: a model of libc, or a recorded stand-in."""
