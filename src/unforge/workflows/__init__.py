"""Jobs that combine observations."""
