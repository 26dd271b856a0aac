"""The adapter for OpenCode."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.agents.adapter import Adapter, Invocation, Transcript
from orchestrator.agents.program import describe_tool, get_env_value, parse_json_event, remove_flags
from orchestrator.agents.protocol import Request, Usage
from orchestrator.agents.requirements import ALL_VENDOR_KEYS, SandboxRequirements, resolve_config_directory
from orchestrator.agents.reset_times import parse_retry_delay
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.process.suspension import get_active_time

MAX_RETRY_WAIT_SECONDS = 6.0  # Long enough for two retries.

_CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"
# The built-in `plan` agent can run commands. An agent's rules follow the user's, and the last matching rule wins.
_READ_ONLY_AGENT = "orchestrator-read-only"
_READ_ONLY_PERMISSIONS = {
    "*": "deny",
    "read": {"*": "allow", "*.env": "deny", "*.env.*": "deny"},
    "grep": "allow",
    "glob": "allow",
}
_LOG_FIELD = re.compile(r'([\w.]+)=("(?:\\.|[^"\\])*"|\S*)')


class OpenCode(Adapter):
    program = "opencode"
    install = "npm install -g opencode-ai"
    login = "run `opencode auth login`, and check the model's name against `opencode models`"
    reports_cost = True

    def invoke(self, request: Request) -> Invocation:
        # Only the log reports the model and retries. Without `--title`, OpenCode pays for a request to generate one.
        args = ["run", "--format", "json", "--print-logs", "--log-level", "INFO", "--title", "orchestrator"]
        args += ["--dir", str(request.root)]
        if request.model:
            args += ["--model", request.model]
        if request.read_only:
            args += [*remove_flags(request.args, options=["--agent"]), "--agent", _READ_ONLY_AGENT]
            agent_config = {"mode": "primary", "permission": _READ_ONLY_PERMISSIONS}
            return Invocation(args, _extend_config(request, "agent", {_READ_ONLY_AGENT: agent_config}))
        servers = {name: {"type": "local", "command": server.argv} for name, server in request.mcp_servers.items()}
        env = _extend_config(request, "mcp", servers) if servers else {}
        # OpenCode does not report a sub-agent's usage, so sub-agents are denied.
        permission = {"*": "allow", "task": "deny"} if request.access else {"task": "deny"}
        return Invocation([*args, *request.args], env, defaults={"OPENCODE_PERMISSION": json.dumps(permission)})

    def needs(self, env: Mapping[str, str]) -> SandboxRequirements:
        xdg_defaults = {"CONFIG": ".config", "DATA": ".local/share", "STATE": ".local/state", "CACHE": ".cache"}
        directories = tuple(
            resolve_config_directory(env, f"XDG_{kind}_HOME", default) / "opencode"
            for kind, default in xdg_defaults.items()
        )
        hosts = ("models.dev", "opencode.ai", "api.anthropic.com", "api.openai.com", "api.githubcopilot.com")
        settings = (directories[0] / "opencode.json", directories[0] / "opencode.jsonc")
        return SandboxRequirements(directories, settings_files=settings, hosts=hosts, keys=ALL_VENDOR_KEYS)

    def read(self, line: str, transcript: Transcript) -> Iterator[str]:
        event = parse_json_event(line)
        part = event.get("part", {})
        transcript.answered |= bool(part)
        transcript.memo.pop("waiting", None)
        if part:
            transcript.is_over = part.get("reason") == "stop"
        match event.get("type"):
            case "text":
                transcript.text = part["text"]
                yield from part["text"].splitlines()
            case "tool_use":
                state = part["state"]
                yield describe_tool(part["tool"], state["input"])
                if re.search("rejected permission|specified a rule", state.get("error", "")):
                    transcript.denied.append(part["tool"])
            case "step_finish":
                transcript.add_usage(transcript.memo.get("model", ""), _parse_usage(part))
                transcript.error, transcript.status, transcript.outcome = "", None, None  # OpenCode has recovered.
                if part.get("reason") == "length":
                    transcript.error, transcript.outcome = "the reply reached the model's output limit", "limit"
            case "error":
                _read_error(event["error"], transcript)

    def read_stderr(self, line: str, transcript: Transcript) -> Iterator[str]:
        if not line.startswith("timestamp="):
            transcript.memo["last stderr"] = line.strip() or transcript.memo.get("last stderr", "")
            return
        log_fields = {key: value.removeprefix('"').removesuffix('"') for key, value in _LOG_FIELD.findall(line)}
        if log_fields.get("message") == "failed":  # The error on stdout only refers to the log.
            transcript.memo["cause"] = log_fields["error"]
        if log_fields.get("mode") != "primary" or log_fields["small"] != "false":
            return
        if log_fields["message"] == "stream":
            transcript.memo.pop("waiting", None)
            transcript.memo["model"] = f"{log_fields['providerID']}/{log_fields['modelID']}"
            transcript.model = transcript.model or transcript.memo["model"]
        elif log_fields["message"] == "stream error":
            error = log_fields["error.error"].removeprefix("AI_APICallError: ")
            transcript.memo["waiting"] = get_active_time(), error
            yield f"the request failed: {error}"

    def is_stuck(self, request: Request, transcript: Transcript) -> bool:
        """Detect a long wait.

        After a failure that it considers temporary, OpenCode waits silently for as long as the server asks.
        """
        wait_start_time, error = transcript.memo.get("waiting", (None, ""))
        if wait_start_time is None or transcript.error or get_active_time() - wait_start_time < MAX_RETRY_WAIT_SECONDS:
            return False
        transcript.error, transcript.status = error, 503
        return True

    def finish(self, request: Request, transcript: Transcript) -> None:
        if transcript.error.startswith("Unexpected server error"):
            transcript.error = transcript.memo.get("cause", transcript.error)
        if "Model not found" in transcript.error:
            transcript.outcome = "unavailable"
        if transcript.exit_code and not transcript.error:
            # The default error is the end of stderr, which here is a log that quotes the agent's commands.
            transcript.error = f"exit code {transcript.exit_code}: {transcript.memo.get('last stderr', '')}".strip(": ")
        transcript.settle_refusal()


def _extend_config(request: Request, section: str, entries: dict[str, Any]) -> dict[str, str]:
    """Return the environment that adds `entries` to `section` of the user's inline configuration."""
    try:
        config = json.loads(get_env_value(request, _CONFIG_VARIABLE) or "{}")
        config.setdefault(section, {}).update(entries)
    except (ValueError, TypeError, AttributeError) as error:
        raise OrchestratorError(
            f"{_CONFIG_VARIABLE} is not a plain JSON object ({error}).", "fix or unset it."
        ) from error
    return {_CONFIG_VARIABLE: json.dumps(config)}


def _parse_usage(step: dict[str, Any]) -> Usage:
    tokens = step["tokens"]
    return Usage(
        input_tokens=tokens["input"],
        cached_tokens=tokens["cache"]["read"],
        cache_write_tokens=tokens["cache"]["write"],
        output_tokens=tokens["output"] + tokens["reasoning"],
        cost_usd=step.get("cost") or None,  # OpenCode reports 0 for a model with no known price.
    )


def _read_error(error: dict[str, Any], transcript: Transcript) -> None:
    data = error.get("data", {})
    transcript.error = data.get("message") or error["name"]
    transcript.status = data.get("statusCode")
    headers = data.get("responseHeaders", {})
    transcript.retry_after = parse_retry_delay(f"retry-after {headers.get('retry-after')}")
    if error["name"] == "ProviderAuthError":
        transcript.outcome = "unavailable"
    elif error["name"] in ("ContextOverflowError", "MessageOutputLengthError"):
        transcript.outcome = "limit"
    elif transcript.status is None and data.get("isRetryable"):
        transcript.status = 503
