"""Managed work trees, each on a branch `orchestrator/NAME`. New ones are isolated: see `agent_repository.py`.

While one is being created or removed, a marker file under the git directory records that. A work tree with a marker is
never used. If a kill leaves the marker behind, the next start removes what remains of the work tree.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from orchestrator.store.agent_repository import copy_filter_keys, create_template, rebuild_agent_repository
from orchestrator.store.locations import StateFileLocation, find_loop_branch, get_branch_prefix, get_local_ref_prefix
from orchestrator.system import locks
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_bytes, remove_tree, write_atomic
from orchestrator.system.git.fast_forward import fast_forward
from orchestrator.system.git.repo import (
    ORIGIN_FILE_NAME,
    Repo,
    get_git_directory_link,
    is_managed_root,
    read_git_directory_link,
)
from orchestrator.system.git.stale_locks import clear_stale_locks
from orchestrator.system.state_home import get_state_directory

CHECKOUT_TIMEOUT_SECONDS = 1800.0


def list_managed_worktrees(repo: Repo) -> Iterator[tuple[str, Path]]:
    """Yield the name and root of each complete work tree that is on a branch `orchestrator/NAME`."""
    # Read git's files directly, because `git worktree list` fails on a partly created entry.
    ref_prefix = get_local_ref_prefix(repo)
    for git_dir, root in _list_registered_worktrees(repo):
        head = _read_line(git_dir / "HEAD").removeprefix("ref: ")
        if head == "refs/heads/.invalid":  # The reftable format stores HEAD elsewhere.
            head = repo.git.try_run(f"--git-dir={git_dir}", "symbolic-ref", "--quiet", "HEAD") or ""
        name = head.removeprefix(ref_prefix)
        has_files = (root / ".git").exists() or (root.is_dir() and read_git_directory_link(root))
        is_complete = (git_dir / "index").exists() and has_files
        is_candidate = head.startswith(ref_prefix) and is_complete and not _get_marker_path(repo, name).exists()
        if is_candidate and _verify_ownership(git_dir, root):
            yield name, root


def is_managed_worktree(root: Path) -> bool:
    """Return whether the orchestrator created the work tree at `root`. The user can check out a loop branch too."""
    return is_managed_root(root) and (root / ".git").exists()


def open_worktree(repo: Repo, name: str, base: str = "HEAD") -> Repo:
    """Return the work tree of the loop branch `name`, fast-forwarded to a remote branch that is ahead.

    Create the branch, at `base`, and the work tree if they are missing.
    """
    remove_incomplete_worktrees(repo)
    start_ref = find_loop_branch(repo, name)
    with _lock_worktrees(repo):
        root = (
            repo.root
            if repo.get_branch_ref() == get_local_ref_prefix(repo) + name
            else dict(list_managed_worktrees(repo)).get(name)
        )
        root = root or _add_worktree(repo, name, start_ref or base)
    worktree = repo.register_child(Repo.discover(root))
    if (
        start_ref
        and not start_ref.startswith(get_local_ref_prefix(repo))
        and not locks.get_lock_holder(worktree.private_directory)
    ):
        fast_forward(worktree, start_ref)
        rebuild_agent_repository(worktree)
    return worktree


def check_out_loop(location: StateFileLocation) -> StateFileLocation:
    """Return the location of the same loop in a work tree, where it can be modified."""
    if location.rev is None:
        return location
    worktree = open_worktree(location.repo, location.id)
    return StateFileLocation(location.id, worktree, display_prefix=f"{worktree.root}/")


def remove_worktree(repo: Repo, name: str, root: Path) -> None:
    """Delete the work tree at `root` with all its files and the branch `name`. The caller saves any work first."""
    with _lock_worktrees(repo):
        _remove_marked_worktree(
            repo,
            _write_marker(repo, name, root, branch_commit=repo.git.resolve_object(get_local_ref_prefix(repo) + name)),
        )


def release_worktree(worktree: Repo, name: str) -> None:
    """Hand `worktree` over to the user: detach its HEAD, and delete the loop branch `name`."""
    head = worktree.resolve_commit("HEAD")
    with _lock_worktrees(worktree):
        if worktree.is_isolated:
            remove_tree(worktree.root / ".git")
            (worktree.root / ".git").write_bytes(os.fsencode(f"gitdir: {worktree.git_dir}\n"))
            get_git_directory_link(worktree.root).unlink()
        worktree.git("update-ref", "--no-deref", "HEAD", head)
        worktree.git("update-ref", "-d", get_local_ref_prefix(worktree) + name, head)


def remove_incomplete_worktrees(repo: Repo) -> None:
    """Remove the work trees that a kill left partly created or partly removed."""
    clear_stale_locks(repo)
    if any(_get_marker_directory(repo).glob("*.json")):
        with _lock_worktrees(repo):
            for marker in _get_marker_directory(repo).glob("*.json"):
                _remove_marked_worktree(repo, marker)


def get_preserved_work_directory(repo: Repo, name: str) -> Path:
    """Return an unused directory for the files that are preserved from the work tree `name`."""
    return _find_unused_directory(get_state_directory(repo, "kept"), name)


def _find_unused_directory(parent: Path, name: str) -> Path:
    """Return the first of NAME, NAME~1, NAME~2... under `parent` that is missing or empty."""
    directory, numbers = parent / name, count(1)
    while any(directory.glob("*")):
        directory = directory.with_name(f"{name}~{next(numbers)}")
    return directory


def _add_worktree(repo: Repo, name: str, start_ref: str) -> Path:
    if repo.get_head() is None:
        raise OrchestratorError("a work tree needs a commit to start from.", "make the first commit.")
    root, branch = (
        _find_unused_directory(get_state_directory(repo, "worktrees"), name).resolve(),
        get_branch_prefix(repo) + name,
    )
    new_branch_commit = (
        None if repo.git.resolve_object(get_local_ref_prefix(repo) + name) else repo.resolve_commit(start_ref)
    )
    branch_arguments = ["--no-track", "-b", branch, new_branch_commit] if new_branch_commit else [branch]
    marker = _write_marker(repo, name, root, new_branch_commit)
    try:
        remove_stale_entries(repo, name)
        # `--force` is needed because git still lists a work tree whose directory was deleted.
        repo.git("worktree", "add", "--quiet", "--force", "--force", "--no-checkout", str(root), *branch_arguments)
        _isolate_and_check_out(repo, root)
    except OrchestratorError:
        _remove_marked_worktree(repo, marker)
        raise
    marker.unlink()
    return root


def _isolate_and_check_out(origin: Repo, root: Path) -> None:
    """Turn the empty linked work tree at `root` into an isolated checkout of its branch."""
    git_dir = (root / _read_line(root / ".git").removeprefix("gitdir: ")).resolve()
    write_atomic(get_git_directory_link(root), os.fsencode(git_dir))
    with Repo.discover(root) as checkout:
        relative_origin = os.path.relpath(origin.origin_root, origin.common_dir)
        write_atomic(checkout.private_directory / ORIGIN_FILE_NAME, os.fsencode(relative_origin))
        copy_filter_keys([origin.git_dir, origin.common_dir], git_dir)
        checkout.git("reset", "--quiet", "--hard", "--no-recurse-submodules", timeout=CHECKOUT_TIMEOUT_SECONDS)
        create_template(checkout)
        rebuild_agent_repository(checkout)


def _verify_ownership(git_dir: Path, root: Path) -> bool:
    """Return whether the work tree at `root` belongs to `git_dir`. If the repository was renamed, repair its link.

    A copy of a repository still lists the original's work trees, and must not use them.
    """
    if not is_managed_root(root):
        return True
    isolated_git_dir = read_git_directory_link(root)
    owner = isolated_git_dir or root / _read_line(root / ".git").removeprefix("gitdir: ")
    if owner.exists():
        return owner.samefile(git_dir)
    if isolated_git_dir:
        write_atomic(get_git_directory_link(root), os.fsencode(git_dir))
    else:
        write_atomic(root / ".git", os.fsencode(f"gitdir: {git_dir}\n"))
    return True


def remove_stale_entries(repo: Repo, name: str) -> None:
    """Unregister each managed work tree of the branch `name`. The caller has found none that is usable."""
    for git_dir, root in list(_list_registered_worktrees(repo)):
        if is_managed_root(root) and _read_line(git_dir / "HEAD") == f"ref: {get_local_ref_prefix(repo)}{name}":
            remove_tree(git_dir)


def _write_marker(repo: Repo, name: str, root: Path, branch_commit: str | None) -> Path:
    """Write the marker for `name`. Cleanup deletes the branch only if it still points to `branch_commit`."""
    marker = _get_marker_path(repo, name)
    write_atomic(marker, json.dumps({"root": str(root), "branch_at": branch_commit}))
    return marker


def _remove_marked_worktree(repo: Repo, marker: Path) -> None:
    """Remove the work tree that `marker` describes. `git worktree remove` would reject an incomplete one."""
    name, marker_data = marker.stem, json.loads(marker.read_bytes())
    root = Path(marker_data["root"])
    # In a copy of the repository, the marker may describe a work tree of the original.
    owner = read_git_directory_link(root)
    if not (owner and owner.exists()) or owner.is_relative_to(repo.common_dir):
        remove_tree(root)
        get_git_directory_link(root).unlink(missing_ok=True)
    for git_dir in repo.common_dir.glob("worktrees/*"):
        entry_root = _read_worktree_root(git_dir)
        if entry_root == root or (entry_root is None and git_dir.name.startswith(name)):
            remove_tree(git_dir)
    if (
        marker_data["branch_at"]
        and repo.git.resolve_object(get_local_ref_prefix(repo) + name) == marker_data["branch_at"]
    ):
        repo.git("update-ref", "-d", get_local_ref_prefix(repo) + name, marker_data["branch_at"])
    marker.unlink()


def _list_registered_worktrees(repo: Repo) -> Iterator[tuple[Path, Path]]:
    """Yield the git directory and the root of each work tree."""
    linked_git_dirs = sorted(repo.common_dir.glob("worktrees/*"))
    if linked_git_dirs and repo.common_dir.name == ".git":
        yield repo.common_dir, repo.common_dir.parent
    for git_dir in linked_git_dirs:
        if root := _read_worktree_root(git_dir):
            yield git_dir, root


def _read_worktree_root(git_dir: Path) -> Path | None:
    link = _read_line(git_dir / "gitdir")
    return (git_dir / link).parent.resolve() if link else None


def _read_line(file: Path) -> str:
    with suppress(OrchestratorError):  # The work tree may be removed concurrently.
        return os.fsdecode(read_bytes(file) or b"").removesuffix("\n")
    return ""


@contextmanager
def _lock_worktrees(repo: Repo) -> Iterator[None]:
    """Hold a lock across processes and threads.

    Git's list of work trees is not safe for concurrent changes, and a marker may belong to a running operation.
    """
    _get_marker_directory(repo).mkdir(parents=True, exist_ok=True)
    with (_get_marker_directory(repo) / "lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _get_marker_directory(repo: Repo) -> Path:
    return repo.common_dir / "orchestrator" / "unfinished-worktrees"


def _get_marker_path(repo: Repo, name: str) -> Path:
    return _get_marker_directory(repo) / f"{name}.json"
