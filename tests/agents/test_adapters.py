"""The adapters, tested on recorded output of the real programs. `python -m tests.real_agents.capture` records it."""

import json
import re
import shutil
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.agents.adapters import aider, opencode
from orchestrator.agents.program import ProgramAgent
from orchestrator.agents.protocol import Request, Usage
from orchestrator.agents.registry import BUILT_IN, load_adapter
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.process.cancellation import Cancellation
from orchestrator.system.process.supervisor import ProcessResult, Supervisor
from tests.real_agents.capture import ANSWER, OUTPUT, RATE_LIMIT_TALK
from tests.support.project import write_executable

for_each_agent = pytest.mark.parametrize("agent", BUILT_IN)

MODELS = {
    "claude": "claude-sonnet-5-6",
    "codex": "gpt-5.5",
    "gemini": "gemini-2.5-pro",
    "opencode": "scripted/model",
    "aider": "openai/gpt-4o",
}
# Each reply was billed as 1000 uncached, 200 cached and 50 output tokens.
EXPECTED_FIX_USAGE = {
    "claude": Usage(3000, 600, 0, 150, pytest.approx(0.00756)),
    "codex": Usage(2000, 400, 0, 100),
    "gemini": Usage(2000, 400, 0, 100),
    "opencode": Usage(3000, 600, 0, 150, pytest.approx(0.01143)),
    "aider": Usage(1200, 0, 0, 50, pytest.approx(0.00325)),
}


class ReplaySupervisor(Supervisor):
    """Replays a recording instead of running a program."""

    def __init__(self, directory, recording):
        super().__init__(Cancellation())
        _, *parts = re.split(r"^== (.+)\n", recording, flags=re.M)
        self.directory, self.sections = directory, dict(zip(parts[::2], parts[1::2], strict=True))

    def run_command(self, command, *, on_stdout, on_stderr, on_tick):
        output, exit_code = self.sections.pop("printed"), json.loads(self.sections.pop("exit"))
        for name, text in self.sections.items():
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / name).write_text(text)
        for line in output.splitlines():
            handle_line = on_stdout if line.startswith("1") else on_stderr  # The prefix is the file descriptor.
            handle_line(line[2:])
        on_tick()
        assert exit_code is not None, "the program hung, and the adapter did not terminate it"
        return ProcessResult(exit_code, "", "")


@pytest.fixture
def agent_request(project, monkeypatch):
    for directory in ("home", "calls"):
        (project.external_directory / directory).mkdir()
    shutil.copy(Path.home() / ".gitconfig", project.external_directory / "home")
    monkeypatch.setenv("HOME", str(project.external_directory / "home"))
    monkeypatch.setattr(opencode, "MAX_RETRY_WAIT_SECONDS", 0)
    return Request(
        "Fix it.", project.root, 60, Supervisor(Cancellation()), (project.external_directory / "calls").joinpath
    )


@pytest.fixture
def replay(project, agent_request):
    def replay_case(agent, case, transform=lambda recording: recording, **fields):
        supervisor = ReplaySupervisor(
            project.external_directory, transform((OUTPUT / agent / f"{case}.txt").read_text())
        )
        request = replace(agent_request, supervisor=supervisor, **fields)
        return ProgramAgent(load_adapter(agent), sys.executable).call(request)

    return replay_case


def build_invocation(agent, request, **fields):
    return load_adapter(agent).invoke(replace(request, **fields))


@for_each_agent
def test_successful_call_reports_text_model_and_usage(replay, agent):
    displayed_lines = []

    reply = replay(agent, "fix", show=displayed_lines.append)

    assert reply.outcome == "ok"
    assert reply.error == ""
    assert reply.model == MODELS[agent]
    assert reply.text.endswith(ANSWER)
    assert reply.usage == {MODELS[agent]: EXPECTED_FIX_USAGE[agent]}
    assert set(ANSWER.splitlines()) <= set(displayed_lines)
    assert any("calc.py" in line for line in displayed_lines)
    assert not any(line.startswith(("{", "timestamp=")) for line in displayed_lines)


@for_each_agent
def test_reply_about_rate_limits_is_not_a_quota(replay, agent):
    reply = replay(agent, "talk", quota_patterns=("usage limit",))

    assert reply.outcome == "ok"
    assert reply.text == RATE_LIMIT_TALK
    assert reply.retry_after is None


@for_each_agent
def test_reply_about_rate_limits_before_crash_is_not_a_quota(replay, agent):
    assert replay(agent, "talk", lambda text: text.replace("== exit\n0", "== exit\n1")).outcome == "failed"


@for_each_agent
@pytest.mark.parametrize(
    ("case", "outcome"), [("400", "failed"), ("401", "unavailable"), ("429", "quota"), ("500", "quota")]
)
def test_rejected_request_is_classified_and_has_zero_cost(replay, agent, case, outcome):
    reply = replay(agent, case)

    assert reply.outcome == outcome
    assert list(reply.usage.values()) == [Usage(cost_usd=0)]
    assert reply.error.endswith(load_adapter(agent).login) == (outcome == "unavailable")


@for_each_agent
def test_usage_before_quota_error_is_recorded(replay, agent):
    reply = replay(agent, "late-429")

    assert reply.outcome == "quota"
    assert reply.usage[MODELS[agent]].tokens == 1250


@pytest.mark.parametrize(
    ("agent", "pattern", "unpriced"),
    [
        ("claude", r'"costBasis":"\w+"', '"costBasis":"unknown"'),
        ("opencode", r'"cost":[\d.]+', '"cost":0'),
        ("aider", r'"cost": [\d.]+', '"cost": 0.0'),
    ],
)
def test_unpriced_model_has_unknown_cost(replay, agent, pattern, unpriced):
    (usage,) = replay(agent, "fix", lambda text: re.sub(pattern, unpriced, text)).usage.values()

    assert usage.cost_usd is None


@pytest.mark.parametrize(
    ("agent", "original_json", "reasoning_json", "output"),
    [
        ("gemini", '"total_tokens":2500', '"total_tokens":2507', 107),
        ("opencode", '"reasoning":0', '"reasoning":7', 171),
    ],
)
def test_reasoning_counts_as_output(replay, agent, original_json, reasoning_json, output):
    (usage,) = replay(agent, "fix", lambda text: text.replace(original_json, reasoning_json)).usage.values()

    assert usage.output_tokens == output


def test_codex_without_session_file_has_unknown_model_and_cost(replay):
    def remove_session_file(text):
        return text.partition("== home/")[0]

    reply = replay("codex", "fix", remove_session_file)

    assert reply.model == ""
    assert reply.usage == {"": Usage(2000, 400, 0, 100)}
    assert replay("codex", "late-429", remove_session_file).usage == {}


@for_each_agent
def test_malformed_events_are_ignored(replay, agent):
    kinds = ("assistant", "item.completed", "message", "tool_use", "step_finish", "text")
    malformed_lines = "".join(
        f"1 {line}\n" for line in ("[]", "{", "[" * 100_000, *(json.dumps({"type": kind}) for kind in kinds))
    )

    reply = replay(agent, "fix", lambda text: text.replace("== printed\n", f"== printed\n{malformed_lines}"))

    assert reply.outcome == "ok"
    assert reply.usage == {MODELS[agent]: EXPECTED_FIX_USAGE[agent]}


@for_each_agent
@pytest.mark.parametrize("read_only", [False, True])
def test_model_and_user_arguments_are_forwarded(agent_request, agent, read_only):
    args = build_invocation(agent, agent_request, model="m", args=("--extra", "1"), read_only=read_only).args

    assert "--model m" in " ".join(args)
    assert "--extra 1" in " ".join(args)


@pytest.mark.parametrize(("agent", "flag"), [("codex", "--sandbox"), ("gemini", "--approval-mode")])
def test_user_mode_flag_applies_unless_read_only(agent_request, agent, flag):
    edit_args, read_only_args = (
        build_invocation(agent, agent_request, args=(f"{flag}=x",), read_only=read_only).args
        for read_only in (False, True)
    )

    assert [word for word in edit_args if word.startswith(flag)] == [f"{flag}=x"]
    assert [word for word in read_only_args if word.startswith(flag)] == [flag]


def test_claude_receives_remaining_budget(agent_request):
    assert "--max-budget-usd 1.250000" in " ".join(build_invocation("claude", agent_request, budget_usd=1.25).args)


@pytest.mark.parametrize(
    ("shell_value", "agent_value", "expected"), [(None, None, "2"), ("7", None, "7"), ("7", "9", "9")]
)
def test_user_retry_setting_overrides_default(project, agent_request, monkeypatch, shell_value, agent_value, expected):
    program = write_executable(project.external_directory / "fake", 'echo "$CLAUDE_CODE_MAX_RETRIES" >&2; exit 1')
    if shell_value:
        monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", shell_value)
    request = replace(agent_request, env={"CLAUDE_CODE_MAX_RETRIES": agent_value} if agent_value else {})

    assert ProgramAgent(load_adapter("claude"), str(program)).call(request).error == f"exit code 1: {expected}"


def test_codex_receives_hook_as_toml_with_hash(agent_request):
    command = "'/my é/python' \"$x\" \\ || exit 2"

    args = build_invocation("codex", agent_request, pre_write_hook=command).args

    hooks = tomllib.loads("\n".join(word for word in args if word.startswith("hooks.")))["hooks"]
    assert hooks["PreToolUse"][0]["hooks"][0]["command"] == command
    assert len(hooks["state"]) == 1
    assert not any("trust" in word for word in args if word.startswith("--"))


def test_gemini_keeps_user_settings_and_credentials(project, agent_request, replay):
    user_config = project.external_directory / "home/.gemini"
    user_config.mkdir()
    text = '{"general": {"maxAttempts": 5}, // mine\n "url": "http://x", "hooks": {"BeforeTool": ["mine"]}}'
    (user_config / "settings.json").write_text(text)
    (user_config / "oauth_creds.json").write_text("login")

    temporary_config = (
        project.external_directory
        / build_invocation("gemini", agent_request, pre_write_hook="hook-command").env["GEMINI_CLI_HOME"]
        / ".gemini"
    )

    settings = json.loads((temporary_config / "settings.json").read_text())
    assert settings["general"] == {"maxAttempts": 5}
    assert settings["url"] == "http://x"
    assert settings["hooks"]["BeforeTool"][0] == "mine"
    assert settings["hooks"]["BeforeTool"][1]["hooks"][0]["command"] == "hook-command"
    assert (temporary_config / "oauth_creds.json").read_text() == "login"
    replay("gemini", "fix")
    assert not temporary_config.exists()
    assert {file.name: file.read_text() for file in user_config.iterdir()} == {
        "settings.json": text,
        "oauth_creds.json": "login",
    }


def test_invalid_gemini_settings_error_names_file(project, agent_request):
    (project.external_directory / "home/.gemini").mkdir()
    (project.external_directory / "home/.gemini/settings.json").write_text("[]")

    with pytest.raises(OrchestratorError, match=r"settings\.json does not contain valid settings"):
        build_invocation("gemini", agent_request)


def test_opencode_keeps_inline_config_when_read_only(agent_request):
    env = build_invocation(
        "opencode", agent_request, read_only=True, env={"OPENCODE_CONFIG_CONTENT": '{"model": "a/b"}'}
    ).env

    assert json.loads(env["OPENCODE_CONFIG_CONTENT"])["model"] == "a/b"


def test_aider_receives_tracked_text_files_in_prompt(project, agent_request):
    names = ("src/a.py", "src/b.py", "c.py", "one/twin.py", "two/twin.py", "unnamed.py", "plan/ratchet-audit-log.md")
    project.commit(dict.fromkeys(names, "x\n") | {"big.txt": "x" * (aider.MAX_BYTES + 1), "image.png": b"\0"})
    project.write({"untracked.py": "x\n"})
    prompt = f"{project.root}/c.py:3 `src/a.py::test` b.py. twin.py big.txt image.png untracked.py {names[-1]} ./c.py"

    assert aider.find_mentioned_files(replace(agent_request, prompt=prompt)) == ["c.py", "src/a.py", "src/b.py"]


def test_aider_file_count_is_limited(project, agent_request):
    names = [f"f{index}.py" for index in range(30)]
    project.commit(dict.fromkeys(names, "x\n"))

    assert aider.find_mentioned_files(replace(agent_request, prompt=" ".join(names))) == names[: aider.MAX_FILES]


def test_aider_cache_is_ignored_and_removed_unless_preexisting(project, agent_request, replay):
    cache = ".aider.tags.cache.v4"
    build_invocation("aider", agent_request)
    project.write({f"{cache}/cache.db": "left by a run that was killed"})
    assert project.git("status", "--porcelain") == ""

    replay("aider", "fix")
    assert not (project.root / cache).exists()

    project.write({f"{cache}/cache.db": "the user's"})
    replay("aider", "fix")
    assert project.read(f"{cache}/cache.db") == "the user's"
