"""The iteration time in a large repository, and at the end of a long loop."""

from pathlib import Path
from statistics import median

from bench.loops import build_orchestrator_command, build_shell_loop_command, measure_call_intervals
from bench.timing import Comparison, compare_timings
from tests.support.project import FILES, Project
from tests.support.suite import SUITE

FILE_COUNT = 20_000
MAX_LARGE_REPO_RATIO = 2
MAX_LONG_LOOP_RATIO = 1.2


def run_benchmark(directory: Path) -> bool:
    large_repo = _measure_large_repo(directory)
    print(f"  {FILE_COUNT:,} files: {large_repo}; the target is {MAX_LARGE_REPO_RATIO}x", flush=True)
    long_loop = _measure_long_loop(directory)
    print(f"  iteration 1,000 vs iteration 10: {long_loop}; the target is {MAX_LONG_LOOP_RATIO}x")
    return large_repo.ratio <= MAX_LARGE_REPO_RATIO and long_loop.ratio <= MAX_LONG_LOOP_RATIO


def _measure_large_repo(directory: Path) -> Comparison:
    project = Project.create(directory, files=FILES | SUITE)
    project.write({f"src/{index // 100}/module_{index}.py": f"VALUE = {index}\n" for index in range(FILE_COUNT)})
    project.git("add", ".")
    project.git("-c", "gc.auto=0", "commit", "-qm", "Add modules")
    project.git("gc", "--quiet")
    return compare_timings(
        lambda: median(measure_call_intervals(project, build_orchestrator_command(12), 3)),
        lambda: median(measure_call_intervals(project, build_shell_loop_command(12), 0)),
        rounds=3,
    )


def _measure_long_loop(directory: Path) -> Comparison:
    final_seconds = []
    initial_seconds = []
    for index in range(5):
        project = Project.create(directory, name=f"long-{index}", files=FILES | SUITE)
        intervals = measure_call_intervals(project, build_orchestrator_command(1011), 3)
        final_seconds.append(median(intervals[-20:]))
        initial_seconds.append(median(intervals[:20]))
    return Comparison(final_seconds, initial_seconds)
