"""Building a git tree from other trees and from the disk, without modifying the user's index or files."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from orchestrator.system.git.command import GitError, join_with_nul
from orchestrator.system.git.repo import Repo


@contextmanager
def open_tree_builder(repo: Repo, base: str) -> Iterator["TreeBuilder"]:
    """Yield a `TreeBuilder` that starts from the tree `base`, and delete its temporary index afterwards."""
    repo.private_directory.mkdir(exist_ok=True)
    index = repo.private_directory / f"index-{os.urandom(4).hex()}"
    try:
        yield TreeBuilder(repo, base, str(index))
    finally:
        index.unlink(missing_ok=True)


def list_tree_entries(repo: Repo, tree: str, directory: str = ".") -> dict[str, str]:
    """Return the `MODE TYPE OID` entry of each path under `directory` in `tree`."""
    lines = (line.partition("\t") for line in repo.git.list_paths("ls-tree", "-r", tree, "--", directory))
    return {path: entry for entry, _, path in lines}


def merge_trees(repo: Repo, old_tree: str, new_tree: str, target_tree: str) -> str:
    """Return `target_tree` with the change from `old_tree` to `new_tree`. Raise MergeConflictError on a conflict."""
    # `merge-tree` accepts trees and an explicit merge base only in later versions of git.
    commit = partial(repo.git, "commit-tree", "--no-gpg-sign", "-m", "Merge input")
    merge_base = commit(f"{old_tree}^{{tree}}")
    sides = [commit("-p", merge_base, f"{tree}^{{tree}}") for tree in (target_tree, new_tree)]
    output = repo.git("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", *sides, codes=(0, 1))
    tree, *conflicting_paths = filter(None, output.split("\0"))
    if conflicting_paths:
        raise MergeConflictError(conflicting_paths)
    return tree


class MergeConflictError(GitError):
    """A three-way merge has conflicts in `paths`."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__(f"the changes to {', '.join(paths[:5])} conflict.", "rebase the work onto its target branch.")
        self.paths = paths


class TreeBuilder:
    """Edits the temporary index file `index`, which starts as the tree `base`."""

    def __init__(self, repo: Repo, base: str, index: str) -> None:
        self._repo = repo
        self.env = {"GIT_INDEX_FILE": index}
        self._run_git("read-tree", "--no-sparse-checkout", base)

    def copy_from_tree(self, paths: Collection[str], source: str) -> None:
        """Copy `paths` from the tree `source`. A path that `source` lacks is removed."""
        entries = list_tree_entries(self._repo, source) if paths else {}
        self.remove_paths([path for path in paths if path not in entries])
        self._set_entries({path: entries[path] for path in paths if path in entries})

    def copy_from_disk(self, paths: Collection[str]) -> None:
        """Copy `paths` from the work tree. A path that is not a file or a symlink there is removed."""
        files = {path: self._repo.root / path for path in paths}
        existing_paths = {path for path, file in files.items() if file.is_symlink() or file.is_file()}
        self.remove_paths(files.keys() - existing_paths)
        if existing_paths:
            self._run_git("update-index", "--add", "--replace", "-z", "--stdin", stdin=join_with_nul(existing_paths))

    def add_file(self, path: str, content: bytes) -> None:
        blob = self._run_git("hash-object", "-w", "--stdin", f"--path={path}", stdin=content)
        self._set_entries({path: f"100644 blob {blob}"})

    def apply_diff(self, old_tree: str, new_tree: str) -> None:
        """Apply the diff from `old_tree` to `new_tree`. Raise GitError if it conflicts."""
        if patch := self._repo.git("diff-tree", "-r", "--patch", "--binary", "--no-renames", old_tree, new_tree):
            self._run_git("apply", "--cached", "--whitespace=nowarn", stdin=os.fsencode(patch) + b"\n")

    def remove_paths(self, paths: Collection[str]) -> None:
        if paths:
            self._run_git("update-index", "--force-remove", "-z", "--stdin", stdin=join_with_nul(paths))

    def write_tree(self) -> str:
        """Write the tree object, and return its id."""
        return self._run_git("write-tree")

    def _set_entries(self, entries: Mapping[str, str]) -> None:
        if entries:
            lines = (f"{entry}\t{path}" for path, entry in entries.items())
            self._run_git("update-index", "-z", "--index-info", stdin=join_with_nul(lines))

    def _run_git(self, *args: str, stdin: bytes | None = None) -> str:
        return self._repo.git(*args, stdin=stdin, env=self.env)
