"""Parts of a record, read without running its operation again."""
