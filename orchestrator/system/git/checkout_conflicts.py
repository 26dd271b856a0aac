"""The changes that a checkout makes on disk, and the uncommitted files that conflict with them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator.system.files import is_real_directory, walk_files
from orchestrator.system.git.repo import Repo

_ABSENT_MODE, SUBMODULE_MODE = "000000", "160000"


@dataclass(frozen=True)
class TreeChange:
    """The change of one path between two commits."""

    path: str
    old_mode: str
    new_mode: str
    old_id: str
    is_hidden_from_status: bool  # The path is assume-unchanged or skip-worktree.
    is_outside_sparse_checkout: bool  # The path is outside the sparse checkout.

    @property
    def is_old_file(self) -> bool:
        return self.old_mode not in (_ABSENT_MODE, SUBMODULE_MODE)

    @property
    def is_written(self) -> bool:
        return self.new_mode not in (_ABSENT_MODE, SUBMODULE_MODE) and not self.is_outside_sparse_checkout

    @property
    def is_new_submodule(self) -> bool:
        return self.new_mode == SUBMODULE_MODE and self.old_mode != SUBMODULE_MODE

    @property
    def is_removed(self) -> bool:
        return self.new_mode == _ABSENT_MODE or (self.is_old_file and self.is_new_submodule)


def list_tree_changes(repo: Repo, old_commit: str, new_commit: str) -> list[TreeChange]:
    """List the changes from `old_commit` to `new_commit`."""
    # The tag is H for a plain entry, S for skip-worktree, and in lower case for assume-unchanged.
    tags = {line[2:]: line[0] for line in repo.git.list_paths("ls-files", "-v") if line[0] != "H"}
    fields = repo.git.list_paths("diff-tree", "-r", "--no-renames", "--ignore-submodules=none", old_commit, new_commit)
    changes = []
    for details, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, *_ = details.removeprefix(":").split()
        is_outside_sparse_checkout = tags.get(path) in ("S", "s") and not os.path.lexists(repo.root / path)
        changes.append(TreeChange(path, old_mode, new_mode, old_id, path in tags, is_outside_sparse_checkout))
    return changes


def find_checkout_conflicts(repo: Repo, changes: list[TreeChange]) -> set[str]:
    """Return the edited or untracked paths that applying `changes` would overwrite."""
    return _find_edited_paths(repo, changes) | find_untracked_conflicts(repo.root, changes)


def find_untracked_conflicts(root: Path, changes: list[TreeChange]) -> set[str]:
    """Return the untracked paths, including ignored ones, that applying `changes` would overwrite."""
    tracked_paths = {change.path for change in changes if change.is_old_file}
    existing_paths = {path for change in changes for path in _list_existing_paths(root, change)}
    tracked_by_folded_case = {path.casefold(): path for path in tracked_paths}

    def is_tracked(path: str) -> bool:
        """Also accept another spelling of a tracked file, as on a case-insensitive file system."""
        tracked_path = tracked_by_folded_case.get(path.casefold())
        return path in tracked_paths or (tracked_path is not None and _is_same_file(root / path, root / tracked_path))

    return {path for path in existing_paths if not is_tracked(path)}


def find_blocking_parent(root: Path, path: str) -> str | None:
    """Return the ancestor of `path` that is a file or a symlink and not a directory, or None."""
    for parent in reversed(Path(path).parents[:-1]):
        if not is_real_directory(root / parent):
            return parent.as_posix() if os.path.lexists(root / parent) else None
    return None


def _list_existing_paths(root: Path, change: TreeChange) -> Iterator[str]:
    if parent := find_blocking_parent(root, change.path):
        yield parent
    elif change.is_written or not is_real_directory(root / change.path):
        yield from walk_files(root, change.path)


def _find_edited_paths(repo: Repo, changes: list[TreeChange]) -> set[str]:
    """Return the paths of `changes` that have uncommitted edits. A file deleted from disk has no content to lose."""
    status = repo.git.list_paths("status", "--porcelain", "--no-renames", "--untracked-files=no", "--ignore-submodules")
    modified_paths = {line[3:] for line in status if line[:2] != " D"}

    def has_hidden_edit(change: TreeChange) -> bool:
        is_hidden_file = change.is_hidden_from_status and (repo.root / change.path).is_file()
        return is_hidden_file and repo.git("hash-object", "--", change.path) != change.old_id

    return {change.path for change in changes if change.path in modified_paths or has_hidden_edit(change)}


def _is_same_file(first: Path, second: Path) -> bool:
    return os.path.lexists(second) and os.path.samestat(first.lstat(), second.lstat())
