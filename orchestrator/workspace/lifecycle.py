"""Open, advance and remove the worktrees that the orchestrator manages, without losing uncommitted work."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.state.layout import get_state_path
from orchestrator.state.records import format_paths
from orchestrator.store import worktrees
from orchestrator.store.agent_repository import import_user_commits, rebuild_agent_repository
from orchestrator.store.events import Listener, Notice, build_orphans_notice
from orchestrator.store.journal import Journal, list_journaled_loops
from orchestrator.store.locations import get_branch_prefix, get_local_ref_prefix
from orchestrator.system import locks
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.checkout_conflicts import find_untracked_conflicts, list_tree_changes
from orchestrator.system.git.fast_forward import CheckoutConflictError, fast_forward
from orchestrator.system.git.repo import Repo
from orchestrator.workspace.unsaved_work import list_unpushed_submodules, list_unsaved_work


def clean_up_worktrees(repo: Repo, emit: Listener) -> None:
    """Remove partly created worktrees, and terminate the orphan processes of killed runners in the others."""
    worktrees.remove_incomplete_worktrees(repo)
    process_count = 0
    for name, root in worktrees.list_managed_worktrees(repo):
        # A running plan may remove one of its worktrees at any time.
        with suppress(OrchestratorError), Repo.discover(root) as worktree:
            if not locks.get_lock_holder(worktree.private_directory):
                process_count += Journal(worktree, name).terminate_orphans()
                rescue_checkout_commits(worktree, emit)
    if process_count:
        emit(build_orphans_notice(process_count))


def rescue_checkout_commits(worktree: Repo, emit: Listener) -> None:
    """Keep the commits that were made inside the idle `worktree`, before its agent repository is next rebuilt."""
    # After a kill they may be the agent's, which no guard has seen, so they do not join the loop's branch.
    if ref_prefix := import_user_commits(worktree, can_advance=not list_journaled_loops(worktree)):
        emit(Notice(f"Commits made in {worktree.root} are not on the loop's branch. They are under {ref_prefix}."))


@contextmanager
def open_loop_worktree(repo: Repo, loop_id: str, emit: Listener, base: str = "HEAD") -> Iterator[Repo]:
    """Yield the worktree of `loop_id`, starting a new one at `base`. Unless the block arms the loop, remove it."""
    # A stale worktree may be partly set up, and behind the user's commits.
    if stale_root := _find_unarmed_worktree(repo, loop_id, base):
        remove_worktree_safely(repo, loop_id, stale_root, emit)
    worktree = worktrees.open_worktree(repo, loop_id, base)
    try:
        yield worktree
    finally:
        if unused_root := _find_unarmed_worktree(repo, loop_id, base):
            worktrees.remove_worktree(repo, loop_id, unused_root)  # No agent has run in it.


def remove_worktree_safely(repo: Repo, name: str, root: Path, emit: Listener) -> None:
    """Move the uncommitted work out of the worktree at `root`, then remove it and its branch.

    The caller ensures that the branch's commits are reachable from another ref.
    """
    if not worktrees.is_managed_worktree(root) or root == repo.root:
        return
    with Repo.discover(root) as worktree:
        if locks.get_lock_holder(worktree.private_directory):
            return
        try:
            rescue_checkout_commits(worktree, emit)
            _save_work(worktree, name, emit)
        except OrchestratorError as error:
            emit(Notice(f"Kept the work tree {root}: {error.message} Hint: {error.hint}"))
            worktrees.release_worktree(worktree, name)
            return
    worktrees.remove_worktree(repo, name, root)


def advance_worktree(worktree: Repo, commit: str, emit: Listener) -> None:
    """Fast-forward `worktree` to `commit`. In a managed worktree, conflicting uncommitted work is moved out first."""
    try:
        fast_forward(worktree, commit)
    except CheckoutConflictError as error:
        if not worktrees.is_managed_worktree(worktree.root):
            raise
        conflicting_work = [
            path for path in list_unsaved_work(worktree) if any(_is_within(file, path) for file in error.paths)
        ]
        _move_files(
            worktree, conflicting_work, worktrees.get_preserved_work_directory(worktree, worktree.root.name), emit
        )
        for path in error.paths:
            (worktree.root / path).unlink(missing_ok=True)
        fast_forward(worktree, commit)
    rebuild_agent_repository(worktree)


def format_merge_command(repo: Repo, branch: str) -> str:
    """Return the command that merges `branch`, naming the ignored files that git would overwrite silently."""
    command = f"`git merge {branch}`"
    merge_base = repo.git.try_run("merge-base", "HEAD", branch)
    if not merge_base:
        return command
    conflicting_paths = find_untracked_conflicts(repo.root, list_tree_changes(repo, merge_base, branch))
    untracked_paths = {path for path in conflicting_paths if not repo.git.resolve_object(f"HEAD:{path}")}
    return f"{command}, after moving your own {format_paths(untracked_paths)} away" if untracked_paths else command


def _save_work(worktree: Repo, name: str, emit: Listener) -> None:
    """Move the uncommitted work out of `worktree`. Raise OrchestratorError if the worktree must be kept."""
    if submodules := list_unpushed_submodules(worktree):
        raise OrchestratorError(
            f"only it has the commits made in {format_paths(submodules)}.",
            f"push them, then run `git worktree remove --force {worktree.root}`.",
        )
    _move_files(worktree, list_unsaved_work(worktree), worktrees.get_preserved_work_directory(worktree, name), emit)


def _move_files(worktree: Repo, paths: Collection[str], destination: Path, emit: Listener) -> None:
    if not paths:
        return
    # The notice comes first, so that a kill cannot leave files in a directory that the user never heard of.
    emit(Notice(f"Not committed, so kept in {destination}: {format_paths(paths)}."))
    try:
        for path in paths:
            (destination / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(worktree.root / path, destination / path)
    except OSError as error:
        raise OrchestratorError(f"cannot move its uncommitted files: {error}.", "move them yourself.") from error


def _find_unarmed_worktree(repo: Repo, loop_id: str, base: str) -> Path | None:
    """Return the root of the idle managed worktree of `loop_id`, if its branch has no state file and no new commit."""
    branch = get_local_ref_prefix(repo) + loop_id
    other_refs = (f"--exclude={get_branch_prefix(repo)}*", "--branches", "--remotes")
    if (
        not repo.git.resolve_object(branch)
        or repo.read_committed_file(branch, get_state_path(loop_id))
        or repo.git("rev-list", "-1", branch, "--not", "HEAD", base, *other_refs, "--")
    ):
        return None
    root = dict(worktrees.list_managed_worktrees(repo)).get(loop_id)
    if root is None or root == repo.root or not worktrees.is_managed_worktree(root):
        return None
    with Repo.discover(root) as worktree:
        return None if locks.get_lock_holder(worktree.private_directory) else root


def _is_within(path: str, ancestor: str) -> bool:
    return path == ancestor or path.startswith(f"{ancestor}/")
