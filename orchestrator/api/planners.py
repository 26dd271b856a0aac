"""The built-in planners as objects.

Pass one to `orchestrator.plan` or `orchestrator.replan`, or call its `plan` method, which needs no repository.
"""

import asyncio
import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Protocol

from orchestrator.config.planning import PlannerSettings
from orchestrator.planning.plan.diff import diff
from orchestrator.planning.plan.model import PRIORITIES, Plan, Task
from orchestrator.planning.plan.operations import ALL_FIELDS
from orchestrator.planning.plan.validate import PlanFinding, filter_errors, validate_plan
from orchestrator.planning.planners.classical import planner as classical
from orchestrator.planning.planners.drift import detect_drift
from orchestrator.planning.planners.model.planner import ModelPlanner
from orchestrator.planning.planners.proposals import evaluate_result, lock_tasks_outside_scope
from orchestrator.planning.planners.protocol import (
    Answer,
    Decision,
    PlanContext,
    Planner,
    PlanReport,
    PlanRequest,
    PlanResult,
    Scope,
)
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import find_worktree_root
from orchestrator.system.text import make_slug
from orchestrator.system.units import format_timestamp

_RequestKind = Literal["compose", "revise"]


class TaskPriority(StrEnum):
    CRITICAL = "critical"
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    @property
    def rank(self) -> int:
        """The position in scheduling order, starting at 0 for `CRITICAL`."""
        return PRIORITIES.index(self)


class PlanningAlgorithm(StrEnum):
    HIERARCHICAL = "hierarchical"
    FORWARD_CHAINING = "forward-chaining"
    BACKWARD_CHAINING = "backward-chaining"
    MEANS_ENDS = "means-ends"


@dataclass(frozen=True)
class Validation:
    """The return value of `PlanValidator.validate`."""

    errors: tuple[PlanFinding, ...]
    warnings: tuple[PlanFinding, ...]

    @property
    def valid(self) -> bool:
        return not self.errors


class PlanValidator:
    def validate(self, plan: Plan) -> Validation:
        findings = validate_plan(plan)
        warnings = tuple(finding for finding in findings if finding.severity != "error")
        return Validation(tuple(filter_errors(findings)), warnings)


@dataclass(frozen=True, kw_only=True)
class _Planner(ABC):
    """The options and the public methods that all built-in planners share."""

    allow_parallel_execution: bool = True
    max_iterations: int | None = None
    timeout_ms: int | None = None

    def compose(self, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        return self._run_planner("compose", self._apply_options(request), ctx)

    def revise(self, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        return self._run_planner("revise", self._apply_options(lock_tasks_outside_scope(request)), ctx)

    def plan(self, goal: str, **context: Any) -> Plan:
        """Return a new plan for `goal` without recording it. `context` holds other fields of `PlanRequest`."""
        request = PlanRequest(goal=goal, plan=Plan(id=make_slug(goal, 32), goal=goal), **context)
        plan = _apply_result(request, self.compose(request, _InMemoryContext()))
        metadata = plan.metadata.model_copy(update={"createdAt": format_timestamp()})
        return plan.model_copy(update={"metadata": metadata})

    def replan(self, plan: Plan, feedback: str = "", **context: Any) -> Plan:
        """Return `plan` revised for `feedback`. Completed tasks are locked, unless `context` sets `locks`."""
        locks = frozenset((task.id, ALL_FIELDS) for task in plan.tasks if task.done)
        request = PlanRequest(goal=plan.goal, plan=plan, feedback=feedback, **{"locks": locks, **context})
        return _apply_result(request, self.revise(request, _InMemoryContext()))

    @abstractmethod
    def _run_planner(self, kind: _RequestKind, request: PlanRequest, ctx: PlanContext) -> PlanResult: ...

    def _apply_options(self, request: PlanRequest) -> PlanRequest:
        return replace(
            request,
            parallel=request.parallel and self.allow_parallel_execution,
            max_iterations=request.max_iterations or self.max_iterations,
            timeout_ms=request.timeout_ms or self.timeout_ms,
        )


@dataclass(frozen=True, kw_only=True)
class ClassicalPlanner(_Planner):
    """The planner that searches a playbook, and calls no model."""

    algorithm: PlanningAlgorithm | str | None = None
    heuristic: str | None = None
    playbook: str | os.PathLike[str] | None = None

    def _run_planner(self, kind: _RequestKind, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        playbook = Path(self.playbook) if self.playbook else None
        planner = classical.ClassicalPlanner(find_worktree_root(Path.cwd()), playbook, self.algorithm)
        handle_request = planner.compose if kind == "compose" else planner.revise
        return handle_request(replace(request, heuristic=request.heuristic or self.heuristic), ctx)


@dataclass(frozen=True, kw_only=True)
class ReferencePlanner(_Planner):
    """The model planner, which calls the model of the `PlanContext` that it receives."""

    temperature: float | None = None
    max_tokens: int | None = None
    system_prompt: str | None = None
    order_salt: str | None = None  # A suffix for new task ids, so that concurrent planners create distinct ids.

    reach = ModelPlanner.reach

    def _run_planner(self, kind: _RequestKind, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        options = {"temperature": self.temperature, "max_tokens": self.max_tokens, "system_prompt": self.system_prompt}
        planner = ModelPlanner(find_worktree_root(Path.cwd()), PlannerSettings.model_validate(options))
        handle_request = planner.compose if kind == "compose" else planner.revise
        result = handle_request(request, ctx)
        if self.order_salt and result.operations:
            return _salt_new_task_ids(request, result, self.order_salt)
        return result


class TextGenerator(Protocol):
    def generate_text(self, prompt: str) -> str:
        """Return the completion of `prompt`. This may be `async`, and may accept `temperature` and `max_tokens`."""


@dataclass(frozen=True)
class LLMPlanner(ReferencePlanner):
    """The model planner with a caller-supplied `model`, whose cost is not tracked."""

    model: TextGenerator | Callable[[str], str]

    def _run_planner(self, kind: _RequestKind, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        generate_text = getattr(self.model, "generate_text", self.model)
        return super()._run_planner(kind, request, _GeneratorContext(ctx, generate_text))


def revise_for_drift(planner: Planner, request: PlanRequest, ctx: PlanContext) -> PlanResult:
    """Revise the plan in `request` once to match its capabilities. Without drift, `planner` is not called."""
    drift = request.drift or tuple(detect_drift(request.plan, request.capabilities))
    if not drift:
        return PlanResult(report=PlanReport(planner="none", attempts=0))
    return planner.revise(replace(request, drift=drift), ctx)


def _apply_result(request: PlanRequest, result: PlanResult) -> Plan:
    plan, findings = evaluate_result(request, result)
    if errors := filter_errors(findings):
        problems = "; ".join(f"{finding.message} ({finding.code})" for finding in errors)
        raise OrchestratorError(f"{problems}.", "change the goal or the context, and try again.")
    return plan


def _salt_new_task_ids(request: PlanRequest, result: PlanResult, salt: str) -> PlanResult:
    """Append `salt` to the id of each new task. Operations position tasks by id, so planners must not share ids."""
    plan, _ = evaluate_result(request, result)
    new_ids = plan.by_id().keys() - request.plan.by_id().keys()
    salted_ids = {task_id: f"{task_id}-{make_slug(salt, 16)}" for task_id in new_ids}

    def map_ids(task_ids: Sequence[str]) -> tuple[str, ...]:
        return tuple(salted_ids.get(task_id, task_id) for task_id in task_ids)

    tasks = tuple(
        task.model_copy(update={"id": salted_ids.get(task.id, task.id), "dependencies": map_ids(task.dependencies)})
        for task in plan.tasks
    )
    metadata = plan.metadata.model_copy(update={"delivers": map_ids(plan.metadata.delivers)})
    salted_plan = plan.model_copy(update={"tasks": tasks, "metadata": metadata})
    return replace(result, operations=tuple(diff(request.plan, salted_plan, request.locks)))


class _InMemoryContext:
    """A `PlanContext` and `Scope` that records nothing, and has no repository and no model."""

    def decide(self, kind: str, inputs: Any, decider: Callable[[Scope], Any]) -> Decision:
        return Decision(id=kind, value=decider(self), replayed=False)

    def ask(self, system: str, prompt: str, **_: Any) -> Answer:
        raise OrchestratorError("this planner has no model.", "pass it to `orchestrator.plan`, or use an LLMPlanner.")

    def check_cancelled(self) -> None:
        return

    def show_task(self, task: Task | None) -> None:
        return


@dataclass(frozen=True)
class _GeneratorContext:
    """A `PlanContext` and `Scope` that wraps `delegate`, and calls `generate_text` in place of its model."""

    delegate: PlanContext
    generate_text: Any

    def decide(self, kind: str, inputs: Mapping[str, Any], decider: Callable[[Scope], Any]) -> Decision:
        generator_name = getattr(self.generate_text, "__qualname__", type(self.generate_text).__qualname__)
        return self.delegate.decide(kind, {**inputs, "generator": generator_name}, lambda _: decider(self))

    def ask(self, system: str, prompt: str, **options: Any) -> Answer:
        parameters = inspect.signature(self.generate_text).parameters
        accepts_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        kwargs = {
            name: options[name]
            for name in ("temperature", "max_tokens")
            if options.get(name) is not None and (accepts_any_keyword or name in parameters)
        }
        completion = self.generate_text(f"{system}\n\n{prompt}", **kwargs)
        if inspect.iscoroutine(completion):
            with ThreadPoolExecutor(1) as executor:  # The caller's event loop may be running in the current thread.
                completion = executor.submit(asyncio.run, completion).result()
        if not isinstance(completion, str):
            return Answer(error=f"the model returned {type(completion).__name__}, not text")
        return Answer(text=completion)

    def check_cancelled(self) -> None:
        self.delegate.check_cancelled()

    def show_task(self, task: Task | None) -> None:
        self.delegate.show_task(task)
