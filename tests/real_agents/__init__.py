"""Tests that run real agent programs against the scripted model API: `make test-agents`."""
