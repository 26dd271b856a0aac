"""Conversion of a sequence of steps to a plan that retains the finished and locked tasks of the previous plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.planning.plan.model import Plan, Task
from orchestrator.planning.plan.naming import IdAllocator
from orchestrator.planning.plan.operations import GROUP_FIELD, is_locked
from orchestrator.planning.plan.validate import PlanFinding
from orchestrator.planning.planners.classical.ordering import build_partial_order
from orchestrator.planning.planners.classical.problem import Action
from orchestrator.planning.planners.classical.search_input import SearchInput
from orchestrator.planning.planners.protocol import PlanRequest


@dataclass(frozen=True)
class Solution:
    """A plan whose metadata is not yet updated, with its deliverable tasks and its warnings."""

    plan: Plan
    deliverable_ids: tuple[str, ...]
    findings: tuple[PlanFinding, ...]


def build_solution(inputs: SearchInput, steps: Sequence[Action]) -> Solution:
    """Return the plan that runs `steps` after the finished tasks of `inputs`."""
    request = inputs.request
    problem = inputs.problem
    first_step_index = len(inputs.finished_tasks)
    tasks = [*inputs.finished_tasks, *_assign_tasks(inputs, steps)]
    partial_order = build_partial_order(problem, [*problem.finished_actions, *steps])

    notes = inputs.feedback.merge_notes(request.plan)
    planned_tasks = {}
    findings = []
    for index, step in enumerate(steps, first_step_index):
        if request.parallel or index == first_step_index:
            dependencies = tuple(tasks[dependency_index].id for dependency_index in partial_order.dependencies[index])
        else:
            dependencies = (tasks[index - 1].id,)
        task = _populate_task(tasks[index], step, dependencies, request, notes.get(step.name, []))
        planned_tasks[task.id] = task
        if missing_ids := [task_id for task_id in dependencies if task_id not in task.dependencies]:
            message = f'"{task.id}" should depend on "{missing_ids[0]}", but its dependencies are locked'
            findings.append(PlanFinding("locked-dependencies", message, "warning"))

    retained_tasks = _select_retained_tasks(request, planned_tasks)
    for task in retained_tasks.values():
        if not task.done and task.id in inputs.operator_names:
            message = f'"{task.id}" is no longer part of the solution, but a lock keeps it in the plan'
            findings.append(PlanFinding("kept-by-lock", message, "warning"))

    ordered_tasks = _merge_task_order(request, planned_tasks, retained_tasks)
    plan = request.plan.model_copy(update={"goal": request.goal, "tasks": ordered_tasks})
    goal_supplier_ids = {tasks[index].id for index in partial_order.goal_suppliers}
    return Solution(plan, _list_deliverables(ordered_tasks, goal_supplier_ids), tuple(findings))


def _list_deliverables(tasks: Sequence[Task], goal_supplier_ids: set[str]) -> tuple[str, ...]:
    """Return `goal_supplier_ids` and the ids of the unfinished `tasks` that have no dependents.

    The latter are included because a method or the user can require a task that no goal needs.
    """
    dependency_ids = {task_id for task in tasks for task_id in task.dependencies}
    unfinished_leaf_ids = {task.id for task in tasks if not task.done and task.id not in dependency_ids}
    return tuple(task.id for task in tasks if task.id in goal_supplier_ids or task.id in unfinished_leaf_ids)


def _assign_tasks(inputs: SearchInput, steps: Sequence[Action]) -> Iterator[Task]:
    """Yield, for each of `steps`, the next unfinished task of the same operator, or else a new task."""
    old_plan = inputs.request.plan
    allocator = IdAllocator(task.id for task in old_plan.tasks)
    reusable_tasks: dict[str, list[Task]] = {}
    for task in old_plan.tasks:
        if not task.done and task.id in inputs.operator_names:
            reusable_tasks.setdefault(inputs.operator_names[task.id], []).append(task)
    for step in steps:
        if candidates := reusable_tasks.get(step.name):
            yield candidates.pop(0)
        else:
            yield Task(id=allocator.allocate_id(step.name), name=step.name)


def _populate_task(
    task: Task, step: Action, dependencies: tuple[str, ...], request: PlanRequest, notes: list[str]
) -> Task:
    """Return `task` with each unlocked field set from the operator of `step`."""
    operator = step.operator
    description = operator.description.replace("{goal}", request.goal).strip()
    custom = {**task.metadata.custom, **request.context}
    fields: dict[str, Any] = {
        "description": "\n\n".join([description, *notes]).strip(),
        "dependencies": dependencies,
        "priority": operator.priority,
        "check": operator.check,
        "estimated_duration_ms": step.duration_ms or None,
        "metadata": task.metadata.model_copy(update={"toolIds": operator.tools, "custom": custom}),
    }
    unlocked_fields = {name: value for name, value in fields.items() if not _is_field_locked(request, task, name)}
    return task.model_copy(update=unlocked_fields)


def _is_field_locked(request: PlanRequest, task: Task, field: str) -> bool:
    return task.done or is_locked(request.locks, task.id, field)


def _select_retained_tasks(request: PlanRequest, planned_tasks: dict[str, Task]) -> dict[str, Task]:
    """Return the old tasks outside `planned_tasks` that are finished, locked, or in a locked dependency list."""
    old_tasks = request.plan.by_id()
    locked_ids = {task_id for task_id, field in request.locks if field != GROUP_FIELD}
    required_ids = {task.id for task in old_tasks.values() if task.done or task.id in locked_ids}
    for task in old_tasks.values():
        if _is_field_locked(request, task, "dependencies"):
            required_ids.update(task.dependencies)
    final_ids = required_ids | planned_tasks.keys()
    retained_tasks = {}
    for task_id, task in old_tasks.items():
        if task_id in required_ids and task_id not in planned_tasks:
            dependencies = tuple(dependency for dependency in task.dependencies if dependency in final_ids)
            retained_tasks[task_id] = task.model_copy(update={"dependencies": dependencies})
    return retained_tasks


def _merge_task_order(
    request: PlanRequest, planned_tasks: dict[str, Task], retained_tasks: dict[str, Task]
) -> tuple[Task, ...]:
    """Return all tasks, with each new task inserted after the steps that precede it.

    Old tasks keep their relative order, because the user may have chosen it.
    """
    tasks = planned_tasks | retained_tasks
    ordered_ids = [task.id for task in request.plan.tasks if task.id in tasks]
    finished_ids = {task.id for task in retained_tasks.values() if task.done}
    insert_index = max((index + 1 for index, task_id in enumerate(ordered_ids) if task_id in finished_ids), default=0)
    for task_id in planned_tasks:
        if task_id not in ordered_ids:
            ordered_ids.insert(insert_index, task_id)
        insert_index = max(insert_index, ordered_ids.index(task_id) + 1)
    return tuple(tasks[task_id] for task_id in ordered_ids)
