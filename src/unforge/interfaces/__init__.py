"""The shell and MCP, both built from the catalog."""
