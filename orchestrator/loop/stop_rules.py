"""Decide after each record whether a loop continues, is done or escalates. Everything here is pure.

A stop rule takes the state with the newest record applied, and returns the reason to stop, or None. To add one, write
its function here and list it in `STOP_RULES`. The rules run only after an observation with findings:
`apply_stop_rules` handles tampering, a pass and an observation's `halt` first.
"""

from collections.abc import Callable
from dataclasses import replace

from orchestrator.state import record_text
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.cost_estimation import list_unreported_keys
from orchestrator.state.model import LoopState
from orchestrator.state.records import CallRecord, ObservationSummary, Record
from orchestrator.system.text import format_count

StopRule = Callable[[LoopState], str | None]

MAX_CONSECUTIVE_FAILURES = 3
_LIMIT_RULE_NAMES = ("budget", "no-progress", "cap")


def check_blocked(state: LoopState) -> str | None:
    """Stop if the agent reported that it cannot continue without the user."""
    call = state.observed_call
    return f"the agent needs user input: {call.blocked_reason}" if call and call.blocked_reason else None


def check_agent_error(state: LoopState) -> str | None:
    """Stop if the agent cannot start, or keeps failing."""
    call = state.observed_call
    if call and call.outcome == "unavailable" and state.last_record.replaced_agent_index is None:
        return f"the agent cannot run: {call.message}"
    if state.failure_count >= MAX_CONSECUTIVE_FAILURES:
        return f"the agent failed {state.failure_count} calls in a row"
    return None


def check_budget(state: LoopState) -> str | None:
    """Stop if a budget is exhausted, or cannot be enforced because a call did not report its usage."""
    return state.exhausted_limit or state.definition.budget.describe_unmetered_limit(
        state.last_record.unreported_usage_keys
    )


def check_progress(state: LoopState) -> str | None:
    """Stop after `no_progress` consecutive iterations with no new result."""
    if state.stall_count < state.definition.no_progress:
        return None
    symptom = "did not improve the metric" if state.score else "repeated earlier findings"
    return f"{format_count(state.stall_count, 'iteration')} in a row {symptom}"


def check_cap(state: LoopState) -> str | None:
    """Stop when all `cap` calls are used."""
    if state.has_remaining_calls:
        return None
    return f"the cap of {format_count(state.definition.cap, 'iteration')} is reached"


# The keys are stored and shown to the user. If several rules apply, the first one is reported.
STOP_RULES: dict[str, StopRule] = {
    "blocked": check_blocked,
    "agent-error": check_agent_error,
    "budget": check_budget,
    "no-progress": check_progress,
    "cap": check_cap,
}


def apply_stop_rules(state: LoopState, record: Record, *, is_final: bool = True) -> Record:
    """Return `record` with the decision that follows from adding it to `state`.

    Tampering takes precedence over a pass, and a pass over the rules. Unless `is_final`, a pass does not end the loop.
    An agent that cannot run or makes no progress fails over to the next one, if any remains.
    """
    if record.tampered:
        return _escalate_record(record, "tamper", record.tampered[0])
    if record.observation is None:
        return record  # The work was not observed, and it may be the fix.
    if record.passed and not is_final:
        return record
    is_report = state.definition.report_only and record.kind == "Iteration"
    if record.passed or is_report:
        return replace(record, decision="done", stop_rule=None, reason="")
    if record.stop_rule:  # The observation itself says that another iteration cannot help.
        return _escalate_record(record, record.stop_rule, record.reason)

    next_state = state.apply_record(record)
    call = next_state.observed_call
    if call and len(next_state.remaining_agent_indexes) > 1 and _should_fail_over(next_state):
        record = replace(record, replaced_agent_index=call.agent_index or 0)
        next_state = state.apply_record(record)
    for name, rule in STOP_RULES.items():
        reason = rule(next_state)
        if not reason:
            continue
        if name in _LIMIT_RULE_NAMES and _is_done_at_limit(next_state):
            return replace(record, decision="done", observation=ObservationSummary(), reason=reason)
        quotes_agent_error = name == "agent-error" and call is not None and call.outcome == "unavailable"
        if not quotes_agent_error:
            reason += record_text.describe_agent_errors(next_state.records)
        return _escalate_record(record, name, reason)
    return record


def can_continue_after(state: LoopState, call: CallRecord | None, usage: ResourceUsage) -> bool:
    """Return whether the rules would allow another call, if `call` ended with a new finding and spent `usage`."""
    observation = ObservationSummary(finding_count=1, fingerprint="new")
    unreported_fields = list_unreported_keys(call.outcome, usage) if call and state.has_open_call else ()
    record = Record(
        "Iteration", "", call=call, observation=observation, usage=usage, unreported_usage_keys=unreported_fields
    )
    return apply_stop_rules(state, record).decision == "continue"


def _should_fail_over(state: LoopState) -> bool:
    if check_agent_error(state) or check_progress(state):
        return True
    # An agent that has started to stall does not get the last call, or the fallback would get none.
    return state.iteration == state.definition.cap - 1 and state.stall_count + state.failure_count > 0


def _is_done_at_limit(state: LoopState) -> bool:
    """Return whether a metric has improved and has no target, in which case a limit is the normal way to end."""
    return state.score is not None and state.score.has_improved and state.definition.target is None


def _escalate_record(record: Record, stop_rule: str, reason: str) -> Record:
    return replace(record, decision="escalate", stop_rule=stop_rule, reason=reason)
