"""List the loops that require the user's action, each with the commands to run."""

import shlex
from collections.abc import Sequence
from typing import get_args

from orchestrator.ratchet.approvals import format_approve_command
from orchestrator.report.model import ActionItem, ActionKind, SuggestedCommand
from orchestrator.report.sources import LoopSource, get_loop_status
from orchestrator.state.layout import PARENT_LOOP_TYPES, PLAN_DIRECTORY
from orchestrator.state.model import LoopState
from orchestrator.store.escalation import build_escalation, format_extend_command, format_resume_command

_KINDS_BY_PRIORITY = get_args(ActionKind)


def list_action_items(sources: Sequence[LoopSource]) -> list[ActionItem]:
    """Return the action items of the loops in `sources` that are not archived, highest priority first."""
    current_sources = [source for source in sources if source.directory == PLAN_DIRECTORY]
    items = [
        _build_action_item(source, current_sources)
        for source in current_sources
        if not _has_archived_parent(source, sources)
    ]
    return sorted(filter(None, items), key=lambda item: _KINDS_BY_PRIORITY.index(item.kind))


def _has_archived_parent(source: LoopSource, sources: Sequence[LoopSource]) -> bool:
    """Return whether `source` was started by a parent that is now archived. A task's branch can outlive its parent."""
    parents = (other.state for other in sources if other.directory != PLAN_DIRECTORY and other.id == source.parent_id)
    return any(
        parent.armed_record.time <= source.state.armed_record.time <= parent.last_record.time for parent in parents
    )


def _build_action_item(source: LoopSource, sources: Sequence[LoopSource]) -> ActionItem | None:
    state = source.state
    if state.is_finished:
        return _build_unmerged_item(source)

    parent = next((other.state for other in sources if other.id == source.parent_id), None)
    if parent and parent.is_finished and state.definition.loop_type == "task":
        return None
    if state.awaits_review:
        return _build_review_item(source)
    if state.annotations.get("gate") and not state.exhausted_limit:
        return _build_gate_item(source)

    # If a plan or a pipeline is blocked by one of its loops, that loop's item is sufficient.
    unfinished_children = [
        other.state for other in sources if other.parent_id == source.id and not other.state.is_finished
    ]
    is_blocked_by_child = any(child.status == "escalated" or child.awaits_review for child in unfinished_children)
    if is_blocked_by_child and state.stop_rule != "budget":
        return None
    if get_loop_status(source, sources) == "escalated":
        return _build_escalated_item(source, sources)
    if parent and not parent.is_finished:
        return None

    is_gate_just_approved = state.last_record.annotations.get("gate") == "" and not unfinished_children
    is_active_parent = state.definition.loop_type in PARENT_LOOP_TYPES and state.is_active
    if state.has_open_call or (is_active_parent and not is_gate_just_approved):
        return _build_unfinished_item(source)
    return _build_paused_item(source)


def _build_unmerged_item(source: LoopSource) -> ActionItem | None:
    branch = source.branch or ""
    if source.state.status != "done" or source.parent_id is not None or not branch.endswith(f"/{source.id}"):
        return None
    command = SuggestedCommand("Merge it", shlex.join(["git", "merge", branch]))
    return ActionItem("unmerged", source.id, source.anchor, "It is done, on a separate branch.", steps=(command,))


def _build_review_item(source: LoopSource) -> ActionItem:
    command = SuggestedCommand("Review them", f"orchestrator review {source.id}")
    paths = ", ".join(source.state.proposals)
    return ActionItem("review", source.id, source.anchor, "It proposes changes to tests.", paths, steps=(command,))


def _build_gate_item(source: LoopSource) -> ActionItem:
    annotations = source.state.annotations
    reason = f"{annotations['gate']}: {annotations.get('question', '')}"
    advice = f"Read the documents in {PLAN_DIRECTORY}/ first."
    commands = (SuggestedCommand("Approve the gate", "orchestrator approve"), *_list_resume_commands(source.state))
    return ActionItem("gate", source.id, source.anchor, reason, advice=advice, steps=commands)


def _build_escalated_item(source: LoopSource, sources: Sequence[LoopSource]) -> ActionItem:
    escalation = build_escalation(source.state)
    # `next_step` has the form "ADVICE, then COMMANDS", and the commands are listed separately.
    advice = escalation.next_step.partition(", then ")[0].replace("`", "") + "."
    if task_ids := _find_unchecked_tasks(source, sources):
        advice += f" These tasks were merged before it without running its check: {', '.join(task_ids)}."
    # `escalation.rule` already includes the reason.
    finding = escalation.finding.removeprefix(f"{source.state.last_record.reason}; outstanding: ")
    commands = _list_escalation_commands(source)
    return ActionItem("escalated", source.id, source.anchor, escalation.rule, finding, advice, commands)


def _build_unfinished_item(source: LoopSource) -> ActionItem:
    reason = "It is still running, or was interrupted: the commits do not show which."
    commands = (SuggestedCommand("Check its status", "orchestrator status"), *_list_resume_commands(source.state))
    return ActionItem("unfinished", source.id, source.anchor, reason, steps=commands)


def _build_paused_item(source: LoopSource) -> ActionItem:
    state = source.state
    reason = (
        "Its provider's quota did not reset." if state.last_record.kind == "Paused" else "It is waiting to be resumed."
    )
    finding = next(iter(state.observation.findings), "")
    return ActionItem("paused", source.id, source.anchor, reason, finding, steps=_list_resume_commands(state))


def _find_unchecked_tasks(source: LoopSource, sources: Sequence[LoopSource]) -> list[str]:
    """List the merged tasks that may have broken the check of `source`, because they did not run it.

    This applies to a task whose check failed when it was armed, and to a plan whose final check fails.
    """
    state = source.state
    definition = state.definition
    plan_loop_id: str | None
    if definition.loop_type == "plan":
        plan_loop_id, failure_time = source.id, state.last_record.time
    elif definition.loop_type == "task" and not state.armed_record.passed:
        plan_loop_id, failure_time = source.parent_id, state.armed_record.time
    else:
        return []
    tasks = (other.state for other in sources if other.parent_id == plan_loop_id)
    merged_tasks = (
        task.definition for task in tasks if task.status == "done" and task.last_record.time <= failure_time
    )
    return [task.id for task in merged_tasks if not set(definition.check) <= set(task.check)]


def _list_escalation_commands(source: LoopSource) -> tuple[SuggestedCommand, ...]:
    state = source.state
    if state.definition.loop_type in PARENT_LOOP_TYPES and state.stop_rule != "budget":
        return _list_resume_commands(state)
    has_separate_branch = source.branch or state.definition.worktree
    approval_loop_id = source.id if has_separate_branch else None
    return (
        SuggestedCommand("Extend it", format_extend_command(state)),
        *(
            SuggestedCommand("Approve the edit, if it is required", format_approve_command(path, approval_loop_id))
            for path in state.recently_rejected_paths
        ),
        *_list_resume_commands(state),
        SuggestedCommand("Or close it", f"orchestrator close {source.id}"),
    )


def _list_resume_commands(state: LoopState) -> tuple[SuggestedCommand, ...]:
    """Return the commands that resume `state`. There are none for a loop started through the Python API."""
    instruction = format_resume_command(state)
    if not instruction.startswith("`"):
        return ()
    command = instruction.strip("`")
    commands = [SuggestedCommand("Resume it", command)]
    if state.definition.hidden_check:  # Only the digest of the hidden check is committed.
        commands.append(SuggestedCommand("Or, in another clone", f'{command} --hidden-check "..."'))
    return tuple(commands)
