"""The checks that the result of any planner, built-in or plugin, must pass before it changes a plan."""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.planning.plan.graph import compute_remaining_ms
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.operations import ALL_FIELDS, Rejection, apply_operations
from orchestrator.planning.plan.validate import PlanFinding, filter_errors, validate_plan
from orchestrator.planning.planners.protocol import PlanRequest, PlanResult
from orchestrator.system.errors import OrchestratorError, suggest_choice
from orchestrator.system.units import format_duration


def lock_tasks_outside_scope(request: PlanRequest) -> PlanRequest:
    """Return `request` with a lock on each task outside a non-empty `request.scope`. Tasks can still be added."""
    tasks = request.plan.by_id()
    if unknown_ids := [task_id for task_id in request.scope if task_id not in tasks]:
        raise OrchestratorError(f'the plan has no task "{unknown_ids[0]}".', suggest_choice(unknown_ids[0], tasks))
    scope_locks = {(task_id, ALL_FIELDS) for task_id in tasks if request.scope and task_id not in request.scope}
    return replace(request, locks=request.locks | scope_locks)


def evaluate_result(request: PlanRequest, result: PlanResult) -> tuple[Plan, list[PlanFinding]]:
    """Apply the operations of `result` to `request.plan`, and return the new plan with all of its findings.

    If `result` has an error or an operation is rejected, the returned plan is `request.plan`.
    """
    if filter_errors(result.findings):
        return request.plan, list(result.findings)
    plan = apply_operations(request.plan, result.operations, request.locks)
    if isinstance(plan, Rejection):
        return request.plan, [*result.findings, PlanFinding(plan.code, plan.message)]
    findings = [*result.findings, *validate_plan(plan)]
    if not filter_errors(findings):
        findings += _check_request_constraints(request, plan)
    return plan, list(dict.fromkeys(findings))


def _check_request_constraints(request: PlanRequest, plan: Plan) -> Iterator[PlanFinding]:
    old_tasks = request.plan.by_id()
    for task in plan.tasks:
        old_task = old_tasks.get(task.id)
        if task.done and not (old_task and old_task.done):
            yield PlanFinding("marked-done", f'a planner may not mark "{task.id}" as done')
        old_tools = old_task.metadata.toolIds if old_task else ()
        for tool in task.metadata.toolIds:
            is_available = request.tools is None or tool in request.tools
            if not is_available and tool not in old_tools:
                yield PlanFinding("tool-unavailable", f'"{task.id}" needs the tool "{tool}", which is not available')
    if request.timebox_ms is None:
        return
    duration_ms = compute_remaining_ms(plan)
    if duration_ms > request.timebox_ms:
        duration = format_duration(duration_ms / 1000)
        timebox = format_duration(request.timebox_ms / 1000)
        yield PlanFinding("over-timebox", f"the plan takes {duration}, and the timebox is {timebox}")


def compute_common_signals(plan: Plan, request: PlanRequest) -> dict[str, bool]:
    """Return the confidence signals that all planners use. Each planner adds further signals.

    The confidence of a plan is the fraction of its signals that are true.
    """
    unfinished_tasks = [task for task in plan.tasks if not task.done]
    return {
        "checks_known": bool(request.checks) or all(task.check for task in unfinished_tasks),
        "durations_known": all(task.estimated_duration_ms for task in unfinished_tasks),
        "tasks_described": all(task.description for task in unfinished_tasks),
    }


def describe_dropped_checks(old_plan: Plan, new_plan: Plan) -> list[str]:
    """Return a message for each check of `old_plan` that `new_plan` drops.

    A retained task must keep its checks. Those of a removed task must move to a new or changed task, as in a split.
    """
    old_tasks = old_plan.by_id()
    new_tasks = new_plan.by_id()
    changed_tasks = [task for task in new_plan.tasks if task != old_tasks.get(task.id)]
    inherited_checks = {check for task in changed_tasks for check in task.check}
    messages = []
    for task in old_plan.tasks:
        retained_checks = new_tasks[task.id].check if task.id in new_tasks else inherited_checks
        dropped_checks = [check for check in task.check if check not in retained_checks]
        messages += [f'the check `{check}` of "{task.id}" would be dropped' for check in dropped_checks]
    return messages
