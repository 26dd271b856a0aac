"""The plan: its data model, the operations that change it, and its file formats."""
