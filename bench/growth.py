"""The growth in CPU time for ten times the input, including startup and all child processes."""

import resource
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from bench.timing import Comparison, compare_timings, time_command
from tests.proof.heuristics.edits import LARGE_SHAPES, find_warnings, make_large_edit
from tests.support.growth import SHAPES, Shape, create_plan_history
from tests.support.project import COMMAND, Project

MAX_RATIO = 15
EDIT_SIZE = 200
TASK_COUNT = 40
HEURISTIC_EDIT_SIZE = 1000
MAX_PRINTED_SHAPES = 5


def run_benchmark(directory: Path) -> bool:
    comparisons = [*_measure_ratchet(directory), *_measure_audit(directory), *_measure_heuristics()]
    print(f"  the target is {MAX_RATIO}x")
    return all(comparison.ratio <= MAX_RATIO for comparison in comparisons)


def _measure_ratchet(directory: Path) -> list[Comparison]:
    comparisons = {}
    for name, shape in SHAPES.items():
        create_project = partial(_create_edited_project, directory, shape)
        comparisons[name] = _compare_sizes(
            create_project, EDIT_SIZE, ["ratchet", "check"], int(shape.weakens), rounds=1
        )
    median_ratio = median(comparison.ratio for comparison in comparisons.values())
    print(f"  ratchet check, {len(comparisons)} shapes, {10 * EDIT_SIZE:,} vs {EDIT_SIZE}: median {median_ratio:.1f}x")
    for name in sorted(comparisons, key=lambda name: -comparisons[name].ratio)[:MAX_PRINTED_SHAPES]:
        print(f"    {name}: {comparisons[name]}", flush=True)
    return list(comparisons.values())


def _measure_audit(directory: Path) -> list[Comparison]:
    comparisons = []
    for label, archived in (("audit", False), ("audit, archived", True)):
        comparison = _compare_sizes(
            partial(_create_plan_project, directory, archived), TASK_COUNT, ["audit"], 0, rounds=3
        )
        print(f"  {label}, {10 * TASK_COUNT} tasks vs {TASK_COUNT}: {comparison}", flush=True)
        comparisons.append(comparison)
    return comparisons


def _measure_heuristics() -> list[Comparison]:
    comparisons = {}
    for shape in LARGE_SHAPES:
        time_large_edit = partial(_time_heuristics, shape, 10 * HEURISTIC_EDIT_SIZE)
        time_small_edit = partial(_time_heuristics, shape, HEURISTIC_EDIT_SIZE)
        comparisons[shape] = compare_timings(time_large_edit, time_small_edit, rounds=3)
    slowest_shape = max(comparisons, key=lambda shape: comparisons[shape].ratio)
    print(f"  heuristics, the slowest of {len(comparisons)} shapes ({slowest_shape}): {comparisons[slowest_shape]}")
    return list(comparisons.values())


def _time_heuristics(shape: str, size: int) -> float:
    base_files, edited_files = make_large_edit(shape, size)
    start_time = time.process_time()
    find_warnings(base_files, edited_files)
    return time.process_time() - start_time


def _compare_sizes(
    create_project: Callable[[int], Project], size: int, args: list[str], expected_exit_code: int, rounds: int
) -> Comparison:
    """Compare the command `args` in a project of ten times `size` with one of `size`."""
    time_large_project = partial(_measure_cpu_seconds, create_project(10 * size), args, expected_exit_code)
    time_small_project = partial(_measure_cpu_seconds, create_project(size), args, expected_exit_code)
    return compare_timings(time_large_project, time_small_project, rounds)


def _measure_cpu_seconds(project: Project, args: list[str], expected_exit_code: int) -> float:
    start_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])  # User time plus system time.
    time_command([COMMAND, *args], project.root, expected_exit_code)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_seconds


def _create_edited_project(directory: Path, shape: Shape, size: int) -> Project:
    changes = shape.build_changes(size)
    project = Project.create(Path(mkdtemp(dir=directory)))
    project.commit({path: before for path, before, _ in changes if before is not None})
    project.write({path: after for path, _, after in changes})
    return project


def _create_plan_project(directory: Path, archived: bool, task_count: int) -> Project:
    project = Project.create(Path(mkdtemp(dir=directory)))
    create_plan_history(project, task_count, archived=archived)
    return project
