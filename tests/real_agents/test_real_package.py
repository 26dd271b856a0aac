"""End to end: the real Claude Code fixes a bug in a real package, under `orchestrator run`."""

import json
import shlex
import sys

import pytest

from tests.real_agents.installs import download_source_archive
from tests.real_agents.sandbox import Sandbox
from tests.support.scripted_api import ScriptedApi, SendText

pytestmark = pytest.mark.agents

MODULE = "inflection/__init__.py"
CORRECT_LINE = "    if number % 100 in (11, 12, 13):"
BUGGY_LINE = "    if number % 100 in (11, 12):"
FAILING_TEST = "test_ordinalize"
CHECK = f"{shlex.quote(sys.executable)} -m pytest -q"


@pytest.fixture
def released_module(sandbox: Sandbox) -> str:
    """The module's source as released. The sandbox's repository holds inflection with a bug in that module."""
    archive = download_source_archive("inflection", "0.5.1")
    sandbox.run("tar", "-xzf", archive, "--strip-components=1").check_returncode()
    released = (sandbox.repo / MODULE).read_text()
    assert released.count(CORRECT_LINE) == 1
    sandbox.commit("Import inflection", {".gitignore": "__pycache__/\n"})
    sandbox.commit("Forget the thirteenth", {MODULE: released.replace(CORRECT_LINE, BUGGY_LINE)})
    return released


def test_claude_fixes_a_bug_in_a_real_package(sandbox: Sandbox, api: ScriptedApi, released_module: str) -> None:
    api.add_steps(
        *sandbox.script_edit(MODULE, BUGGY_LINE, CORRECT_LINE),
        *sandbox.script_shell(CHECK),
        SendText("Numbers that end in 13 take 'th' again."),
    )

    flags = ["--check", CHECK, "--agent", "claude", "--max-cost", "5", "--json"]
    result = sandbox.run_orchestrator("run", "fix the suffix of 13th", *flags)

    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["status"] == "done"
    assert report["iteration"] == 1
    assert report["cost_usd"] == pytest.approx(api.billed.cost_usd(sandbox.recipe.prices))
    assert sandbox.git("show", f"HEAD:{MODULE}") == released_module
    assert sandbox.git("status", "--porcelain") == ""
    assert FAILING_TEST in api.requests[0].text
    assert "455 passed" in api.requests[-1].text, "the agent could not run the suite itself"
