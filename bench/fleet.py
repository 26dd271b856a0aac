"""Iterations per minute through a real Temporal server, with 1, 2 and 4 workers and an agent that sleeps."""

import time
from pathlib import Path
from tempfile import mkdtemp

from tests.support.cluster import Cluster
from tests.support.project import CHECK, FIX_ALL, Project

REPO_COUNT = 16
AGENT_SECONDS = 2


def run_benchmark(directory: Path) -> bool:
    rates = {worker_count: _measure_rate(Path(mkdtemp(dir=directory)), worker_count) for worker_count in (1, 2, 4)}
    for worker_count, rate in rates.items():
        ideal_rate = 60 / AGENT_SECONDS * worker_count
        print(
            f"  {worker_count} workers: {rate:.1f} per minute, {rate / rates[1]:.2f}x, {rate / ideal_rate:.0%} of ideal"
        )
    return rates[4] > rates[2] > rates[1]


def _measure_rate(directory: Path, worker_count: int) -> float:
    with Cluster(Project.create(directory)) as cluster:
        for index in range(worker_count):
            cluster.start_worker(f"worker-{index}")
        flags = ("--check", CHECK, "--wait")
        cluster.run_cli("submit", *cluster.create_repos(worker_count, "warm"), "--agent", FIX_ALL, *flags)
        repo_flags = cluster.create_repos(REPO_COUNT)
        start_time = time.perf_counter()
        result = cluster.run_cli("submit", *repo_flags, "--agent", f"sleep {AGENT_SECONDS}; {FIX_ALL}", *flags)
        if result.exit_code != 0:
            raise SystemExit(f"`fleet submit --wait` exited {result.exit_code}: a repository did not finish")
        return REPO_COUNT / (time.perf_counter() - start_time) * 60
