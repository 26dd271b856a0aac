"""The text of records in state files of formats 1 and 2. THIS TEXT IS FROZEN: no byte of it may change.

The hash chain covers each record's rendered text. After a Markdown formatter has re-wrapped a state file, `runlog.py`
verifies it by rendering its records again, so any change of wording makes stored loops unreadable. That includes the
output of the helpers that the text passes through: `format_cost`, `format_duration`, `format_number`, `format_count`,
`format_paths`, `ProofRecord.verdict`, `escape_inline` and `to_single_line`. `tests/state/test_record_text.py` pins it.

A new field can add text, provided that a record without the field renders as before. Prompts and terminal output also
call these functions: to reword those, write a separate function. Only `format_total_usage` and `describe_agent_errors`
are not part of a record's text.
"""

from collections.abc import Sequence

from orchestrator.state.budget import ResourceUsage
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.metric import Measurement, format_number
from orchestrator.state.records import CallRecord, ObservationSummary, ProofRecord, Record, format_paths
from orchestrator.system.text import format_count
from orchestrator.system.units import format_cost, format_duration

OUTCOME_TEXTS = {
    "ok": "the agent ran",
    "idle": "no maker was called",
    "failed": "the agent failed",
    "timeout": "the agent ran out of time",
    "limit": "the agent reached a limit of its own",
    "unavailable": "the agent could not run",
    "quota": "the agent's provider refused the call for now",
    "interrupted": "the iteration was interrupted",
}


def format_heading(record: Record) -> str:
    return f"Iteration {record.iteration}" if record.kind == "Iteration" else record.kind


def format_limits(definition: LoopDefinition) -> str:
    parts = [f"cap {definition.cap}", f"no-progress {definition.no_progress}"]
    if definition.max_cost is not None:
        parts.append(f"max cost {format_cost(definition.max_cost)}")
    if definition.max_tokens is not None:
        parts.append(f"max tokens {definition.max_tokens:,}")
    if definition.max_time is not None:
        parts.append(f"max time {format_duration(definition.max_time)}")
    parts.append(f"timeout {format_duration(definition.timeout)}")
    if definition.dir != ".":
        parts.append(f"in {definition.dir}")
    if definition.sandbox:
        parts.append("in the sandbox")
    return ", ".join(parts)


def format_usage(usage: ResourceUsage) -> str:
    parts = ["cost unknown" if usage.cost_usd is None else format_cost(usage.cost_usd)]
    if usage.tokens is not None:
        parts.append(f"{usage.tokens:,} tokens")
    parts.append(format_duration(usage.seconds))
    return ", ".join(parts)


def format_total_usage(usage: ResourceUsage) -> str:
    """Format the sum `usage` like `format_usage`, and qualify its cost if that of any call is unknown."""
    return format_usage(usage).replace(format_cost(usage.cost_usd), usage.format_total_cost(), 1)


def format_action(record: Record) -> str:
    if record.call is not None:
        return _format_call(record.call, record.changed_paths)
    return {
        "Armed": "armed the loop",
        "Iteration": "observed only",
        "Resumed": "resumed, and observed again",
        "Merged": f"merged with the work that has landed, up to {record.merge_base[:8]}, and observed again",
        "Note": record.reason,
        "Extended": f"a person extended the loop: {record.reason}",
        "Reviewed": f"a person rejected a change to the tests: {record.reason}",
        "Closed": f"a person closed the loop: {record.reason}",
    }[record.kind]


def format_observation(summary: ObservationSummary | None) -> str:
    if summary is None:
        return "none"
    if summary.passed:
        return "passed" if summary.verified else "passed, but not verified: no new test ran"
    lines = list(summary.findings)
    if summary.finding_count > len(lines):
        lines.append(f"and {summary.finding_count - len(lines)} more")
    return f"{format_count(summary.finding_count, 'finding')}: {'; '.join(lines)}"


def format_measurement(measurement: Measurement | None) -> str:
    if measurement is None or measurement.value is None:
        return ""
    text = format_number(measurement.value)
    if measurement.noise:
        text += f", with noise of {format_number(measurement.noise)}"
    if measurement.kept:
        text += ": the best so far"
    return text


def describe_agent_errors(records: Sequence[Record]) -> str:
    """Describe the agent's last error and its timeouts in `records`, as clauses to append to a sentence."""
    calls = [record.call for record in records if record.call]
    errors = [call.message for call in calls if call.outcome in ("failed", "limit", "unavailable") and call.message]
    timeout_count = sum(call.outcome == "timeout" for call in calls)
    clauses = [f"its last error: {errors[-1]}"] if errors else []
    if timeout_count:
        clauses.append(f"it ran out of time in {format_count(timeout_count, 'call')}")
    return "".join(f"; {clause}" for clause in clauses)


def format_decision(record: Record) -> str:
    if record.stop_rule:
        return f"escalate ({record.stop_rule}): {record.reason}"
    parts: list[str] = [record.decision]
    if record.replaced_agent_index is not None:
        parts.append("the next agent takes over")
    if record.charges_next_call:
        parts.append("the next call is charged")
    return "; ".join(parts)


def build_bullets(record: Record) -> dict[str, str]:
    """Return the non-empty bullets of `record` by label, in display order."""
    lines = {"Action": format_action(record), "By": record.call.agent if record.call else ""}
    if definition := record.definition:
        lines |= {
            "Goal": definition.goal,
            "Check": " ; ".join(definition.check),
            "Metric": definition.metric or "",
            "Folder": "" if definition.dir == "." else definition.dir,
            "Agent": " ".join(filter(None, (definition.agent, definition.model))),
            "Fallback": ", ".join(definition.fallback),
            "May weaken": ", ".join(definition.allow_edit),
            "Protected": ", ".join(definition.protect),
            "Limits": format_limits(definition),
        }
    lines |= {
        "Tampering": "; ".join(record.tampered),
        "Rejected": "; ".join(f"{path}: {detail}" for path, _, detail in record.rejected),
        "Rewritten": format_paths(record.rewrites),
        "Proposed": format_paths(record.proposals),
        "Approvals used": "; ".join(record.approved),
        "Saved": ", ".join(record.backup_refs),
        "Notice": " ".join(record.notices),
    }
    if record.kind != "Note" or record.observation:
        lines["Observation"] = format_observation(record.observation)
    lines["Measured"] = format_measurement(record.measurement)
    lines["Flaky"] = "; ".join(record.flaky_tests)
    if record.proof:
        lines |= _build_proof_bullets(record.proof)
    if record.call:
        lines["Spend"] = (
            f"{format_usage(record.usage)} (estimated)"
            if record.call.is_usage_estimated
            else format_usage(record.usage)
        )
    lines["Decision"] = format_decision(record)
    return {label: text for label, text in lines.items() if text}


def _build_proof_bullets(proof: ProofRecord) -> dict[str, str]:
    return {
        "Flaky": "; ".join(proof.flaky_tests),
        "Excused": "; ".join(proof.excused_tests),
        "Proof": proof.verdict,
        "Evidence": "; ".join(proof.evidence),
        "Doubts": " ".join(proof.doubts),
    }


def _format_call(call: CallRecord, changed_paths: tuple[str, ...]) -> str:
    parts = [OUTCOME_TEXTS[call.outcome], f"changed {', '.join(changed_paths) or 'nothing'}"]
    if call.denied_tools:
        parts.append(f"was denied {', '.join(call.denied_tools)}")
    if call.has_more_work:
        parts.append("said that work remains")
    if call.unchanged_reason:
        parts.append(f"said that nothing needs to change: {call.unchanged_reason}")
    if call.blocked_reason:
        parts.append(f"said that it is blocked: {call.blocked_reason}")
    elif call.message:
        parts.append(f"said: {call.message}")
    return "; ".join(parts)
