"""Conversion of an API specification to a reviewed set of tools, which are served over MCP."""
