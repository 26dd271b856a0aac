"""One crash trial: a command in its own repository, the ways to kill it, and the invariants of every kind of trial."""

import os
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple, Self

import psutil

from orchestrator.system import locks
from tests.support.crashing.git_freezer import GIT_COMMAND_SECONDS, freeze_next_git
from tests.support.kills import suspend_process_tree
from tests.support.project import CommandResult, Project, is_alive, wait_for_exit, wait_until

# Git and agents run in their own sessions, so only a simulated power failure kills them.
KILL_MODES = ("runner", "group", "power cut", "power cut aimed at git")

# The agent leaves a background process, and would keep running for minutes if its runner died.
AGENT_TEMPLATE = """
    sleep 600 > /dev/null 2>&1 &
    echo "$ORCHESTRATOR_LOOP $N $PPID $$ $!" >> "$OUT/processes"
    {work}
    sleep 0.08
    kill -0 $PPID 2> /dev/null || exec sleep 600
"""


class AgentCall(NamedTuple):
    loop: str
    iteration: str
    runner: str
    agent: str
    helper: str

    @property
    def is_alive(self) -> bool:
        return is_alive(self.agent) or is_alive(self.helper)


class Trial:
    max_kills = 7
    expected_exit_code = 0

    def __init__(self, directory: Path) -> None:
        trial_directory = Path(mkdtemp(dir=directory)).resolve()
        self.project = Project.create(trial_directory, name=trial_directory.name)
        self.history: list[str] = []
        self.faults: list[str] = []
        self.output = ""
        self.project.commit({".gitignore": "*.local\n"})
        self.args = self.prepare_project()
        # The user's staged, unstaged and ignored changes, which must be neither lost nor committed.
        self.project.write({"notes": "staged\n", "mine.local": "ignored\n"})
        self.project.git("add", "notes")
        self.project.write({"notes": "staged\nunstaged\n"})

    def prepare_project(self) -> list[str]:
        """Set up the repository, and return the command's arguments."""
        raise NotImplementedError

    def measure_max_delay(self) -> float:
        """Return the longest useful delay before a kill, measured on an uninterrupted run."""
        raise NotImplementedError

    def find_specific_faults(self, result: CommandResult) -> Iterator[str]:
        raise NotImplementedError

    def record_after_kill(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.project.__exit__()
        for process in self._find_processes():
            with suppress(psutil.Error):
                process.kill()

    def start(self) -> "subprocess.Popen[str]":
        """Start the command, and return at its first git command.

        Until then it only imports, so a kill would test nothing.
        """
        runner: subprocess.Popen[str] = self.project.start(*self.args)
        process = psutil.Process(runner.pid)
        wait_until(lambda: runner.poll() is not None or bool(process.children()))
        return runner

    def kill(self, delay: float, kill_mode: str) -> str | None:
        """Start the command and kill it after `delay`.

        Return a label for the kill, or None if the command had exited.
        """
        runner = self.start()
        with suppress(subprocess.TimeoutExpired):
            runner.wait(delay)
        if kill_mode == "power cut aimed at git":
            freeze_next_git(runner, delay=delay % GIT_COMMAND_SECONDS)
        killed_git = runner.poll() is None and _send_kill(runner.pid, kill_mode)
        runner.wait()
        result = wait_for_exit(runner)
        self.output += result.text
        if result.exit_code != -signal.SIGKILL:
            if result.exit_code != self.expected_exit_code:
                self.faults.append(f"a restart exited {result.exit_code}: {result.text}")
            return None
        self.record_after_kill()
        calls = self.read_agent_processes()
        if any(call.is_alive for call in calls if call.runner != calls[-1].runner):
            self.faults.append("an agent started while an earlier runner's agent was alive")
        kill_label = "power cut, with git at work" if killed_git else kill_mode.removesuffix(" aimed at git")
        self.history.append(f"{kill_label} after {delay:.3f}s")
        return kill_label

    def run_to_completion(self) -> None:
        result = self.project.run_subprocess(*self.args, "--json")
        self.output += result.text
        if result.exit_code != self.expected_exit_code:
            self.faults.append(f"the last run exited {result.exit_code}: {result.text}")
            return
        self.faults += [
            *self.find_specific_faults(result),
            *self._find_call_faults(),
            *self._find_git_faults(),
            *self._find_user_file_faults(),
        ]

    def read_agent_processes(self) -> list[AgentCall]:
        file = self.project.external_directory / "processes"
        return [AgentCall(*line.split()) for line in file.read_text().splitlines()] if file.exists() else []

    def list_managed_directories(self, purpose: str) -> list[Path]:
        """Return this repository's state directories for `purpose`: "worktrees", or "kept" for their retained files."""
        return list(Path.home().glob(f".local/state/orchestrator/{purpose}/{self.project.root.name}-*/*"))

    def list_uncommitted(self) -> set[str]:
        return set(self.project.git("status", "--porcelain").splitlines())

    def _find_processes(self) -> Iterator[psutil.Process]:
        """Yield this trial's live processes. No other process has a working directory with its random name."""
        for process in psutil.process_iter(["cwd"]):
            if f"/{self.project.root.name}" in (process.info["cwd"] or ""):
                yield process

    def _find_call_faults(self) -> Iterator[str]:
        calls = self.read_agent_processes()
        for (loop, iteration), call_count in Counter((call.loop, call.iteration) for call in calls).items():
            if call_count > 1:
                yield f"iteration {iteration} of {loop} had {call_count} calls"
        if orphans := [call for call in calls if call.is_alive]:
            yield f"processes of {orphans} survived"

    def _find_git_faults(self) -> Iterator[str]:
        git_dir = self.project.root / ".git"
        fsck = subprocess.run(["git", "fsck", "--strict", "--no-dangling"], cwd=git_dir, capture_output=True, text=True)
        if fsck.returncode or fsck.stdout or fsck.stderr:
            yield f"git fsck reports: {fsck.stdout}{fsck.stderr}"
        if stale_locks := [str(file.relative_to(git_dir)) for file in git_dir.rglob("*.lock")]:
            yield f"git's locks {stale_locks} are left"
        if locks.get_lock_holder(git_dir / "orchestrator"):
            yield "the work tree is still locked"
        if (audit := self.project.run_subprocess("audit")).exit_code:
            yield f"audit reports: {audit.text}"

    def _find_user_file_faults(self) -> Iterator[str]:
        project, status = self.project, self.list_uncommitted()
        notes = project.git("show", ":notes", check=False), project.read("notes"), project.read("mine.local")
        if status != {"AM notes"} or notes != ("staged", "staged\nunstaged\n", "ignored\n"):
            yield f"the user's uncommitted changes were modified: git status lists {sorted(status)}"


def measure_duration(runner: "subprocess.Popen[str]") -> float:
    start_time = time.monotonic()
    wait_for_exit(runner)
    return time.monotonic() - start_time


def _send_kill(runner_pid: int, kill_mode: str) -> bool:
    """Send SIGKILL. Return whether it killed a git command other than the long-lived `git cat-file`."""
    if kill_mode in ("runner", "group"):
        with suppress(ProcessLookupError, PermissionError):
            (os.killpg if kill_mode == "group" else os.kill)(runner_pid, signal.SIGKILL)
        return False
    killed_git = False
    for process in suspend_process_tree(runner_pid):
        with suppress(psutil.Error):
            command = process.cmdline()
            killed_git |= process.name() == "git" and bool(command) and "cat-file" not in command
        with suppress(psutil.Error):
            process.kill()
    return killed_git
