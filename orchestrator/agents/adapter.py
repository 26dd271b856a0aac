"""The `Adapter` protocol, which builds an agent program's command line and parses its output."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from orchestrator.agents.protocol import Request, Usage
from orchestrator.agents.requirements import ALL_VENDOR_KEYS, SandboxRequirements
from orchestrator.state.records import CallOutcome


@dataclass(frozen=True)
class Invocation:
    """The arguments and environment variables with which to start an agent program."""

    args: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, str] = field(default_factory=dict)  # Variables that apply only if the user has not set them.


@dataclass
class Transcript:
    """The state that an adapter accumulates while it parses the output of one call."""

    text: str = ""
    # By model name. The key is "" if the program does not name the model.
    usage: dict[str, Usage] = field(default_factory=dict)
    model: str = ""
    error: str = ""
    status: int | None = None  # The status code of the HTTP request that failed.
    outcome: CallOutcome | None = None  # Set only if the program states it explicitly.
    retry_after: float | None = None  # Seconds until a quota resets, if the program states it.
    denied: list[str] = field(default_factory=list)
    answered: bool = False  # The model has produced output or a tool call, so the call was billed.
    exit_code: int | None = None  # Available to `finish`. None if the orchestrator terminated the program.
    memo: dict[str, Any] = field(default_factory=dict)  # Private state of the adapter.
    is_over: bool = False  # The program has printed its final result, and should now exit.

    def add_usage(self, model: str, usage: Usage) -> None:
        self.usage[model] = self.usage[model] + usage if model in self.usage else usage

    def settle_refusal(self) -> None:
        """Record a cost of zero, as opposed to an unknown cost, for a call that failed before the model responded."""
        if self.error and not self.answered and not self.usage:
            self.usage[""] = Usage(cost_usd=0.0)


class Adapter(Protocol):
    """Integrates one agent program. `invoke` and `read` are required, and the other methods are optional."""

    program: str
    install: str  # The command that installs `program`.
    login: str  # Instructions for the user if the API key is missing or rejected.

    reports_cost: bool  # If false, the orchestrator computes the cost from the token counts.

    def invoke(self, request: Request) -> Invocation:
        """Return the program's arguments, which must include `request.args`. The prompt is passed on stdin."""

    def needs(self, env: Mapping[str, str]) -> SandboxRequirements:
        """Return the paths, hosts and keys that the program requires inside a sandbox, given the environment `env`."""
        return SandboxRequirements(keys=ALL_VENDOR_KEYS)

    def read(self, line: str, transcript: Transcript) -> Iterable[str]:
        """Parse one `line` of stdout into `transcript`, and yield the lines to show to the user."""

    def read_stderr(self, line: str, transcript: Transcript) -> Iterable[str]:
        """Parse one `line` of stderr, as `read` does for stdout."""
        return ()

    def is_stuck(self, request: Request, transcript: Transcript) -> bool:
        """Return whether to terminate a program that only retries or waits. If so, set `transcript.error` first.

        This is polled many times a second.
        """
        return False

    def finish(self, request: Request, transcript: Transcript) -> None:
        """Read the program's output files and remove its temporary files. This is called however the program exited."""
        return
