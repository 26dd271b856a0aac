"""The workflow that drives one repository's loop.

A worker replays the histories that earlier releases wrote, so the order of activities, signals and timers is fixed.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, FailureError

from orchestrator.fleet.messages import Amendment, Job, LoopStatus, UsageReport, UsageReportV1

STATUS_MEMO_KEY = "standing"
HEARTBEAT_TIMEOUT = timedelta(seconds=15)
MIN_QUOTA_BACKOFF = timedelta(seconds=5)
MAX_QUOTA_BACKOFF = timedelta(minutes=15)
# The runner limits an iteration's duration, and the heartbeat timeout detects a dead or frozen worker.
_ACTIVITY_TIMEOUT = timedelta(days=7)
_RETRY_POLICY = RetryPolicy(maximum_interval=timedelta(seconds=30), maximum_attempts=20)


@workflow.defn(name="orchestrator.repo")
class RepositoryWorkflow:
    """Run one iteration per activity until the loop is done or closed. While it is escalated, wait for an amendment."""

    @workflow.init
    def __init__(self, job: Job) -> None:
        self._job = job
        self._status = job.last_status or LoopStatus()
        self._consecutive_quota_waits = 0
        self._admission_reply: str | None = None  # From a `BudgetWorkflowV1`: a rejection reason, or "" if admitted.
        self._is_amending = False

    @workflow.run
    async def run(self, job: Job) -> LoopStatus:
        while not self._is_complete():
            if job.format > 1 and workflow.info().is_continue_as_new_suggested() and not self._is_amending:
                memo = {**workflow.memo(), STATUS_MEMO_KEY: self._status}
                workflow.continue_as_new(self._get_current_job(), memo=memo)
            elif self._status.status == "done":
                self._set_status(await self._execute_activity("orchestrator.send", self._get_current_job()))
            elif self._status.status == "escalated":
                await workflow.wait_condition(lambda: self._status.status != "escalated" or self._status.closed)
            elif reason := await self._request_admission_v1():
                self._set_status(replace(self._status, status="escalated", stop_rule="budget", finding=reason))
            else:
                await self._run_iteration()
        await workflow.wait_condition(workflow.all_handlers_finished)
        return self._status

    @workflow.update(name="amend")
    async def amend_loop(self, amendment: Amendment) -> str:
        """Apply `amendment`. Return the rejection reason, or an empty string on success."""
        if self._status.status != "escalated" or self._is_amending:
            return "the loop is not escalated, or another amendment is in progress"
        self._is_amending = True
        status = await self._execute_activity("orchestrator.amend", self._job, amendment)
        if status.status != "escalated" or status.closed:
            # The branch may hold the cost of a call that a failed activity never reported.
            await self._report_usage(self._status, status)
        self._is_amending = False

        if amendment.close and self._status.cap is None:
            # The loop was never armed, and the clone may have failed, so there is no state file to update.
            status = replace(status, closed=True)
        if amendment.close and status.status == "done" and self._job.pr:
            # The loop itself is done, so closing it abandons only the pull request.
            status = replace(status, pull_request="")
        if status.status == "escalated" and not status.closed:
            return status.finding
        self._job = self._job.apply_amendment(amendment)
        self._set_status(status)
        return ""

    @workflow.signal(name="permit")
    def receive_admission_reply(self, rejection_reason: str) -> None:
        self._admission_reply = rejection_reason

    @workflow.signal(name="roll_call")
    def receive_liveness_check(self) -> None:
        """Do nothing: successful delivery tells the sender that this workflow is running."""

    def _is_complete(self) -> bool:
        awaits_pull_request = self._job.pr and self._status.pull_request is None
        return self._status.closed or (self._status.status == "done" and not awaits_pull_request)

    def _get_current_job(self) -> Job:
        return replace(self._job, last_status=self._status)

    async def _run_iteration(self) -> None:
        previous_status = self._status
        self._set_status(await self._execute_activity("orchestrator.iterate", self._get_current_job()))
        await self._report_usage_v1(requests_call=False)
        await self._report_usage(previous_status, self._status)
        if not self._status.is_waiting_for_quota:
            self._consecutive_quota_waits = 0
            return
        backoff = min(MIN_QUOTA_BACKOFF * 2 ** min(self._consecutive_quota_waits, 10), MAX_QUOTA_BACKOFF)
        self._consecutive_quota_waits += 1
        await workflow.sleep(max(backoff, timedelta(seconds=self._status.retry_after_seconds or 0)))

    async def _report_usage(self, previous: LoopStatus, current: LoopStatus) -> None:
        if not self._job.budget_id:
            return
        cost_usd = max(0.0, (current.cost_usd or 0) - (previous.cost_usd or 0))
        has_iterated = current.iteration > previous.iteration
        is_unmetered = has_iterated and current.stop_rule == "budget" and current.cost_usd is None
        report = UsageReport(workflow.info().workflow_id, cost_usd, current.max_call_cost_usd, is_unmetered)
        with suppress(FailureError):  # The budget workflow was terminated, so the next call will be rejected.
            await workflow.get_external_workflow_handle(self._job.budget_id).signal("settle", report)

    async def _execute_activity(self, name: str, *arguments: object) -> LoopStatus:
        """Return the result of the activity `name`, or an escalated status if it fails after its retries."""
        try:
            status: LoopStatus = await workflow.execute_activity(
                name,
                args=arguments,
                result_type=LoopStatus,
                start_to_close_timeout=_ACTIVITY_TIMEOUT,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=_RETRY_POLICY,
            )
        except ActivityError as error:
            message = error.cause.message if isinstance(error.cause, FailureError) else error.message
            return replace(self._status, status="escalated", stop_rule=None, finding=message)
        return status

    def _set_status(self, status: LoopStatus) -> None:
        """Store `status` in the memo too, where `fleet status` can read it while no worker is running."""
        self._status = status
        workflow.upsert_memo({STATUS_MEMO_KEY: status})

    async def _request_admission_v1(self) -> str:
        """Return the rejection reason of the job's `BudgetWorkflowV1`, or an empty string if the call may start."""
        if self._job.budget_v1_id is None:
            return ""
        self._admission_reply = None
        await self._report_usage_v1(requests_call=True)
        await workflow.wait_condition(lambda: self._admission_reply is not None)
        return self._admission_reply or ""

    async def _report_usage_v1(self, *, requests_call: bool) -> None:
        if self._job.budget_v1_id:
            report = UsageReportV1(workflow.info().workflow_id, self._status, requests_call)
            await workflow.get_external_workflow_handle(self._job.budget_v1_id).signal("report", report)
