"""The `Agent` protocol, with its request and reply types. Nothing in a reply is evidence that the work is done."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from orchestrator.state.records import CallOutcome
from orchestrator.system.process.sandbox.protocol import SandboxAccess
from orchestrator.system.process.supervisor import Command, Supervisor

# The fields of `Reply` that an agent can set explicitly.
ReplyField = Literal["blocked", "more", "unchanged", "notes"]


@dataclass(frozen=True)
class Usage:
    """Token counts and their cost. The three input counts do not overlap. A `cost_usd` of None means unknown."""

    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.cached_tokens + self.cache_write_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        cost_usd = None
        if self.cost_usd is not None and other.cost_usd is not None:
            cost_usd = self.cost_usd + other.cost_usd
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.output_tokens + other.output_tokens,
            cost_usd,
        )


@dataclass(frozen=True)
class Reply:
    """The result of one agent call."""

    outcome: CallOutcome = "ok"
    text: str = ""  # The agent's final message.
    error: str = ""  # The reason for the failure, with the fix if one is known.
    notes: str = ""
    blocked: str = ""
    more: bool = False  # The agent reports that work remains.
    unchanged: str = ""  # The agent's reason why nothing needs to change.
    cost_usd: float | None = None
    tokens: int | None = None
    usage: Mapping[str, Usage] = field(default_factory=dict)  # By model name, or "" if the model is unknown.
    model: str = ""
    denied: tuple[str, ...] = ()
    is_usage_estimated: bool = False  # The agent could not report its usage, so it was estimated.
    is_outcome_inferred: bool = False  # The outcome was inferred from unstructured output.
    retry_after: float | None = None  # Seconds until a quota resets, if the agent stated it.
    has_fallback: bool = False  # A fallback agent can take over the turn that hit a quota.
    agent_index: int | None = None  # The index of the agent that replied, if the loop has several.


@dataclass(frozen=True)
class McpServer:
    argv: tuple[str, ...]
    # The environment variables that the server needs. Some agents pass no others to it.
    variables: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    """The input of one agent call."""

    prompt: str
    root: Path
    timeout: float
    supervisor: Supervisor
    file: Callable[[str], Path]  # Maps a name to a path for this call, outside the work tree.
    show: Callable[[str], None] = lambda _: None  # Receives each line of progress.
    env: Mapping[str, str] = field(default_factory=dict)
    model: str | None = None
    budget_usd: float | None = None  # The remaining budget.
    read_only: bool = False
    args: tuple[str, ...] = ()  # The user's extra arguments for the agent's command line.
    pre_write_hook: str | None = None  # A shell command that checks a tool call. Exit code 2 blocks the call.
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    quota_patterns: tuple[str, ...] = ()

    # Options for a direct model. An agent program receives `system` at the start of its prompt.
    system: str = ""
    schema: Mapping[str, Any] | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    on_text: Callable[[str], None] | None = None  # Receives each chunk of the response as it arrives.

    access: SandboxAccess | None = None  # None unless the agent runs in the orchestrator's sandbox.

    def command(self, args: str | Sequence[str], env: Mapping[str, str]) -> Command:
        """Build the `Command` that runs `args` with `env`, and with the prompt on stdin."""
        prompt_file = self.write_prompt()
        access = self.access or SandboxAccess()
        access = replace(access, readable_paths=(*access.readable_paths, prompt_file), read_only=self.read_only)
        return Command(args, self.root, self.timeout, env, stdin=prompt_file, log=self.file("agent.log"), access=access)

    def write_mcp_config(self) -> Path:
        """Write `mcp_servers` in the format that Claude Code and many other agents read, and return the file."""
        file = self.file("mcp.json")
        servers = {
            name: {"command": server.argv[0], "args": server.argv[1:]} for name, server in self.mcp_servers.items()
        }
        file.write_text(json.dumps({"mcpServers": servers}), encoding="utf-8")
        return file

    def write_prompt(self) -> Path:
        """Write `system` and `prompt` to a file, and return it."""
        file = self.file("prompt.txt")
        text = "\n\n".join(part for part in (self.system, self.prompt) if part)
        file.write_text(text, encoding="utf-8", errors="replace")
        return file


class Agent(Protocol):
    def describe_reporting(self, reply_field: ReplyField) -> str:
        """Return the instruction for setting `reply_field`, as a clause that completes a sentence of the prompt."""

    def call(self, request: Request) -> Reply:
        """Run the agent once. A failure is reported in the reply's `outcome` and `error`."""

    def recover_usage(self, request: Request) -> Reply:
        """Return the usage that the call for `request` had written to its files before its runner died."""
