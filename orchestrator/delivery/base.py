"""Choose the commit that a delivery is built on, so that no commit of an earlier loop is delivered with it."""

from typing import NamedTuple

from orchestrator.delivery.commits import copy_commit
from orchestrator.delivery.source import UNPUSHED_ARGS, DeliverySource, list_commits
from orchestrator.state.layout import parse_loop_id
from orchestrator.store.catalog import LoopCatalog
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import merge_trees


class LoopCommits(NamedTuple):
    """The unpushed commits that change a state file, newest first, and the ids of their loops."""

    commits: list[str]
    loop_ids: list[str]


def resolve_base(source: DeliverySource, requested_branch: str | None) -> str | None:
    """Return the head of `requested_branch`, or by default the commit at which `source` left its base branch."""
    repo = source.repo
    branch_name = requested_branch or source.state.definition.base
    if branch_name is None:
        return source.base_commit
    head = repo.resolve_branch(branch_name)
    if repo.is_ancestor(source.armed_commit, head):
        return source.base_commit  # The loop ran on that branch.
    if not requested_branch and source.base_commit and repo.is_ancestor(source.base_commit, head):
        return source.base_commit
    return head


def find_unpushed_loops(repo: Repo, head: str | None) -> LoopCommits:
    """Return the loops' commits that a push of `head` would publish."""
    if head is None:
        return LoopCommits([], [])
    commits = list_commits(repo, "--full-history", "--no-merges", head, *UNPUSHED_ARGS, paths=("plan",))
    paths = [path for commit in commits for path in commit.changed_paths]
    loop_ids = list(dict.fromkeys(filter(None, map(parse_loop_id, paths))))
    return LoopCommits([commit.id for commit in reversed(commits) if commit.loop_ids], loop_ids)


def remove_loop_commits(repo: Repo, head: str, loop_commits: LoopCommits) -> str | None:
    """Return `head` without `loop_commits`, with the user's commits after them copied.

    Raise MergeConflictError if one of the user's commits depends on a loop's changes.
    """
    if not repo.git.list_refs("--count=1", "refs/remotes"):
        return _skip_trailing_loop_commits(repo, head)
    base = repo.git.resolve_object(f"{loop_commits.commits[-1]}^")
    # A `git pull` after the first loop has merged a newer pushed commit.
    for line in repo.git("rev-list", "--boundary", head, *UNPUSHED_ARGS, "--").split():
        if line.startswith("-") and (base is None or not repo.is_ancestor(line[1:], base)):
            base = line[1:]
    for commit in list_commits(repo, "--no-merges", f"{base}..{head}" if base else head):
        if commit.is_managed or _is_agent_commit(repo, commit.id, head):
            continue
        if commit.parents == ([base] if base else []):
            base = commit.id
        else:
            parent = commit.parents[0] if commit.parents else repo.get_empty_tree()
            tree = merge_trees(repo, parent, commit.id, base or repo.get_empty_tree())
            base = copy_commit(repo, commit.id, [base], tree)
    return base


def _skip_trailing_loop_commits(repo: Repo, head: str) -> str | None:
    """Return the user's last commit up to `head`. Without a remote, the history before it is the main line."""
    current: str | None = head
    while current:
        (commit,) = list_commits(repo, "-1", current)
        if not (commit.is_managed or _is_agent_commit(repo, current, head)):
            break
        current = commit.parents[0] if commit.parents else None
    return current


def _is_agent_commit(repo: Repo, commit: str, head: str) -> bool:
    """Return whether `commit` was made during an agent call whose result is recorded in `head`."""
    catalog = LoopCatalog(repo)
    for loop_id, state in catalog.read_states(commit).items():
        if state.has_open_call and (final_state := catalog.read_state(loop_id, head)):
            next_records = final_state.records[len(state.records) :]
            if next_records and next_records[0].call:
                return True
    return False
