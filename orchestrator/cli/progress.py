"""The progress output: a line for each loop event and, on a terminal, a live status line."""

import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from orchestrator.checks.findings import Finding
from orchestrator.cli.output import print_line
from orchestrator.state import record_text
from orchestrator.state.model import LoopState
from orchestrator.store import events
from orchestrator.system.text import format_count, strip_control_characters, to_single_line
from orchestrator.system.units import format_duration

if TYPE_CHECKING:
    from rich.live import Live

MAX_PRINTED_FINDINGS = 8


class ProgressPrinter:
    """An event listener that prints to stderr, with `prefix` before each line."""

    def __init__(self, prefix: str = "", live: "Live | None" = None) -> None:
        self._prefix = prefix
        self._live = live
        self._children: list[ProgressPrinter] = []
        self._iteration_text = ""
        self._activity = "starting"
        self._activity_start_time = time.monotonic()
        self._activity_deadline: float | None = None
        self.latest_state: LoopState | None = None
        self.final_event: events.LoopFinished | None = None

    @contextmanager
    def show_status_line(self) -> Iterator[None]:
        """Show the live status line for the duration of the block, if stderr is a terminal."""
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True, markup=False, highlight=False, emoji=False)
            self._live = Live(
                console=console, get_renderable=self._format_status, transient=True, redirect_stdout=False
            )
            self._live.start()
        try:
            yield
        finally:
            if self._live:
                with suppress(OSError):
                    self._live.stop()
                self._live = None

    @contextmanager
    def suspend_for_prompt(self) -> Iterator[None]:
        """Hide the status line, and restore the default SIGINT handler so that Ctrl-C aborts the prompt."""
        if self._live:
            self._live.stop()
        previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous_handler)
            if self._live:
                self._live.start()

    def create_child(self, name: str) -> "ProgressPrinter":
        """Create a printer for one of several concurrent loops, with `name` as its prefix."""
        child = ProgressPrinter(f"[{name}] ", self._live)
        self._children.append(child)
        return child

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.LoopStarted(state, resumed):
                self.latest_state = state
                self._print_loop_start(state, resumed)
            case events.IterationStarted(state):
                heading = f"Iteration {state.iteration} of {state.definition.cap}"
                self._iteration_text = f"{heading} · {record_text.format_total_usage(state.usage)} so far"
                self.print_line(heading, bold=True)
                self._start_activity("the agent is working")
            case events.AgentOutput(line):
                self.print_line(f"  │ {line}", dim=True)
            case events.CheckStarted(command):
                self._start_activity(f"running {to_single_line(command, 50)}")
            case events.QuotaWait(seconds, reason):
                self.print_line(f"  Waiting {format_duration(seconds)} for a quota: {reason}", fg="yellow")
                self._start_activity("waiting for a quota", seconds)
            case events.RecordCommitted(state):
                self.latest_state = state
                self._print_record(event)
            case events.Notice(message):
                self.print_line(strip_control_characters(message), fg="yellow")
            case events.PhaseStarted(phase, title, resumed):
                verb = "Resuming" if resumed else "Starting"
                self.print_line(f"{phase}: {verb}: {title}", bold=True)
            case events.Reversal():
                self.print_line(
                    f"{event.phase}: Reversal {event.outcome}: {event.binding}, in {event.report}", fg="yellow"
                )
            case events.LoopFinished():
                self.final_event = event
                if self._prefix:
                    status = "paused" if event.pause_reason else "done"
                    self.print_line(event.state.stop_rule or status, bold=True)

    def print_line(self, text: str, *, fg: str | None = None, bold: bool = False, dim: bool = False) -> None:
        """Print `text` with the prefix on each line, above the status line if there is one."""
        text = strip_control_characters(self._prefix + text.replace("\n", f"\n{self._prefix}"))
        if self._live is None:
            print_line(text, err=True, fg=fg, bold=bold, dim=dim)
        else:
            with suppress(OSError):
                self._live.console.print(text, style=_get_rich_style(fg, bold, dim), soft_wrap=True)

    def _print_loop_start(self, state: LoopState, resumed: bool) -> None:
        definition = state.definition
        if resumed:
            heading = f"Resuming: {definition.id}, after {state.iteration} of {definition.cap} iterations"
        else:
            heading = f"Armed: {definition.id}"
        self.print_line(f"{definition.phase}: {heading}", bold=True)
        self.print_line(f"  Limits: {record_text.format_limits(definition)}")

    def _print_record(self, event: events.RecordCommitted) -> None:
        state = event.state
        record = state.last_record
        if record.call and (record.call.outcome not in ("ok", "idle") or record.call.denied_tools):
            self.print_line(f"  {record_text.format_action(record)}", fg="yellow")
        if record.kind != "Iteration":
            self._print_findings("open", event.new, "red")
            return
        if record.measurement and record.measurement.kept:
            self._print_labeled("kept", record_text.format_measurement(record.measurement), "green")
        elif record.measurement:
            self._print_labeled("undone", next(iter(state.observation.findings), "no gain"), "yellow")
        elif record.observation is not None:
            self._print_finding_changes(event)
        self.print_line(f"  Spent: {record_text.format_total_usage(state.usage)}")
        if record.replaced_agent_index is not None and state.is_active:
            next_agent = state.definition.coding_agents[state.remaining_agent_indexes[0]]
            self.print_line(f"  {to_single_line(next_agent, 80)} takes over.", fg="yellow")

    def _print_finding_changes(self, event: events.RecordCommitted) -> None:
        # A finding whose output changed under the same summary appears in both `fixed` and `new`.
        changed_summaries = {finding.summary for finding in event.fixed} & {finding.summary for finding in event.new}
        fixed_findings = [finding for finding in event.fixed if finding.summary not in changed_summaries]
        changed_findings = [finding for finding in event.new if finding.summary in changed_summaries]
        new_findings = [finding for finding in event.new if finding.summary not in changed_summaries]
        self._print_findings("fixed", fixed_findings, "green")
        self._print_findings("changed", changed_findings, "yellow")
        self._print_findings("remains", event.remaining, "yellow")
        self._print_findings("new", new_findings, "red")

    def _print_findings(self, label: str, findings: Sequence[Finding], color: str) -> None:
        for finding in findings[:MAX_PRINTED_FINDINGS]:
            self._print_labeled(label, finding.summary, color)
        omitted_count = len(findings) - MAX_PRINTED_FINDINGS
        if omitted_count > 0:
            self._print_labeled(label, format_count(omitted_count, "more finding"), color)

    def _print_labeled(self, label: str, text: str, color: str) -> None:
        self.print_line(f"  {label:<8}{to_single_line(text)}", fg=color)

    def _start_activity(self, activity: str, duration_seconds: float | None = None) -> None:
        """Show `activity` in the status line. With `duration_seconds`, its timer counts down."""
        self._activity = activity
        self._activity_start_time = time.monotonic()
        self._activity_deadline = None if duration_seconds is None else self._activity_start_time + duration_seconds

    def _format_status(self) -> str:
        running_children = [child for child in self._children if child.final_event is None]
        if running_children:
            return "\n".join(child._prefix + child._format_status() for child in running_children)
        return " · ".join(filter(None, (self._iteration_text, self._activity, self._format_timer())))

    def _format_timer(self) -> str:
        now = time.monotonic()
        if self._activity_deadline is None:
            return format_duration(round(now - self._activity_start_time))
        remaining_seconds = max(0, self._activity_deadline - now)
        return f"{format_duration(round(remaining_seconds))} left"


def _get_rich_style(fg: str | None, bold: bool, dim: bool) -> str:
    if fg:
        return fg
    if bold:
        return "bold"
    return "dim" if dim else ""
