"""The explanation of an escalated loop, and the commands that continue it."""

import math
from dataclasses import dataclass

from orchestrator.ratchet.approvals import format_approve_command
from orchestrator.state import record_text
from orchestrator.state.definition import LoopType
from orchestrator.state.layout import PARENT_LOOP_TYPES, PIPELINE_ID
from orchestrator.state.model import LoopState
from orchestrator.state.records import Record
from orchestrator.system.units import format_duration

MAX_LISTED_ATTEMPTS = 10
AWAITING_REVIEW_REASON = "the check passes, with changes to tests that wait for your review"

_ADVICE_BY_STOP_RULE = {
    "tamper": "Review the reverted changes (`git diff HEAD` with the saved ref)",
    "blocked": "Provide what the agent requested",
    "agent-error": "Fix the agent's error, or pass a different `--agent` to the next command",
    "budget": "Raise the budget",
    "no-progress": "Give the agent guidance in `--reason`, or fix the finding yourself",
    "cap": "Allow more iterations",
}
_GENERAL_ADVICE = "Resolve the outstanding finding"
_UNMETERED_ADVICE = (
    "Have the agent report its usage, as a shell command does in $ORCHESTRATOR_RESULT_FILE, "
    "or give its model a price under `prices:` in the config file"
)


@dataclass(frozen=True)
class Escalation:
    """The `escalation` variable of `loop-state.md.j2`. Templates read the field names, so they must not change."""

    rule: str
    finding: str
    findings: tuple[str, ...]
    attempts: tuple[str, ...]
    next_step: str


def build_escalation(state: LoopState) -> Escalation:
    """Describe why the loop in `state` stopped, what was attempted, and what the user can do next."""
    last_record, attempts = state.last_record, state.get_latest_iterations(MAX_LISTED_ATTEMPTS)
    return Escalation(
        rule=f"{last_record.stop_rule or 'none; the user closed the loop'}: {last_record.reason}",
        finding=_describe_outstanding_finding(state, attempts),
        findings=state.observation.findings,
        attempts=tuple(map(_format_attempt, attempts)),
        next_step=_describe_next_step(state),
    )


def format_extend_command(state: LoopState) -> str:
    """Return an `extend` command that raises every exhausted limit of `state`."""
    definition, usage = state.definition, state.usage
    cost, tokens = usage.cost_usd or 0, usage.tokens or 0
    flags = [] if state.has_remaining_calls else [f"--cap {state.iteration + 3}"]
    if definition.max_cost and cost >= definition.max_cost:
        flags.append(f"--max-cost {math.ceil(cost * 2)}")
    if definition.max_tokens and tokens >= definition.max_tokens:
        flags.append(f"--max-tokens {tokens * 2}")
    if definition.max_time and usage.seconds >= definition.max_time:
        flags.append(f"--max-time {format_duration(max(1, usage.seconds * 2))}")
    return " ".join(["orchestrator extend", definition.id, *flags, '--reason "..."'])


def format_resume_command(state: LoopState) -> str:
    """Return the command that resumes the loop, in backticks, or a description if a program started the loop."""
    definition = state.definition
    if PIPELINE_ID in (definition.loop_type, definition.parent, definition.context.pipeline_id):
        return "`orchestrator pipeline run`"
    match definition.loop_type:
        case LoopType.RUN:
            return f"`orchestrator resume {definition.id}`"
        case LoopType.PLAN | LoopType.TASK:
            return "`orchestrator plan run`"
        case LoopType.REVIEW:
            return f"`orchestrator loop {definition.context.loop_name}`"
    return "the command that started it"


def _describe_outstanding_finding(state: LoopState, attempts: list[Record]) -> str:
    last_record, summary = state.last_record, state.observation
    finding = summary.findings[0] if summary.findings else last_record.reason
    if summary.finding_count > 1:
        finding += f" (and {summary.finding_count - 1} more)"
    if last_record.stop_rule == "tamper":
        finding = last_record.reason
        if last_record.backup_refs:
            finding += f"; the work is at {last_record.backup_refs[0]}"
    elif last_record.stop_rule in ("blocked", "agent-error"):
        finding = f"{last_record.reason}; outstanding: {finding}"
    denied_tools = dict.fromkeys(tool for record in attempts if record.call for tool in record.call.denied_tools)
    return f"{finding}; the agent was denied {', '.join(denied_tools)}" if denied_tools else finding


def _format_attempt(record: Record) -> str:
    result = record_text.format_observation(record.observation)
    return f"{record_text.format_heading(record)}: {record_text.format_action(record)}. Result: {result}"


def _describe_next_step(state: LoopState) -> str:
    definition, rule, resume_text = state.definition, state.last_record.stop_rule, format_resume_command(state)
    if rule is None:
        return "None. The loop is closed."
    if state.annotations.get("gate") and not state.exhausted_limit:
        return f"To grant it anyway, run `orchestrator approve`, then continue with {resume_text}."
    if definition.loop_type in PARENT_LOOP_TYPES and rule != "budget":
        return f"{_GENERAL_ADVICE}, then continue with {resume_text}."
    is_unmetered = rule == "budget" and not state.exhausted_limit
    advice = _UNMETERED_ADVICE if is_unmetered else _ADVICE_BY_STOP_RULE.get(rule, _GENERAL_ADVICE)
    sentences = [
        f"{advice}, then run `{format_extend_command(state)}` and continue with {resume_text}.",
        f"To abandon the loop, run `orchestrator close {definition.id}`.",
    ]
    if state.proposals:
        sentences.append(f"To see the proposed test changes, run `orchestrator review {definition.id}`.")
    for path in state.recently_rejected_paths:
        approve_text = format_approve_command(path, definition.id if definition.worktree else None)
        sentences.append(f"If {path} really must change, first run `{approve_text}`.")
    return " ".join(sentences)
