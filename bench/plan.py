"""A plan's run time compared with the ideal, and a large plan's load time compared with startup plus parsing."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import yaml

from bench.timing import Comparison, compare_timings, time_command
from tests.support.project import COMMAND, Project

TASK_COUNT = 8
JOB_COUNT = 4
AGENT_SECONDS = 3
MAX_RUN_RATIO = 1.2
MAX_LOAD_RATIO = 1.3
PLAN_PATH = "plan/current/plan.yml"


def run_benchmark(directory: Path) -> bool:
    ideal_seconds = TASK_COUNT / JOB_COUNT * AGENT_SECONDS
    run_seconds = median(_time_parallel_run(directory) for _ in range(3))
    run_ratio = run_seconds / ideal_seconds
    print(f"  {TASK_COUNT} tasks, {JOB_COUNT} jobs: {run_seconds:.1f} s against {ideal_seconds:g} s: {run_ratio:.2f}x")

    project = Project.create(directory)
    tasks = [
        {"id": f"t{index}", "name": f"Task {index}", "dependencies": [f"t{index // 2}"] if index else []}
        for index in range(1000)
    ]
    project.write({PLAN_PATH: yaml.safe_dump({"tasks": tasks}), "one.yml": yaml.safe_dump({"tasks": tasks[:1]})})
    parse_seconds = median(_time_yaml_parse(project) for _ in range(5))
    load_ratios = []
    for subcommand in ("validate", "show"):
        comparison = _compare_load_times(project, subcommand, parse_seconds)
        print(f"  plan {subcommand}, 1,000 tasks: {comparison}")
        load_ratios.append(comparison.ratio)
    return run_ratio <= MAX_RUN_RATIO and max(load_ratios) <= MAX_LOAD_RATIO


def _time_yaml_parse(project: Project) -> float:
    statement = f"yaml.load(open({PLAN_PATH!r}), yaml.CSafeLoader)"
    script = f"import time, yaml; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", script], cwd=project.root))


def _compare_load_times(project: Project, subcommand: str, parse_seconds: float) -> Comparison:
    return compare_timings(
        lambda: time_command([COMMAND, "plan", subcommand], project.root),
        lambda: time_command([COMMAND, "plan", subcommand, "one.yml"], project.root) + parse_seconds,
        rounds=9,
    )


def _time_parallel_run(directory: Path) -> float:
    project = Project.create(Path(mkdtemp(dir=directory)))
    tasks = [{"id": f"t{index}", "name": f"Task {index}", "check": f"test -e t{index}"} for index in range(TASK_COUNT)]
    project.write({PLAN_PATH: json.dumps({"tasks": tasks})})
    agent = f"sleep {AGENT_SECONDS}; touch $ORCHESTRATOR_TASK"
    return time_command(
        [COMMAND, "plan", "run", "--jobs", str(JOB_COUNT), "--agent", agent, "--no-proof"], project.root
    )
