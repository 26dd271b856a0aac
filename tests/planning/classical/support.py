"""Builders for playbooks, and helpers that run the classical planner."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.operations import ALL_FIELDS, apply_operations
from orchestrator.planning.plan.validate import PlanFinding, validate_plan
from orchestrator.planning.planners.classical.planner import ClassicalPlanner
from orchestrator.planning.planners.protocol import PlanReport, PlanRequest

FLAT_ALGORITHMS = ("forward-chaining", "backward-chaining", "means-ends")


class NeverCancelledContext:
    def check_cancelled(self):
        pass


@dataclass
class PlanningOutcome:
    """The plan that results from a planner's operations, with its findings and report."""

    plan: Plan
    findings: tuple[PlanFinding, ...]
    report: PlanReport

    @property
    def names(self):
        return [task.name for task in self.plan.tasks]

    @property
    def graph(self):
        return {task.id: list(task.dependencies) for task in self.plan.tasks}

    @property
    def codes(self):
        return [finding.code for finding in self.findings]


def make_operator(name, needs="", adds="", removes="", **fields):
    return {"name": name, "needs": needs.split(), "adds": adds.split(), "removes": removes.split(), **fields}


def make_playbook(*operators, initial="", goals="done", **fields):
    return {"initial": initial.split(), "goals": goals.split(), "operators": list(operators), **fields}


def make_method(task, steps, needs=""):
    return {"task": task, "steps": steps.split(), "needs": needs.split()}


def compose_plan(root, playbook=None, algorithm=None, goal="ship it", **fields):
    """Plan `goal` from `playbook`. A dict or string `playbook` is first written to a file under `root`."""
    if isinstance(playbook, dict | str):
        (root / "book.yml").write_text(playbook if isinstance(playbook, str) else yaml.safe_dump(playbook))
        playbook = Path("book.yml")
    return _run_planner(ClassicalPlanner(root, playbook, algorithm).compose, PlanRequest(goal=goal, **fields))


def revise_plan(root, plan, done=(), locks=(), **fields):
    """Revise `plan` after marking the task ids in `done` as finished and locked."""
    for task_id in done:
        plan = update_task(plan, task_id, done=True)
    locks = frozenset({*locks, *((task.id, ALL_FIELDS) for task in plan.tasks if task.done)})
    return _run_planner(ClassicalPlanner(root).revise, PlanRequest(goal=plan.goal, plan=plan, locks=locks, **fields))


def update_task(plan, task_id, **changes):
    tasks = tuple(task.model_copy(update=changes) if task.id == task_id else task for task in plan.tasks)
    return plan.model_copy(update={"tasks": tasks})


def _run_planner(planner_method, request):
    result = planner_method(request, NeverCancelledContext())
    plan = apply_operations(request.plan, result.operations, request.locks)
    assert isinstance(plan, Plan), plan
    assert {finding.code for finding in validate_plan(plan)} <= {"no-tasks"}
    return PlanningOutcome(plan, result.findings, result.report)
