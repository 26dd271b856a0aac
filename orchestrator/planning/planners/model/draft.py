"""The schema of a model's reply. An omitted field is unset, which in a revision leaves the task's value unchanged."""

import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from orchestrator.config.schema import Count, Id, StrictModel, TextList
from orchestrator.planning.plan.model import PRIORITIES, Ids, NonNegativeInt, Priority
from orchestrator.planning.planners.protocol import PlanRequest
from orchestrator.system.text import strip_control_characters

MAX_ENTRIES = 64  # The limit on tasks and groups combined.
MAX_MEMBERS = 24  # The limit on the direct members of one group, or of the top level.
MAX_RETRIES = 9
MAX_NAME_CHARS = 200
MAX_TEXT_CHARS = 4000


def _validate_json_size(properties: dict[str, Any]) -> dict[str, Any]:
    if len(json.dumps(properties, allow_nan=False, ensure_ascii=False).encode()) > MAX_TEXT_CHARS:
        raise ValueError(f"must be at most {MAX_TEXT_CHARS} characters of JSON")
    return properties


def _require_non_empty(name: str) -> str:
    if not name:
        raise ValueError("must not be empty")
    return name


def _collapse_whitespace(text: str) -> str:
    return " ".join(strip_control_characters(text).split())


Name = Annotated[str, Field(max_length=MAX_NAME_CHARS), AfterValidator(_collapse_whitespace)]
Description = Annotated[str, Field(max_length=MAX_TEXT_CHARS), AfterValidator(strip_control_characters)]


class DraftMetadata(StrictModel):
    """The fields of TaskMetadata that a model may set."""

    toolIds: TextList = ()
    outputKey: Id | None = None
    maxRetries: Annotated[int, Field(ge=0, le=MAX_RETRIES)] | None = None
    timeoutMs: Count | None = None
    sensitivity: Name = ""
    custom: Annotated[dict[str, Any], AfterValidator(_validate_json_size)] = Field(default={})


class DraftTask(StrictModel):
    """The fields of Task that a model may set."""

    id: Id
    name: Name = ""
    description: Description = ""
    dependencies: Ids = ()
    priority: Priority = "medium"
    check: TextList = ()
    estimated_duration_ms: Annotated[NonNegativeInt, Field(lt=10**10)] | None = None
    type: Name = ""
    group: Id | Literal[""] = ""
    metadata: DraftMetadata = DraftMetadata()


class DraftGroup(StrictModel):
    """A group in a model's reply."""

    id: Id
    name: Annotated[Name, AfterValidator(_require_non_empty)]
    parent: Id | None = None


class Draft(StrictModel):
    """The top-level object of a model's reply."""

    tasks: tuple[DraftTask, ...]
    groups: tuple[DraftGroup, ...] = ()
    summary: str = ""


def list_allowed_checks(request: PlanRequest) -> list[str]:
    """Return the named checks, and the checks already in the plan, which the parts of a split task can inherit."""
    plan_checks = {check for task in request.plan.tasks for check in task.check}
    return sorted({*request.checks, *plan_checks})


def list_allowed_tools(request: PlanRequest) -> list[str]:
    """Return `request.tools` or, if that is None, the names of the request's capabilities."""
    if request.tools is not None:
        return sorted(request.tools)
    return sorted(tool.name for tool in request.capabilities)


def build_reply_schema(request: PlanRequest, *, is_retry: bool = False) -> dict[str, Any]:
    """Return the JSON Schema of the reply, for a server that supports constrained output. The reply is still validated.

    A small model fills in every field of the schema, and a schema cannot require that a task's group exists. If
    `is_retry`, the schema therefore includes groups only if the plan already has some.
    """
    allows_groups = bool(request.plan.groups) or not is_retry
    id_schema = {"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$"}
    name_schema = {"type": "string", "minLength": 1, "maxLength": MAX_NAME_CHARS}
    tasks = request.plan.tasks
    plan_tools = [tool for task in tasks for tool in task.metadata.toolIds]
    custom_keys = sorted({key for task_type in request.task_types.values() for key in task_type.properties})
    custom_properties = {key: {"type": ["string", "number", "boolean", "array"], "items": {}} for key in custom_keys}
    metadata_schema = _build_object_schema(
        toolIds=_build_array_schema(_build_enum_schema([*list_allowed_tools(request), *plan_tools])),
        outputKey=id_schema,
        sensitivity=_build_enum_schema(request.classes),
        custom=_build_object_schema(**custom_properties),
    )
    task_schema = _build_object_schema(
        ["id"] if tasks else ["id", "name"],
        id=id_schema,
        name=name_schema,
        description={"type": "string"},
        dependencies=_build_array_schema(id_schema),
        priority=_build_enum_schema(PRIORITIES),
        check=_build_array_schema(_build_enum_schema(list_allowed_checks(request))),
        estimated_duration_ms={"type": "integer", "minimum": 0},
        type=_build_enum_schema(request.task_types),
        group={"type": "string"} if allows_groups else None,
        metadata=metadata_schema,
    )
    group_schema = _build_object_schema(["id", "name"], id=id_schema, name=name_schema, parent=id_schema)
    max_tasks = MAX_ENTRIES if allows_groups else MAX_MEMBERS
    return _build_object_schema(
        ["tasks", "summary"],
        tasks={"type": "array", "items": task_schema, "minItems": 1, "maxItems": max(max_tasks, len(tasks))},
        groups=_build_array_schema(group_schema) if allows_groups else None,
        summary={"type": "string"},
    )


def _build_object_schema(required: Iterable[str] = (), /, **fields: dict[str, Any] | None) -> dict[str, Any]:
    """Return the schema of a closed object. A field whose schema is None is omitted."""
    properties = {name: schema for name, schema in fields.items() if schema}
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _build_array_schema(item_schema: dict[str, Any] | None) -> dict[str, Any] | None:
    return {"type": "array", "items": item_schema} if item_schema else None


def _build_enum_schema(choices: Iterable[str]) -> dict[str, Any] | None:
    unique_choices = list(dict.fromkeys(choices))
    return {"type": "string", "enum": unique_choices} if unique_choices else None
