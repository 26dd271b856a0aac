"""The adapter for OpenAI's Codex CLI."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.agents.adapter import Adapter, Invocation, Transcript
from orchestrator.agents.program import get_env_value, parse_json_event, remove_flags
from orchestrator.agents.protocol import Request, Usage
from orchestrator.agents.requirements import SandboxRequirements, resolve_config_directory
from orchestrator.ratchet.hooks.agent_hooks import HOOK_SPECS

# An approval, or a rule that allows a command, would let the command escape the sandbox.
_READ_ONLY_ARGS = ("--sandbox", "read-only", "--ignore-rules", "-c", 'approval_policy="never"')
_SANDBOX_SWITCHES = ("--approve-for-me", "--dangerously-bypass-approvals-and-sandbox", "--yolo")
_HOOK_KEY = "/<session-flags>/config.toml:pre_tool_use:0:0"
_HTTP_STATUS = re.compile(r"(?:unexpected status|last status:) (\d{3})\b")
_HOOK_DENIAL = re.compile(r"^\S+ ERROR \S+ error=(Command blocked by PreToolUse hook.*)")


class Codex(Adapter):
    program = "codex"
    install = "npm install -g @openai/codex"
    login = "run `codex login`, or set CODEX_API_KEY"
    reports_cost = False
    default_model = "gpt-5.5"

    def invoke(self, request: Request) -> Invocation:
        args = ["exec", "--json"]
        if request.model:
            args += ["--model", request.model]
        if request.pre_write_hook:
            args += _build_hook_args(request.pre_write_hook)
        for name, server in request.mcp_servers.items():
            settings = {"command": server.argv[0], "args": server.argv[1:], "env_vars": server.variables}
            for key, value in settings.items():
                args += ["-c", f"mcp_servers.{name}.{key}={json.dumps(value)}"]
        # Codex rejects two sandbox flags.
        other_args = tuple(remove_flags(request.args, switches=_SANDBOX_SWITCHES, options=["--sandbox", "-s"]))
        has_sandbox_flag = other_args != request.args
        # Codex's sandbox cannot start inside the orchestrator's, which already keeps a reviewer from writing.
        if request.access:
            args += [*other_args, "--sandbox", "danger-full-access"]
        elif request.read_only:
            args += [*remove_flags(other_args, switches=["--ignore-rules"]), *_READ_ONLY_ARGS]
        elif has_sandbox_flag:
            args += request.args
        else:
            args += ["--sandbox", "workspace-write", *request.args]
        return Invocation(args)

    def needs(self, env: Mapping[str, str]) -> SandboxRequirements:
        home = resolve_config_directory(env, "CODEX_HOME", ".codex")
        hosts = ("api.openai.com", "chatgpt.com", "auth.openai.com")
        return SandboxRequirements(
            (home,), settings_files=(home / "config.toml",), hosts=hosts, keys=("OPENAI_*", "CODEX_*", "AZURE_OPENAI_*")
        )

    def read(self, line: str, transcript: Transcript) -> Iterator[str]:
        event = parse_json_event(line)
        transcript.is_over |= event.get("type") in ("turn.completed", "turn.failed")
        match event.get("type"):
            case "thread.started":
                transcript.memo["thread"] = event["thread_id"]
            case "item.started" | "item.completed":
                yield from _read_item(event["item"], transcript, is_completed=event["type"] == "item.completed")
            case "error":  # Only `turn.failed` is final.
                transcript.memo.setdefault("retries", []).append(event["message"])
                yield event["message"]
            case "turn.completed":
                transcript.add_usage("", _parse_usage(event["usage"]))
            case "turn.failed":
                _record_failure(event["error"]["message"], transcript)

    def read_stderr(self, line: str, transcript: Transcript) -> Iterator[str]:
        if denial := _HOOK_DENIAL.search(line):  # The denial does not appear on stdout.
            transcript.denied.append("apply_patch")
            yield denial[1]

    def is_stuck(self, request: Request, transcript: Transcript) -> bool:
        """Detect futile retries. Codex tries a rejected key 6 times and a failing server 30 times.

        No flag changes that for its built-in provider.
        """
        recent_errors = transcript.memo.get("retries", [])[-2:]
        if len(recent_errors) < 2 or not all(
            _parse_status(message) == 401 or "high demand" in message for message in recent_errors
        ):
            return False
        _record_failure(re.sub(r"^Reconnecting[^(]*\((.*)\)$", r"\1", recent_errors[-1]), transcript)
        return True

    def finish(self, request: Request, transcript: Transcript) -> None:
        """Read the model and the usage from the session files.

        Stdout names no model, and has no usage if the turn fails.
        """
        home = request.root / (get_env_value(request, "CODEX_HOME") or Path.home() / ".codex")
        usage_by_response = {}  # Keyed by id, because a sub-agent's file may repeat its parent's records.
        with suppress(OSError):
            for entry in _read_session_entries(home, transcript.memo.get("thread")):
                if entry.get("type") == "turn_context":
                    transcript.model = transcript.model or entry["payload"]["model"]
                elif entry.get("type") == "token_usage_record":
                    record = entry["payload"]
                    usage_by_response[record["response_id"]] = record["model"], _parse_usage(record["usage"])
        session_tokens = sum(usage.tokens for _, usage in usage_by_response.values())
        stdout_tokens = transcript.usage.get("", Usage()).tokens
        if session_tokens >= stdout_tokens:
            transcript.usage = {}
            for model, usage in usage_by_response.values():
                transcript.add_usage(model, usage)
        transcript.settle_refusal()


def _build_hook_args(command: str) -> list[str]:
    """Return the arguments that install `command` as a trusted hook.

    Codex skips a hook unless it is given the hook's hash. The flag that waives this would also enable every other
    hook.
    """
    hook_spec = HOOK_SPECS["codex"]
    handler = {"type": "command", "command": command, "timeout": 600, "async": False}
    identity = {"event_name": "pre_tool_use", "matcher": hook_spec.tools, "hooks": [handler]}
    canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    trust = {_HOOK_KEY: {"trusted_hash": f"sha256:{digest}"}}
    hooks = [{"matcher": hook_spec.tools, "hooks": [handler]}]
    return ["-c", f"hooks.{hook_spec.event}={_format_toml(hooks)}", "-c", f"hooks.state={_format_toml(trust)}"]


def _format_toml(value: object) -> str:
    return json.dumps(value, separators=(",", "="), ensure_ascii=False)


def _read_item(item: dict[str, Any], transcript: Transcript, *, is_completed: bool) -> Iterator[str]:
    transcript.answered |= item["type"] != "error"
    transcript.memo.pop("retries", None)
    match item["type"], is_completed:
        case "agent_message", True:
            transcript.text = item["text"]
            yield from item["text"].splitlines()
        case "error", True:  # An error item is only a warning.
            yield item["message"]
        case "command_execution", False:
            yield f"> {item['command']}"
        case "mcp_tool_call", False:
            yield f"> {item['server']} {item['tool']}"
        case "web_search", True:
            yield f"> search {item['query']}"
        case "file_change", True:
            failure_suffix = " (failed)" if item["status"] == "failed" else ""
            yield from (f"> {change['kind']} {change['path']}{failure_suffix}" for change in item["changes"])


def _record_failure(message: str, transcript: Transcript) -> None:
    transcript.error = message
    transcript.status = _parse_status(message)
    if body := parse_json_event(message).get("error"):  # Codex passes on the raw body of a 400 response.
        transcript.error, transcript.status = body["message"], 400
    if message.startswith("Missing environment variable"):
        transcript.outcome = "unavailable"
    elif "context window" in transcript.error:
        transcript.outcome = "limit"


def _parse_status(message: str) -> int | None:
    match = _HTTP_STATUS.search(message)
    return int(match[1]) if match else None


def _parse_usage(counts: dict[str, int]) -> Usage:
    """Convert `counts`, in which the input includes cached tokens and the output includes reasoning tokens."""
    cached_tokens = counts.get("cached_input_tokens", 0)
    cache_write_tokens = counts.get("cache_write_input_tokens", 0)
    input_tokens = max(counts["input_tokens"] - cached_tokens - cache_write_tokens, 0)
    return Usage(input_tokens, cached_tokens, cache_write_tokens, counts["output_tokens"])


def _read_session_entries(home: Path, thread_id: str | None) -> Iterator[dict[str, Any]]:
    """Yield the entries of the thread `thread_id` and its sub-agents.

    Session files are named by their start time, and the first line of each names the thread.
    """
    if not thread_id:
        return
    files = sorted(home.glob("sessions/*/*/*/rollout-*.jsonl"))
    first_index = next((index for index, file in enumerate(files) if thread_id in file.name), len(files))
    for file in files[first_index:]:
        with file.open(encoding="utf-8", errors="replace") as lines:
            if parse_json_event(lines.readline()).get("payload", {}).get("session_id") == thread_id:
                yield from map(parse_json_event, lines)
