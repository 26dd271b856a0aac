"""Find the managed branches, worktrees, backup refs and logs that `prune` can remove.

Backup refs and logs may hold the only copy of some changes, so they are listed only when a minimum age is given.
"""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orchestrator.delivery.record import HISTORY_REF_PREFIX, RECORD_REF_PREFIX, list_deliveries, locate_state_file
from orchestrator.planning.plan.progress import RETIRED_REF_PREFIX
from orchestrator.store import worktrees
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.locations import StateFileLocation, get_branch_prefix, get_local_ref_prefix, get_proof_ref
from orchestrator.system import locks
from orchestrator.system.git.repo import Repo, is_managed_root
from orchestrator.workspace.unsaved_work import list_unpushed_submodules, list_unsaved_work

_BACKUP_REF_PREFIX = "refs/orchestrator/"


class PruneTarget(NamedTuple):
    """An item that is no longer needed."""

    kind: str  # The value appears in JSON output.
    name: str
    remove: Callable[[], object] | None  # None if the item must be retained.
    retention_reason: str = ""


def list_prune_targets(repo: Repo, min_age_seconds: float | None) -> list[PruneTarget]:
    """List merged or delivered loops. With `min_age_seconds`, also list the older backup refs and logs."""
    targets = list(_find_finished_loops(repo))
    if min_age_seconds is not None:
        loops = LoopCatalog(repo).list_loops()
        unfinished_ids = {loop_id for loop_id, location in loops.items() if not location.is_finished()}
        cutoff_time = time.time() - min_age_seconds
        needed_refs = _list_undelivered_proof_refs(repo, loops.values())
        expired_refs = _find_expired_refs(repo, cutoff_time, unfinished_ids)
        targets += [target for target in expired_refs if target.name not in needed_refs]
        targets += _find_expired_logs(repo, cutoff_time, unfinished_ids)
    return targets


def _find_finished_loops(repo: Repo) -> Iterator[PruneTarget]:
    """Yield the worktree, or else the branch, of each finished loop that the current branch or a delivery retains."""
    worktree_roots = dict(worktrees.list_managed_worktrees(repo))
    retained_refs = repo.git.list_refs(RECORD_REF_PREFIX, HISTORY_REF_PREFIX)
    current_ref = repo.get_branch_ref()
    # A detached HEAD retains nothing after the next `git switch`, and a loop's branch may be removed here.
    if current_ref and repo.get_head() and not current_ref.startswith(get_local_ref_prefix(repo)):
        retained_refs.append(current_ref)
    for ref in repo.git.list_refs(get_local_ref_prefix(repo)):
        loop_id = ref.removeprefix(get_local_ref_prefix(repo))
        state = LoopCatalog(repo).read_state(loop_id, ref)
        if state is None or not state.is_finished:
            continue
        if not any(repo.is_ancestor(ref, retained_ref) for retained_ref in retained_refs):
            continue
        root = worktree_roots.get(loop_id)
        if root is None:
            branch_name = get_branch_prefix(repo) + loop_id
            if user_root := _find_user_worktree(repo, ref):
                yield PruneTarget("branch", branch_name, None, f"you have it checked out in {user_root}")
            else:
                yield PruneTarget("branch", branch_name, partial(_remove_branch, repo, loop_id))
        elif reason := _get_retention_reason(repo, root):
            yield PruneTarget("work tree", str(root), None, reason)
        else:
            yield PruneTarget("work tree", str(root), partial(worktrees.remove_worktree, repo, loop_id, root))


def _find_user_worktree(repo: Repo, ref: str) -> Path | None:
    """Return the root of the user's worktree that is on `ref`, even if its directory is missing at the moment."""
    root = repo.root
    for line in repo.git("worktree", "list", "--porcelain", "-z").split("\0"):
        if line.startswith("worktree "):
            root = Path(line.removeprefix("worktree "))
        elif line == f"branch {ref}" and not is_managed_root(root):
            return root
    return None


def _remove_branch(repo: Repo, loop_id: str) -> None:
    # `git worktree prune` would also unregister the user's worktrees on a drive that is not mounted.
    worktrees.remove_stale_entries(repo, loop_id)
    repo.git("update-ref", "-d", get_local_ref_prefix(repo) + loop_id)


def _list_undelivered_proof_refs(repo: Repo, locations: Iterable[StateFileLocation]) -> set[str]:
    """Return the refs of the proven trees that a later `finish` needs."""

    def list_proof_refs(locations: Iterable[StateFileLocation]) -> set[str]:
        states = filter(None, (location.read_committed_state() for location in locations))
        return {get_proof_ref(state.definition.id, state.proof.head_tree) for state in states if state.proof}

    delivered_locations = (locate_state_file(repo, delivery, delivery.id) for delivery in list_deliveries(repo))
    return list_proof_refs(locations) - list_proof_refs(delivered_locations)


def _get_retention_reason(repo: Repo, root: Path) -> str:
    """Return why the worktree at `root` must not be removed, or an empty string."""
    if root == repo.root or not worktrees.is_managed_worktree(root):
        return "you have its branch checked out there"
    with Repo.discover(root) as worktree:
        if locks.get_lock_holder(worktree.private_directory):
            return "a command is running in it"
        unsaved_paths = [*list_unsaved_work(worktree), *list_unpushed_submodules(worktree)]
    return f"it holds uncommitted work, such as {unsaved_paths[0]}" if unsaved_paths else ""


def _find_expired_refs(repo: Repo, cutoff_time: float, unfinished_ids: set[str]) -> Iterator[PruneTarget]:
    output = repo.git("for-each-ref", "--format=%(committerdate:unix) %(refname)", _BACKUP_REF_PREFIX)
    for line in output.splitlines():
        commit_time, ref = line.split()
        if ref.startswith((RECORD_REF_PREFIX, HISTORY_REF_PREFIX, RETIRED_REF_PREFIX)):
            continue  # Delivery records are permanent, and the usage of a replaced task still counts.
        loop_id = ref.removeprefix(_BACKUP_REF_PREFIX).partition("/")[0]
        if int(commit_time) > cutoff_time or loop_id in unfinished_ids:
            continue
        is_rescued_commit = ref.startswith(f"{_BACKUP_REF_PREFIX}{loop_id}/checkout-")
        if is_rescued_commit and not repo.git.list_refs(f"--contains={ref}", "refs/heads", "refs/remotes"):
            yield PruneTarget("saved ref", ref, None, "no branch has its commits")
        else:
            yield PruneTarget("saved ref", ref, partial(repo.git, "update-ref", "-d", ref))


def _find_expired_logs(repo: Repo, cutoff_time: float, unfinished_ids: set[str]) -> Iterator[PruneTarget]:
    for directory in sorted(repo.get_log_directory("any").parent.glob("*")):
        modified_time = max(path.lstat().st_mtime for path in (directory, *directory.iterdir()))
        if modified_time <= cutoff_time and directory.name not in unfinished_ids:
            yield PruneTarget("logs", str(directory), partial(shutil.rmtree, directory))
