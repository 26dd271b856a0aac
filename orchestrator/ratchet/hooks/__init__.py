"""The ratchet outside the runner: the git pre-commit hook, the agents' pre-write hook, and their installers.

A hook starts a process for each write or commit. These modules stay separate so that it imports only what it uses.
"""
