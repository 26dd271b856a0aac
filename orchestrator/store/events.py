"""The events that a loop sends to its listeners: the terminal, telemetry and notifications."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.checks.findings import Finding
from orchestrator.state.model import LoopState
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import format_count


@dataclass(frozen=True)
class LoopStarted:
    """A loop was armed, or is being resumed."""

    state: LoopState
    resumed: bool


@dataclass(frozen=True)
class IterationStarted:
    """An agent call is about to start."""

    state: LoopState


@dataclass(frozen=True)
class AgentOutput:
    """The agent printed `line`."""

    line: str


@dataclass(frozen=True)
class CheckStarted:
    """A check started. `command` is its command line, or a description such as "the metric"."""

    command: str


@dataclass(frozen=True)
class QuotaWait:
    """The provider's quota is exhausted, and the call is retried after `seconds`."""

    seconds: float
    reason: str


@dataclass(frozen=True)
class RecordCommitted:
    """A record was committed. Its findings are compared with those of the previous observation."""

    state: LoopState
    fixed: tuple[Finding, ...] = ()
    remaining: tuple[Finding, ...] = ()
    new: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Notice:
    """A message for the user."""

    message: str


@dataclass(frozen=True)
class LoopFinished:
    """The runner is exiting. If `state` is still active, the loop is paused for `pause_reason`."""

    state: LoopState
    pause_reason: str = ""


@dataclass(frozen=True)
class PhaseStarted:
    """A pipeline entered or resumed a phase."""

    phase: str
    title: str
    resumed: bool


@dataclass(frozen=True)
class Reversal:
    """A pipeline was asked to return to an earlier phase, or decided on such a request."""

    outcome: str  # "petitioned", "granted" or "denied".
    report: str
    phase: str
    binding: str
    classification: str
    cascade_size: int
    budget_remaining: int


Event = (
    LoopStarted
    | IterationStarted
    | AgentOutput
    | CheckStarted
    | QuotaWait
    | RecordCommitted
    | Notice
    | LoopFinished
    | PhaseStarted
    | Reversal
)
Listener = Callable[[Event], None]


def redact_event(event: Event, secrets: SecretMasker) -> Event:
    """Sanitize the text and the findings of `event`. Its state is made of records, which are already redacted."""

    def redact_value(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(redact_value, value))
        if isinstance(value, Finding):
            return replace(value, summary=redact_value(value.summary), detail=redact_value(value.detail))
        return secrets.sanitize_text(value) if type(value) is str else value

    return replace(event, **{name: redact_value(value) for name, value in vars(event).items()})


def build_orphans_notice(process_count: int) -> Notice:
    """Report that `process_count` orphan processes of a killed runner were terminated."""
    return Notice(f"Ended {format_count(process_count, 'process')} orphaned by the last run.")
