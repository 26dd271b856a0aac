"""The value that a decision stores for one request, and its conversion to a result in a first run or a replay."""

from typing import Any

from pydantic import ValidationError

from orchestrator.config.schema import StrictModel
from orchestrator.planning.plan.diff import diff
from orchestrator.planning.plan.graph import compute_critical_path_ms
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.operations import Operation
from orchestrator.planning.plan.validate import PlanFinding, filter_errors
from orchestrator.planning.planners.drift import describe_drift, detect_drift
from orchestrator.planning.planners.proposals import compute_common_signals, evaluate_result
from orchestrator.planning.planners.protocol import Decision, PlanReport, PlanRequest, PlanResult
from orchestrator.system.errors import OrchestratorError


class AttemptRecord(StrictModel):
    """One model call. Field names are stored keys."""

    model: str = ""
    cost_usd: float | None = None
    tokens: int | None = None
    failure: PlanFinding | None = None


class DraftOutcome(StrictModel):
    """The result of all attempts for one request. Field names are stored keys.

    It stores operations instead of the reply, so that a replay has the pins of the samples that the model received.
    """

    attempts: tuple[AttemptRecord, ...]
    operations: tuple[Operation, ...] = ()
    summary: str | None = None
    summary_class: str | None = None
    withheld: str | None = None  # The reason why `summary` is omitted.


def build_result(decision: Decision, request: PlanRequest) -> PlanResult:
    """Convert the DraftOutcome in `decision` to a result, validating its operations against `request`."""
    try:
        outcome = DraftOutcome.model_validate(decision.value)
        last_attempt = outcome.attempts[-1]
    except (ValidationError, IndexError) as error:
        raise OrchestratorError(
            f"the decision {decision.id} does not contain a valid plan.", "restore it from git, or use `--fresh`."
        ) from error
    report = _build_report(decision, outcome.attempts)
    if last_attempt.failure:
        return PlanResult(findings=(last_attempt.failure,), report=report)
    plan, findings = evaluate_result(request, PlanResult(operations=outcome.operations, report=report))
    if errors := filter_errors(findings):
        return PlanResult(findings=tuple(errors), report=report)

    warnings = _report_unrepaired_drift(plan, request)
    if outcome.withheld:
        warnings.append(PlanFinding("summary-withheld", f"the summary is withheld: {outcome.withheld}", "warning"))
    metadata_operations = diff(plan, _attach_metadata(plan, request, report)) if outcome.operations else []
    return PlanResult(
        operations=(*outcome.operations, *metadata_operations),
        findings=tuple(warnings),
        report=report,
        summary=outcome.summary,
        summary_class=outcome.summary_class,
    )


def _build_report(decision: Decision, attempts: tuple[AttemptRecord, ...]) -> PlanReport:
    costs = [attempt.cost_usd for attempt in attempts if attempt.cost_usd is not None]
    token_counts = [attempt.tokens for attempt in attempts if attempt.tokens is not None]
    errors = [attempt.failure.message for attempt in attempts if attempt.failure]
    return PlanReport(
        planner="model",
        attempts=len(attempts),
        model=attempts[-1].model or None,
        decision=decision.id,
        replayed=decision.replayed,
        cost_usd=sum(costs) if costs else None,
        tokens=sum(token_counts) if token_counts else None,
        details={"complaints": errors},
    )


def _report_unrepaired_drift(plan: Plan, request: PlanRequest) -> list[PlanFinding]:
    warnings = []
    for drift in detect_drift(plan, request.capabilities):
        if drift in request.drift:
            message = f"{describe_drift(drift)}, and is locked; `plan edit release` unlocks it"
            warnings.append(PlanFinding("drift-unrepaired", message, "warning"))
    return warnings


def _attach_metadata(plan: Plan, request: PlanRequest, report: PlanReport) -> Plan:
    dependency_ids = {task_id for task in plan.tasks for task_id in task.dependencies}
    leaf_ids = tuple(task.id for task in plan.tasks if task.id not in dependency_ids)
    signals = compute_common_signals(plan, request) | {"first_draft_valid": report.attempts == 1}
    metadata: dict[str, Any] = {
        "plannerType": "model",
        "estimatedTotalDurationMs": compute_critical_path_ms(plan),
        "confidence": round(sum(signals.values()) / len(signals), 2),
        "signals": signals,
        "delivers": leaf_ids if plan.metadata.delivers else (),
        "context": {**plan.metadata.context, **request.context},
    }
    return plan.model_copy(update={"metadata": plan.metadata.model_copy(update=metadata)})
