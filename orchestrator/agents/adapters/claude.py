"""The adapter for Claude Code."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestrator.agents.adapter import Adapter, Invocation, Transcript
from orchestrator.agents.program import describe_tool, parse_json_event, remove_flags
from orchestrator.agents.protocol import Request, Usage
from orchestrator.agents.requirements import SandboxRequirements, list_cloud_credentials, resolve_config_directory
from orchestrator.ratchet.hooks.agent_hooks import HOOK_SPECS
from orchestrator.system.files import read_text

_EDIT_ARGS = ("--permission-mode", "acceptEdits", "--allowedTools", "Bash")
_SANDBOXED_ARGS = ("--permission-mode", "bypassPermissions", "--allowedTools", "Bash")
_READ_ONLY_ARGS = ("--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob", "--strict-mcp-config")
_NO_HOOKS_SETTINGS = {"disableAllHooks": True}  # A hook in the repository's settings could write files.


class Claude(Adapter):
    program = "claude"
    install = "npm install -g @anthropic-ai/claude-code"
    login = "run `claude` and log in, or set ANTHROPIC_API_KEY"
    reports_cost = True

    def invoke(self, request: Request) -> Invocation:
        args = ["-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"]
        if request.model:
            args += ["--model", request.model]
        if request.budget_usd is not None:
            args += ["--max-budget-usd", f"{request.budget_usd:.6f}"]
        if request.read_only:
            args += remove_flags(request.args, switches=["--dangerously-skip-permissions"], options=["--tools"])
            args += [*_READ_ONLY_ARGS, "--settings", json.dumps(_NO_HOOKS_SETTINGS)]
        else:
            if request.pre_write_hook:
                args += ["--settings", json.dumps(HOOK_SPECS["claude"].build_settings(request.pre_write_hook))]
            if request.mcp_servers:
                args += ["--mcp-config", str(request.write_mcp_config())]
            mcp_tools = [f"mcp__{name}" for name in request.mcp_servers]
            args += [*(_SANDBOXED_ARGS if request.access else _EDIT_ARGS), *mcp_tools, *request.args]
        # Without IS_SANDBOX, Claude Code refuses to bypass permissions as root.
        env = {"IS_SANDBOX": "1"} if request.access else {}
        # By default it retries even a rejected key for three minutes. The loop handles waiting itself.
        return Invocation(args, env, defaults={"CLAUDE_CODE_MAX_RETRIES": "2"})

    def needs(self, env: Mapping[str, str]) -> SandboxRequirements:
        home = resolve_config_directory(env, "CLAUDE_CONFIG_DIR", ".claude")
        configuration = " ".join([*filter(env.get, env), read_text(home / "settings.json") or ""])
        return SandboxRequirements(
            directories=(home,),
            files=(Path.home() / ".claude.json",),
            settings_files=(home / "settings.json",),
            cloud_credentials=list_cloud_credentials(
                uses_aws="CLAUDE_CODE_USE_BEDROCK" in configuration,
                uses_google_cloud="CLAUDE_CODE_USE_VERTEX" in configuration,
            ),
            hosts=("api.anthropic.com", "claude.ai", "platform.claude.com"),
            keys=("ANTHROPIC_*", "CLAUDE_CODE_*"),
        )

    def read(self, line: str, transcript: Transcript) -> Iterator[str]:
        event = parse_json_event(line)
        match event.get("type"), event.get("subtype"):
            case "system", "init":
                transcript.model = event.get("model", "")
                transcript.is_over = False
            case "system", "background_tasks_changed":
                # A sub-agent produces one more result. A background shell may be a server that never exits.
                sub_agents = [task for task in event["tasks"] if task.get("task_type") != "local_bash"]
                transcript.memo["sub-agents"] = sub_agents
                transcript.is_over &= not sub_agents
            case "system", "api_retry":
                yield f"the API returned {event.get('error_status') or 'no response'}; retrying"
            case "assistant", _:
                transcript.is_over = False
                for block in event["message"]["content"]:
                    if block["type"] == "text":
                        yield from block["text"].splitlines()
                    elif block["type"] == "tool_use":
                        yield describe_tool(block["name"], block["input"])
            case "result", _:
                transcript.is_over = not transcript.memo.get("sub-agents")
                _read_result(event, transcript)


def _read_result(event: dict[str, Any], transcript: Transcript) -> None:
    # `usage` omits the request that passed the budget, and streamed messages undercount output.
    for model, model_usage in event.get("modelUsage", {}).items():
        # Claude Code prices an unknown model as if it were a known one.
        cost = None if model_usage.get("costBasis") == "unknown" else model_usage.get("costUSD")
        transcript.usage[model] = Usage(
            input_tokens=model_usage.get("inputTokens", 0),
            cached_tokens=model_usage.get("cacheReadInputTokens", 0),
            cache_write_tokens=model_usage.get("cacheCreationInputTokens", 0),
            output_tokens=model_usage.get("outputTokens", 0),
            cost_usd=cost,
        )
    if not transcript.usage:  # For a call that was rejected immediately, the total is 0.
        transcript.usage[""] = Usage(cost_usd=event.get("total_cost_usd"))
    transcript.denied += [denial["tool_name"] for denial in event.get("permission_denials", ())]
    if not event.get("is_error"):  # `subtype` is "success" even after an API error.
        transcript.text = event.get("result", "")
        return
    transcript.error = event.get("result") or "; ".join(event.get("errors", ())) or event.get("subtype", "error")
    transcript.status = event.get("api_error_status")
    if event.get("subtype", "").startswith("error_max_"):
        transcript.outcome = "limit"
