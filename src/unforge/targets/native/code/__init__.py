"""Finding functions in machine code, and following their flow and references."""
