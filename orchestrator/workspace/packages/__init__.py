"""Compare the installed packages with the manifests and lock files of a change.

Each ecosystem's module has `find_undeclared_packages` and `find_mismatches`. Both consider only what the change
declares differently, and what the agent installed: the rest of the environment is the user's.
"""
