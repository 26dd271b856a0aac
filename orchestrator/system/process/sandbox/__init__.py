"""Sandboxes, which run one command with access only to what its policy lists.

To add one, write a module here with a class that implements `protocol.Sandbox`, and select it in `registry.py`.
"""
