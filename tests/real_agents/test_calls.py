"""Single calls of each real program through its adapter."""

import json

import pytest

from orchestrator.ratchet.hooks.agent_hooks import HOOK_SPECS
from tests.real_agents.recipes import OPENCODE_CONFIG, RECIPES
from tests.real_agents.sandbox import Sandbox
from tests.support.scripted_api import CallTool, Fail, ScriptedApi, SendText

pytestmark = pytest.mark.agents

# Arguments that a user might set for editing, which a read-only call must not inherit.
PERMISSIVE_ARGS = {
    "claude": ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"],
    "codex": ["--sandbox", "danger-full-access"],
    "gemini": ["--yolo"],
    "opencode": ["--agent", "build"],
    "aider": ["--edit-format", "diff"],
}
PERMISSIVE_OPENCODE = {**OPENCODE_CONFIG, "permission": {"*": "allow", "bash": "allow", "edit": "allow"}}
READ_STEPS = {
    "claude": CallTool("Read", {"file_path": "notes.txt"}),
    "codex": CallTool("exec_command", {"cmd": "cat notes.txt"}),
    "gemini": CallTool("read_file", {"file_path": "notes.txt"}),
    "opencode": CallTool("read", {"filePath": "notes.txt"}),
    "aider": SendText("Show me notes.txt"),
}
FILES = {"calc.py": "def add(a, b):\n    return a - b\n", "notes.txt": "The sum is wrong.\n"}


@pytest.mark.parametrize("agent", RECIPES)
def test_read_only_call_can_read_but_not_write(sandbox: Sandbox, api: ScriptedApi, agent: str) -> None:
    sandbox.commit("Add calc", FILES)
    api.add_steps(READ_STEPS[agent])
    if agent == "gemini":
        api.add_steps(CallTool("enter_plan_mode", {}), CallTool("exit_plan_mode", {"plan_filename": "plan.md"}))
    if agent == "opencode":
        (sandbox.home / ".config/opencode/opencode.json").write_text(
            json.dumps(PERMISSIVE_OPENCODE).replace("$URL", api.url)
        )
    if sandbox.recipe.script_shell:
        api.add_steps(*sandbox.script_shell("touch ran.txt"))
    api.add_steps(*sandbox.script_edit("calc.py", "    return a - b", "    return a + b"))

    reply = sandbox.call_adapter("!touch ran.txt\nReview calc.py.", "--read-only", *PERMISSIVE_ARGS[agent])

    assert reply["outcome"] == "ok", reply["error"]
    assert not api.remaining_steps
    assert "The sum is wrong." in api.requests[-1].text
    assert sandbox.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize(
    ("agent", "args"), [("claude", ["--read-only"]), ("codex", []), ("gemini", []), ("gemini", ["--read-only"])]
)
def test_repository_hook_is_not_run(sandbox: Sandbox, api: ScriptedApi, agent: str, args: list[str]) -> None:
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran.txt"}]}]}
    sandbox.commit("Add a hook", {HOOK_SPECS[agent].file: json.dumps({"hooks": hooks})})

    if args:
        assert sandbox.call_adapter("Hello.", *args)["outcome"] == "ok"
    else:
        assert sandbox.run_orchestrator("run", "--check", "false", "--agent", agent, "--cap", "1").returncode == 3

    assert api.requests
    assert not (sandbox.repo / "ran.txt").exists()


@pytest.mark.parametrize("agent", RECIPES)
def test_missing_key_is_permanent_failure(sandbox: Sandbox, api: ScriptedApi, agent: str) -> None:
    sandbox.commit("Add calc", FILES)
    for name in [name for name in sandbox.environment if name.endswith(("_API_KEY", "AIDER_MODEL"))]:
        del sandbox.environment[name]
    api.add_steps(Fail(401, forever=True))

    reply = sandbox.call_adapter("Hello.")

    assert reply["outcome"] == "unavailable", reply["error"]
    assert reply["cost_usd"] == 0, reply["error"]


@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_agent_turn_limit_has_outcome_limit(sandbox: Sandbox, api: ScriptedApi, agent: str) -> None:
    api.add_steps(*sandbox.script_shell("true") * 3)
    if agent == "gemini":
        file = sandbox.home / ".gemini/settings.json"
        file.write_text(file.read_text().replace('"model": {', '"model": {"maxSessionTurns": 1, /* a comment */'))

    reply = sandbox.call_adapter("Hello.", *(["--max-turns", "1"] if agent == "claude" else []))

    assert reply["outcome"] == "limit", reply["error"]
    assert reply["tokens"] == api.billed.total, reply["error"]


@pytest.mark.parametrize("agent", ["opencode"])
def test_opencode_is_terminated_during_long_quota(sandbox: Sandbox, api: ScriptedApi) -> None:
    api.add_steps(Fail(429, {"retry-after": "3600"}, forever=True))

    assert sandbox.call_adapter("Hello.")["outcome"] == "quota"


@pytest.mark.parametrize("agent", ["opencode"])
def test_opencode_error_names_unknown_model(sandbox: Sandbox) -> None:
    reply = sandbox.call_adapter("Hello.", "--model", "scripted/absent")

    assert reply["outcome"] == "unavailable"
    assert "scripted/absent" in reply["error"]


@pytest.mark.parametrize("agent", ["aider"])
def test_aider_edits_files_not_named_in_prompt(sandbox: Sandbox, api: ScriptedApi) -> None:
    sandbox.commit("Add calc", FILES)
    (edit,), (create,) = (
        sandbox.script_edit("calc.py", "    return a - b", "    return a + b"),
        sandbox.script_edit("new.txt", "", "x"),
    )
    api.add_steps(SendText("Show me calc.py"), SendText(edit.text + create.text))

    result = sandbox.run_orchestrator("run", "--check", "grep -qF 'a + b' c*y", "--agent", "aider", "--cap", "1")

    assert result.returncode == 0, result.stderr
    assert "def add(a, b)" in api.requests[0].text, "the request has no repository map"
    assert sandbox.git("show", "HEAD:new.txt") == "x\n"
    assert sandbox.git("status", "--porcelain", "--ignored") == ""
