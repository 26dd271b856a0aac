"""The history of a plan: the operations that produced it, each with its author."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import ValidationError

from orchestrator.config.schema import FormatVersion, StrictModel
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.operations import (
    AddTask,
    Locks,
    MoveTask,
    Operation,
    Rejection,
    Release,
    RemoveTask,
    UpdateTask,
    apply_operations,
    convert_validation_error,
    get_modified_fields,
)
from orchestrator.state.layout import PLAN_HISTORY_FILE
from orchestrator.system.errors import OrchestratorError


class Author(StrictModel):
    """The user or planner that made a change. Field names and values are stored in the history file."""

    kind: Literal["person", "planner"]
    name: str
    model: str | None = None
    decision: str | None = None  # The id of the recorded decision that proposed the operations.
    variant: str | None = None  # The id of the recorded decision that chose the guidance variant.


class Entry(StrictModel):
    """One line of the history file. Field names are stored keys; `why` is the reason for the change."""

    format: FormatVersion
    time: str
    author: Author
    why: str = ""
    operations: tuple[Operation, ...]

    def to_json_line(self) -> str:
        """Return the entry as one line of JSON, including the trailing newline."""
        # `op` always has its default value, so `exclude_defaults` would drop the discriminator.
        operations = [
            {"op": operation.op, **operation.model_dump(mode="json", exclude_defaults=True)}
            for operation in self.operations
        ]
        body = self.model_dump(mode="json", exclude_defaults=True, exclude={"operations"})
        return json.dumps({**body, "operations": operations}, ensure_ascii=True) + "\n"


@dataclass(frozen=True)
class History:
    """A sequence of entries and the plan that results from applying them."""

    plan: Plan = field(default_factory=Plan)
    entries: tuple[Entry, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "History":
        """Parse the JSON Lines in `text` and apply each entry. Raise OrchestratorError for an invalid line."""
        history = cls()
        for line_number, line in enumerate(text.split("\n"), 1):
            if not line.strip():
                continue
            try:
                result = history.apply_entry(Entry.model_validate_json(line))
            except ValidationError as error:
                result = convert_validation_error(error)
            if isinstance(result, Rejection):
                raise OrchestratorError(
                    f"{PLAN_HISTORY_FILE}, line {line_number}: {result.message}.",
                    "restore it from git, or delete it: the whole plan is then attributed to you.",
                )
            history = result
        return history

    def apply_entry(self, entry: Entry) -> "History | Rejection":
        """Return a new history that ends with `entry`, or the rejection of one of its operations."""
        plan = apply_operations(self.plan, entry.operations)
        if isinstance(plan, Rejection):
            return plan
        return History(plan, (*self.entries, entry))

    def to_json_lines(self) -> str:
        """Return the content of the history file."""
        return "".join(entry.to_json_line() for entry in self.entries)

    @property
    def locks(self) -> Locks:
        """The fields that a user has set and not released. Planners may not change them."""
        locks: set[tuple[str, str]] = set()
        for entry, operation in self._iter_operations():
            if isinstance(operation, RemoveTask | Release):
                locks = {lock for lock in locks if lock[0] != operation.id}
            elif entry.author.kind == "person":
                locks |= get_modified_fields(operation)
        return frozenset(locks)

    def get_task_operations(self, task_id: str) -> Sequence[tuple[Entry, Operation]]:
        """Return each operation on `task_id` with its entry, starting from the latest AddTask for that id."""
        task_operations: list[tuple[Entry, Operation]] = []
        for entry, operation in self._iter_operations():
            if isinstance(operation, AddTask) and operation.task.id == task_id:
                task_operations = [(entry, operation)]
            elif isinstance(operation, UpdateTask | MoveTask | Release) and operation.id == task_id:
                task_operations.append((entry, operation))
        return task_operations

    def _iter_operations(self) -> Iterator[tuple[Entry, Operation]]:
        return ((entry, operation) for entry in self.entries for operation in entry.operations)
