"""The test harness itself, checked by running the agent programs without the orchestrator."""

import json
import sys

import pytest

from tests.real_agents.installs import PACKAGES, TOOLS_DIRECTORY
from tests.real_agents.namespace import get_isolation_prefix
from tests.real_agents.recipes import RECIPES
from tests.real_agents.sandbox import Sandbox
from tests.support.scripted_api import Fail, ScriptedApi, SendText, Usage

pytestmark = pytest.mark.agents

AGENTS_WITH_A_SHELL = [name for name, recipe in RECIPES.items() if recipe.script_shell]


@pytest.mark.parametrize("agent", RECIPES)
def test_agent_makes_a_scripted_edit(sandbox: Sandbox, api: ScriptedApi) -> None:
    sandbox.commit("Add calc", {"calc.py": "def add(a, b):\n    return a - b\n"})
    api.add_steps(*sandbox.script_edit("calc.py", "    return a - b", "    return a + b"))

    result = sandbox.run_agent("Make add() in calc.py add.")

    assert result.returncode == 0, result.stdout + result.stderr
    assert (sandbox.repo / "calc.py").read_text() == "def add(a, b):\n    return a + b\n"
    assert sandbox.git("status", "--porcelain") == " M calc.py\n"
    assert "Make add() in calc.py add." in api.requests[0].text


@pytest.mark.parametrize("agent", AGENTS_WITH_A_SHELL)
def test_agent_shell_finds_only_pinned_agent(sandbox: Sandbox, api: ScriptedApi, agent: str) -> None:
    api.add_steps(
        *sandbox.script_shell(f"which -a {' '.join(PACKAGES)} > found.txt"), SendText("All three chunks arrived.")
    )

    result = sandbox.run_agent("Look for agents.")

    assert "All three chunks arrived." in result.stdout, result.stderr
    assert set((sandbox.repo / "found.txt").read_text().splitlines()) == {str(sandbox.bin / agent)}
    assert (sandbox.bin / agent).readlink().is_relative_to(TOOLS_DIRECTORY)


def test_claude_reports_the_cost_that_was_billed(sandbox: Sandbox, api: ScriptedApi) -> None:
    api.add_steps(
        *sandbox.script_shell("true"), SendText("Ran it.", Usage(uncached_input=7000, cached_input=300, output=11))
    )

    report = json.loads(sandbox.run_agent("Run it.").stdout)

    assert report["total_cost_usd"] == pytest.approx(api.billed.cost_usd(sandbox.recipe.prices))


def test_scripted_failure_reaches_claude_and_is_not_billed(sandbox: Sandbox, api: ScriptedApi) -> None:
    api.add_steps(Fail(429, {"retry-after": "1"}, forever=True))
    sandbox.environment["CLAUDE_CODE_MAX_RETRIES"] = "1"

    report = json.loads(sandbox.run_agent("Hello.").stdout)

    assert report["api_error_status"] == 429
    assert len(api.requests) == 2
    assert api.billed == Usage()


def test_command_inherits_no_variable(sandbox: Sandbox, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("DEVELOPER_SECRET", "secret")

    lines = sandbox.run("env").stdout.splitlines()

    assert dict(line.split("=", 1) for line in lines) == sandbox.environment


def test_command_has_no_network_but_loopback(sandbox: Sandbox) -> None:
    if not get_isolation_prefix():
        pytest.skip("this system does not allow network namespaces")

    result = sandbox.run(sys.executable, "-c", "import psutil; print(*psutil.net_if_addrs())")

    assert result.stdout.split() == ["lo"]
