"""End a plan's run: fast-forward the user's branch to it, and remove its worktrees."""

from contextlib import nullcontext

from orchestrator.planning.plan.progress import RETIRED_REF_PREFIX, get_base_run_id
from orchestrator.state.definition import LoopType
from orchestrator.store.catalog import LoopCatalog, generate_numbered_ids
from orchestrator.store.events import Listener, Notice
from orchestrator.store.locations import get_local_ref_prefix
from orchestrator.store.worktrees import list_managed_worktrees
from orchestrator.system import locks
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.fast_forward import fast_forward
from orchestrator.system.git.repo import Repo
from orchestrator.workspace.lifecycle import remove_worktree_safely


def fast_forward_user_branch(
    repo: Repo, run_id: str, branch_ref: str | None, emit: Listener, *, holds_lock: bool
) -> bool:
    """Fast-forward `branch_ref` to the run `run_id` if it is still checked out, and return whether that succeeded.

    Pass `holds_lock` if the caller already holds the lock of the user's worktree.
    """
    try:
        with nullcontext() if holds_lock else locks.hold_lock(repo.private_directory, "plan"):
            if repo.get_branch_ref() != branch_ref or repo.get_operation_in_progress():
                return False
            fast_forward(repo, get_local_ref_prefix(repo) + run_id)
    except OrchestratorError as error:
        emit(Notice(f"Your branch could not be fast-forwarded: {error.message} Hint: {error.hint}"))
        return False
    return True


def remove_delivered_worktrees(repo: Repo, plan_id: str, emit: Listener) -> None:
    """Remove the worktrees of the runs of `plan_id` that are done and that the user's branch contains."""
    worktree_roots = dict(list_managed_worktrees(repo))
    for run_id in generate_numbered_ids(get_base_run_id(plan_id)):
        state = LoopCatalog(repo).read_state(run_id)
        if state is None and run_id not in worktree_roots:
            return
        is_done = state is not None and state.status == "done"
        if is_done and run_id in worktree_roots and repo.is_ancestor(get_local_ref_prefix(repo) + run_id, "HEAD"):
            # The run's worktree is removed last, so that the next command repeats this step after a kill.
            _retire_replaced_tasks(repo, plan_id, emit)
            remove_worktree_safely(repo, run_id, worktree_roots[run_id], emit)


def _retire_replaced_tasks(repo: Repo, plan_id: str, emit: Listener) -> None:
    """Remove the worktrees of replaced task loops. A ref retains each loop's commits and usage records."""
    for loop_id, root in list(list_managed_worktrees(repo)):
        if not loop_id.startswith(f"{plan_id}."):
            continue
        state = LoopCatalog(repo).read_state(loop_id, get_local_ref_prefix(repo) + loop_id)
        if state and state.definition.loop_type == LoopType.TASK and not state.is_active:
            repo.git("update-ref", RETIRED_REF_PREFIX + loop_id, get_local_ref_prefix(repo) + loop_id)
            remove_worktree_safely(repo, loop_id, root, emit)
