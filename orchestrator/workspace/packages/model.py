"""The input that the ecosystems' modules share."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orchestrator.checks.file_categories import find_tree_entry_points
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import list_tree_entries
from orchestrator.workspace.artifacts import walk_files
from orchestrator.workspace.inventory import UndeclaredPackage, UntrackedFiles


@dataclass(frozen=True)
class PackageContext:
    """A change from `base_tree` to `head_tree`, made in the checkout `repo`, which the check `commands` test."""

    repo: Repo
    base_tree: str
    head_tree: str
    changed_paths: frozenset[str]
    commands: tuple[str, ...]
    untracked_files: UntrackedFiles

    @cached_property
    def tracked_paths(self) -> frozenset[str]:
        """The paths of both trees."""
        return self.changed_paths.union(list_tree_entries(self.repo, self.head_tree))

    @cached_property
    def check_text(self) -> str:
        """The check commands, with the scripts that they execute."""
        return find_tree_entry_points(self.repo, self.head_tree, self.commands).text

    def read_files(self, tree: str, is_selected: Callable[[str], bool]) -> dict[str, str]:
        """Return the text of each file in `tree` whose path `is_selected` accepts."""
        paths = sorted(filter(is_selected, self.tracked_paths))
        contents = {path: self.repo.read_committed_file(tree, path) for path in paths}
        return {path: decode_text(content) for path, content in contents.items() if content is not None}

    def is_written_by_agent(self, file: Path) -> bool:
        try:
            return self.untracked_files.agent_turns.is_author_of(file.lstat())
        except OSError:
            return False

    def describe_package(self, name: str, paths: Iterable[Path], base_manifests: Iterable[str]) -> UndeclaredPackage:
        """Describe the package installed at `paths`. `base_manifests` is empty unless the base declares it."""
        root = self.repo.root
        relative_paths = tuple(os.path.relpath(path, root) for path in paths)
        blobs = tuple((path, self.repo.git.resolve_object(f"{self.base_tree}:{path}")) for path in base_manifests)
        files = (file for path in relative_paths if blobs for file, _ in walk_files(root / path))
        return UndeclaredPackage(name, relative_paths, tuple(str(file.relative_to(root)) for file in files), blobs)
