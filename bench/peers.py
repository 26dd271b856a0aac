"""Iteration and startup times, compared with LangGraph and with an empty Python program."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import mean

from bench.loops import (
    AGENT,
    build_orchestrator_command,
    build_shell_loop_command,
    measure_call_intervals,
    record_call_times,
)
from bench.timing import compare_timings, time_command
from tests.conftest import REAL_ENVIRONMENT
from tests.support.project import CHECK, COMMAND, FILES, Project
from tests.support.suite import SUITE

VENV = Path(__file__).resolve().parents[1] / ".tools" / "langgraph"
MAX_LAUNCH_RATIO = 0.5
MAX_STARTUP_RATIOS = {"--help": 6, "status": 12}


def run_benchmark(directory: Path) -> bool:
    _install_langgraph()
    project = Project.create(directory, files=FILES | SUITE)

    iteration = compare_timings(
        lambda: mean(measure_call_intervals(project, _build_langgraph_command(40), 0)),
        lambda: mean(measure_call_intervals(project, build_shell_loop_command(40), 0)),
        rounds=5,
    )
    print(f"  a LangGraph iteration vs the shell loop: {iteration}", flush=True)
    launch = compare_timings(
        partial(_time_first_call, project, build_orchestrator_command(1), 3),
        partial(_time_first_call, project, _build_langgraph_command(1), 0),
        rounds=5,
    )
    print(f"  launch to the first call vs LangGraph: {launch}; the target is {MAX_LAUNCH_RATIO}x", flush=True)

    meets_targets = launch.ratio <= MAX_LAUNCH_RATIO
    project.run("true")
    for argument, max_ratio in MAX_STARTUP_RATIOS.items():
        comparison = compare_timings(
            partial(time_command, [COMMAND, argument], project.root),
            partial(time_command, [sys.executable, "-c", "pass"], project.root),
            rounds=21,
        )
        print(f"  {argument} vs `python -c pass`: {comparison}; the target is {max_ratio}x")
        meets_targets &= comparison.ratio <= max_ratio
    return meets_targets


def _install_langgraph() -> None:
    if not (VENV / "bin/python").exists():
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
        command = [str(VENV / "bin/pip"), "install", "--quiet", "langgraph", "langgraph-checkpoint-sqlite"]
        subprocess.run(command, env=REAL_ENVIRONMENT, check=True)


def _build_langgraph_command(iterations: int) -> list[str]:
    script = Path(__file__).with_name("langgraph_loop.py")
    return [str(VENV / "bin/python"), str(script), AGENT, CHECK, str(iterations)]


def _time_first_call(project: Project, command: list[str], expected_exit_code: int) -> float:
    launch_time, call_time = record_call_times(project, command, expected_exit_code)
    return call_time - launch_time
