"""Many repositories through a real Temporal server under one total budget, with a no-op activity."""

import asyncio
import os
import time
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from temporalio import activity

from orchestrator.fleet import client as fleet
from orchestrator.fleet.budget import request_call_admission
from orchestrator.fleet.connection import Server, open_client
from orchestrator.fleet.messages import Job, LoopStatus
from orchestrator.fleet.worker import run_workers
from tests.support.cluster import Cluster
from tests.support.project import Project

REPO_COUNTS = tuple(map(int, os.environ.get("FLEET_SIZES", "1000 10000").split()))
MAX_RATIO = 1.5


def run_benchmark(directory: Path) -> bool:
    seconds_per_repo = []
    for repo_count in REPO_COUNTS:
        with Cluster(Project.create(Path(mkdtemp(dir=directory)))) as cluster:
            seconds = asyncio.run(_time_jobs(cluster.server_flag[1], repo_count)) / repo_count
        seconds_per_repo.append(seconds)
        ratio = seconds / seconds_per_repo[0]
        print(
            f"  {repo_count:,} repositories: {seconds * 1000:.0f} ms each, {ratio:.2f}x; the target is {MAX_RATIO}x",
            flush=True,
        )
    return ratio <= MAX_RATIO


@activity.defn(name="orchestrator.iterate")
async def _run_stub_iteration(job: Job) -> LoopStatus:
    return await request_call_admission(job) or LoopStatus("done", 1, 5, cost_usd=0.01, max_call_cost_usd=0.01)


async def _time_jobs(address: str, job_count: int) -> float:
    jobs = [Job(f"https://example.invalid/team/repository-{index}.git", "bench") for index in range(job_count)]
    async with open_client(Server(address)) as client, run_workers(client, "bench", 8, [_run_stub_iteration]):
        start_time = time.perf_counter()
        await fleet.submit_jobs(client, "bench", jobs, job_count, lambda _: None)
        summaries = await fleet.map_concurrently(partial(fleet.wait_for_job, client), jobs, lambda _: None)
        if any(summary.loop_status.status != "done" for summary in summaries):
            raise SystemExit("a repository did not finish")
        return time.perf_counter() - start_time
