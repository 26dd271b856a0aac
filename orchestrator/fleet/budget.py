"""A cost budget that many repositories share.

The workflow tracks only the calls in flight. A repository requests admission from inside its activity, so all other
repositories wait in Temporal's task queue and add nothing to the workflow's state.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.client import WorkflowHandle, WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.exceptions import ApplicationError, FailureError
from temporalio.service import RPCError, RPCStatusCode

from orchestrator.fleet.messages import BudgetState, Job, LoopStatus, UsageReport
from orchestrator.state.budget import Budget, ResourceUsage, get_max_usage

LIVENESS_CHECK_INTERVAL = timedelta(seconds=20)
ADMISSION_TIMEOUT_SECONDS = 10.0  # Release the worker slot after this: a retried activity may need it.
_MIN_POLL_SECONDS = 0.1
_MAX_POLL_SECONDS = 2.0
_RPC_TIMEOUT = timedelta(seconds=8)  # Shorter than the activity's heartbeat timeout.


def get_budget_queue(queue: str) -> str:
    """Return the budget's task queue. On `queue` itself, it would wait behind the repositories that wait for it."""
    return f"{queue}-budget"


def get_rejection_reason(limit_usd: float, spent_usd: float, *, is_unmetered: bool) -> str:
    """Return why the total budget admits no more calls, or an empty string if it does."""
    if is_unmetered:
        return "a total budget is set, and an agent's cost is unknown"
    reason = Budget(limit_usd).describe_exhausted_limit(ResourceUsage(spent_usd))
    return f"{reason} in total" if reason else ""


@workflow.defn(name="orchestrator.budget")
class BudgetWorkflow:
    """Admit a call only if the budget would hold with every call in flight at the maximum call cost so far."""

    @workflow.init
    def __init__(self, state: BudgetState) -> None:
        self._state = state

    @workflow.run
    async def run(self, state: BudgetState) -> None:
        """Run indefinitely, so that a repository that is submitted later shares the same budget."""
        is_history_long = workflow.info().is_continue_as_new_suggested
        while not is_history_long():
            await workflow.wait_condition(lambda: bool(state.in_flight_ids) or is_history_long())
            previous_ids = list(state.in_flight_ids)
            with suppress(TimeoutError):
                await workflow.wait_condition(is_history_long, timeout=LIVENESS_CHECK_INTERVAL)
            long_running_ids = [workflow_id for workflow_id in previous_ids if workflow_id in state.in_flight_ids]
            for workflow_id in long_running_ids:
                await self._release_if_terminated(workflow_id)
        workflow.continue_as_new(state)

    @workflow.update(name="admit")
    def admit_call(self, workflow_id: str) -> str:
        """Reserve a call for `workflow_id`. Return the rejection reason, or an empty string if it is admitted."""
        rejection_reason = self._get_rejection_reason()
        if not rejection_reason and workflow_id not in self._state.in_flight_ids:
            self._state.in_flight_ids.append(workflow_id)
        return rejection_reason

    @admit_call.validator
    def _validate_admission(self, workflow_id: str) -> None:
        """Fail while the answer depends on the calls in flight. A failed validation adds nothing to the history."""
        state = self._state
        has_capacity = Budget(state.limit_usd).has_capacity(
            ResourceUsage(state.spent_usd), len(state.in_flight_ids), ResourceUsage(state.max_call_cost_usd)
        )
        if not (has_capacity or workflow_id in state.in_flight_ids or self._get_rejection_reason()):
            raise ApplicationError("the calls in flight may use the remaining budget")

    @workflow.signal(name="settle")
    def record_usage(self, report: UsageReport) -> None:
        state = self._state
        state.spent_usd = round(state.spent_usd + report.cost_usd, 9)
        state.max_call_cost_usd = get_max_usage(
            ResourceUsage(state.max_call_cost_usd), ResourceUsage(report.max_call_cost_usd)
        ).cost_usd
        state.is_unmetered |= report.is_unmetered
        if report.workflow_id in state.in_flight_ids:
            state.in_flight_ids.remove(report.workflow_id)

    @workflow.signal(name="allow")
    def set_limit(self, limit_usd: float) -> None:
        self._state.limit_usd = limit_usd
        self._state.is_unmetered = False

    async def _release_if_terminated(self, workflow_id: str) -> None:
        """Charge the maximum call cost for a terminated workflow, which will never report its usage."""
        try:
            await workflow.get_external_workflow_handle(workflow_id).signal("roll_call")
        except FailureError:
            if workflow_id in self._state.in_flight_ids:
                self.record_usage(UsageReport(workflow_id, self._state.max_call_cost_usd or 0.0))

    def _get_rejection_reason(self) -> str:
        state = self._state
        return get_rejection_reason(state.limit_usd, state.spent_usd, is_unmetered=state.is_unmetered)


async def request_call_admission(job: Job) -> LoopStatus | None:
    """Request one agent call for `job` from its total budget, from inside an activity.

    Return None if the call is admitted, and otherwise the status that the activity should return.
    """
    if job.budget_id is None:
        return None
    budget_handle = activity.client().get_workflow_handle(job.budget_id)
    workflow_id = activity.info().workflow_id or ""
    status = job.last_status or LoopStatus()
    deadline = time.monotonic() + ADMISSION_TIMEOUT_SECONDS
    poll_seconds = _MIN_POLL_SECONDS
    while time.monotonic() < deadline:
        activity.heartbeat()
        rejection_reason = await _request_admission(budget_handle, workflow_id)
        if rejection_reason == "":
            return None
        if rejection_reason is not None:
            return replace(status, status="escalated", stop_rule="budget", finding=rejection_reason)
        await asyncio.sleep(poll_seconds)
        poll_seconds = min(2 * poll_seconds, _MAX_POLL_SECONDS)
    return replace(status, is_waiting_for_quota=False)


async def _request_admission(budget_handle: WorkflowHandle[Any, Any], workflow_id: str) -> str | None:
    """Return the result of `admit_call`, or None if there is none yet, as while the workflow continues as new."""
    try:
        return await budget_handle.execute_update(BudgetWorkflow.admit_call, workflow_id, rpc_timeout=_RPC_TIMEOUT)
    except WorkflowUpdateFailedError:
        return None
    except WorkflowUpdateRPCTimeoutOrCancelledError:
        if activity.is_cancelled():
            raise
        return None
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return "the total budget was ended in Temporal; `fleet extend --max-total-cost` starts it again"
        if error.status in (RPCStatusCode.FAILED_PRECONDITION, RPCStatusCode.RESOURCE_EXHAUSTED):
            return None
        raise
