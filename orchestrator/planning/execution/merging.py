"""Create merge commits in the object store, so that no worktree is ever left with a merge in progress."""

from orchestrator.config.settings import format_commit_message
from orchestrator.ratchet.engine import has_conflict_markers
from orchestrator.state.layout import APPROVALS_FILE, AUDIT_LOG_FILE
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text
from orchestrator.system.git.command import GitError
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import open_tree_builder


def merge_commits(repo: Repo, head_commit: str, incoming_commit: str, message: str) -> tuple[str, list[str]]:
    """Return a commit that contains `head_commit` and `incoming_commit`, and the conflicting paths.

    Conflicting text files are committed with conflict markers. No ref is moved: the caller fast-forwards.
    """
    if repo.is_ancestor(incoming_commit, head_commit):
        return head_commit, []
    if repo.is_ancestor(head_commit, incoming_commit):
        return incoming_commit, []
    flags = ("--write-tree", "--name-only", "--no-messages", "-z")
    try:
        output = repo.git("merge-tree", *flags, head_commit, incoming_commit, codes=(0, 1))
    except GitError as error:
        raise OrchestratorError(error.message, "running a plan needs git 2.38 or later.") from error
    tree, *conflicts = dict.fromkeys(output.split("\0")[:-1])
    if conflicts:
        tree = _resolve_automatic_conflicts(repo, tree, head_commit, incoming_commit, conflicts)
    signing_flags = ["-S"] if repo.is_signing_enabled() else []
    message = format_commit_message(repo.root, message)
    commit = repo.git("commit-tree", *signing_flags, "-m", message, "-p", head_commit, "-p", incoming_commit, tree)
    return commit, [path for path in conflicts if path not in (APPROVALS_FILE, AUDIT_LOG_FILE)]


def _resolve_automatic_conflicts(
    repo: Repo, tree: str, head_commit: str, incoming_commit: str, conflicts: list[str]
) -> str:
    """Return `tree` with the audit logs combined, and the incoming version of each conflict that has no markers."""
    # The incoming approvals file is safe to take: the audit log invalidates every approval that was consumed.
    incoming_paths = [
        path
        for path in conflicts
        if path == APPROVALS_FILE or not has_conflict_markers(repo.read_committed_file(tree, path))
    ]
    with open_tree_builder(repo, tree) as builder:
        builder.copy_from_tree(incoming_paths, incoming_commit)
        if AUDIT_LOG_FILE in conflicts:
            builder.add_file(AUDIT_LOG_FILE, _merge_audit_logs(repo, head_commit, incoming_commit).encode())
        return builder.write_tree()


def _merge_audit_logs(repo: Repo, head_commit: str, incoming_commit: str) -> str:
    """Combine both audit logs with one entry for each approval. An entry's last field, its time of use, is ignored."""
    incoming_lines = _read_audit_log(repo, incoming_commit)
    logged_approvals = {line.rpartition("|")[0] for line in incoming_lines}
    new_lines = [line for line in _read_audit_log(repo, head_commit) if line.rpartition("|")[0] not in logged_approvals]
    return "".join([*incoming_lines, *new_lines])


def _read_audit_log(repo: Repo, commit: str) -> list[str]:
    return decode_text(repo.read_committed_file(commit, AUDIT_LOG_FILE) or b"").splitlines(keepends=True)
