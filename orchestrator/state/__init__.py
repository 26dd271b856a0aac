"""The state file: its model, text and hash chain. Standard library only, because the hooks import this package."""
