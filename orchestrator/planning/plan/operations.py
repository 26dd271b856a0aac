"""The operations that modify a plan. No other code modifies one.

`apply_operation` is pure and total: it returns a Plan or a Rejection, and never raises.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from orchestrator.config.schema import Id, StrictModel, describe_error
from orchestrator.planning.plan.model import MAX_GROUP_DEPTH, Group, Plan, Task, list_group_chain

ModelT = TypeVar("ModelT", bound=BaseModel)


class SetPlan(StrictModel):
    """Set top-level fields of the plan."""

    op: Literal["set_plan"] = "set_plan"
    changes: dict[str, Any]  # The allowed keys are `id`, `goal` and `metadata`.


class AddTask(StrictModel):
    """Insert `task` after the task with id `after`, or first if `after` is None."""

    op: Literal["add_task"] = "add_task"
    task: Task
    after: Id | None = None


class UpdateTask(StrictModel):
    """Set fields of a task, other than `id` and `group`."""

    op: Literal["update_task"] = "update_task"
    id: Id
    changes: dict[str, Any]


class MoveTask(StrictModel):
    """Move a task into `group`, after the task with id `after`, or first if `after` is None."""

    op: Literal["move_task"] = "move_task"
    id: Id
    after: Id | None = None
    group: Id | None = None


class RemoveTask(StrictModel):
    """Remove a task, and remove its id from the dependencies of other tasks."""

    op: Literal["remove_task"] = "remove_task"
    id: Id


class PutGroup(StrictModel):
    """Add a group, or replace the group that has the same id."""

    op: Literal["put_group"] = "put_group"
    group: Group


class RemoveGroup(StrictModel):
    """Remove an empty group."""

    op: Literal["remove_group"] = "remove_group"
    id: Id


class Release(StrictModel):
    """Remove the user's locks on a task or group, so that planners can change it again."""

    op: Literal["release"] = "release"
    id: Id


Operation = Annotated[
    SetPlan | AddTask | UpdateTask | MoveTask | RemoveTask | PutGroup | RemoveGroup | Release, Field(discriminator="op")
]
RejectionCode = Literal[
    "unknown-task",
    "unknown-group",
    "duplicate-id",
    "invalid-value",
    "group-cycle",
    "group-too-deep",
    "group-not-empty",
    "locked",
]

# The (task or group id, field name) pairs that a planner may not change.
Locks = frozenset[tuple[str, str]]
# Pseudo-fields of a lock. Their values appear in prompts and in the output of `plan explain`.
ALL_FIELDS = "*"  # Every field of a task.
GROUP_FIELD = "<group>"  # The id is that of a group.
POSITION_FIELD = "<place>"  # The index and group of a task.


@dataclass(frozen=True)
class Rejection:
    """The reason why an operation cannot be applied."""

    code: RejectionCode
    message: str


def apply_operation(plan: Plan, operation: Operation, locks: Locks = frozenset()) -> Plan | Rejection:
    """Return `plan` with `operation` applied, or a Rejection if it is invalid or violates `locks`.

    Dependencies may dangle between two operations, so only `validate_plan` checks them.
    """
    if rejection := _check_locks(plan, operation, locks):
        return rejection
    match operation:
        case SetPlan(changes=changes):
            return _update_fields(plan, changes, allowed_fields={"id", "goal", "metadata"})
        case AddTask(task=task, after=previous_id):
            if any(other.id == task.id for other in plan.tasks):
                return Rejection("duplicate-id", f'there is a task "{task.id}" already')
            return _insert_task(plan, task, previous_id)
        case PutGroup(group=group):
            return _put_group(plan, group)
        case RemoveGroup(id=group_id):
            return _remove_group(plan, group_id)
        case Release() if any(group.id == operation.id for group in plan.groups):
            return plan

    target_task = next((task for task in plan.tasks if task.id == operation.id), None)
    if target_task is None:
        return Rejection("unknown-task", f'there is no task "{operation.id}"')
    other_tasks = tuple(task for task in plan.tasks if task is not target_task)
    match operation:
        case UpdateTask(changes=changes):
            allowed_fields = Task.model_fields.keys() - {"id", "group"}
            updated_task = _update_fields(target_task, changes, allowed_fields)
            if isinstance(updated_task, Rejection):
                return updated_task
            return _replace_tasks(plan, [updated_task if task is target_task else task for task in plan.tasks])
        case MoveTask(after=previous_id):
            moved_task = target_task.model_copy(update={"group": operation.group})
            return _insert_task(_replace_tasks(plan, other_tasks), moved_task, previous_id)
        case RemoveTask():
            return _replace_tasks(plan, [_remove_dependency(task, target_task.id) for task in other_tasks])
    return plan


def apply_operations(plan: Plan, operations: Iterable[Operation], locks: Locks = frozenset()) -> Plan | Rejection:
    """Return `plan` with all `operations` applied in order, or the first Rejection."""
    for operation in operations:
        result = apply_operation(plan, operation, locks)
        if isinstance(result, Rejection):
            return result
        plan = result
    return plan


def get_modified_fields(operation: Operation) -> set[tuple[str, str]]:
    """Return the (id, field) pairs that `operation` sets. They become locked if its author is a user."""
    match operation:
        case AddTask(task=task):
            return {(task.id, ALL_FIELDS)}
        case UpdateTask(id=task_id, changes=changes):
            return {(task_id, field) for field in changes}
        case MoveTask(id=task_id):
            return {(task_id, POSITION_FIELD)}
        case PutGroup(group=group):
            return {(group.id, GROUP_FIELD)}
    return set()


def is_locked(locks: Locks, item_id: str, field: str) -> bool:
    """Return whether `locks` covers `field` of the task or group `item_id`."""
    if (item_id, field) in locks:
        return True
    return field != GROUP_FIELD and (item_id, ALL_FIELDS) in locks


def convert_validation_error(error: ValidationError) -> Rejection:
    """Return an `invalid-value` Rejection that describes the first failure in `error`."""
    details = error.errors()[0]
    location = ".".join(map(str, details["loc"]))
    return Rejection("invalid-value", f"{location} {describe_error(details)}".strip())


def _check_locks(plan: Plan, operation: Operation, locks: Locks) -> Rejection | None:
    if not locks or isinstance(operation, SetPlan | AddTask):
        return None
    affected_fields = get_modified_fields(operation)
    match operation:
        case RemoveTask(id=task_id):
            affected_fields = {
                (item_id, field) for item_id, field in locks if item_id == task_id and field != GROUP_FIELD
            }
            affected_fields |= {(task.id, "dependencies") for task in plan.tasks if task_id in task.dependencies}
        case RemoveGroup(id=group_id):
            affected_fields = {(group_id, GROUP_FIELD)}
        case Release(id=released_id):
            affected_fields = {(item_id, field) for item_id, field in locks if item_id == released_id}
    for item_id, field in sorted(affected_fields):
        if is_locked(locks, item_id, field):
            return Rejection("locked", f'"{item_id}" is finished or locked by the user, so a planner may not change it')
    return None


def _update_fields(model: ModelT, changes: dict[str, Any], allowed_fields: set[str]) -> ModelT | Rejection:
    if invalid_fields := sorted(changes.keys() - allowed_fields):
        choices = ", ".join(sorted(allowed_fields))
        return Rejection("invalid-value", f'"{invalid_fields[0]}" cannot be set; choose from {choices}')
    try:
        return model.model_validate({**dict(model), **changes})
    except ValidationError as error:
        return convert_validation_error(error)


def _replace_tasks(plan: Plan, tasks: Iterable[Task]) -> Plan:
    return plan.model_copy(update={"tasks": tuple(tasks)})


def _insert_task(plan: Plan, task: Task, previous_id: str | None) -> Plan | Rejection:
    if task.group is not None and all(group.id != task.group for group in plan.groups):
        return Rejection("unknown-group", f'there is no group "{task.group}"')
    task_ids = [None, *(other.id for other in plan.tasks)]
    if previous_id not in task_ids:
        return Rejection("unknown-task", f'there is no other task "{previous_id}"')
    index = task_ids.index(previous_id)
    return _replace_tasks(plan, (*plan.tasks[:index], task, *plan.tasks[index:]))


def _remove_dependency(task: Task, removed_id: str) -> Task:
    if removed_id not in task.dependencies:
        return task
    dependencies = tuple(task_id for task_id in task.dependencies if task_id != removed_id)
    return task.model_copy(update={"dependencies": dependencies})


def _put_group(plan: Plan, group: Group) -> Plan | Rejection:
    groups = {other.id: other for other in plan.groups}
    ancestor_ids = list_group_chain(groups, group.parent)
    if group.id in ancestor_ids or group.id == group.parent:
        return Rejection("group-cycle", f'the group "{group.id}" would be inside itself')
    if group.parent is not None and not ancestor_ids:
        return Rejection("unknown-group", f'there is no group "{group.parent}"')
    if len(ancestor_ids) >= MAX_GROUP_DEPTH:
        return Rejection("group-too-deep", f"groups nest at most {MAX_GROUP_DEPTH} deep")
    groups[group.id] = group
    sorted_groups = tuple(groups[group_id] for group_id in sorted(groups))
    return plan.model_copy(update={"groups": sorted_groups})


def _remove_group(plan: Plan, group_id: str) -> Plan | Rejection:
    if all(group.id != group_id for group in plan.groups):
        return Rejection("unknown-group", f'there is no group "{group_id}"')
    has_tasks = any(task.group == group_id for task in plan.tasks)
    has_subgroups = any(group.parent == group_id for group in plan.groups)
    if has_tasks or has_subgroups:
        return Rejection("group-not-empty", f'the group "{group_id}" is not empty')
    remaining_groups = tuple(group for group in plan.groups if group.id != group_id)
    return plan.model_copy(update={"groups": remaining_groups})
