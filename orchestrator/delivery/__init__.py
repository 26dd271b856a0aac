"""Deliver a completed loop: build a clean branch, open a pull request, and follow its CI."""
