"""A worker's cache of clones. Every activity resets its clone to the remote's state first."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from orchestrator.store.journal import Journal
from orchestrator.store.locations import BRANCH_PREFIX
from orchestrator.system import locks
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import remove_tree
from orchestrator.system.git import remote
from orchestrator.system.git.command import Git, GitError
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.stale_locks import clear_stale_locks
from orchestrator.system.state_home import get_state_directory

_CLONE_DIRECTORY_GLOB = "[0-9a-f]" * 16 + "-[0-9]*"
_DEFAULT_IDENTITY = {"user.name": "orchestrator fleet", "user.email": "fleet@orchestrator.invalid"}


class PushConflictError(Exception):
    """The remote did not accept this worker's commit, so the activity must not continue from it."""


@contextmanager
def open_clone(workdir: Path, url: str, loop_id: str, max_clones: int) -> Iterator[Repo]:
    """Lock a clone of `url`, and check out the remote branch of `loop_id`, or the default branch for a new loop."""
    cache_key = hashlib.sha256(f"{url}\0{loop_id}".encode()).hexdigest()[:16]
    with ExitStack() as stack:
        for index in count():  # A frozen worker may still hold the lock on an earlier clone.
            clone_directory = workdir / f"{cache_key}-{index}"
            with suppress(OrchestratorError):
                stack.enter_context(locks.hold_lock(clone_directory, loop_id))
                break
        (clone_directory / "repo").mkdir(exist_ok=True)
        os.utime(clone_directory)
        _evict_clones(workdir, max_clones)
        Git(clone_directory / "repo")("init", "--quiet")
        repo = stack.enter_context(Repo.discover(clone_directory / "repo"))
        journal = Journal(repo, loop_id)
        journal.terminate_orphans()
        journal.clear()
        clear_stale_locks(repo)
        repo.git("config", "remote.origin.url", url)
        for key, value in _DEFAULT_IDENTITY.items():
            if not repo.git.try_run("config", key):
                repo.git("config", key, value)
        branch = BRANCH_PREFIX + loop_id
        _fetch_branch(repo, branch)
        repo.git("checkout", "--quiet", "--force", "-B", branch, "FETCH_HEAD")
        # The clone holds no user files. The output of `--setup` is ignored by git, so it survives.
        repo.git("clean", "--quiet", "--force", "-d")
        yield repo


def _fetch_branch(repo: Repo, branch: str) -> None:
    """Fetch `branch`, or else the default branch. Keep a remote-tracking ref, so that Git LFS pushes only new files."""
    ref = f"refs/heads/{branch}"
    remote_refs = remote.list_refs(repo, "origin", ref, "HEAD")
    if ref in remote_refs:
        remote.fetch_ref(repo, "origin", ref)
        fetched_branch = branch
    else:
        remote.fetch_ref(repo, "origin", "HEAD")
        fetched_branch = remote_refs["HEAD"].removeprefix("refs/heads/")
    for stale_ref in repo.git.list_refs("refs/remotes/"):
        repo.git("update-ref", "-d", stale_ref)
    repo.git("update-ref", f"refs/remotes/origin/{fetched_branch}", "FETCH_HEAD")


def push_loop_branch(repo: Repo, loop_id: str) -> None:
    """Push HEAD to the branch of `loop_id` without force, and raise `PushConflictError` unless the branch moves.

    Two workers can create an identical commit, so an up-to-date branch means that the other worker pushed first.
    """
    try:
        result = remote.push_ref(repo, "origin", f"HEAD:refs/heads/{BRANCH_PREFIX}{loop_id}")
    except GitError as error:
        raise PushConflictError(error.message) from error
    if result == "up-to-date":
        raise PushConflictError("another worker has already pushed this commit")


def _evict_clones(workdir: Path, max_clones: int) -> None:
    """Remove the least recently used clones beyond `max_clones`, except those that are locked."""
    last_use_times = {}
    for clone_directory in workdir.glob(_CLONE_DIRECTORY_GLOB):
        with suppress(FileNotFoundError):  # Another job has just evicted it.
            last_use_times[clone_directory] = clone_directory.stat().st_mtime
    for clone_directory in sorted(last_use_times, key=last_use_times.__getitem__, reverse=True)[max_clones:]:
        with suppress(OrchestratorError, OSError), locks.hold_lock(clone_directory, "worker"):
            root = clone_directory.resolve() / "repo"
            remove_tree(get_state_directory(Repo(root, root / ".git", root / ".git"), "private"))
            # Rename it atomically first, because deleting it in place would remove its lock file too early.
            clone_directory.rename(workdir / f"old-{os.urandom(4).hex()}")
    for evicted_directory in workdir.glob("old-" + "[0-9a-f]" * 8):
        remove_tree(evicted_directory)


def terminate_orphan_processes(workdir: Path) -> None:
    """Terminate the agents that a dead worker left running in the clones under `workdir`."""
    for clone_directory in workdir.glob(_CLONE_DIRECTORY_GLOB):
        with (
            suppress(OrchestratorError),
            locks.hold_lock(clone_directory, "worker"),
            Repo.discover(clone_directory / "repo") as repo,
        ):
            Journal(repo, "any").terminate_orphans()
