"""The `plan edit` commands."""

from collections.abc import Callable
from typing import Any

import click
from pydantic import TypeAdapter, ValidationError

from orchestrator.cli.output import json_option
from orchestrator.cli.plan.display import print_plan
from orchestrator.config.schema import describe_error
from orchestrator.config.yaml_file import parse_yaml
from orchestrator.planning.plan.model import Plan, TaskMetadata
from orchestrator.planning.plan.operations import AddTask, Operation, SetPlan
from orchestrator.planning.plan.store import PlanStore, append_entry, lock_for_edit
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo

_LIST_FIELDS = ("dependencies", "toolIds")

assignments_argument = click.argument("assignments", metavar="[FIELD=VALUE]...", nargs=-1)
after_option = click.option("--after", metavar="TASK", help="Position the task after this one.")


@click.group("edit")
def command() -> None:
    """Change the plan manually. Planners cannot change the tasks that you add or the fields that you set.

    Editing plan/current/plan.yml directly has the same effect.
    """


@command.command()
@click.argument("task_id", metavar="TASK")
@click.argument("name")
@assignments_argument
@after_option
@json_option
def add(task_id: str, name: str, assignments: tuple[str, ...], after: str | None, as_json: bool) -> None:
    """Add a task, by default at the end. Example: add docs "Write the docs" dependencies=api,cli"""

    def build_operation(plan: Plan) -> dict[str, Any]:
        last_task_id = plan.tasks[-1].id if plan.tasks else None
        task = {"id": task_id, "name": name, **_parse_assignments(assignments, {})}
        return {"op": "add_task", "task": task, "after": after or last_task_id}

    _apply_edit(build_operation, f"add {task_id}", as_json)


@command.command("set")
@click.argument("task_id", metavar="TASK")
@assignments_argument
@json_option
def set_fields(task_id: str, assignments: tuple[str, ...], as_json: bool) -> None:
    """Set a task's fields. An empty value restores the default. Example: set api priority=high maxRetries=1"""

    def build_operation(plan: Plan) -> dict[str, Any]:
        task = plan.by_id().get(task_id)
        metadata = task.metadata.model_dump(exclude_defaults=True) if task else {}
        return {"op": "update_task", "id": task_id, "changes": _parse_assignments(assignments, metadata)}

    _apply_edit(build_operation, f"change {task_id}", as_json)


@command.command()
@click.argument("task_id", metavar="TASK")
@after_option
@click.option("--group", metavar="GROUP", help="Move the task to this group, or with '', out of its group.")
@json_option
def move(task_id: str, after: str | None, group: str | None, as_json: bool) -> None:
    """Move a task. With neither option, it becomes the first task."""

    def build_operation(plan: Plan) -> dict[str, Any]:
        task = plan.by_id().get(task_id)
        if group is None:
            current_group = task.group if task else None
            return {"op": "move_task", "id": task_id, "after": after, "group": current_group}
        predecessor_id = after
        if task and after is None:  # Only the group changes, so the task keeps its predecessor.
            task_ids = [None, *plan.by_id()]
            predecessor_id = task_ids[task_ids.index(task_id) - 1]
        return {"op": "move_task", "id": task_id, "after": predecessor_id, "group": group or None}

    _apply_edit(build_operation, f"move {task_id}", as_json)


@command.command()
@click.argument("target_id", metavar="TASK|GROUP")
@json_option
def remove(target_id: str, as_json: bool) -> None:
    """Remove a task, or an empty group."""

    def build_operation(plan: Plan) -> dict[str, Any]:
        is_group = target_id not in plan.by_id() and any(group.id == target_id for group in plan.groups)
        return {"op": "remove_group" if is_group else "remove_task", "id": target_id}

    _apply_edit(build_operation, f"remove {target_id}", as_json)


@command.command()
@click.argument("group_id", metavar="GROUP")
@click.argument("name")
@click.option("--parent", metavar="GROUP", help="The parent group.")
@json_option
def group(group_id: str, name: str, parent: str | None, as_json: bool) -> None:
    """Add or update a group."""
    operation = {"op": "put_group", "group": {"id": group_id, "name": name, "parent": parent}}
    _apply_edit(lambda _: operation, f"group {group_id}", as_json)


@command.command()
@click.argument("target_id", metavar="TASK|GROUP")
@json_option
def release(target_id: str, as_json: bool) -> None:
    """Allow planners to change a task or group that you edited."""
    _apply_edit(lambda _: {"op": "release", "id": target_id}, f"release {target_id}", as_json)


@command.command()
@click.argument("operation")
@json_option
def apply(operation: str, as_json: bool) -> None:
    """Apply an OPERATION given as JSON."""
    _apply_edit(lambda _: parse_yaml(operation, "the operation").value, "apply an operation", as_json)


def _parse_assignments(assignments: tuple[str, ...], metadata: dict[str, Any]) -> dict[str, Any]:
    """Parse FIELD=VALUE `assignments` into task fields. Metadata fields are added to `metadata`."""
    fields: dict[str, Any] = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise click.UsageError(f'"{assignment}" is not FIELD=VALUE.')
        target = fields.setdefault("metadata", metadata) if key in TaskMetadata.model_fields else fields
        if key in _LIST_FIELDS:
            target[key] = value.replace(",", " ").split()
        else:
            target[key] = value or None
    return fields


def _apply_edit(build_operation: Callable[[Plan], object], reason: str, as_json: bool) -> None:
    """Validate and commit the operation that `build_operation` returns for the current plan, and print the result."""
    with Repo.discover() as repo, lock_for_edit(repo, "plan edit"):
        store = PlanStore(repo)
        history = store.commit_manual_edits()
        try:
            operation: Operation = TypeAdapter(Operation).validate_python(build_operation(history.plan))
        except ValidationError as error:
            details = error.errors()[0]
            location = ".".join(map(str, details["loc"]))
            message = f"{location} {describe_error(details)} (invalid-value).".strip()
            hint = details.get("ctx", {}).get("hint", "see `orchestrator plan edit --help`.")
            raise OrchestratorError(message, hint) from error
        operations = [operation, *_build_delivers_update(history.plan, operation)]
        history = append_entry(history, operations, store.get_user_author(), reason)
        store.save_history(history)
        print_plan(repo, history.plan, as_json)


def _build_delivers_update(plan: Plan, operation: Operation) -> list[Operation]:
    """Return the operations that add a new task to `delivers`: a manually added task serves the goal."""
    if not (isinstance(operation, AddTask) and plan.metadata.delivers):
        return []
    metadata = plan.metadata.model_dump(mode="json", exclude_defaults=True)
    metadata["delivers"] = [*plan.metadata.delivers, operation.task.id]
    return [SetPlan(changes={"metadata": metadata})]
