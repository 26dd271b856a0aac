"""Render the coding agent's prompt. Every part except the goal has a size limit, so the prompt is bounded."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from orchestrator.agents.protocol import Agent
from orchestrator.checks.findings import Finding
from orchestrator.ratchet.approvals import Approval
from orchestrator.state import record_text
from orchestrator.state.metric import format_number
from orchestrator.state.model import LoopState
from orchestrator.state.records import Record, truncate_lines
from orchestrator.state.view import StateView, build_definition_view
from orchestrator.system.templates import Templates
from orchestrator.system.text import to_single_line, truncate_middle

MAX_TOTAL_DETAIL_LENGTH = 16_000
MAX_FINDINGS = 30
MAX_ATTEMPTS = 5
_SOURCE_LOCATION = re.compile(r"\w\.\w{1,4}(?::|\", line )\d+")


def render_agent_prompt(
    templates: Templates,
    state: LoopState,
    findings: Sequence[Finding],
    agent: Agent,
    approvals: Iterable[Approval] = (),
) -> str:
    """Return the prompt that asks `agent` to fix `findings`. `approvals` are those that it may still use."""
    definition = state.definition
    grouped_findings = _group_by_cause(findings)
    listed_findings = _truncate_findings(grouped_findings)
    remaining_budget = definition.budget.subtract_usage(state.usage)
    return templates.render(
        "prompt.md.j2",
        state=StateView(state),
        loop=build_definition_view(definition),
        goal=definition.goal,
        number=format_number,
        goal_is_unmeasured=state.is_goal_unmeasured,
        findings=listed_findings,
        more_findings=len(grouped_findings) - len(listed_findings),
        excused=truncate_lines(20, sorted(state.excused_tests)),
        attempts=[_describe_attempt(record) for record in state.get_latest_iterations(MAX_ATTEMPTS)],
        guidance=[truncate_middle(reason, 4000) for reason in state.guidance[-3:]],
        approved=[to_single_line(f"{approval.path} ({approval.reason})", 400) for approval in approvals][:20],
        cost_left=remaining_budget.cost_usd,
        tokens_left=remaining_budget.tokens,
        time_left=remaining_budget.seconds,
        how_to_say_blocked=agent.describe_reporting("blocked"),
        how_to_say_why=agent.describe_reporting("notes"),
        how_to_say_more=agent.describe_reporting("more"),
        how_to_say_unchanged=agent.describe_reporting("unchanged"),
    )


def _group_by_cause(findings: Sequence[Finding]) -> list[Finding]:
    """Merge the tests that fail with the same message at the same source location into one finding."""
    groups = defaultdict(list)
    for index, finding in enumerate(findings):
        groups[_get_cause_key(finding) if finding.test else index].append(finding)
    return [_merge_findings(first, duplicates) for first, *duplicates in groups.values()]


def _get_cause_key(finding: Finding) -> str:
    return " ".join([finding.identity.removeprefix(finding.test), *_SOURCE_LOCATION.findall(finding.detail)[-1:]])


def _merge_findings(first: Finding, duplicates: Sequence[Finding]) -> Finding:
    if not duplicates:
        return first
    names = ", ".join(truncate_lines(20, [to_single_line(finding.test, 120) for finding in duplicates]))
    return Finding(first.summary, f"{first.detail.strip()}\n\nThese fail in the same way: {names}")


def _truncate_findings(findings: Sequence[Finding]) -> list[Finding]:
    truncated_findings = []
    remaining_length = MAX_TOTAL_DETAIL_LENGTH
    for finding in findings[:MAX_FINDINGS]:
        detail = truncate_middle(finding.detail.strip(), remaining_length) if remaining_length > 200 else ""
        remaining_length -= len(detail)
        truncated_findings.append(Finding(to_single_line(finding.summary, 300), detail))
    return truncated_findings


def _describe_attempt(record: Record) -> str:
    author = f", by {record.call.agent}" if record.call and record.call.agent else ""
    action = to_single_line(record_text.format_action(record), 600)
    result = to_single_line(record_text.format_observation(record.observation), 400)
    return f"{record_text.format_heading(record)}{author}: {action}. Result: {result}"
