"""Submit jobs to Temporal, query their status, and amend them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import TypeVar

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from orchestrator.checks.findings import compute_fingerprint
from orchestrator.fleet.budget import BudgetWorkflow, get_budget_queue
from orchestrator.fleet.messages import JOB_FORMAT, Amendment, BudgetState, Job, LoopStatus, deserialize_message
from orchestrator.fleet.workflows import STATUS_MEMO_KEY, RepositoryWorkflow
from orchestrator.system.errors import OrchestratorError

Item = TypeVar("Item")
Result = TypeVar("Result")
ProgressCallback = Callable[[int], None]  # Takes the number of newly completed requests.

POLL_SECONDS = 0.5
MAX_CONCURRENT_REQUESTS = 16
_PERMANENT_ERRORS = (RPCStatusCode.NOT_FOUND, RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED)
_FINGERPRINT_MEMO_KEY = "asked"
_BUDGET_MEMO_KEY = "purse"


@dataclass(frozen=True)
class JobSummary:
    """One repository's line in `fleet status`."""

    loop_id: str
    repo_url: str
    loop_status: LoopStatus
    budget_id: str | None = None  # The id of its budget workflow, of either version.


async def map_concurrently(
    function: Callable[[Item], Awaitable[Result]], items: Sequence[Item], on_progress: ProgressCallback
) -> list[Result]:
    """Await `function` on each of `items`, `MAX_CONCURRENT_REQUESTS` at a time, and return the results in order."""
    results: dict[int, Result] = {}
    remaining_items = enumerate(items)

    async def consume_items() -> None:
        for index, item in remaining_items:
            results[index] = await function(item)
            on_progress(1)

    await asyncio.gather(*(consume_items() for _ in range(MAX_CONCURRENT_REQUESTS)))
    return [results[index] for index in range(len(items))]


async def submit_jobs(
    client: Client, queue: str, jobs: Sequence[Job], max_total_cost: float | None, on_progress: ProgressCallback
) -> list[Job]:
    """Start a workflow for each of `jobs` that was never submitted, and return those jobs."""
    job_fingerprint = _compute_fingerprint(jobs[0])
    # Check every job first, so that a conflict starts none of them.
    are_new = await map_concurrently(lambda job: _is_new_job(client, job, job_fingerprint), jobs, on_progress)
    new_jobs = list(compress(jobs, are_new))
    budget_v1_id, budget_id = await _ensure_budget(client, queue, jobs[0].loop_id, max_total_cost)

    async def start_job(job: Job) -> None:
        with suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                RepositoryWorkflow.run,
                replace(job, budget_v1_id=budget_v1_id, budget_id=budget_id, format=JOB_FORMAT),
                id=_get_workflow_id(job),
                task_queue=queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                memo={
                    "loop": job.loop_id,
                    "repo": job.repo_url,
                    _FINGERPRINT_MEMO_KEY: job_fingerprint,
                    _BUDGET_MEMO_KEY: budget_v1_id or budget_id,
                    STATUS_MEMO_KEY: LoopStatus(),
                },
            )

    await map_concurrently(start_job, new_jobs, on_progress)
    return new_jobs


async def has_budget(client: Client, loop_id: str) -> bool:
    return any([await _is_running(client, budget_id) for budget_id in _get_budget_ids(loop_id)])


async def get_job_summary(client: Client, job: Job) -> JobSummary:
    return await _build_summary(await client.get_workflow_handle(_get_workflow_id(job)).describe())


async def wait_for_job(client: Client, job: Job) -> JobSummary:
    """Poll until `job` is done or escalated. Transient errors, such as a server restart, are retried."""
    while True:
        try:
            summary = await get_job_summary(client, job)
            awaits_pull_request = (
                job.pr and summary.loop_status.status == "done" and summary.loop_status.pull_request is None
            )
            if summary.loop_status.status != "active" and not awaits_pull_request:
                return summary
        except RPCError as error:
            if error.status in _PERMANENT_ERRORS:
                raise
        await asyncio.sleep(POLL_SECONDS)


async def list_job_summaries(
    client: Client, loop_id: str | None, on_progress: ProgressCallback = lambda _: None
) -> list[JobSummary]:
    """List the jobs of `loop_id`, or of all loops if it is None."""
    summaries_by_id = {}
    running_jobs = {}
    async for execution in client.list_workflows("WorkflowType = 'orchestrator.repo'"):
        summary = await _build_summary(execution)
        if loop_id not in (None, summary.loop_id):
            continue
        if execution.status in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
            running_jobs[execution.id] = Job(summary.repo_url, summary.loop_id)
        else:
            summaries_by_id[execution.id] = summary
            on_progress(1)
    # The listing is eventually consistent, so query each running workflow directly.
    running_summaries = await map_concurrently(
        partial(get_job_summary, client), list(running_jobs.values()), on_progress
    )
    summaries_by_id |= dict(zip(running_jobs, running_summaries, strict=True))
    return sorted(summaries_by_id.values(), key=lambda summary: (summary.loop_id, summary.repo_url))


async def set_budget_limit(client: Client, budget_id: str, limit_usd: float, spent_usd: float) -> None:
    """Set the limit of the budget `budget_id`. Restart a terminated `BudgetWorkflow` with `spent_usd` already used."""
    execution = await _describe_workflow(client, budget_id)
    if (
        execution is not None
        and execution.workflow_type == "orchestrator.budget"
        and execution.status != WorkflowExecutionStatus.RUNNING
    ):
        state = BudgetState(limit_usd, spent_usd)
        await client.start_workflow(BudgetWorkflow.run, state, id=budget_id, task_queue=execution.task_queue)
    else:
        await client.get_workflow_handle(budget_id).signal("allow", limit_usd)


async def amend_job(client: Client, summary: JobSummary, amendment: Amendment) -> str:
    """Wait for a worker to apply `amendment`. Return the rejection reason, or an empty string on success."""
    handle = client.get_workflow_handle(_get_workflow_id(Job(summary.repo_url, summary.loop_id)))
    rejection_reason: str = await handle.execute_update("amend", amendment, result_type=str)
    return rejection_reason


def _compute_fingerprint(job: Job) -> str:
    """Hash the goal and flags of `job`. The result is stored in the memo, so the hashed text must not change."""
    lines = [repr((job.goal, sorted(job.settings.items())))]
    if job.pr:
        lines.append("--pr")
    return compute_fingerprint(lines)


async def _is_new_job(client: Client, job: Job, job_fingerprint: str) -> bool:
    """Return whether `job` has no workflow yet. Raise if it has one with a different fingerprint."""
    execution = await _describe_workflow(client, _get_workflow_id(job))
    if execution is None:
        return True
    memo = await execution.memo()
    if memo[_FINGERPRINT_MEMO_KEY] != job_fingerprint:
        raise OrchestratorError(
            f'{job.repo_url} already has a loop "{job.loop_id}" with a different goal or flags. Nothing was started.',
            "submit with a new `--id`, or amend the existing loop with `orchestrator fleet extend`.",
        )
    return False


async def _ensure_budget(
    client: Client, queue: str, loop_id: str, limit_usd: float | None
) -> tuple[str | None, str | None]:
    """Return `(budget_v1_id, budget_id)` for `loop_id`, of which at most one is set.

    A running budget workflow is reused. Otherwise one is started if `limit_usd` is given.
    """
    budget_v1_id, budget_id = _get_budget_ids(loop_id)
    if await _is_running(client, budget_v1_id):
        return budget_v1_id, None
    if limit_usd is not None:
        state = BudgetState(limit_usd)
        with suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(BudgetWorkflow.run, state, id=budget_id, task_queue=get_budget_queue(queue))
    elif not await _is_running(client, budget_id):
        return None, None
    return None, budget_id


async def _is_running(client: Client, workflow_id: str) -> bool:
    execution = await _describe_workflow(client, workflow_id)
    return execution is not None and execution.status == WorkflowExecutionStatus.RUNNING


async def _describe_workflow(client: Client, workflow_id: str) -> WorkflowExecution | None:
    try:
        return await client.get_workflow_handle(workflow_id).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return None
        raise


async def _build_summary(execution: WorkflowExecution) -> JobSummary:
    memo = await execution.memo()
    status = deserialize_message(LoopStatus, memo[STATUS_MEMO_KEY])
    if execution.status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.COMPLETED):
        status = replace(status, status="escalated", finding="its workflow was ended in Temporal", closed=True)
    return JobSummary(memo["loop"], memo["repo"], status, memo.get(_BUDGET_MEMO_KEY))


def _get_workflow_id(job: Job) -> str:
    return f"orchestrator:{job.loop_id}:{job.repo_url}"


def _get_budget_ids(loop_id: str) -> tuple[str, str]:
    return f"orchestrator-purse:{loop_id}", f"orchestrator-budget:{loop_id}"
