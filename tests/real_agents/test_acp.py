"""Real agent programs over the Agent Client Protocol, and failover between two real agents."""

import json

import pytest

from tests.real_agents.installs import install_agent
from tests.real_agents.recipes import RECIPES
from tests.real_agents.test_loops import BUG, CHECK, FIX, bug, read_state  # noqa: F401 (`bug` is a fixture)
from tests.support.scripted_api import Fail, SendText

pytestmark = [pytest.mark.agents, pytest.mark.usefixtures("bug")]

ACP_COMMANDS = {"gemini": "acp:gemini --acp --skip-trust", "opencode": "acp:opencode acp"}


def run_loop(sandbox, *flags):
    result = sandbox.run_orchestrator("run", "fix calc.py", "--check", CHECK, "--json", "--cap", "1", *flags)
    print(result.stderr)
    return json.loads(result.stdout)


@pytest.mark.parametrize("agent", ACP_COMMANDS)
def test_acp_agent_fix_is_proven(sandbox, api, agent):
    # OpenCode's request for a title would consume a scripted step.
    no_title_config = {"agent": {"title": {"disable": True}}}
    sandbox.environment["OPENCODE_CONFIG_CONTENT"] = json.dumps(no_title_config)
    api.add_steps(*sandbox.script_edit("calc.py", BUG, FIX), SendText("Fixed."))

    report = run_loop(sandbox, "--agent", ACP_COMMANDS[agent])

    assert report["proof"] == "proven"
    assert read_state(sandbox).last_record.call.message == "Fixed."
    assert report["tokens"] > 0
    assert (report["cost_usd"] is not None) == (agent == "gemini")  # OpenCode reports no model with a known price.


@pytest.mark.parametrize("agent", ["codex"])
def test_codex_quota_fails_over_to_claude(sandbox, api):
    claude = RECIPES["claude"]
    (sandbox.bin / "claude").symlink_to(install_agent("claude"))
    sandbox.environment |= {name: value.replace("$URL", api.url) for name, value in claude.environment.items()}
    api.add_steps(Fail(429), *claude.script_edit(sandbox.repo / "calc.py", BUG, FIX), SendText("Fixed."))

    report = run_loop(sandbox, "--agent", "codex", "--model", "gpt-5.5", "--fallback", "claude")

    call = read_state(sandbox).last_record.call
    assert report["proof"] == "proven"
    assert call.agent == "claude"
    assert "sonnet" in call.model
