"""Crash trials of a loop whose check never passes, so that only its cap ends it."""

import time
from collections.abc import Iterator
from pathlib import Path

from orchestrator.state import runlog
from orchestrator.state.layout import get_state_path
from tests.support.crashing.trial import AGENT_TEMPLATE, Trial
from tests.support.project import CommandResult, Project, wait_until

CAP = 4
STATE_FILE = get_state_path("validate")


class LoopTrial(Trial):
    expected_exit_code = 3
    branch = "main"

    def prepare_project(self) -> list[str]:
        self._logs_at_kills: list[str] = []
        self._start_commit = self.project.git("rev-parse", "HEAD")
        agent = AGENT_TEMPLATE.format(work='echo "bug $N" >> bugs')
        return list(self.project.build_run_args(agent, "--cap", str(CAP), "--no-progress", "99"))

    def measure_max_delay(self) -> float:
        """Return a delay that covers every stage: arming, an agent call, a check and a commit."""
        runner = self.start()
        start_time = time.monotonic()
        wait_until(lambda: runner.poll() is not None or len(self.read_agent_processes()) > 1)
        return time.monotonic() - start_time

    def record_after_kill(self) -> None:
        self._logs_at_kills.append(self._read_run_log(self.branch))

    def list_uncommitted(self) -> set[str]:
        """Exclude `bugs`: an agent's writes after its runner's last heartbeat correctly stay uncommitted."""
        return super().list_uncommitted() - {" M bugs"}

    def find_specific_faults(self, result: CommandResult) -> Iterator[str]:
        if (result.json["stop_rule"], result.json["iteration"]) != ("cap", CAP):
            yield f"the loop did not end at its cap: {result.text}"
        calls = self.project.read_calls()
        if calls != sorted(set(calls)) or not set(calls) <= set(range(1, CAP + 1)):
            yield f"the agent was called for iterations {calls}, with a cap of {CAP}"
        yield from self._find_record_faults()

    def _read_run_log(self, commit: str) -> str:
        text = self.project.git("show", f"{commit}:{STATE_FILE}", check=False)
        return runlog.parse_state_file(STATE_FILE, text + "\n").text if text else ""

    def _find_record_faults(self) -> Iterator[str]:
        log = ""
        for commit in self.project.git("rev-list", "--reverse", f"{self._start_commit}..{self.branch}").split():
            previous_log, log = log, self._read_run_log(commit)
            if not log.startswith(previous_log) or log == previous_log:
                yield f"the run log of commit {commit[:8]} does not extend its parent's"
        if not all(map(log.startswith, self._logs_at_kills)):
            yield "a record that was committed before a kill is missing"
        recorded = [int(line.split()[2]) for line in log.splitlines() if line.startswith("### Iteration ")]
        if recorded != list(range(1, CAP + 1)):
            yield f"iterations {recorded} have a record"


class WorkTreeTrial(LoopTrial):
    branch = "orchestrator/validate"

    def prepare_project(self) -> list[str]:
        return [*super().prepare_project(), "--worktree", "--setup", "sleep 0.03; touch ready.local"]

    def list_uncommitted(self) -> set[str]:
        return Trial.list_uncommitted(self)

    def find_specific_faults(self, result: CommandResult) -> Iterator[str]:
        yield from super().find_specific_faults(result)
        directories = list(filter(Path.is_dir, self.list_managed_directories("worktrees")))
        if len(directories) != 1 or not (directories[0] / "ready.local").exists():
            yield f"expected exactly one work tree with a completed setup: {directories}"
        else:
            status_lines = Project(directories[0], directories[0]).git("status", "--porcelain").splitlines()
            if unexpected_lines := set(status_lines) - {" M bugs"}:
                yield f"the work tree is incomplete: git status lists {sorted(unexpected_lines)}"
        if changed := set(self.project.git("diff", "--name-only", "main", self.branch).split()) - {"bugs", STATE_FILE}:
            yield f"the branch also changes {sorted(changed)}"
