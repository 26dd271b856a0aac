"""Start a coding agent, walk away, and trust the result.

The names in `__all__` are the Python API, and remain in every later release. All other names are internal.
"""

from importlib import import_module

TYPE_CHECKING = False  # Importing `typing` would slow the start of every command and hook.
if TYPE_CHECKING:
    from orchestrator.agents.adapter import Adapter, Invocation, Transcript
    from orchestrator.agents.protocol import Request, Usage
    from orchestrator.api.loops import Attempt, Loop, Result, Turn
    from orchestrator.api.planners import (
        ClassicalPlanner,
        LLMPlanner,
        PlanningAlgorithm,
        PlanValidator,
        ReferencePlanner,
        TaskPriority,
        revise_for_drift,
    )
    from orchestrator.api.plans import plan, plan_decision_id, replan
    from orchestrator.api.preflight import verify
    from orchestrator.checks.findings import Finding
    from orchestrator.planning.plan.diff import diff
    from orchestrator.planning.plan.model import Group, Plan, Task
    from orchestrator.planning.plan.validate import PlanFinding
    from orchestrator.planning.planners.conformance.kit import check_planner_conformance
    from orchestrator.planning.planners.model.binding import bind
    from orchestrator.planning.planners.model.fencing import fence
    from orchestrator.planning.planners.protocol import (
        Answer,
        Capability,
        Decision,
        Drift,
        PlanContext,
        Planner,
        PlanReport,
        PlanRequest,
        PlanResult,
        Scope,
        TaskType,
    )
    from orchestrator.system.errors import OrchestratorError

__all__ = [
    "Adapter",
    "Answer",
    "Attempt",
    "Capability",
    "ClassicalPlanner",
    "Decision",
    "Drift",
    "Finding",
    "Group",
    "Invocation",
    "LLMPlanner",
    "Loop",
    "OrchestratorError",
    "Plan",
    "PlanContext",
    "PlanFinding",
    "PlanReport",
    "PlanRequest",
    "PlanResult",
    "PlanValidator",
    "Planner",
    "PlanningAlgorithm",
    "ReferencePlanner",
    "Request",
    "Result",
    "Scope",
    "Task",
    "TaskPriority",
    "TaskType",
    "Transcript",
    "Turn",
    "Usage",
    "bind",
    "check_planner_conformance",
    "diff",
    "fence",
    "plan",
    "plan_decision_id",
    "replan",
    "revise_for_drift",
    "verify",
]

# Each export is imported from its module on first use, so that commands and hooks start quickly.
_EXPORTS_BY_MODULE = {
    "agents.adapter": ("Adapter", "Invocation", "Transcript"),
    "agents.protocol": ("Request", "Usage"),
    "api.loops": ("Attempt", "Loop", "Result", "Turn"),
    "api.planners": (
        "ClassicalPlanner",
        "LLMPlanner",
        "PlanValidator",
        "PlanningAlgorithm",
        "ReferencePlanner",
        "TaskPriority",
        "revise_for_drift",
    ),
    "api.plans": ("plan", "plan_decision_id", "replan"),
    "api.preflight": ("verify",),
    "checks.findings": ("Finding",),
    "planning.planners.conformance.kit": ("check_planner_conformance",),
    "planning.plan.diff": ("diff",),
    "planning.planners.model.binding": ("bind",),
    "planning.planners.model.fencing": ("fence",),
    "planning.plan.model": ("Group", "Plan", "Task"),
    "planning.planners.protocol": (
        "Answer",
        "Capability",
        "Decision",
        "Drift",
        "PlanContext",
        "PlanReport",
        "PlanRequest",
        "PlanResult",
        "Planner",
        "Scope",
        "TaskType",
    ),
    "planning.plan.validate": ("PlanFinding",),
    "system.errors": ("OrchestratorError",),
}


def __getattr__(name: str) -> object:
    for module, names in _EXPORTS_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
