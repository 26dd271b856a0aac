"""Coding agents and models, behind the `Agent` protocol."""
