"""What the user has said about a program: names, types and comments."""
