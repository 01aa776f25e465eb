"""From a candidate's text to code and types that fit into the original's image."""
