"""Readers that each observe one kind of thing."""
