"""Build the commits of a delivery: one for the loop, or one for each task.

The commits that the user made during the loop stay separate, and keep their author and message.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.delivery.messages import escape_forge_commands
from orchestrator.delivery.source import Commit, DeliverySource
from orchestrator.state.definition import LoopType
from orchestrator.state.layout import is_record_path
from orchestrator.state.model import LoopState
from orchestrator.system.git.command import GitError
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import merge_trees, open_tree_builder

# Takes a parent, a tree and the state of the loop that produced the tree. Returns the new managed commit.
CommitFactory = Callable[[str | None, str, LoopState], str]


class CommitSpec(NamedTuple):
    """The content of one managed commit."""

    state: LoopState  # The loop that the message describes.
    source_commit: str  # The corresponding commit in the source's history.
    tree: str


def build_commit_specs(source: DeliverySource) -> list[CommitSpec]:
    """Return a spec for each task of a plan, or one spec for any other `source`.

    A pipeline has one spec, because its reviews and documents belong to no task.
    """

    def is_after_base(commit: str) -> bool:
        return source.base_commit is None or source.repo.is_ancestor(source.base_commit, commit)

    tasks = []
    if source.state.definition.loop_type == LoopType.PLAN:
        tasks = [(state, commit) for state, commit in source.iter_merged_tasks() if is_after_base(commit)]
    specs = [
        CommitSpec(state, commit, _rebase_tree(source, _extract_work(source, commit))) for state, commit in tasks[:-1]
    ]
    last_state = tasks[-1][0] if tasks else source.state
    last_commit = source.done_commit if is_after_base(source.done_commit) else source.head_commit
    return [*specs, CommitSpec(last_state, last_commit, build_delivery_tree(source, last_commit))]


def build_delivery_tree(source: DeliverySource, commit: str) -> str:
    """Return the delivery's base with the job's changes up to `commit`, and the selected uncommitted tests.

    A test that a later commit has changed keeps its committed content. Raise MergeConflictError if the changes depend
    on a commit that is not delivered.
    """
    repo = source.repo
    proof = source.state.proof
    tree = _extract_work(source, commit)
    if proof and source.test_paths:
        with open_tree_builder(repo, tree) as builder:
            later_paths = repo.list_changed_paths(source.done_commit, commit)
            builder.copy_from_tree(source.test_paths.difference(later_paths), proof.head_tree)
            tree = builder.write_tree()
    return _rebase_tree(source, tree)


def _extract_work(source: DeliverySource, commit: str) -> str:
    """Return the tree of `commit` without record files, and with the changes of interleaved loops reverted."""
    tree = source.strip_records(commit)
    for other in reversed(source.other_loop_commits):
        if source.repo.is_ancestor(other.id, commit):
            old_tree, new_tree = source.strip_records(other.id), source.strip_records(other.parents[0])
            tree = merge_trees(source.repo, old_tree, new_tree, tree)
    return tree


def _rebase_tree(source: DeliverySource, tree: str) -> str:
    if source.delivery_base == source.base_commit:
        return tree
    empty_tree = source.repo.get_empty_tree()
    old_base = source.strip_records(source.base_commit or empty_tree)
    return merge_trees(source.repo, old_base, tree, source.delivery_base or empty_tree)


def list_changes_since_proof(source: DeliverySource, tree: str) -> list[str]:
    """Return the paths in which `tree` differs from the proven tree. After a rebase, even `done_commit` differs."""
    proof = source.state.proof
    proven_tree = source.repo.git.resolve_object(proof.head_tree) if proof and proof.head_tree else None
    changed_paths = source.repo.list_changed_paths(proven_tree or build_delivery_tree(source, source.done_commit), tree)
    return [path for path in changed_paths if not is_record_path(path)]


def commit_tree(
    repo: Repo, parents: Sequence[str | None], tree: str, message: str, env: dict[str, str] | None = None
) -> str:
    """Create a commit of `tree`, signed if the repository requires it. A None in `parents` is skipped."""
    flags = [argument for parent in parents if parent for argument in ("-p", parent)]
    if repo.is_signing_enabled():
        flags.append("-S")
    return repo.git("commit-tree", *flags, tree, stdin=message.encode(errors="surrogateescape"), env=env)


def copy_commit(
    repo: Repo, commit: str, parents: Sequence[str | None], tree: str, *, is_message_trusted: bool = True
) -> str:
    """Create a commit of `tree` with the author, the committer, the dates and the message of `commit`."""
    flags = ("--no-show-signature", "--date=raw", "--format=%an%x00%ae%x00%ad%x00%cn%x00%ce%x00%cd%x00%B")
    *values, message = repo.git("log", "-1", *flags, commit).split("\0")
    names = [f"GIT_{role}_{field}" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL", "DATE")]
    message = message if is_message_trusted else escape_forge_commands(message)
    return commit_tree(repo, parents, tree, message, dict(zip(names, values, strict=True)))


@dataclass
class HistoryBuilder:
    """Appends managed commits and the user's commits to `head_commit`, which starts at the base."""

    source: DeliverySource
    create_commit: CommitFactory
    head_commit: str | None
    managed_commits: list[str] = field(default_factory=list)

    def add_commits(self, specs: Sequence[CommitSpec]) -> None:
        """Commit `specs`. A user's commit precedes the first spec that contains it, so that no spec is split."""
        source = self.source
        pending_commits = list(source.user_commits)
        for spec in specs:
            for commit in list(pending_commits):
                if source.repo.is_ancestor(commit.id, spec.source_commit):
                    pending_commits.remove(commit)
                    self._add_user_commit(commit, spec.state)
            self._add_managed_commit(spec.tree, spec.state)
        for commit in pending_commits:
            self._add_user_commit(commit, source.state)
        if self._has_merge_after(specs[-1].source_commit):
            self._add_managed_commit(build_delivery_tree(source, source.head_commit), source.state)

    def _has_merge_after(self, commit_id: str) -> bool:
        commits = self.source.commits
        index = [commit.id for commit in commits].index(commit_id)
        return any(not commit.changed_paths for commit in commits[index + 1 :])

    def _add_managed_commit(self, tree: str, state: LoopState) -> None:
        if tree != self._get_head_tree():
            self.head_commit = self.create_commit(self.head_commit, tree, state)
            self.managed_commits.append(self.head_commit)

    def _add_user_commit(self, commit: Commit, state: LoopState) -> None:
        source = self.source
        merged_heads = source.list_merged_heads(commit)
        tree = None if merged_heads else self._apply_commit(commit)
        if tree is None:
            # The commit depends on the loop's earlier changes, so those are committed first.
            parent = next(parent for parent in commit.parents if parent not in merged_heads)
            self._add_managed_commit(build_delivery_tree(source, parent), state)
            tree = build_delivery_tree(source, commit.id)
        # An agent can commit under any name.
        is_trusted = not source.is_in_guarded_turn(commit)
        parents = [self.head_commit, *merged_heads]
        self.head_commit = copy_commit(source.repo, commit.id, parents, tree, is_message_trusted=is_trusted)

    def _apply_commit(self, commit: Commit) -> str | None:
        """Return the head tree with the diff of `commit` applied, or None if the diff does not apply."""
        source = self.source
        try:
            with open_tree_builder(source.repo, self._get_head_tree()) as builder:
                builder.apply_diff(source.strip_records(commit.parents[0]), source.strip_records(commit.id))
                return builder.write_tree()
        except GitError:
            return None

    def _get_head_tree(self) -> str:
        repo = self.source.repo
        return repo.git("rev-parse", f"{self.head_commit}^{{tree}}") if self.head_commit else repo.get_empty_tree()
