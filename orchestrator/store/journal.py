"""The journal that lets the next runner recover from one that died. It is stored under the git directory.

The committed state is sufficient to enforce every limit. The journal adds what only this machine knows: which processes
to terminate, which files were the user's, and what the call had cost.
"""

import json
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Literal

import psutil

from orchestrator.state import codec
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.formats import LATEST_FORMAT
from orchestrator.state.records import CallRecord
from orchestrator.system.files import read_text, write_atomic
from orchestrator.system.git.command import GIT_TIMEOUT_SECONDS, MANAGED_GIT_VARIABLE
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import Snapshot
from orchestrator.system.process import reaper
from orchestrator.system.stored_keys import Key

HEARTBEAT_SECONDS = 0.5


@dataclass(frozen=True)
class JournalEntry:
    """The progress of an agent's turn."""

    format: Annotated[Literal[1], Key("format")]
    iteration: Annotated[int, Key("iteration")]
    initial_snapshot: Annotated[Snapshot, Key("before")]  # The work tree at the start of the turn.
    start_time: Annotated[float, Key("began")]
    aborted_usage: Annotated[ResourceUsage, Key("refused")] = (
        ResourceUsage()
    )  # The usage of calls that a quota error aborted.
    is_waiting: Annotated[bool, Key("waiting")] = False  # The runner is waiting for a quota, so no call is in progress.
    # While a reviewer runs: the work tree that it must leave unchanged, and the reviewer's name.
    pre_review_snapshot: Annotated[Snapshot | None, Key("unreviewed")] = None
    reviewer: Annotated[str, Key("reviewer")] = ""
    call: Annotated[CallRecord | None, Key("call")] = None  # Set once the call has returned.
    usage: Annotated[ResourceUsage, Key("spend")] = ResourceUsage()


def list_journaled_loops(repo: Repo) -> list[str]:
    return [file.stem for file in (repo.private_directory / "journal").glob("*.json")]


class Journal:
    """The journal files of the loop `loop_id` in one work tree."""

    def __init__(self, repo: Repo, loop_id: str) -> None:
        self._repo = repo
        self._entry_file = repo.private_directory / "journal" / f"{loop_id}.json"
        self._kill_marker = self._entry_file.with_suffix(".died")
        self._heartbeat_file = self._entry_file.with_suffix(".alive")
        self._children_file = repo.private_directory / "children"

    def write_entry(self, entry: JournalEntry) -> None:
        write_atomic(self._entry_file, json.dumps(codec.serialize(entry)))

    def read_entry(self) -> JournalEntry | None:
        """Return the journal entry, or None if it is missing or unreadable."""
        try:
            return codec.deserialize(JournalEntry, json.loads(read_text(self._entry_file) or ""), LATEST_FORMAT)
        except ValueError:
            return None

    def read_entry_for_branch(self, branch: str | None) -> JournalEntry | None:
        """Return the entry if it was written on `branch`. Otherwise it belongs to another loop with this id."""
        entry = self.read_entry()
        return entry if entry and entry.initial_snapshot.branch == branch else None

    def clear(self) -> None:
        self._entry_file.unlink(missing_ok=True)
        self._kill_marker.unlink(missing_ok=True)

    def get_kill_time(self) -> float | None:
        """Return when the previous runner died, or None if it did not.

        After a power failure the marker has the time of the last heartbeat, and the entry can be later than that.
        """
        if not self._kill_marker.exists():
            return None
        return max(file.stat().st_mtime for file in (self._kill_marker, self._entry_file) if file.exists())

    def record_child(self, pid: int) -> None:
        """Record the `pid` and start time of a child process, for `terminate_orphans`."""
        with self._children_file.open("a") as file:
            file.write(f"{pid} {time.time()}\n")

    @contextmanager
    def run_watchdog(self, mark: str) -> Iterator[None]:
        """Record the time of death if this process dies in the block. `mark` is the variable that marks its children.

        A watchdog shell reads a pipe from this process, and creates the death marker if the pipe closes without a line.
        """
        write_atomic(self._children_file, f"{mark}\n")
        self._entry_file.parent.mkdir(exist_ok=True)
        watchdog = subprocess.Popen(
            ["/bin/sh", "-c", 'read _ || [ -e "$0" ] || : > "$0"', self._kill_marker],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            with self._run_heartbeat():
                yield
        finally:
            watchdog.communicate(b"" if self._entry_file.exists() else b"bye\n")
            self._children_file.unlink(missing_ok=True)

    @contextmanager
    def _run_heartbeat(self) -> Iterator[None]:
        """Touch the heartbeat file, which gives the time of death if a power failure kills the watchdog too."""
        if self._heartbeat_file.exists() and not self._kill_marker.exists():
            self._heartbeat_file.rename(self._kill_marker)
        stop_event = threading.Event()

        def touch_heartbeat() -> None:
            while not stop_event.wait(HEARTBEAT_SECONDS):
                with suppress(OSError):
                    os.utime(self._heartbeat_file)

        self._heartbeat_file.touch()
        threading.Thread(target=touch_heartbeat, daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()
            self._heartbeat_file.unlink(missing_ok=True)

    def terminate_orphans(self) -> int:
        """Terminate the processes that a dead runner left in this work tree, and wait for its last git command.

        Return the number of terminated processes.
        """
        text = read_text(self._children_file)
        if not text:
            return 0
        mark, *child_entries = text.splitlines()
        session = _parse_session_id(child_entries[-1]) if child_entries else None
        terminated_count = reaper.terminate_processes(
            lambda: reaper.find_process_tree(psutil.pids(), session=session, is_marked=lambda env: mark in env)
        )
        reaper.wait_for_exit(self._find_running_git_commands(), GIT_TIMEOUT_SECONDS)
        return terminated_count

    def _find_running_git_commands(self) -> set[psutil.Process]:
        root, processes = str(self._repo.root), set()
        for process in reaper.find_process_tree(
            psutil.pids(), session=None, is_marked=lambda env: env.get(MANAGED_GIT_VARIABLE) == root
        ):
            with suppress(psutil.Error):
                if process.name() == "git" and "cat-file" not in process.cmdline():
                    processes.add(process)
        return processes


def _parse_session_id(child_entry: str) -> int | None:
    """Return the session id of the child in the line `child_entry`, or None if its pid may have been reused."""
    try:
        pid, spawn_time = int(child_entry.split()[0]), float(child_entry.split()[1])
    except (ValueError, IndexError):
        return None
    if psutil.boot_time() > spawn_time:
        return None
    try:
        return pid if abs(psutil.Process(pid).create_time() - spawn_time) < 5 else None
    except psutil.Error:
        return pid
