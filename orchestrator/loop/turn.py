"""Run a turn: one iteration's agent call, retried for as long as the provider's quota rejects it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from orchestrator.agents.protocol import Reply
from orchestrator.loop.control import LoopControl
from orchestrator.loop.protocols import LoopStrategy, StepContext
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.cost_estimation import fill_missing_usage
from orchestrator.state.model import LoopState
from orchestrator.state.records import CallRecord
from orchestrator.store.events import Listener, Notice, QuotaWait
from orchestrator.store.journal import Journal, JournalEntry
from orchestrator.system.errors import SignalInterrupt
from orchestrator.system.git.snapshot import Snapshot
from orchestrator.system.process.suspension import get_active_time
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import to_single_line
from orchestrator.workspace.workspace import Workspace

INITIAL_BACKOFF_SECONDS = 5.0
MAX_BACKOFF_SECONDS = 900.0


@dataclass(frozen=True)
class Turn:
    """The result of an agent call. `usage` includes the attempts that a quota rejected."""

    call: CallRecord
    usage: ResourceUsage
    end_time: float = field(default_factory=get_active_time)

    @property
    def is_aborted(self) -> bool:
        return self.call.outcome in ("quota", "interrupted")


@dataclass
class TurnRunner:
    """Calls the agent, and keeps the journal that lets a later runner recover the call."""

    workspace: Workspace
    journal: Journal
    control: LoopControl
    secrets: SecretMasker
    emit: Listener
    # The quota error that ended the previous turn, and its time. The next turn waits for that quota before its call.
    _pending_quota: tuple[Reply, float] | None = field(default=None, init=False)

    def run_turn(self, strategy: LoopStrategy, step: StepContext, checkpoint: Snapshot) -> Turn:
        """Have `strategy` act on `step`. `checkpoint` is the checkout before the turn."""
        entry = JournalEntry(1, step.state.iteration, checkpoint, time.time())

        def call_agent(state: LoopState) -> Reply:
            if quota_reply := self._pop_pending_quota():
                return quota_reply
            with self.workspace.inventory.record_agent_turn():
                reply = strategy.act(replace(step, state=state))
            return self._charge_partial_call(reply, checkpoint) if reply.outcome == "quota" else reply

        def write_journal(rejected_usage: ResourceUsage, is_waiting: bool) -> None:
            self.journal.write_entry(
                replace(entry, start_time=time.time(), aborted_usage=rejected_usage, is_waiting=is_waiting)
            )

        reply, usage = self.retry_on_quota(step.state, call_agent, write_journal)
        call = self._build_call(reply)
        if reply.agent_index is not None:
            call = replace(
                call,
                agent_index=reply.agent_index,
                agent=to_single_line(step.state.definition.coding_agents[reply.agent_index], 100),
            )
        if call.outcome != "quota":
            self.journal.write_entry(replace(entry, call=call, usage=usage))
        # With no cost at all, the record's `unreported_usage_keys` already say that it is unknown.
        return Turn(call, usage if usage.cost_usd is not None else replace(usage, has_unpriced_calls=False))

    def _charge_partial_call(self, reply: Reply, checkpoint: Snapshot) -> Reply:
        """Make the quota error `reply` count as an iteration, if the call was paid or changed `checkpoint`."""
        has_changes = bool(self.workspace.detect_changes(checkpoint))
        if has_changes and reply.is_outcome_inferred:  # The output may merely resemble a quota error.
            return replace(reply, outcome="failed")
        if not has_changes and not _is_paid(reply):
            return reply
        if not reply.has_fallback:
            self._pending_quota = reply, time.time()
        return replace(reply, outcome="limit")

    def _pop_pending_quota(self) -> Reply | None:
        """Return the previous turn's quota error, without its usage, unless that quota has reset."""
        if self._pending_quota is None:
            return None
        (reply, error_time), self._pending_quota = self._pending_quota, None
        remaining_seconds = (reply.retry_after or INITIAL_BACKOFF_SECONDS) - (time.time() - error_time)
        if remaining_seconds <= 0:
            return None
        retry_after = None if reply.retry_after is None else remaining_seconds
        return Reply("quota", error=reply.error, retry_after=retry_after)

    def retry_on_quota(
        self,
        state: LoopState,
        call_agent: Callable[[LoopState], Reply],
        on_progress: Callable[[ResourceUsage, bool], None] = lambda *_: None,
    ) -> tuple[Reply, ResourceUsage]:
        """Repeat `call_agent` until its outcome is not a quota error. Return the last reply and the total usage.

        `on_progress` gets the usage so far and False before each attempt, and the usage and True before each wait.
        """
        remaining_seconds = state.definition.quota_wait
        backoff_seconds = INITIAL_BACKOFF_SECONDS
        total_usage = ResourceUsage()
        paid_call_count = 0
        while True:
            on_progress(total_usage, False)
            reply, usage = _measure_call(call_agent, replace(state, usage=state.usage + total_usage))
            total_usage += usage
            if reply.outcome != "quota":
                return reply, total_usage

            on_progress(total_usage, True)
            paid_call_count += _is_paid(reply)
            is_exhausted = state.definition.budget.describe_exhausted_limit(state.usage + total_usage)
            if is_exhausted or paid_call_count >= max(1, state.definition.cap):
                return reply, total_usage
            message = self._build_call(reply).message
            if reply.has_fallback:
                self.emit(Notice(f"  Falling back to the next agent after a quota error: {message}"))
                continue
            if reply.retry_after is None:
                wait_seconds = min(backoff_seconds, remaining_seconds)  # The last attempt falls on the deadline.
            else:
                wait_seconds = max(reply.retry_after, 1.0)
            if not 0 < wait_seconds <= remaining_seconds:
                return reply, total_usage
            self.emit(QuotaWait(wait_seconds, message))
            if not self.control.waits_for_quota or not self._sleep_unless_paused(wait_seconds):
                return reply, total_usage
            remaining_seconds -= wait_seconds
            backoff_seconds = min(backoff_seconds * 2, MAX_BACKOFF_SECONDS)

    def _sleep_unless_paused(self, seconds: float) -> bool:
        """Sleep for `seconds`, and return False as soon as a pause is requested."""
        deadline = time.time() + seconds  # The wall clock keeps running while a laptop is suspended.
        while not self.control.is_pause_requested():
            if time.time() >= deadline:
                return True
            time.sleep(min(seconds, 0.1))
        return False

    def _build_call(self, reply: Reply) -> CallRecord:
        def sanitize_text(text: str, max_length: int) -> str:
            return to_single_line(self.secrets.sanitize_text(text), max_length)

        return CallRecord(
            reply.outcome,
            message=sanitize_text(reply.error or reply.notes, 600),
            blocked_reason=sanitize_text(reply.blocked, 600),
            has_more_work=reply.more,
            unchanged_reason=sanitize_text(reply.unchanged, 600),
            denied_tools=tuple(sanitize_text(tool, 60) for tool in reply.denied[:10]),
            model=sanitize_text(reply.model, 100),
            is_usage_estimated=reply.is_usage_estimated,
        )


def _measure_call(call_agent: Callable[[LoopState], Reply], state: LoopState) -> tuple[Reply, ResourceUsage]:
    """Make one attempt, and return its reply and the usage to charge. A signal gives the outcome "interrupted"."""
    start_time = get_active_time()
    try:
        reply = call_agent(state)
    except SignalInterrupt:
        reply = Reply("interrupted")
    reported_usage = ResourceUsage(reply.cost_usd, reply.tokens, get_active_time() - start_time)
    charged_usage = fill_missing_usage(state.definition, state.max_call_usage, reply.outcome, reported_usage)
    reply = replace(reply, is_usage_estimated=reply.is_usage_estimated or charged_usage != reported_usage)
    is_unpriced = charged_usage.cost_usd is None and reply.outcome not in ("idle", "quota", "unavailable")
    return reply, replace(charged_usage, has_unpriced_calls=is_unpriced)


def _is_paid(reply: Reply) -> bool:
    return bool(reply.cost_usd or reply.tokens)
