"""The data model of a plan. Field names are the keys of `plan/current/plan.yml`."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_serializer, field_validator

from orchestrator.config.schema import (
    ONE_OR_MANY,
    Count,
    FormatVersion,
    Id,
    StrictModel,
    Text,
    TextList,
    UntypedMapping,
)

MAX_GROUP_DEPTH = 4
PRIORITIES = ("critical", "high", "medium", "low")


def _normalize_priority(value: object) -> object:
    """Convert `value`, a priority name in any case or a rank from 0 (critical) to 3, to a lowercase name."""
    text = str(value)
    if text in ("0", "1", "2", "3"):
        return PRIORITIES[int(text)]
    return text.lower()


Priority = Annotated[Literal["critical", "high", "medium", "low"], BeforeValidator(_normalize_priority)]
Ids = Annotated[tuple[Id, ...], ONE_OR_MANY]
NonNegativeInt = Annotated[int, Field(ge=0)]


class TaskMetadata(StrictModel):
    """The tool bindings, limits and prompt data of a task."""

    toolIds: TextList = ()  # The names of the capabilities that the task may use.
    outputKey: Text | None = None  # The name under which the task's notes are passed to its dependents.
    maxRetries: NonNegativeInt | None = None  # The iteration cap of the task is `maxRetries + 1`.
    timeoutMs: Count | None = None
    maxCostUsd: Annotated[float, Field(gt=0)] | None = None
    pins: dict[str, str] = Field(default={})  # By tool: digests of its schema and output shape at bind time.
    sensitivity: Text | None = None
    effect: Text | None = None  # The most severe side effect that the task declares.
    custom: UntypedMapping = Field(default={})  # Included in the task's prompt.


class Task(StrictModel):
    """A unit of work, which runs as one loop."""

    id: Id
    name: Text
    description: str = ""
    dependencies: Ids = ()
    priority: Priority = "medium"
    check: TextList = ()  # Commands, or names from `checks:`. If empty, the project's check is used.
    estimated_duration_ms: NonNegativeInt | None = None
    type: Text | None = None
    group: Id | None = None
    done: bool = False  # Whether the task was completed outside a plan run.
    metadata: TaskMetadata = TaskMetadata()

    @field_serializer("check")
    def _serialize_check(self, check: tuple[str, ...]) -> str | list[str] | None:
        if len(check) > 1:
            return list(check)
        return check[0] if check else None


class Group(StrictModel):
    """A named container of tasks and other groups."""

    id: Id
    name: Text
    parent: Id | None = None


class PlanMetadata(StrictModel):
    """The origin of a plan and its planner's estimates."""

    plannerType: Text | None = None
    createdAt: Text | None = None
    estimatedTotalDurationMs: NonNegativeInt | None = None  # The duration of the critical path.
    confidence: Annotated[float, Field(ge=0, le=1)] | None = None
    signals: dict[str, bool] = Field(default={})  # The inputs from which `confidence` was computed.
    delivers: Ids = ()  # The ids of the tasks that achieve the goal. If empty, every task does.
    context: UntypedMapping = Field(default={})


class Plan(StrictModel):
    """A goal and the dependency graph of tasks that achieves it."""

    format: FormatVersion = 1
    id: Id = "plan"
    goal: str = ""
    tasks: tuple[Task, ...] = ()
    groups: tuple[Group, ...] = ()  # Sorted by id. A group is displayed at the position of its first task.
    metadata: PlanMetadata = PlanMetadata()

    @field_validator("groups")
    @classmethod
    def _sort_groups(cls, groups: tuple[Group, ...]) -> tuple[Group, ...]:
        return tuple(sorted(groups, key=lambda group: group.id))

    def by_id(self) -> Mapping[str, Task]:
        """Return the tasks, keyed by id."""
        return {task.id: task for task in self.tasks}


def list_group_chain(groups: Mapping[str, Group], group_id: str | None) -> list[str]:
    """Return `group_id` and the ids of its ancestors, innermost first. Stop at a missing group or a cycle."""
    chain: list[str] = []
    while group_id is not None and group_id in groups and group_id not in chain:
        chain.append(group_id)
        group_id = groups[group_id].parent
    return chain
