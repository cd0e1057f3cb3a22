"""The MCP server. Each tool is a request to the routes of `ujin jobs-serve`."""
