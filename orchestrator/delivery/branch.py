"""Choose and update the branch of a delivery. A branch is rewritten only from a head that `finish` gave it."""

from orchestrator.delivery.record import Delivery
from orchestrator.delivery.source import DeliverySource, is_pushed
from orchestrator.store.catalog import generate_numbered_ids
from orchestrator.store.locations import get_branch_prefix
from orchestrator.system import locks
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.command import join_with_nul
from orchestrator.system.git.fast_forward import fast_forward
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.worktree import WorkTree

HEADS_PREFIX = "refs/heads/"


def choose_branch(
    repo: Repo, source: DeliverySource, previous: Delivery | None, requested_name: str | None, *, in_place: bool
) -> str:
    """Return the name of the branch for `source`. Raise OrchestratorError now if updating it would fail later."""
    if in_place:
        return _require_rewritable_branch(repo, source, previous)
    if requested_name is None:
        return previous.branch if previous else _find_unused_name(repo, source.id)
    ref = HEADS_PREFIX + requested_name
    if requested_name.startswith((get_branch_prefix(repo), "-")) or repo.git.try_run("check-ref-format", ref) is None:
        raise OrchestratorError(f'"{requested_name}" is not a valid branch name.', "pass another name to `--branch`.")
    if repo.git.list_refs(ref) and not (previous and _is_delivered_branch(repo, requested_name, previous)):
        raise _build_branch_in_use_error(requested_name)
    return requested_name


def find_advanced_head(repo: Repo, branch_name: str, delivery: Delivery) -> str | None:
    """Return the head of `branch_name` if it has commits on top of `delivery`."""
    head = repo.git.resolve_object(HEADS_PREFIX + branch_name)
    if head and head != delivery.commit and repo.is_ancestor(delivery.commit, head):
        return head
    return None


def update_branch(repo: Repo, delivery: Delivery) -> None:
    """Point the branch of `delivery` to its commit. Raise OrchestratorError if that would drop external commits."""
    ref = HEADS_PREFIX + delivery.branch
    head = repo.git.resolve_object(ref)
    if head == delivery.commit:
        return
    can_fast_forward = head is not None and repo.is_ancestor(head, delivery.commit)
    if head and head not in delivery.branch_heads and not can_fast_forward:
        raise _build_branch_in_use_error(delivery.branch)
    if can_fast_forward and repo.get_branch_ref() == ref:
        fast_forward(repo, delivery.commit)
    else:
        # `git branch --force` fails for a branch that is checked out.
        repo.git("branch", "--force", "--no-track", delivery.branch, delivery.commit)


def rewrite_current_branch(repo: Repo, delivery: Delivery) -> None:
    """Replace HEAD with the commit of `delivery`, and keep uncommitted edits.

    The files are updated first and the ref last, so that repeating the command after a kill completes the update.
    """
    previous_head = repo.resolve_commit("HEAD")
    if previous_head == delivery.commit:
        return
    with locks.hold_lock(repo.private_directory, "finish"):
        repo.git("update-ref", _get_backup_ref(delivery.id, previous_head), previous_head)
        changed_paths = repo.list_changed_paths(previous_head, delivery.commit)
        clean_paths = [
            path for path in changed_paths if repo.read_disk_file(path) == repo.read_committed_file(previous_head, path)
        ]
        WorkTree(repo).restore_paths(delivery.commit, clean_paths)
        if changed_paths:
            flags = ("--pathspec-from-file=-", "--pathspec-file-nul")
            repo.git("reset", "--quiet", delivery.commit, *flags, stdin=join_with_nul(changed_paths))
        repo.git("update-ref", "-m", "orchestrator finish", "HEAD", delivery.commit, previous_head)


def is_delivered_in_place(repo: Repo, delivery: Delivery) -> bool:
    """Return whether `--in-place` made `delivery`. Release 0.2.0 left only a backup ref as a sign of that."""
    if delivery.start_commit or delivery.is_in_place:
        return delivery.is_in_place
    return repo.git.resolve_object(_get_backup_ref(delivery.id, delivery.source_commit)) is not None


def _get_backup_ref(loop_id: str, previous_head: str) -> str:
    return f"refs/orchestrator/{loop_id}/before-finish-{previous_head[:8]}"


def _find_unused_name(repo: Repo, loop_id: str) -> str:
    names = generate_numbered_ids(loop_id)
    return next(name for name in names if not repo.git.list_refs(HEADS_PREFIX + name, f"refs/remotes/*/{name}"))


def _require_rewritable_branch(repo: Repo, source: DeliverySource, previous: Delivery | None) -> str:
    """Return the name of the current branch. Raise OrchestratorError if `--in-place` must not rewrite it."""
    ref = repo.get_branch_ref()
    head = repo.get_head()
    hint = "omit `--in-place` to create a new branch."
    if ref is None or ref.startswith(HEADS_PREFIX + get_branch_prefix(repo)):
        raise OrchestratorError(f"HEAD is detached, or on a branch under {get_branch_prefix(repo)}.", hint)
    branch_name = ref.removeprefix(HEADS_PREFIX)
    if previous and head in previous.branch_heads:
        return branch_name
    if head is None or not repo.is_ancestor(source.head_commit, head):
        raise OrchestratorError(f'the commits of "{source.id}" are not on the branch {branch_name}.', hint)
    if head != source.head_commit:
        raise OrchestratorError(f'"{source.id}" cannot be rewritten, because later work builds on it.', hint)
    if source.other_loop_commits:
        other_id = source.other_loop_commits[0].loop_ids[0]
        raise OrchestratorError(f'"{source.id}" cannot be rewritten, because "{other_id}" has commits within it.', hint)
    if is_pushed(repo, source.armed_commit):
        raise OrchestratorError(f'the commits of "{source.id}" have been pushed, so other clones may have them.', hint)
    return branch_name


def _is_delivered_branch(repo: Repo, branch_name: str, delivery: Delivery) -> bool:
    if repo.git.resolve_object(HEADS_PREFIX + branch_name) in delivery.branch_heads:
        return True
    return find_advanced_head(repo, branch_name, delivery) is not None


def _build_branch_in_use_error(branch_name: str) -> OrchestratorError:
    return OrchestratorError(
        f"the branch {branch_name} has commits that `finish` did not create.", "pass another name to `--branch`."
    )
