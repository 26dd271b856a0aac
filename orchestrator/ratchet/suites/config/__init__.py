"""The configuration of test runners and coverage tools."""
