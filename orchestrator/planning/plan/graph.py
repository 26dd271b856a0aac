"""Queries on the dependency graph of a valid plan."""

from collections.abc import Iterable
from graphlib import TopologicalSorter

from orchestrator.planning.plan.model import Plan


def sort_topologically(plan: Plan) -> list[str]:
    """Return the task ids of `plan`, ordered so that each task follows all of its dependencies."""
    return list(TopologicalSorter({task.id: task.dependencies for task in plan.tasks}).static_order())


def collect_dependency_closure(plan: Plan, task_ids: Iterable[str]) -> set[str]:
    """Return `task_ids` and their transitive dependencies, ignoring ids that are not in `plan`."""
    tasks = plan.by_id()
    visited_ids = set()
    pending_ids = list(task_ids)
    while pending_ids:
        task_id = pending_ids.pop()
        if task_id not in visited_ids and task_id in tasks:
            visited_ids.add(task_id)
            pending_ids += tasks[task_id].dependencies
    return visited_ids


def compute_path_durations_ms(plan: Plan) -> dict[str, int]:
    """Map each task id to the estimated duration, in milliseconds, of the longest path that starts at that task."""
    tasks = plan.by_id()
    durations_ms = dict.fromkeys(tasks, 0)
    for task_id in reversed(sort_topologically(plan)):
        durations_ms[task_id] += tasks[task_id].estimated_duration_ms or 0
        for dependency in tasks[task_id].dependencies:
            durations_ms[dependency] = max(durations_ms[dependency], durations_ms[task_id])
    return durations_ms


def compute_critical_path_ms(plan: Plan) -> int:
    """Return the estimated duration of the longest dependency path in `plan`."""
    return max(compute_path_durations_ms(plan).values(), default=0)


def compute_remaining_ms(plan: Plan) -> int:
    """Return the duration of the critical path of `plan`, counting each finished task as zero."""
    tasks = (task.model_copy(update={"estimated_duration_ms": 0}) if task.done else task for task in plan.tasks)
    return compute_critical_path_ms(plan.model_copy(update={"tasks": tuple(tasks)}))
