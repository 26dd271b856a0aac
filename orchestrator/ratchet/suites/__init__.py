"""Semantic comparison of tests, test data and test runner configuration. The entry point is in `compare`."""
