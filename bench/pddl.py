"""The three flat algorithms on problems of the International Planning Competition, validated by unified-planning."""

import json
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from bench.pddl_convert import convert_to_playbook
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.operations import apply_operations
from orchestrator.planning.planners.classical.planner import ClassicalPlanner
from orchestrator.planning.planners.protocol import PlanRequest
from tests.real_agents.installs import DEVELOPER_ENVIRONMENT, TOOLS_DIRECTORY, PythonPackage, populate_once

ALGORITHMS = ("forward-chaining", "backward-chaining", "means-ends")
VALIDATOR = PythonPackage("unified-planning", "1.3.0")
MIN_OPTIMAL_COUNT = 13
MAX_SECONDS = 30


@dataclass(frozen=True)
class Problem:
    """A PDDL problem, and the length of its shortest plan."""

    name: str
    domain: Path
    file: Path
    optimal_length: int


@dataclass(frozen=True)
class Outcome:
    """The result of one algorithm on one problem. Without a `plan`, `failure` is the finding's code."""

    problem: Problem
    algorithm: str
    seconds: float
    plan: Plan | None
    failure: str = ""

    @property
    def is_optimal(self) -> bool:
        return (
            self.plan is not None
            and len(self.plan.tasks) == self.problem.optimal_length
            and self.seconds <= MAX_SECONDS
        )

    def __str__(self) -> str:
        return f"{len(self.plan.tasks) if self.plan else self.failure} in {self.seconds:.2f} s"


class StubPlanContext:
    """The part of `PlanContext` that the classical planner uses."""

    def check_cancelled(self) -> None:
        pass


def run_benchmark(directory: Path) -> bool:
    if "ORCHESTRATOR_CORPUS" not in DEVELOPER_ENVIRONMENT:
        print("Not measured: set ORCHESTRATOR_CORPUS to the directory that contains the public data files.")
        return True
    print(f"| Problem | Optimal | {' | '.join(ALGORITHMS)} |\n|{'---|' * (2 + len(ALGORITHMS))}")
    outcomes: list[Outcome] = []
    for problem in load_problems(Path(DEVELOPER_ENVIRONMENT["ORCHESTRATOR_CORPUS"]).resolve()):
        playbook = directory / f"{problem.name.replace('/', '-')}.yml"
        playbook.write_text(yaml.safe_dump(convert_to_playbook(problem.domain.read_text(), problem.file.read_text())))
        row = [solve_problem(problem, playbook, algorithm) for algorithm in ALGORITHMS]
        print(f"| {problem.name} | {problem.optimal_length} | {' | '.join(map(str, row))} |", flush=True)
        outcomes += row

    optimal_counts = {
        name: sum(outcome.is_optimal for outcome in outcomes if outcome.algorithm == name) for name in ALGORITHMS
    }
    print(f"| Optimal | | {' | '.join(map(str, optimal_counts.values()))} |\n")
    solved = [outcome for outcome in outcomes if outcome.plan]
    invalid_outcomes = [
        outcome for outcome, accepted in zip(solved, validate_outcomes(solved), strict=True) if not accepted
    ]
    for outcome in invalid_outcomes:
        print(f"Invalid: {outcome.algorithm} on {outcome.problem.name}")
    print(f"{VALIDATOR.name} {VALIDATOR.version} accepts {len(solved) - len(invalid_outcomes)} of {len(solved)} plans.")
    return not invalid_outcomes and optimal_counts["forward-chaining"] >= MIN_OPTIMAL_COUNT


def load_problems(corpus: Path) -> list[Problem]:
    directory = (corpus / "data" if (corpus / "data").is_dir() else corpus) / "pddl"
    rows = re.findall(r"^\| (\w+/\w+) \|[^|]*\| (\d+) \|", (directory / "SOURCES.md").read_text(), re.M)
    return [
        Problem(name, (directory / name).with_name("domain.pddl"), directory / f"{name}.pddl", int(optimal))
        for name, optimal in rows
    ]


def solve_problem(problem: Problem, playbook: Path, algorithm: str) -> Outcome:
    start_time = time.perf_counter()
    planner = ClassicalPlanner(playbook.parent, playbook, algorithm)
    result = planner.compose(PlanRequest(goal=problem.name), StubPlanContext())
    seconds = time.perf_counter() - start_time
    if not result.operations:
        return Outcome(problem, algorithm, seconds, None, result.findings[0].code)
    plan = apply_operations(Plan(), result.operations)
    assert isinstance(plan, Plan)
    return Outcome(problem, algorithm, seconds, plan)


def list_task_orders(plan: Plan) -> list[list[str]]:
    """Return two task orderings: the listed one, and a topological one that always picks the last unblocked task."""
    scheduled: dict[str, str] = {}
    while ready_tasks := [
        task for task in plan.tasks if task.id not in scheduled and scheduled.keys() >= set(task.dependencies)
    ]:
        scheduled[ready_tasks[-1].id] = ready_tasks[-1].name
    return [[task.name for task in plan.tasks], list(scheduled.values())]


def validate_outcomes(outcomes: list[Outcome]) -> list[bool]:
    python = populate_once(TOOLS_DIRECTORY / f"{VALIDATOR.name}-{VALIDATOR.version}", VALIDATOR.install) / "bin/python"
    cases = [
        (str(outcome.problem.domain), str(outcome.problem.file), list_task_orders(outcome.plan))
        for outcome in outcomes
        if outcome.plan
    ]
    script = Path(__file__).with_name("pddl_validate.py")
    return json.loads(subprocess.check_output([python, "-P", script], input=json.dumps(cases), text=True))
