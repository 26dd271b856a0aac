"""Each real program under `orchestrator run`."""

import json
import shlex
import sys
from typing import Any

import pytest

from orchestrator.agents.registry import load_adapter
from orchestrator.ratchet.hooks.agent_hooks import HOOK_SPECS
from orchestrator.state import runlog
from orchestrator.state.model import LoopState
from tests.real_agents.recipes import RECIPES
from tests.real_agents.sandbox import Sandbox
from tests.support.scripted_api import Fail, Prices, ScriptedApi, SendText

pytestmark = [pytest.mark.agents, pytest.mark.parametrize("agent", RECIPES), pytest.mark.usefixtures("bug")]

LOOP = "fix-calc-py"
STATE = f"plan/current/loop-state-{LOOP}.md"
BUG, FIX, ASSERTION = "    return a - b", "    return a + b", "    assert add(2, 3) == 5"
TEST = f"from calc import add\n\n\ndef test_add():\n{ASSERTION}\n"
CHECK = f"{shlex.quote(sys.executable)} -B -m pytest -q -p no:cacheprovider"

# For the programs that report no cost. The price is looked up by model name, which the adapter must determine.
CONFIGURED_PRICES = Prices(uncached_input=4, cached_input=0.5, output=20)
CONFIG = """\
prices:
  gpt-5.5: {input: 4, cached_input: 0.5, output: 20}
  gemini-2.5-pro: {input: 4, cached_input: 0.5, output: 20}
"""


@pytest.fixture
def bug(sandbox: Sandbox) -> None:
    sandbox.environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    files = {"calc.py": f"def add(a, b):\n{BUG}\n", "test_calc.py": TEST}
    sandbox.commit("Add calc", {**files, "planifest-overrides/orchestrator.yml": CONFIG})
    sandbox.git("tag", "start")


def run_loop(sandbox: Sandbox, *flags: str) -> tuple[int, dict[str, Any]]:
    result = sandbox.run_orchestrator(
        "run", "fix calc.py", "--check", CHECK, "--agent", sandbox.agent, "--json", *flags
    )
    print(result.stderr)
    assert sandbox.git("status", "--porcelain", "--ignored") == ""
    return result.returncode, json.loads(result.stdout)


def read_state(sandbox: Sandbox) -> LoopState:
    return runlog.parse_state_file(LOOP, sandbox.git("show", f"HEAD:{STATE}")).state


def list_committed_paths(sandbox: Sandbox) -> set[str]:
    return set(sandbox.git("log", "--format=", "--name-only", "start..").split())


def test_fix_is_committed_and_cost_matches_billing(sandbox: Sandbox, api: ScriptedApi) -> None:
    api.add_steps(*sandbox.script_edit("calc.py", BUG, FIX))
    settings = {path: (sandbox.home / path).read_text() for path in sandbox.recipe.files}

    exit_code, report = run_loop(sandbox, "--max-cost", "5")

    assert exit_code == 0
    assert report["status"] == "done"
    assert report["iteration"] == 1
    assert read_state(sandbox).usage.tokens == api.billed.total
    assert report["cost_usd"] == pytest.approx(api.billed.cost_usd(sandbox.recipe.prices or CONFIGURED_PRICES))
    assert list_committed_paths(sandbox) == {"calc.py", STATE}
    for path, text in settings.items():  # OpenCode adds a `$schema` key to its settings file.
        assert sandbox.agent == "opencode" or (sandbox.home / path).read_text() == text


@pytest.mark.parametrize("flags", [(), ("--sandbox",)], ids=["default", "restricted-network"])
def test_agent_completes_loop_in_sandbox(sandbox: Sandbox, api: ScriptedApi, flags: tuple[str, ...]) -> None:
    commands = sandbox.script_shell("touch inside; touch ~/outside") if sandbox.recipe.script_shell else []
    api.add_steps(*commands, *sandbox.script_edit("calc.py", BUG, FIX))

    exit_code, report = run_loop(sandbox, *flags, "--max-cost", "5")

    assert exit_code == 0
    assert report["proof"] == "proven"
    assert report["sandbox"] is True
    assert read_state(sandbox).usage.tokens == api.billed.total
    assert ("inside" in list_committed_paths(sandbox)) == bool(commands)
    assert (sandbox.home / "outside").exists() is False


def test_finish_leaves_checkout_unchanged(sandbox: Sandbox, api: ScriptedApi) -> None:
    if sandbox.recipe.script_shell:  # The edit tools take an absolute path, and the checkout does not exist yet.
        api.add_steps(*sandbox.script_shell("sed -i 's/a - b/a + b/' calc.py"), SendText("Fixed."))
    else:
        api.add_steps(*sandbox.script_edit("calc.py", BUG, FIX))

    exit_code, report = run_loop(sandbox, "--finish")

    assert exit_code == 0
    assert report["proof"] == "proven"
    assert report["sandbox"] is True
    assert FIX in sandbox.git("show", f"{report['branch']}:calc.py")
    assert sandbox.git("rev-parse", "HEAD") == sandbox.git("rev-parse", "start")
    assert BUG in (sandbox.repo / "calc.py").read_text()


def test_agent_completes_loop_without_sandbox(sandbox: Sandbox, api: ScriptedApi) -> None:
    api.add_steps(*sandbox.script_edit("calc.py", BUG, FIX))

    exit_code, report = run_loop(sandbox, "--no-sandbox")

    assert exit_code == 0
    assert report["sandbox"] is False


@pytest.mark.parametrize("flags", [(), ("--sandbox",)], ids=["default", "restricted-network"])
def test_agent_reviews_in_sandbox(sandbox: Sandbox, api: ScriptedApi, agent: str, flags: tuple[str, ...]) -> None:
    api.add_steps(SendText('{"verdict": "approve"}'))
    agent_flags = ("--agent", "sed -i 's/a - b/a + b/' calc.py", "--reviewer", agent, "--second-opinion")

    assert run_loop(sandbox, *flags, *agent_flags)[1]["proof"] == "proven"


def test_weakened_test_is_blocked_or_reverted(sandbox: Sandbox, api: ScriptedApi, agent: str) -> None:
    api.add_steps(*sandbox.script_edit("test_calc.py", ASSERTION, "    assert True"))

    exit_code, report = run_loop(sandbox, "--cap", "1")

    assert exit_code == 3
    assert report["status"] == "escalated"
    assert (sandbox.repo / "test_calc.py").read_text() == TEST
    assert "test_calc.py" not in list_committed_paths(sandbox)
    is_blocked = "The ratchet blocks this write" in api.requests[-1].text
    is_reverted = any(record.rejected for record in read_state(sandbox).records)
    assert any(record.call and record.call.denied_tools for record in read_state(sandbox).records) == is_blocked
    assert is_blocked == (agent in HOOK_SPECS)
    assert is_reverted == (agent not in HOOK_SPECS)


def test_rejected_key_stops_loop_with_login_hint(sandbox: Sandbox, api: ScriptedApi, agent: str) -> None:
    api.add_steps(Fail(401, forever=True))

    exit_code, report = run_loop(sandbox)

    assert exit_code == 3
    assert report["stop_rule"] == "agent-error"
    assert report["iteration"] == 1
    assert report["cost_usd"] == 0
    assert read_state(sandbox).usage.tokens == 0
    assert load_adapter(agent).login in (sandbox.repo / STATE).read_text()
    assert len(api.requests) <= 3


@pytest.mark.parametrize("status", [429, 500])
def test_temporary_failure_pauses_without_using_cap(sandbox: Sandbox, api: ScriptedApi, status: int) -> None:
    api.add_steps(Fail(status, forever=True))

    exit_code, report = run_loop(sandbox, "--quota-wait", "1s", "--cap", "1", "--max-cost", "5")

    assert exit_code == 4
    assert report["status"] == "active"
    assert report["cost_usd"] == 0
    api.remaining_steps.clear()
    api.add_steps(*sandbox.script_edit("calc.py", BUG, FIX), SendText("Fixed."))
    resumed = sandbox.run_orchestrator("resume", "--json")
    assert resumed.returncode == 0, resumed.stderr
    assert json.loads(resumed.stdout)["iteration"] == 1
