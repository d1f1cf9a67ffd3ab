"""The read-only Model Context Protocol server. It requires the `mcp` extra. See docs/mcp.md."""
