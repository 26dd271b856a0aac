"""Wrappers for the operating system and git. This package imports from no other layer."""
