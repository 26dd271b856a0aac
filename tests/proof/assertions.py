"""Assertions on the result of `orchestrator run --json`."""


def assert_done(result, *, proof):
    """Assert that the loop finished successfully, and that its proof verdict is `proof`."""
    assert result.exit_code == 0, result.text
    assert result.json["status"] == "done", result.text
    assert result.json["proof"] == proof, result.text
