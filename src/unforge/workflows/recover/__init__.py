"""Recovers C from machine code, and checks it against the original."""
