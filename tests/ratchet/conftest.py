"""Fixtures for the ratchet's tests."""

import pytest

from tests.support.suite import SUITE


@pytest.fixture
def suite(project):
    """A project with a bug, tests that detect it, and acceptance criteria."""
    project.commit(SUITE)
    return project


@pytest.fixture
def paused(suite):
    """The `suite` project with a managed loop that is active but not running."""
    assert suite.run("orchestrator stop", "--no-progress", "9").exit_code == 4
    return suite
