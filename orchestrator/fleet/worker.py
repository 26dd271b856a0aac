"""Run the Temporal workers that serve a task queue."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from orchestrator.fleet.activities import Activities
from orchestrator.fleet.budget import BudgetWorkflow, get_budget_queue
from orchestrator.fleet.budget_v1 import BudgetWorkflowV1
from orchestrator.fleet.clones import terminate_orphan_processes
from orchestrator.fleet.workflows import RepositoryWorkflow

# Without the passthrough, Temporal's sandbox imports the package again for every workflow.
WORKFLOW_RUNNER = SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("orchestrator"))


async def serve_queue(client: Client, queue: str, max_jobs: int, activities: Activities) -> int:
    """Serve `queue` until SIGINT or SIGTERM, and return the signal number.

    An iteration in progress is then recorded as interrupted, and pushed.
    """
    event_loop = asyncio.get_running_loop()
    event_loop.set_default_executor(ThreadPoolExecutor(max_jobs + 4))
    terminate_orphan_processes(activities.workdir)
    received_signals: asyncio.Queue[int] = asyncio.Queue()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        event_loop.add_signal_handler(signal_number, received_signals.put_nowait, signal_number)
    functions: list[Callable[..., Any]] = [
        activities.run_iteration,
        activities.amend_loop,
        activities.send_pull_request,
    ]
    async with run_workers(client, queue, max_jobs, functions):
        return await received_signals.get()


@asynccontextmanager
async def run_workers(
    client: Client, queue: str, max_jobs: int, activities: Sequence[Callable[..., Any]]
) -> AsyncIterator[None]:
    """Run a worker for `queue`, with at most `max_jobs` concurrent activities, and one for its budget queue."""
    create_worker = partial(
        Worker, client, sticky_queue_schedule_to_start_timeout=timedelta(seconds=2), workflow_runner=WORKFLOW_RUNNER
    )
    repository_worker = create_worker(
        task_queue=queue,
        workflows=[RepositoryWorkflow, BudgetWorkflowV1],
        activities=activities,
        max_concurrent_activities=max_jobs,
        max_heartbeat_throttle_interval=timedelta(seconds=3),
    )
    budget_worker = create_worker(task_queue=get_budget_queue(queue), workflows=[BudgetWorkflow])
    async with budget_worker, repository_worker:
        yield
