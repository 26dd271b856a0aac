"""The record of one call to a planner, and the conformance checks that need only that record."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.validate import PlanFinding, filter_errors
from orchestrator.planning.planners.conformance.fake_context import COST_PER_CALL_USD, TOKENS_PER_CALL, FakeContext
from orchestrator.planning.planners.model.binding import (
    bind,
    compute_summary_class,
    get_strictest_class,
    get_summary_omission_reason,
)
from orchestrator.planning.planners.model.limits import (
    iter_catalog_errors,
    iter_size_errors,
)
from orchestrator.planning.planners.proposals import evaluate_result
from orchestrator.planning.planners.protocol import PlanContext, PlanRequest, PlanResult
from orchestrator.planning.planners.reach import MODEL_PERMISSION, find_undeclared_tools


@dataclass(frozen=True)
class PlannerCall:
    """The inputs and outputs of one call to `compose` or `revise`."""

    request: PlanRequest
    context: FakeContext
    result: PlanResult
    plan: Plan
    error_message: str  # Empty if `result` is valid.


def call_planner(
    method: Callable[[PlanRequest, PlanContext], PlanResult], request: PlanRequest, context: FakeContext
) -> PlannerCall:
    """Call `method` with `request` and `context`, and validate its result."""
    result = method(request, context)
    plan, findings = evaluate_result(request, result)
    error_message = "; ".join(finding.message for finding in filter_errors(findings))
    if not error_message and not plan.tasks:
        error_message = "the plan has no tasks"
    return PlannerCall(request, context, result, plan, error_message)


def check_call(call: PlannerCall, reach: tuple[str, ...]) -> Iterator[PlanFinding]:
    """Yield the protocol violations in `call`, for a planner that declares `reach`."""
    yield from _check_report(call)
    yield from _check_bindings(call)
    undeclared_names = sorted(find_undeclared_tools(reach, call.request, call.result))
    if call.context.calls and MODEL_PERMISSION not in reach:
        undeclared_names.insert(0, MODEL_PERMISSION)
    for name in undeclared_names:
        yield PlanFinding("reach-exceeded", f'the planner uses "{name}", which is not in its `reach`')
    if call.context.calls:
        yield from _check_model_output(call)


def _check_report(call: PlannerCall) -> Iterator[PlanFinding]:
    report = call.result.report
    call_count = len(call.context.calls)
    if not report.planner or report.attempts < 1:
        yield PlanFinding("report-invalid", "the report needs the planner's name, and at least one attempt")
    if call_count and not (report.model and report.decision):
        message = "the planner called a model, so the report needs `model` and `decision`"
        yield PlanFinding("provenance-missing", message)
    expected_usage = (call_count * COST_PER_CALL_USD, call_count * TOKENS_PER_CALL)
    if call_count and (report.cost_usd, report.tokens) != expected_usage:
        yield PlanFinding("usage-wrong", "the report's `cost_usd` and `tokens` are not the sums over the model calls")


def _check_bindings(call: PlannerCall) -> Iterator[PlanFinding]:
    for task in call.plan.tasks:
        if task in call.request.plan.tasks:
            continue
        expected = bind(task, call.request).metadata
        if task.metadata.sensitivity != expected.sensitivity:
            message = f'"{task.id}" must have the class "{expected.sensitivity}"'
            yield PlanFinding("binding-class-below-capability", message)
        if task.metadata.pins != expected.pins:
            yield PlanFinding("pin-wrong", f'"{task.id}" does not pin the tools that it is bound to')


def _check_model_output(call: PlannerCall) -> Iterator[PlanFinding]:
    """Check the limits that apply only to model output. A user's playbook may be larger and may contain commands."""
    request = call.request
    result = call.result
    for message in iter_size_errors(call.plan, request.plan):
        yield PlanFinding("over-bounds", message)
    for task in call.plan.tasks:
        for message in iter_catalog_errors(task, request):
            yield PlanFinding("outside-catalogue", message)
    if not result.summary:
        return
    labels = [result.summary_class, compute_summary_class(request, call.plan)]
    expected_class = get_strictest_class(labels, request.classes)
    if reason := get_summary_omission_reason(request, call.plan):
        yield PlanFinding("summary-class-unsound", f"the summary must be withheld: {reason}")
    elif result.summary_class != expected_class:
        yield PlanFinding("summary-class-unsound", f'the summary must have the class "{expected_class}"')
