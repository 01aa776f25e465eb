"""Evidence records, and how they are stored, cited, viewed and carried."""
