"""Validation of a plan's ids, dependencies and groups."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from graphlib import CycleError
from typing import Literal

from orchestrator.planning.plan.graph import collect_dependency_closure, sort_topologically
from orchestrator.planning.plan.model import MAX_GROUP_DEPTH, Plan, list_group_chain


@dataclass(frozen=True)
class PlanFinding:
    """An error or warning about a plan."""

    code: str
    message: str
    severity: Literal["error", "warning"] = "error"
    where: tuple[str | int, ...] = ()  # The key path in the plan document.


def filter_errors(findings: Iterable[PlanFinding]) -> list[PlanFinding]:
    """Return the `findings` whose severity is "error"."""
    return [finding for finding in findings if finding.severity == "error"]


def validate_plan(plan: Plan) -> list[PlanFinding]:
    """Return all errors and warnings for `plan`. A plan with no errors can be run."""
    return [*_check_task_ids(plan), *_check_cycles(plan), *_check_groups(plan), *_check_deliverables(plan)]


def _check_task_ids(plan: Plan) -> Iterator[PlanFinding]:
    tasks = plan.by_id()
    lowercase_ids = set()
    for index, task in enumerate(plan.tasks):
        # Each task gets a branch and a file, and some file systems are case-insensitive.
        if task.id.lower() in lowercase_ids:
            yield PlanFinding("duplicate-id", f'there are two tasks "{task.id}"', where=("tasks", index, "id"))
        lowercase_ids.add(task.id.lower())
        for dependency_index, dependency in enumerate(task.dependencies):
            if dependency not in tasks:
                message = f'"{task.id}" depends on "{dependency}", and there is no such task'
                key_path = ("tasks", index, "dependencies", dependency_index)
                yield PlanFinding("missing-dependency", message, where=key_path)


def _check_cycles(plan: Plan) -> Iterator[PlanFinding]:
    try:
        sort_topologically(plan)
    except CycleError as error:
        cycle = error.args[1][::-1]
        index = next(index for index, task in enumerate(plan.tasks) if task.id == cycle[0])
        message = f"these tasks depend on each other in a cycle: {' -> '.join(cycle)}"
        yield PlanFinding("cycle", message, where=("tasks", index, "dependencies"))


def _check_groups(plan: Plan) -> Iterator[PlanFinding]:
    groups = {group.id: group for group in plan.groups}
    for group_id, count in Counter(group.id for group in plan.groups).items():
        chain = list_group_chain(groups, group_id)
        next_parent = groups[chain[-1]].parent
        if count > 1:
            yield PlanFinding("duplicate-id", f'there are two groups "{group_id}"', where=("groups",))
        elif next_parent in chain:
            message = f"these groups contain each other in a cycle: {' -> '.join(chain)}"
            yield PlanFinding("group-cycle", message, where=("groups",))
        elif next_parent is not None and len(chain) == 1:
            message = f'"{group_id}" has the parent "{next_parent}", and there is no such group'
            yield PlanFinding("unknown-group", message, where=("groups",))
        elif len(chain) > MAX_GROUP_DEPTH:
            message = f'"{group_id}" is more than {MAX_GROUP_DEPTH} groups deep'
            yield PlanFinding("group-too-deep", message, where=("groups",))
    for index, task in enumerate(plan.tasks):
        if task.group is not None and task.group not in groups:
            message = f'"{task.id}" is in "{task.group}", and there is no such group'
            yield PlanFinding("unknown-group", message, where=("tasks", index, "group"))


def _check_deliverables(plan: Plan) -> Iterator[PlanFinding]:
    """Warn about an empty plan, unknown ids in `metadata.delivers`, and tasks that no deliverable depends on."""
    if not plan.tasks:
        yield PlanFinding("no-tasks", "the plan has no tasks", "warning", ("tasks",))
    deliverable_ids = [task_id for task_id in plan.metadata.delivers if task_id in plan.by_id()]
    for task_id in set(plan.metadata.delivers) - set(deliverable_ids):
        message = f'the goal is delivered by "{task_id}", and there is no such task'
        yield PlanFinding("missing-dependency", message, "warning", ("metadata", "delivers"))
    required_ids = collect_dependency_closure(plan, deliverable_ids)
    for index, task in enumerate(plan.tasks):
        if deliverable_ids and task.id not in required_ids and not task.done:
            message = f'"{task.id}" serves no goal: none of the tasks in `metadata.delivers` needs it'
            yield PlanFinding("serves-no-goal", message, "warning", ("tasks", index))
