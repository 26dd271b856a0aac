"""Back up the files that git cannot restore: ignored and large untracked files, and changes inside submodules."""

import filecmp
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.state.records import format_paths
from orchestrator.store.worktrees import get_preserved_work_directory
from orchestrator.system import globs
from orchestrator.system.files import remove_tree
from orchestrator.system.git.command import Git, GitError
from orchestrator.system.git.snapshot import get_change_time, get_stat_signature
from orchestrator.system.git.worktree import WorkTree
from orchestrator.system.relocation import Relocation
from orchestrator.workspace.artifacts import BUILD_OUTPUT_GLOBS, CACHE_GLOBS, is_dependency_directory, walk_files
from orchestrator.workspace.file_copier import FileCopier
from orchestrator.workspace.inventory import list_copyable_files

MAX_ENTRY_MEGABYTES = 100  # For one ignored file or directory.
MAX_TOTAL_MEGABYTES = 500


class FileBackup:
    """Copies, under the git directory, of such files as they were when the runner started.

    A deleted file is restored. An overwritten one is not, because the user may have edited it during the turn: its
    previous content is preserved, and a notice says where. The same goes for deleted build output, since removing
    stale output can be the fix.
    """

    def __init__(self, tree: WorkTree, loop_id: str) -> None:
        self._tree = tree
        self._root = tree.repo.root
        self._loop_id = loop_id
        self._backup_directory = tree.repo.private_directory / "ignored"
        self._signatures: dict[str, str | None] = {}  # Of each original, as of its copy.
        self._unprotected_entries: set[str] = set()  # Dependency directories, and entries above the limits.
        self._preserved_paths: set[str] = set()

    @contextmanager
    def protect_files(self) -> Iterator[list[str]]:
        notices = self.recover_files(kill_time=None)
        if oversized_entries := self._copy_entries():
            limits = f"{MAX_ENTRY_MEGABYTES} MB each, {MAX_TOTAL_MEGABYTES} MB in all"
            notices.append(
                f"Too large to back up ({limits}): {format_paths(oversized_entries)}. "
                "To keep the agent away from them, use `--worktree`."
            )
        try:
            yield notices
        finally:
            remove_tree(self._backup_directory)

    def restore_files(self, *, after_turn: bool) -> list[str]:
        changed_paths = {
            path for path, signature in self._signatures.items() if get_stat_signature(self._root / path) != signature
        }
        deleted_paths = {path for path in changed_paths if not os.path.lexists(self._root / path)}
        build_paths = {path for path in changed_paths if globs.matches_any(path, BUILD_OUTPUT_GLOBS)}
        restored_paths = set(filter(self._restore_file, deleted_paths - build_paths))
        # A check is the user's own command, so the logs and build output that it rewrites are not preserved.
        damaged_paths = deleted_paths - build_paths - restored_paths
        if after_turn:
            overwritten_paths = set(filter(self._differs_from_backup, changed_paths - deleted_paths - build_paths))
            damaged_paths |= (deleted_paths & build_paths) | (overwritten_paths - self._preserved_paths)
        notices = self._describe_restored(restored_paths) + self._preserve_files(damaged_paths)
        for path in changed_paths:
            del self._signatures[path]
            (self._backup_directory / path).unlink(missing_ok=True)
            if path not in build_paths:
                self._copy_file(path)

        if missing_entries := {entry for entry in self._unprotected_entries if not os.path.lexists(self._root / entry)}:
            self._unprotected_entries -= missing_entries
            notices.append(
                f"Deleted, and ignored by git, so there is no backup to restore: {format_paths(missing_entries)}."
            )
        return notices

    def recover_files(self, kill_time: float | None) -> list[str]:
        """Use the backup that a runner left when it was killed at `kill_time`, and delete it. Return notices.

        A file that was deleted later than that, or at an unknown time, is only preserved: the user may have deleted it.
        """
        paths = {str(file.relative_to(self._backup_directory)) for file, _ in walk_files(self._backup_directory)}
        deleted_paths = {path for path in paths if not os.path.lexists(self._root / path)}
        build_paths = {path for path in paths if globs.matches_any(path, BUILD_OUTPUT_GLOBS)}
        agent_deleted_paths = [
            path
            for path in deleted_paths - build_paths
            if kill_time is not None and get_change_time(self._root / path) <= kill_time
        ]
        overwritten_paths = set(filter(self._differs_from_backup, paths - deleted_paths - build_paths))
        restored_paths = set(filter(self._restore_file, agent_deleted_paths))
        notices = self._describe_restored(restored_paths)
        notices += self._preserve_files((deleted_paths - restored_paths) | overwritten_paths)
        remove_tree(self._backup_directory)
        return notices

    def _copy_entries(self) -> list[str]:
        """Copy everything that needs a backup, smallest entry first. Return the entries that exceed the limits."""
        entries = {entry for entry in self._tree.current.ignored if not globs.matches_any(entry, CACHE_GLOBS)}
        self._unprotected_entries = {entry for entry in entries if is_dependency_directory(self._root / entry)}
        entries = (entries - self._unprotected_entries).union(self._list_submodule_changes())
        listings = {
            entry: list_copyable_files(self._root / entry, MAX_ENTRY_MEGABYTES * 1_000_000) for entry in entries
        }
        oversized_entries = [entry for entry, files in listings.items() if files is None]
        sizes = {entry: sum(status.st_size for status in files.values()) for entry, files in listings.items() if files}
        remaining_bytes = MAX_TOTAL_MEGABYTES * 1_000_000
        for entry in sorted(sizes, key=sizes.__getitem__):
            remaining_bytes -= sizes[entry]
            if remaining_bytes < 0:
                oversized_entries.append(entry)
                continue
            for file in listings[entry] or ():
                path = str(file.relative_to(self._root))
                if not globs.matches_any(path, CACHE_GLOBS):
                    self._copy_file(path)
        self._unprotected_entries.update(oversized_entries)
        return oversized_entries

    def _list_submodule_changes(self) -> Iterator[str]:
        for directory in self._tree.current.nested_repositories:
            with suppress(GitError):
                lines = Git(self._root / directory).list_paths("status", "--porcelain", "--no-renames")
                yield from (f"{directory}/{line[3:]}" for line in lines)

    def _copy_file(self, path: str) -> None:
        signature = get_stat_signature(self._root / path)
        if _try_copy(self._root / path, self._backup_directory / path):
            self._signatures[path] = signature

    def _restore_file(self, path: str) -> bool:
        return _try_copy(self._backup_directory / path, self._root / path)

    def _differs_from_backup(self, path: str) -> bool:
        file, backup_file = self._root / path, self._backup_directory / path
        with suppress(OSError):
            if backup_file.is_symlink():
                return file.readlink() != backup_file.readlink()
            return not filecmp.cmp(file, backup_file, shallow=False)
        return True

    def _describe_restored(self, paths: Collection[str]) -> list[str]:
        return [f"Restored ignored files that were deleted: {format_paths(paths)}."] if paths else []

    def _preserve_files(self, paths: Collection[str]) -> list[str]:
        """Move the backups of `paths` to a directory that outlives the loop, and return a notice that names it."""
        if not paths:
            return []
        directory = get_preserved_work_directory(self._tree.repo, self._loop_id)
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in paths:
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self._backup_directory / path, directory / path)
        self._preserved_paths.update(paths)
        return [f"Overwritten or deleted, and in no commit: {format_paths(paths)}. Your versions are in {directory}."]


class OriginFiles:
    """Copies an isolated checkout's ignored inputs from its origin again if they are deleted, as by `git clean -x`."""

    def __init__(self, tree: WorkTree) -> None:
        self._tree = tree
        self._entries: set[str] = set()

    @contextmanager
    def protect_files(self) -> Iterator[list[str]]:
        disposable_globs = (*CACHE_GLOBS, *BUILD_OUTPUT_GLOBS)
        self._entries = {
            entry for entry in self._tree.current.ignored if not globs.matches_any(entry, disposable_globs)
        }
        yield []

    def restore_files(self, *, after_turn: bool) -> list[str]:
        repo = self._tree.repo
        deleted_entries = {entry for entry in self._entries if not os.path.lexists(repo.root / entry)}
        entries = {entry for entry in deleted_entries if os.path.lexists(repo.origin_root / entry)}
        if not entries:
            return []
        copier = FileCopier(repo.origin_root, Relocation(repo.root, repo.source_roots))
        copier.copy_dependency_directories(entry for entry in entries if entry.endswith("/"))
        copier.copy_files(entries)
        return [f"Copied again from your checkout, because they were deleted: {format_paths(entries)}."]


def _try_copy(source: Path, destination: Path) -> bool:
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, destination, follow_symlinks=False)
    except OSError:
        return False
    return True
