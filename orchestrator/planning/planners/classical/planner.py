"""The classical planner's entry point, which selects a playbook and an algorithm and builds the result."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.planning.plan.diff import diff
from orchestrator.planning.plan.graph import compute_critical_path_ms
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.validate import PlanFinding, filter_errors, validate_plan
from orchestrator.planning.planners.classical import external_playbooks, library
from orchestrator.planning.planners.classical.budget import SearchBudget, SearchError
from orchestrator.planning.planners.classical.chaining import (
    search_backward,
    search_forward,
)
from orchestrator.planning.planners.classical.heuristics import HEURISTICS, Heuristic
from orchestrator.planning.planners.classical.hierarchical import search_hierarchical
from orchestrator.planning.planners.classical.means_ends import search_means_ends
from orchestrator.planning.planners.classical.search_input import SearchInput
from orchestrator.planning.planners.classical.solution import Solution
from orchestrator.planning.planners.classical.solver import SearchFunction, Solver
from orchestrator.planning.planners.proposals import compute_common_signals
from orchestrator.planning.planners.protocol import PlanContext, PlanReport, PlanRequest, PlanResult
from orchestrator.system.errors import OrchestratorError, suggest_choice

DEFAULT_TIMEOUT_MS = 30_000
ALGORITHMS: dict[str, SearchFunction] = {
    "hierarchical": search_hierarchical,
    "forward-chaining": search_forward,
    "backward-chaining": search_backward,
    "means-ends": search_means_ends,
}


class ClassicalPlanner:
    """A planner that searches a playbook.

    `playbook` is the name of a playbook, or a path relative to the current directory or else to `root`.
    """

    def __init__(self, root: Path, playbook: Path | None = None, algorithm: str | None = None) -> None:
        self._root = root
        self._playbook = playbook.absolute() if playbook and playbook.is_file() else playbook
        self._algorithm = _parse_algorithm_name(algorithm) if algorithm else None

    def compose(self, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        """Plan from the configured playbook, or else from the one that matches `request.goal`."""
        return self._build_result(request, ctx, self._playbook, self._algorithm)

    def revise(self, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        """Plan again, by default with the playbook and algorithm that are recorded in `request.plan`."""
        request = replace(request, goal=request.goal or request.plan.goal)
        recorded_context = request.plan.metadata.context
        if self._playbook or not recorded_context.get("playbook"):
            return self.compose(request, ctx)
        algorithm = self._algorithm or recorded_context.get("algorithm")
        if algorithm:
            algorithm = _parse_algorithm_name(str(algorithm))
        playbook_path = external_playbooks.resolve_playbook(self._root, Path(str(recorded_context["playbook"])))
        return self._build_result(request, ctx, playbook_path, algorithm)

    def _build_result(
        self, request: PlanRequest, ctx: PlanContext, playbook_path: Path | None, algorithm: str | None
    ) -> PlanResult:
        heuristic = _get_heuristic(request.heuristic)
        matched_source = (
            library.find_playbook(self._root, playbook_path)
            if playbook_path
            else library.choose_playbook(self._root, request.goal)
        )
        source = matched_source or library.find_playbook(self._root, Path(library.DEFAULT_PLAYBOOK))
        playbook = source.load_playbook()
        if not algorithm:
            algorithm = "hierarchical" if playbook.root else "forward-chaining"
        if algorithm == "hierarchical" and not playbook.root:
            raise OrchestratorError(
                f"{source.name} has no `root`, which the hierarchical algorithm starts from.",
                "add `root` and `methods`, or use forward-chaining.",
            )

        inputs = SearchInput.from_request(playbook, request)
        timeout_ms = DEFAULT_TIMEOUT_MS if request.timeout_ms is None else request.timeout_ms
        budget = SearchBudget(timeout_ms, ctx.check_cancelled)
        solver = Solver(inputs, ALGORITHMS[algorithm], heuristic, budget)
        origin = {"playbook": source.name, "algorithm": algorithm}
        findings = list(inputs.report_ignored_inputs())
        if matched_source is None:
            message = "no playbook matches the goal, so the general one is used; choose another with --playbook"
            findings.append(PlanFinding("general-playbook", message, "warning"))
        if heuristic and algorithm == "hierarchical":
            message = "the hierarchical algorithm tries methods in the listed order, so the heuristic is unused"
            findings.append(PlanFinding("heuristic-ignored", message, "warning"))
        try:
            solution = solver.find_solution()
            findings += solution.findings
            findings += filter_errors(validate_plan(solution.plan))
            findings += _iter_plan_warnings(solution.plan, request)
        except SearchError as error:
            findings.insert(0, PlanFinding(error.code, f"{source.name}: {error.message}"))

        details = {**origin, "states": budget.state_count}
        report = PlanReport(planner="classical", attempts=max(solver.search_count, 1), details=details)
        if filter_errors(findings):
            return PlanResult(findings=tuple(findings), report=report)
        if Path(source.name).is_absolute():
            origin["playbook"] = external_playbooks.register_playbook(self._root, source.file)
        plan = _attach_metadata(solution, inputs, origin)
        operations = diff(request.plan, plan, request.locks)
        summary = f"Planned from {source.name} with the {algorithm} algorithm."
        return PlanResult(operations=tuple(operations), findings=tuple(findings), report=report, summary=summary)


def _parse_algorithm_name(name: str) -> str:
    normalized_name = name.lower().replace("_", "-")
    if normalized_name not in ALGORITHMS:
        raise OrchestratorError(f'there is no planning algorithm "{name}".', suggest_choice(name, ALGORITHMS))
    return normalized_name


def _get_heuristic(name: str | None) -> Heuristic | None:
    if name is None or name == "default":
        return None
    if name not in HEURISTICS:
        raise OrchestratorError(f'there is no heuristic "{name}".', suggest_choice(name, ["default", *HEURISTICS]))
    return HEURISTICS[name]


def _iter_plan_warnings(plan: Plan, request: PlanRequest) -> Iterator[PlanFinding]:
    unfinished_tasks = [task for task in plan.tasks if not task.done]
    if not unfinished_tasks:
        yield PlanFinding("nothing-to-do", "the playbook's goals are already satisfied", "warning")
    unestimated_ids = [task.id for task in unfinished_tasks if task.estimated_duration_ms is None]
    if request.timebox_ms and unestimated_ids:
        message = f"the timebox does not count tasks with no duration: {', '.join(unestimated_ids)}"
        yield PlanFinding("duration-unknown", message, "warning")


def _attach_metadata(solution: Solution, inputs: SearchInput, origin: dict[str, str]) -> Plan:
    """Return the plan of `solution` with its estimates, and with the context that a revision reads."""
    plan = solution.plan
    request = inputs.request
    context: dict[str, Any] = {**plan.metadata.context, **request.context, **origin}
    if inputs.avoided_operators:
        context["avoid"] = sorted(inputs.avoided_operators)
    else:
        context.pop("avoid", None)
    if notes := inputs.feedback.merge_notes(request.plan):
        context["notes"] = notes
    signals = _compute_signals(plan, inputs)
    metadata = {
        "plannerType": "classical",
        "estimatedTotalDurationMs": compute_critical_path_ms(plan),
        "confidence": round(sum(signals.values()) / len(signals), 2),
        "signals": signals,
        "delivers": solution.deliverable_ids,
        "context": context,
    }
    return plan.model_copy(update={"metadata": plan.metadata.model_copy(update=metadata)})


def _compute_signals(plan: Plan, inputs: SearchInput) -> dict[str, bool]:
    request = inputs.request
    signals = compute_common_signals(plan, request) | {"no_operator_ruled_out": not inputs.exclusion_reasons}
    if request.previous_plans:
        previous_tasks = [task for previous_plan in request.previous_plans for task in previous_plan.tasks]
        finished_names = {task.name for task in previous_tasks if task.done}
        signals["finished_before"] = all(task.name in finished_names for task in plan.tasks if not task.done)
    return signals
