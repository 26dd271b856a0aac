"""Agents that implement the Agent Client Protocol: `--agent acp:COMMAND`, and presets for some programs."""
