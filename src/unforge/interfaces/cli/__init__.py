"""The `unforge` command."""
