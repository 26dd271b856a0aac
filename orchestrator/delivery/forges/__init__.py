"""Clients for the pull requests, CI jobs and comments of each forge.

To add a forge, write a module here with a class that implements `protocol.Forge`, and add it to `registry.py`.
"""
