"""Build the loop definition and the goal of a plan's task."""

import json
from collections.abc import Mapping
from dataclasses import replace

from orchestrator.planning.plan.model import Plan, Task
from orchestrator.planning.plan.progress import TaskProgress, build_task_context
from orchestrator.state.definition import LoopDefinition, LoopType
from orchestrator.state.model import LoopState
from orchestrator.system.text import truncate_middle


def build_task_definition(
    parent: LoopDefinition,
    plan: Plan,
    task: Task,
    progress: Mapping[str, TaskProgress],
    named_checks: Mapping[str, str],
) -> LoopDefinition:
    """Derive the definition for `task` from `parent`. A check that is a key of `named_checks` becomes its command."""
    metadata = task.metadata
    return replace(
        parent.derive_child_definition(),
        id=progress[task.id].loop_id,
        loop_type=LoopType.TASK,
        goal=_build_goal(plan, task, progress),
        check=tuple(named_checks.get(check, check) for check in task.check) or parent.check,
        cap=parent.cap if metadata.maxRetries is None else metadata.maxRetries + 1,
        timeout=parent.timeout if metadata.timeoutMs is None else metadata.timeoutMs / 1000,
        max_cost=metadata.maxCostUsd,
        hidden_check=None,
        worktree=True,
        tools=metadata.toolIds,
        context=replace(build_task_context(plan, task), pipeline_id=parent.parent),
    )


def _build_goal(plan: Plan, task: Task, progress: Mapping[str, TaskProgress]) -> str:
    paragraphs = [task.name, task.description.strip()]
    if plan.goal:
        plan_goal = truncate_middle(plan.goal, 2000)
        paragraphs.append(f"This is one task of a plan whose goal is: {plan_goal}\nOther tasks do the rest.")
    if task.metadata.toolIds:
        paragraphs.append(f"Tools for it: {', '.join(task.metadata.toolIds)}")
    if task.metadata.custom:
        paragraphs.append(f"Details: {json.dumps(task.metadata.custom, ensure_ascii=False)}")
    if task.metadata.outputKey:
        paragraphs.append("End with short notes for the tasks that build on this one.")
    for dependency_id in task.dependencies:
        output_key = plan.by_id()[dependency_id].metadata.outputKey
        notes = _get_last_notes(progress[dependency_id].state)
        if output_key and notes:
            paragraphs.append(f'Notes "{output_key}", from the agent that did the task {dependency_id}:\n\n    {notes}')
    return "\n\n".join(filter(None, paragraphs))


def _get_last_notes(state: LoopState | None) -> str:
    if state is None:
        return ""
    return next((record.call.message for record in reversed(state.records) if record.call and record.call.message), "")
