"""Removal of the lock files that a managed git command left when it died, as in a power failure.

A lock is deleted only if a journaled command was aborted, the lock's mtime falls within that command, and no git
process that could hold it is alive. Any other lock is preserved, and the command that it blocks names the file.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from orchestrator.system.git.command import GIT_TIMEOUT_SECONDS, LOCK_TIMEOUT_SECONDS
from orchestrator.system.git.command_journal import JOURNAL_DIRECTORY
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import get_stat_signature

# An editor that takes git's locks without running git holds them for less than this time.
_MAX_EDITOR_LOCK_SECONDS = 0.5


def clear_stale_locks(repo: Repo) -> None:
    """Remove stale locks in all work trees of `repo`. Wait for a git process that outlived its runner."""
    common_dir = repo.common_dir
    journal_files = [
        *common_dir.glob(f"orchestrator/{JOURNAL_DIRECTORY}/*"),
        *common_dir.glob(f"worktrees/*/orchestrator/{JOURNAL_DIRECTORY}/*"),
    ]
    for journal_file in journal_files:
        with suppress(FileNotFoundError):  # The command has just exited, or another process has cleaned up.
            if _is_aborted(journal_file):
                _clear_command_locks(repo, journal_file)


def _is_aborted(journal_file: Path) -> bool:
    runner_pid = int(journal_file.name.partition(".")[0])
    deadline = time.monotonic() + GIT_TIMEOUT_SECONDS
    with journal_file.open("rb") as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return True
            if psutil.pid_exists(runner_pid) or time.monotonic() > deadline:
                return False
            time.sleep(0.01)


def _clear_command_locks(repo: Repo, journal_file: Path) -> None:
    git_dir, start_time = journal_file.parents[2], journal_file.stat().st_mtime
    stamps = {
        lock: get_stat_signature(lock)
        for lock in _list_lock_files(git_dir, repo.common_dir)
        if _is_from_command(lock, start_time)
    }
    if stamps and not _wait_for_git_processes(repo):
        return
    for lock, previous_stamp in stamps.items():
        if get_stat_signature(lock) != previous_stamp:
            continue
        if lock == git_dir / "index.lock" and journal_file.suffix == ".commit":
            _repair_index(repo, git_dir, paths=journal_file.read_bytes())
        lock.unlink(missing_ok=True)
    journal_file.unlink()


def _list_lock_files(git_dir: Path, common_dir: Path) -> Iterator[Path]:
    yield from git_dir.glob("*.lock")
    yield from git_dir.glob("orchestrator/*.lock")  # These are the locks of temporary indexes.
    yield from common_dir.glob("packed-refs.lock")
    yield from common_dir.glob("packed-refs.new")
    yield from common_dir.glob("refs/heads/**/*.lock")
    yield from common_dir.glob("refs/orchestrator/**/*.lock")


def _is_from_command(lock: Path, start_time: float) -> bool:
    with suppress(FileNotFoundError):
        return start_time <= lock.stat().st_mtime <= start_time + GIT_TIMEOUT_SECONDS
    return False


def _wait_for_git_processes(repo: Repo) -> bool:
    """Wait for the git processes that are now running in `repo`, and return whether all of them exited.

    A process that starts later cannot hold a lock that already exists.
    """
    git_processes = list(_find_git_processes(repo))
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    time.sleep(_MAX_EDITOR_LOCK_SECONDS)
    while any(process.is_running() for process in git_processes):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def _find_git_processes(repo: Repo) -> Iterator[psutil.Process]:
    common_dir = repo.common_dir
    linked_roots = [
        Path(os.fsdecode(file.read_bytes().strip())).parent for file in common_dir.glob("worktrees/*/gitdir")
    ]
    directories = [repo.root, common_dir.parent if common_dir.name == ".git" else common_dir, *linked_roots]
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_git = process.name() == "git" and "cat-file" not in process.cmdline()
            if is_git and any(Path(process.cwd()).is_relative_to(directory) for directory in directories):
                yield process


def _repair_index(repo: Repo, git_dir: Path, paths: bytes) -> None:
    """Reset `paths` in the index to HEAD.

    A commit moves the branch first and writes the index last. If it is aborted in between, the index shows it as
    reverted.
    """
    index, temporary_index = git_dir / "index", git_dir / "orchestrator" / "repaired-index"
    if not (paths and index.exists()):
        return
    temporary_index.with_suffix(".lock").unlink(missing_ok=True)
    shutil.copy2(index, temporary_index)
    env = {"GIT_DIR": str(git_dir), "GIT_INDEX_FILE": str(temporary_index)}
    repo.git("reset", "--quiet", "--no-refresh", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=paths, env=env)
    temporary_index.replace(index)
