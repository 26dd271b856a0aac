"""The limits on a model's plan, in addition to validity. Anything that the previous plan contained remains allowed."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from orchestrator.planning.plan.model import Plan, Task
from orchestrator.planning.plan.operations import is_locked
from orchestrator.planning.planners.model.draft import (
    MAX_ENTRIES,
    MAX_MEMBERS,
    list_allowed_checks,
    list_allowed_tools,
)
from orchestrator.planning.planners.protocol import PlanRequest


def iter_size_errors(plan: Plan, old_plan: Plan) -> Iterator[str]:
    """Yield a message for each size limit that `plan` exceeds by more than `old_plan`, and for each new empty group."""
    member_counts = _count_members(plan)
    old_member_counts = _count_members(old_plan)
    if member_counts.total() > max(MAX_ENTRIES, old_member_counts.total()):
        yield f"there are {member_counts.total()} tasks and groups, and the maximum is {MAX_ENTRIES}"
    for group_id, count in member_counts.items():
        if count > max(MAX_MEMBERS, old_member_counts[group_id]):
            location = f'in the group "{group_id}"' if group_id else "in no group"
            yield f"{count} entries are {location}, and the maximum is {MAX_MEMBERS}; divide them among groups"
    for group in plan.groups:
        if not member_counts[group.id] and group not in old_plan.groups:
            yield f'the group "{group.id}" is empty'


def iter_catalog_errors(task: Task, request: PlanRequest) -> Iterator[str]:
    """Yield a message for each type, property, check, tool or class of `task` that `request` does not allow."""
    old_task = request.plan.by_id().get(task.id) or Task(id=task.id, name=task.id)
    metadata = task.metadata
    old_metadata = old_task.metadata
    task_type = request.task_types.get(task.type or "")
    properties = task_type.properties if task_type else ()
    repairable_drift = () if is_locked(request.locks, task.id, "metadata") else request.drift
    removed_tools = {drift.tool for drift in repairable_drift if drift.task == task.id and drift.change == "removed"}
    allowed_tools = set(list_allowed_tools(request)) - removed_tools
    old_tools = set(old_metadata.toolIds) - removed_tools
    yield from _check_values(task, "type", [task.type], request.task_types, [old_task.type])
    yield from _check_values(task, "property", metadata.custom, properties, old_metadata.custom)
    yield from _check_values(task, "check", task.check, list_allowed_checks(request), ())
    yield from _check_values(task, "tool", metadata.toolIds, allowed_tools, old_tools)
    yield from _check_values(task, "class", [metadata.sensitivity], request.classes, [old_metadata.sensitivity])


def _count_members(plan: Plan) -> Counter[str | None]:
    """Count the direct members of each group by id. None is the top level."""
    member_counts = Counter(task.group for task in plan.tasks)
    member_counts.update(group.parent for group in plan.groups)
    return member_counts


def _check_values(
    task: Task,
    label: str,
    values: Iterable[str | None],
    allowed_values: Collection[str],
    old_values: Collection[str | None],
) -> Iterator[str]:
    for value in values:
        if value and value not in allowed_values and value not in old_values:
            choices = ", ".join(sorted(allowed_values))
            hint = f"choose from: {choices}" if allowed_values else "none is available, so omit it"
            yield f'"{task.id}" may not have the {label} "{value}" ({hint})'
