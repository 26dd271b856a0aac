"""The pins and sensitivity class that a task inherits from its tools, and the class of a summary. Both fail closed."""

from collections.abc import Iterable, Sequence

from orchestrator.planning.plan.model import Plan, Task
from orchestrator.planning.planners.drift import compute_pin
from orchestrator.planning.planners.protocol import PlanRequest


def get_strictest_class(labels: Iterable[str | None], classes: Sequence[str]) -> str | None:
    """Return the strictest of `labels` by the order of `classes`. A label that is not in `classes` is strictest."""
    ranks = {name: index for index, name in enumerate(classes)}
    return max(filter(None, labels), key=lambda label: ranks.get(label, len(classes)), default=None)


def bind(task: Task, request: PlanRequest) -> Task:
    """Return `task` with a pin for each capability in its `toolIds`, and with its sensitivity class set.

    The class is at least as strict as those of the capabilities and the task's previous class. An existing pin is
    replaced only if it is in `request.drift`, so that an unrelated revision cannot hide drift.
    """
    tool_ids = task.metadata.toolIds
    old_metadata = request.plan.by_id().get(task.id, task).metadata
    tools = [tool for tool in request.capabilities if tool.name in tool_ids]
    drifted_tools = {drift.tool for drift in request.drift if drift.task == task.id}
    retained_pins = {
        name: pin for name, pin in old_metadata.pins.items() if name in tool_ids and name not in drifted_tools
    }
    pins = {tool.name: compute_pin(tool) for tool in tools} | retained_pins
    labels = [old_metadata.sensitivity, task.metadata.sensitivity, *(tool.sensitivity for tool in tools)]
    sensitivity = get_strictest_class(labels, request.classes)
    metadata = task.metadata.model_copy(update={"pins": pins, "sensitivity": sensitivity})
    return task.model_copy(update={"metadata": metadata})


def compute_summary_class(request: PlanRequest, new_plan: Plan) -> str | None:
    """Return the strictest class in `request` and `new_plan`. Unbound tools count: the model read their samples."""
    plans = (request.plan, new_plan, *request.previous_plans)
    task_labels = [task.metadata.sensitivity for plan in plans for task in plan.tasks]
    tool_labels = [tool.sensitivity for tool in request.capabilities]
    return get_strictest_class([request.context_class, *task_labels, *tool_labels], request.classes)


def get_summary_omission_reason(request: PlanRequest, new_plan: Plan) -> str | None:
    """Return the reason why the summary cannot be classified and must be omitted, or None if it can be classified."""
    label = compute_summary_class(request, new_plan)
    if label is not None and label not in request.classes:
        return f'"{label}" is not one of `sensitivity_classes`'
    for tool in request.capabilities:
        if tool.sample is not None and not (tool.sensitivity or request.context_class):
            return f'the sample of "{tool.name}" has no class; give it a `sensitivity`, or set `planner.context_class`'
    return None
