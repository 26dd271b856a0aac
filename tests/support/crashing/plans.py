"""Crash trials of a plan and a pipeline. Both must finish with all work delivered, and no branch or work tree left."""

import json
import re
import shlex
import sys
from collections.abc import Iterator

from orchestrator.system.resources import get_data_directory
from tests.support.crashing.trial import AGENT_TEMPLATE, Trial, measure_duration
from tests.support.project import FILES, CommandResult

# Each kill can cost an iteration, and no limit should end these trials.
NO_LIMITS = ("--cap", "99", "--no-progress", "99")
# `put` writes a file atomically, since an agent's partial write is not the orchestrator's fault.
PUT_FUNCTION = 'put() { mkdir -p "$(dirname "$1")"; printf "$2" > "$OUT/$$"; mv "$OUT/$$" "$1"; }'
TASK_SCRIPT = 'put $ORCHESTRATOR_TASK.local "kept\\n"; put src/$ORCHESTRATOR_TASK "done\\n"'


class PlanTrial(Trial):
    tasks: tuple[str, ...] = ("one", "two", "three")

    def prepare_project(self) -> list[str]:
        tasks: list[dict[str, object]] = [{"id": name, "name": name, "check": f"cat src/{name}"} for name in self.tasks]
        tasks[-1]["dependencies"] = self.tasks[:-1]
        self.project.commit({"plan/current/plan.yml": json.dumps({"id": "p", "goal": "All", "tasks": tasks})})
        agent = self.project.create_agent(AGENT_TEMPLATE.format(work=f"{PUT_FUNCTION}; {TASK_SCRIPT}"))
        return ["plan", "run", "--jobs", "2", "--agent", agent, *NO_LIMITS]

    def measure_max_delay(self) -> float:
        return measure_duration(self.start()) / 2

    def find_specific_faults(self, result: CommandResult) -> Iterator[str]:
        git = self.project.git
        delivered = git("ls-tree", "-r", "--name-only", "HEAD").split()
        if missing := {*FILES, *(f"src/{name}" for name in self.tasks)}.difference(delivered):
            yield f"the user's branch lacks {sorted(missing)}"
        retained_tasks = {
            file.stem for directory in self.list_managed_directories("kept") for file in directory.glob("*.local")
        }
        if missing_tasks := set(self.tasks) - retained_tasks:
            yield f"the ignored work of {sorted(missing_tasks)} is lost"
        if git("branch") != "* main" or "\n" in git("worktree", "list") or self.list_managed_directories("worktrees"):
            yield f"not cleaned up: {git('branch').split()}, {self.list_managed_directories('worktrees')}"


REVIEWER = shlex.join([sys.executable, "-SB", str(get_data_directory("templates") / "demo/pipeline/reviewer.py")])
REVIEWS = ("p0_completeness", "cross_model_review")
WRITE_DOCUMENTS = r"""
    P=plan/current; scope='## In Scope\n\n- a health check, a greeting\n\n## Out of Scope\n\n- Translations\n'
    case $ORCHESTRATOR_LOOP in
    p0) put $P/design.md "# Design\n\n$scope" ;;
    p1) put $P/requirements/req-001.md '# One\n\n## Acceptance Criteria\n\n- [ ] It is up\n'
        put $P/requirements/req-002.md '# Two\n\n## Acceptance Criteria\n\n- [ ] It greets\n'
        put $P/scope.md "$scope"
        put $P/risk-register.md '| ID | Risk |\n|---|---|\n| R-001 | None |\n' ;;
    p2) put $P/adr/ADR-001.md '## Context\nA\n## Decision\nB\n## Alternatives\nC\n## Consequences\nD\n' ;;
    p5) put $P/security-report.md '## Threats\n\nNone\n\n## Findings\n\nNone\n' ;;
    p6) put docs/greeter.md 'It greets.\n'; put $P/docs-report.md '## Changed\n\n- docs/greeter.md\n' ;;
    esac
"""


class PipelineTrial(PlanTrial):
    """Covers P1 to the archive. P0 ends at a gate that waits for the user, so it runs during the setup."""

    max_kills = 12
    tasks = ("req-001", "req-002")

    def prepare_project(self) -> list[str]:
        self.project.configure(json.dumps({"loops": {name: {"cap": 99} for name in REVIEWS}}))
        files = {
            "brief.md": "# Greeter\n",
            "plan/.run-mode": "continuous\n",
            "planifest-overrides/loop-toggles.yml": "".join(f"{name}: on\n" for name in REVIEWS),
        }
        self.project.commit(files)
        work = f'{PUT_FUNCTION}; [ -z "$ORCHESTRATOR_TASK" ] || {{ {TASK_SCRIPT}; }}\n{WRITE_DOCUMENTS}'
        agents = ("--agent", self.project.create_agent(AGENT_TEMPLATE.format(work=work)), "--reviewer", REVIEWER)
        args = ["pipeline", "run", "brief.md", "--jobs", "2", "--check", "true", *agents, *NO_LIMITS]
        self.project.run_subprocess(*args)
        assert self.project.run_subprocess("approve").exit_code == 0
        return args

    def measure_max_delay(self) -> float:
        return measure_duration(self.start()) / 3

    def list_uncommitted(self) -> set[str]:
        """Exclude `docs/` if it was reported: an agent's writes after its runner's last heartbeat stay uncommitted."""
        is_reported = re.search("left uncommitted: .*docs/greeter.md", self.output)
        return super().list_uncommitted() - ({"?? docs/"} if is_reported else set())

    def find_specific_faults(self, result: CommandResult) -> Iterator[str]:
        yield from super().find_specific_faults(result)
        if not (self.project.root / "docs/greeter.md").exists():
            yield "the work of P6 is lost"
        archives = list(self.project.root.glob("plan/_archive/*"))
        if len(archives) != 1 or self.project.git("ls-files", "plan/current"):
            yield f"the feature is not archived once: {archives}"
