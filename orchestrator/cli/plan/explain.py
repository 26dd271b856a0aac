"""The `plan explain` command."""

import click

from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.planning.plan.history import Author
from orchestrator.planning.plan.operations import ALL_FIELDS, AddTask, MoveTask, Operation, UpdateTask
from orchestrator.planning.plan.store import PlanStore
from orchestrator.system.errors import OrchestratorError, suggest_choice
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import to_single_line


@click.command("explain")
@click.argument("task_id", metavar="TASK")
@json_option
def command(task_id: str, as_json: bool) -> None:
    """Show who added TASK, and who changed it."""
    with Repo.discover() as repo:
        history = PlanStore(repo).read_history()
    if task_id not in history.plan.by_id():
        raise OrchestratorError(f'there is no task "{task_id}".', suggest_choice(task_id, history.plan.by_id()))
    changes = history.get_task_operations(task_id)
    locked_fields = sorted(field for locked_id, field in history.locks if locked_id == task_id)
    if as_json:
        entries = [
            {
                "time": entry.time,
                "author": entry.author.model_dump(),
                "why": entry.why,
                "operation": operation.model_dump(mode="json"),
            }
            for entry, operation in changes
        ]
        print_json({"task": task_id, "locked": locked_fields, "history": entries})
        return
    for entry, operation in changes:
        author = _describe_author(entry.author)
        action = _describe_operation(operation)
        print_line(to_single_line(f"{entry.time}  {author} {action}: {entry.why}", 400))
    if locked_fields:
        field_names = ", ".join(field.strip("<>") for field in locked_fields)
        subject = "it" if ALL_FIELDS in locked_fields else f"its {field_names}"
        print_line(f"The user owns {subject}. `orchestrator plan edit release {task_id}` lets planners change that.")


def _describe_author(author: Author) -> str:
    details: list[str] = [author.kind]
    if author.model:
        details.append(author.model)
    if author.decision:
        details.append(f"decision {author.decision}")
    return f"{author.name} ({', '.join(details)})"


def _describe_operation(operation: Operation) -> str:
    match operation:
        case AddTask():
            return "added it"
        case UpdateTask(changes=changes):
            return f"set its {', '.join(changes)}"
        case MoveTask():
            return "moved it"
    return "released it"
