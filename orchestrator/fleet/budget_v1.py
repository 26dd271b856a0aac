"""The total budget of release 0.1.0.

Its state grows with the number of repositories, so it serves only the loop ids that were first submitted with it.
"""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import FailureError

from orchestrator.fleet.budget import get_rejection_reason
from orchestrator.fleet.messages import BudgetStateV1, UsageReportV1
from orchestrator.state.budget import Budget, ResourceUsage, get_max_usage


@workflow.defn(name="orchestrator.purse")
class BudgetWorkflowV1:
    """Admit a call only if the budget would hold with every call in flight at the maximum call cost so far."""

    @workflow.init
    def __init__(self, state: BudgetStateV1) -> None:
        self._state = state

    @workflow.run
    async def run(self, state: BudgetStateV1) -> None:
        """Run indefinitely, so that a repository that is submitted later shares the same budget."""
        while True:
            await workflow.wait_condition(lambda: bool(state.waiting_ids) and self._can_decide())
            workflow_id = state.waiting_ids.pop(0)
            rejection_reason = self._get_rejection_reason()
            if not rejection_reason:
                state.in_flight_ids.append(workflow_id)
            with suppress(FailureError):  # The repository's workflow was terminated.
                await workflow.get_external_workflow_handle(workflow_id).signal("permit", rejection_reason)
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(state)

    @workflow.signal(name="report")
    def record_usage(self, report: UsageReportV1) -> None:
        state, workflow_id, status = self._state, report.workflow_id, report.status
        state.spent_usd_by_id[workflow_id] = max(state.spent_usd_by_id.get(workflow_id, 0.0), status.cost_usd or 0)
        state.max_call_cost_usd = get_max_usage(
            ResourceUsage(state.max_call_cost_usd), ResourceUsage(status.max_call_cost_usd)
        ).cost_usd
        if workflow_id in state.in_flight_ids:
            state.in_flight_ids.remove(workflow_id)
            state.is_unmetered |= status.stop_rule == "budget" and status.cost_usd is None
        if report.requests_call:
            state.waiting_ids.append(workflow_id)

    @workflow.signal(name="allow")
    def set_limit(self, limit_usd: float) -> None:
        self._state.limit_usd = limit_usd
        self._state.is_unmetered = False

    @property
    def _spent_usd(self) -> float:
        return sum(self._state.spent_usd_by_id.values())

    def _get_rejection_reason(self) -> str:
        return get_rejection_reason(self._state.limit_usd, self._spent_usd, is_unmetered=self._state.is_unmetered)

    def _can_decide(self) -> bool:
        """Return whether the next request can be answered without waiting for the calls in flight."""
        state = self._state
        has_capacity = Budget(state.limit_usd).has_capacity(
            ResourceUsage(self._spent_usd), len(state.in_flight_ids), ResourceUsage(state.max_call_cost_usd)
        )
        return has_capacity or bool(self._get_rejection_reason())
