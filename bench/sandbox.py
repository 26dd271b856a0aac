"""An iteration with a pytest check, with and without the sandbox."""

from functools import partial
from pathlib import Path

from bench.iteration import PYTEST_WORKLOAD, ROUNDS, time_in_new_repo, time_iteration
from bench.loops import build_orchestrator_command
from bench.timing import compare_timings

MAX_RATIO = 1.25


def run_benchmark(directory: Path) -> bool:
    def time_loop(flags: list[str], iterations: int) -> float:
        command = [*build_orchestrator_command(iterations, PYTEST_WORKLOAD.check), *flags]
        return time_in_new_repo(
            directory, PYTEST_WORKLOAD, command, expected_exit_code=3, expected_commits=iterations + 1
        )

    comparison = compare_timings(
        lambda: time_iteration(partial(time_loop, ["--sandbox"]), PYTEST_WORKLOAD.iterations),
        lambda: time_iteration(partial(time_loop, []), PYTEST_WORKLOAD.iterations),
        ROUNDS,
    )
    print(f"  with the sandbox vs without: {comparison}; the target is {MAX_RATIO}x")
    return comparison.ratio <= MAX_RATIO
