"""An orchestrator iteration, compared with one of a shell loop that runs the same agent and check, and commits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from bench.loops import build_orchestrator_command, build_shell_loop_command, measure_call_intervals
from bench.timing import compare_timings, measure_peak_megabytes, time_command
from tests.support.project import CHECK, FILES, Project
from tests.support.suite import SUITE

MAX_RATIO = 1.5
MAX_MEGABYTES = 100
ROUNDS = 7


@dataclass(frozen=True)
class Workload:
    """A project whose `check` never passes, and the number of iterations to time in it."""

    name: str
    check: str
    files: dict[str, str]
    iterations: int

    def create_project(self, directory: Path) -> Project:
        return Project.create(Path(mkdtemp(dir=directory)), files=self.files)


SHELL_WORKLOAD = Workload("shell check", CHECK, FILES | SUITE, 50)
PYTEST_WORKLOAD = Workload(
    "pytest check",
    "pytest -q",
    {"test_one.py": "def test_one():\n    assert 1 + 1 == 3\n", ".gitignore": "__pycache__/\n"},
    8,
)


def run_benchmark(directory: Path) -> bool:
    ratios = []
    for workload in (SHELL_WORKLOAD, PYTEST_WORKLOAD):
        ratios.append(_compare_run_times(directory, workload))
        ratios.append(_compare_call_intervals(directory, workload))
    command = build_orchestrator_command(SHELL_WORKLOAD.iterations)
    peak_megabytes = measure_peak_megabytes(command, SHELL_WORKLOAD.create_project(directory).root)
    print(f"  peak memory: {peak_megabytes:.0f} MB; the target is under {MAX_MEGABYTES}")
    return max(ratios) <= MAX_RATIO and peak_megabytes < MAX_MEGABYTES


def _compare_run_times(directory: Path, workload: Workload) -> float:
    def time_orchestrator(iterations: int) -> float:
        command = build_orchestrator_command(iterations, workload.check)
        return time_in_new_repo(directory, workload, command, expected_exit_code=3, expected_commits=iterations + 1)

    def time_shell_loop(iterations: int) -> float:
        command = build_shell_loop_command(iterations, workload.check)
        return time_in_new_repo(directory, workload, command, expected_exit_code=0, expected_commits=iterations)

    comparison = compare_timings(
        partial(time_iteration, time_orchestrator, workload.iterations),
        partial(time_iteration, time_shell_loop, workload.iterations),
        ROUNDS,
    )
    print(f"  {workload.name}, by total run time: {comparison}", flush=True)
    return comparison.ratio


def _compare_call_intervals(directory: Path, workload: Workload) -> float:
    orchestrator_command = build_orchestrator_command(workload.iterations, workload.check)
    shell_loop_command = build_shell_loop_command(workload.iterations, workload.check)
    comparison = compare_timings(
        lambda: median(measure_call_intervals(workload.create_project(directory), orchestrator_command, 3)),
        lambda: median(measure_call_intervals(workload.create_project(directory), shell_loop_command, 0)),
        ROUNDS,
    )
    print(f"  {workload.name}, by the intervals between calls: {comparison}", flush=True)
    return comparison.ratio


def time_iteration(time_loop: Callable[[int], float], iterations: int) -> float:
    """Return the seconds per iteration. Subtracting a one-iteration run cancels the startup time."""
    return (time_loop(iterations + 1) - time_loop(1)) / iterations


def time_in_new_repo(
    directory: Path, workload: Workload, command: list[str], *, expected_exit_code: int, expected_commits: int
) -> float:
    """Time `command` in a new project. Exit unless it makes `expected_commits`, since the timing would be invalid."""
    project = workload.create_project(directory)
    seconds = time_command(command, project.root, expected_exit_code)
    commit_count = int(project.git("rev-list", "--count", "HEAD")) - 1
    if commit_count != expected_commits:
        raise SystemExit(f"{command[0]} made {commit_count} commits, expected {expected_commits}")
    return seconds
