"""Pins and drift detection.

A pin is a digest of a tool's schema and output shape, taken when a task is bound to the tool. Drift is a mismatch
between a pin and the current tool.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal

from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.validate import PlanFinding
from orchestrator.planning.planners.protocol import Capability, Drift

# These texts appear in prompts, so changing one changes decision ids.
_CHANGE_DESCRIPTIONS = {
    "schema": "whose schema has changed",
    "output-shape": "whose output has changed shape",
    "removed": "which is no longer offered",
}


def hash_schemas(tool: Capability) -> str:
    """Return a digest of the input and output schemas of `tool`."""
    return _hash_json([tool.input_schema, tool.output_schema])


def compute_pin(tool: Capability) -> str:
    """Return `SCHEMA_DIGEST:SHAPE_DIGEST`, or only the schema digest if `tool` has no sample."""
    if tool.sample is None:
        return hash_schemas(tool)
    return f"{hash_schemas(tool)}:{_hash_json(_extract_shape(tool.sample))}"


def detect_drift(plan: Plan, capabilities: Iterable[Capability], finished_ids: Collection[str] = ()) -> Iterator[Drift]:
    """Yield a Drift for each pin in `plan` that does not match `capabilities`. Skip done tasks and `finished_ids`."""
    current_pins = {tool.name: compute_pin(tool) for tool in capabilities}
    for task in plan.tasks:
        if task.done or task.id in finished_ids:
            continue
        for tool_name, stored_pin in task.metadata.pins.items():
            if tool_name not in task.metadata.toolIds:
                continue
            stored_schema, _, stored_shape = stored_pin.partition(":")
            current_schema, _, current_shape = current_pins.get(tool_name, "").partition(":")
            if current_schema != stored_schema:
                change: Literal["schema", "removed"] = "schema" if current_schema else "removed"
                yield Drift(task=task.id, tool=tool_name, change=change)
            elif current_shape and stored_shape and current_shape != stored_shape:
                yield Drift(task=task.id, tool=tool_name, change="output-shape")


def describe_drift(drift: Drift) -> str:
    """Return a clause that names the task, the tool and the change."""
    return f'"{drift.task}" is bound to the tool "{drift.tool}", {_CHANGE_DESCRIPTIONS[drift.change]}'


def build_drift_findings(plan: Plan, drifts: Iterable[Drift]) -> Iterator[PlanFinding]:
    """Yield a warning for each of `drifts`, located at its pin in `plan`."""
    task_indexes = {task.id: index for index, task in enumerate(plan.tasks)}
    for drift in drifts:
        key_path = ("tasks", task_indexes[drift.task], "metadata", "pins", drift.tool)
        yield PlanFinding("drift", f"{describe_drift(drift)}; `plan revise --drift` repairs it", "warning", key_path)


def _extract_shape(value: object) -> object:
    """Return the keys and JSON types of `value`, without scalar values or array lengths."""
    match value:
        case Mapping():
            return {str(key): _extract_shape(item) for key, item in value.items()}
        case list() | tuple():
            return sorted({_hash_json(_extract_shape(item)) for item in value})
        case bool():
            return "boolean"
        case int() | float():
            return "number"
    return "null" if value is None else "string"


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=dict).encode()).hexdigest()[:16]
