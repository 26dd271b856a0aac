"""Fixtures that run a real agent program against the scripted API."""

from collections.abc import Iterator
from contextlib import closing

import pytest

from tests.real_agents.sandbox import Sandbox
from tests.support.scripted_api import ScriptedApi


@pytest.fixture
def agent() -> str:
    """The agent in the sandbox. Choose others with `@pytest.mark.parametrize("agent", ...)`."""
    return "claude"


@pytest.fixture
def api() -> Iterator[ScriptedApi]:
    with ScriptedApi() as server:
        yield server


@pytest.fixture
def sandbox(tmp_path_factory: pytest.TempPathFactory, agent: str, api: ScriptedApi) -> Iterator[Sandbox]:
    with closing(Sandbox(tmp_path_factory.mktemp(agent), agent, api)) as agent_sandbox:
        yield agent_sandbox
