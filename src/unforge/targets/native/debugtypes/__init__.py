"""Names and types from DWARF, read one compilation unit at a time."""
