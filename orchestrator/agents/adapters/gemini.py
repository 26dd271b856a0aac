"""The adapter for Google's Gemini CLI."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestrator.agents.adapter import Adapter, Invocation, Transcript
from orchestrator.agents.program import describe_tool, get_env_value, parse_json_event, remove_flags
from orchestrator.agents.protocol import Request, Usage
from orchestrator.agents.requirements import SandboxRequirements, list_cloud_credentials, resolve_config_directory
from orchestrator.ratchet.hooks.agent_hooks import HOOK_SPECS
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_text

_TEMPORARY_HOME = "gemini-home"
_READ_ONLY_TOOLS = ["read_file", "read_many_files", "list_directory", "glob", "grep_search"]
# No approval mode is read-only: the model can leave plan mode, and is then allowed everything.
_READ_ONLY_POLICY = f"""\
rule = [
    {{ toolName = "*", decision = "deny", priority = 998 }},
    {{ toolName = {json.dumps(_READ_ONLY_TOOLS)}, decision = "allow", priority = 999 }},
]
"""
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.S)

_EXIT_NOT_LOGGED_IN = 41
_EXIT_TURN_LIMIT = 53
# After a failed request, the exit code is the low byte of the HTTP status.
_STATUS_BY_EXIT_CODE = {status % 256: status for status in (400, 401, 402, 403, 404, 408, 429, 500, 502, 503, 504)}


class Gemini(Adapter):
    program = "gemini"
    install = "npm install -g @google/gemini-cli"
    login = "run `gemini` and log in, or set GEMINI_API_KEY"
    reports_cost = False

    def invoke(self, request: Request) -> Invocation:
        home = _create_temporary_home(request)
        # `--skip-trust` allows this directory. Unlike the equivalent environment variable, it does not load the
        # repository's settings and hooks.
        args = ["--skip-trust", "--output-format", "stream-json"]
        if request.model:
            args += ["--model", request.model]
        # Gemini CLI rejects two approval modes.
        other_args = tuple(remove_flags(request.args, switches=["--yolo", "-y"], options=["--approval-mode"]))
        has_approval_flag = other_args != request.args
        if request.read_only:
            policy = home / "read-only.toml"
            policy.write_text(_READ_ONLY_POLICY, encoding="utf-8")
            # An admin policy overrides the user's rules, but is ignored if the system already has one.
            args += ["--policy", str(policy), "--admin-policy", str(policy), "--approval-mode", "default", *other_args]
        elif has_approval_flag:
            args += request.args
        else:
            args += ["--approval-mode", "yolo", *request.args]
        return Invocation(args, {"GEMINI_CLI_HOME": str(home)})

    def needs(self, env: Mapping[str, str]) -> SandboxRequirements:
        home = resolve_config_directory(env, "GEMINI_CLI_HOME", "") / ".gemini"
        services = ("generativelanguage", "cloudcode-pa", "oauth2", "www", "aiplatform")
        hosts = tuple(f"{service}.googleapis.com" for service in services)
        keys = ("GEMINI_*", "GOOGLE_GEMINI_*", "GOOGLE_API_KEY")
        return SandboxRequirements(
            (home,),
            settings_files=(home / "settings.json", home / ".env"),
            cloud_credentials=list_cloud_credentials(uses_google_cloud=bool(env.get("GOOGLE_GENAI_USE_VERTEXAI"))),
            hosts=hosts,
            keys=keys,
        )

    def read(self, line: str, transcript: Transcript) -> Iterator[str]:
        event = parse_json_event(line)
        memo = transcript.memo
        if event.get("type") == "message" and event["role"] == "assistant":
            # The final message is the text after the last tool call. It arrives in chunks that are not lines.
            transcript.answered = True
            previous_text = transcript.text if "partial line" in memo else ""
            transcript.text = previous_text + event["content"]
            pending_text = memo.get("partial line", "") + event["content"]
            *lines, memo["partial line"] = pending_text.split("\n")
            yield from lines
            return
        if event and (partial_line := memo.pop("partial line", "")):
            yield partial_line
        match event.get("type"):
            case "init":
                transcript.model = event["model"]
            case "tool_use":
                transcript.answered = True
                memo[event["tool_id"]] = event["tool_name"]
                yield describe_tool(event["tool_name"], event["parameters"])
            case "tool_result" if event["status"] == "error":
                if event["error"]["type"] == "policy_violation" or "blocked" in event["error"]["message"][:30]:
                    transcript.denied.append(memo[event["tool_id"]])
                yield event["error"]["message"].partition("\n")[0]
            case "error":
                memo["warning"] = event["message"]
                yield event["message"]
            case "result":
                _read_result(event, transcript)

    def read_stderr(self, line: str, transcript: Transcript) -> Iterator[str]:
        if retry := re.match(r"Attempt \d+ failed with status (\d+)\. Retrying", line):
            yield f"the API returned {retry[1]}; retrying"
        elif line.strip():
            transcript.memo["last stderr"] = line.strip()

    def finish(self, request: Request, transcript: Transcript) -> None:
        shutil.rmtree(request.file(_TEMPORARY_HOME), ignore_errors=True)
        transcript.status = _STATUS_BY_EXIT_CODE.get(transcript.exit_code or 0)
        if transcript.exit_code == _EXIT_NOT_LOGGED_IN:
            transcript.outcome = "unavailable"
            transcript.error = transcript.error or transcript.memo.get("last stderr", "not logged in")
        elif transcript.exit_code == _EXIT_TURN_LIMIT:
            transcript.outcome = "limit"
        transcript.settle_refusal()


def _read_result(event: dict[str, Any], transcript: Transcript) -> None:
    transcript.is_over = True
    if event["status"] != "success":
        transcript.error = event.get("error", {}).get("message") or transcript.memo.get("warning", "error")
    for model, counts in event["stats"]["models"].items():
        # Thinking tokens are billed as output, and appear only in the total.
        output_tokens = max(counts["output_tokens"], counts["total_tokens"] - counts["input_tokens"])
        usage = Usage(counts["input_tokens"] - counts["cached"], counts["cached"], 0, output_tokens)
        if usage.tokens:
            transcript.usage[model] = usage
    if transcript.usage and transcript.model not in transcript.usage:  # The model name was an alias, such as "auto".
        transcript.model = max(transcript.usage, key=lambda model: transcript.usage[model].tokens)


def _create_temporary_home(request: Request) -> Path:
    """Create a home directory that links to the user's files, but has its own settings file.

    No flag accepts settings, and the system settings file requires root.
    """
    user_home = request.root / (get_env_value(request, "GEMINI_CLI_HOME") or Path.home())
    settings = _build_settings(user_home / ".gemini/settings.json", request)
    home = request.file(_TEMPORARY_HOME).absolute()
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(mode=0o700)
    (home / ".gemini").mkdir()
    for entry in (user_home / ".env", user_home / ".agents", *user_home.glob(".gemini/*")):
        if entry.exists() and entry.name != "settings.json":
            (home / entry.relative_to(user_home)).symlink_to(entry)
    (home / ".gemini/settings.json").write_text(json.dumps(settings), encoding="utf-8")
    return home


def _build_settings(file: Path, request: Request) -> dict[str, Any]:
    """Return the user's settings in `file`, extended with those that `request` requires."""
    try:
        text = _STRING_OR_COMMENT.sub(r"\1", read_text(file) or "").strip()  # Remove the comments.
        settings: dict[str, Any] = json.loads(text or "{}")
        settings.setdefault("general", {}).setdefault("maxAttempts", 2)  # The default of 10 takes minutes.
        if request.read_only:
            settings.setdefault("tools", {})["core"] = _READ_ONLY_TOOLS
        for name, server in request.mcp_servers.items():
            env = {variable: f"${variable}" for variable in server.variables}
            settings.setdefault("mcpServers", {})[name] = {
                "command": server.argv[0],
                "args": server.argv[1:],
                "env": env,
            }
        if request.pre_write_hook:
            hook_spec = HOOK_SPECS["gemini"]
            settings.setdefault("hooks", {}).setdefault(hook_spec.event, []).append(
                hook_spec.build_entry(request.pre_write_hook)
            )
    except (ValueError, TypeError, AttributeError) as error:
        raise OrchestratorError(f"{file} does not contain valid settings ({error}).", "correct its JSON.") from error
    return settings
