"""The directory that is added to the check's PYTHONPATH."""
