"""The Python API: thin, stable wrappers around the lower layers."""
