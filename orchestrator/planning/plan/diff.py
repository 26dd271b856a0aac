"""Computation of the minimal list of operations that transforms one plan into another."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from orchestrator.planning.plan.model import Plan, Task, list_group_chain
from orchestrator.planning.plan.operations import (
    AddTask,
    Locks,
    MoveTask,
    Operation,
    PutGroup,
    RemoveGroup,
    RemoveTask,
    SetPlan,
    UpdateTask,
)

_UPDATABLE_TASK_FIELDS = tuple(name for name in Task.model_fields if name not in ("id", "group"))


def diff(old: Plan, new: Plan, locks: Locks = frozenset()) -> list[Operation]:
    """Return the fewest operations that transform `old` into `new`.

    Both plans must have unique ids and valid groups. A task in `locks` is not moved if other tasks can move instead.
    """
    operations: list[Operation] = []
    if changes := _diff_fields(old, new, ("id", "goal", "metadata")):
        operations.append(SetPlan(changes=changes))

    old_groups = {group.id: group for group in old.groups}
    new_groups = {group.id: group for group in new.groups}
    outermost_first = sorted(new_groups.values(), key=lambda group: len(list_group_chain(new_groups, group.id)))
    operations += [PutGroup(group=group) for group in outermost_first if old_groups.get(group.id) != group]

    operations += _diff_tasks(old, new, locks)

    removed_ids = old_groups.keys() - new_groups.keys()
    innermost_first = sorted(removed_ids, key=lambda group_id: (-len(list_group_chain(old_groups, group_id)), group_id))
    return operations + [RemoveGroup(id=group_id) for group_id in innermost_first]


def _diff_tasks(old: Plan, new: Plan, locks: Locks) -> list[Operation]:
    old_tasks = old.by_id()
    removed_ids = old_tasks.keys() - new.by_id().keys()
    operations: list[Operation] = [RemoveTask(id=task_id) for task_id in old_tasks if task_id in removed_ids]

    # A task that changes group always needs a MoveTask. Of the others, the longest ordered subsequence needs none.
    old_indexes = {task_id: index for index, task_id in enumerate(old_tasks)}
    candidate_ids = [task.id for task in new.tasks if task.id in old_tasks and old_tasks[task.id].group == task.group]
    locked_ids = {task_id for task_id, _ in locks}
    unmoved_ids = _select_unmoved_tasks(candidate_ids, old_indexes, locked_ids)
    previous_id = None
    for task in new.tasks:
        if task.id not in old_tasks:
            operations.append(AddTask(task=task, after=previous_id))
        else:
            if task.id not in unmoved_ids:
                operations.append(MoveTask(id=task.id, after=previous_id, group=task.group))
            old_task = old_tasks[task.id]
            dependencies = tuple(task_id for task_id in old_task.dependencies if task_id not in removed_ids)
            task_after_removals = old_task.model_copy(update={"dependencies": dependencies})
            if changes := _diff_fields(task_after_removals, task, _UPDATABLE_TASK_FIELDS):
                operations.append(UpdateTask(id=task.id, changes=changes))
        previous_id = task.id
    return operations


def _diff_fields(old: BaseModel, new: BaseModel, fields: Sequence[str]) -> dict[str, Any]:
    """Return the new value of each of `fields` that differs, or None for a field that was reset to its default."""
    changed_fields = {name for name in fields if getattr(old, name) != getattr(new, name)}
    if not changed_fields:
        return {}
    values = new.model_dump(mode="json", include=changed_fields, exclude_defaults=True)
    return {name: values.get(name) for name in fields if name in changed_fields}


def _select_unmoved_tasks(task_ids: list[str], old_indexes: dict[str, int], locked_ids: set[str]) -> set[str]:
    """Return the largest subset of `task_ids` that is still in its old order, giving precedence to `locked_ids`."""
    anchor_ids = _find_increasing_subsequence([task_id for task_id in task_ids if task_id in locked_ids], old_indexes)
    # A task is compatible with the anchors only if it lies between the same two anchors in both orders.
    anchor_indexes = [old_indexes[task_id] for task_id in task_ids if task_id in anchor_ids]
    bounds = [-1, *anchor_indexes, len(old_indexes)]
    interval_index = 0
    compatible_ids = []
    for task_id in task_ids:
        if task_id in anchor_ids:
            interval_index += 1
            compatible_ids.append(task_id)
        elif bounds[interval_index] < old_indexes[task_id] < bounds[interval_index + 1]:
            compatible_ids.append(task_id)
    return _find_increasing_subsequence(compatible_ids, old_indexes)


def _find_increasing_subsequence(task_ids: list[str], indexes: dict[str, int]) -> set[str]:
    """Return the longest subsequence of `task_ids` whose `indexes` increase, using patience sorting."""
    tails: list[str] = []
    predecessors: dict[str, str | None] = {}
    for task_id in task_ids:
        length = bisect_left(tails, indexes[task_id], key=indexes.__getitem__)
        predecessors[task_id] = tails[length - 1] if length else None
        tails[length : length + 1] = [task_id]
    subsequence = set()
    current_id = tails[-1] if tails else None
    while current_id is not None:
        subsequence.add(current_id)
        current_id = predecessors[current_id]
    return subsequence
