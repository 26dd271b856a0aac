"""Operations on the user's work tree: detecting changes, backing it up, and restoring selected paths."""

import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from orchestrator.system import globs
from orchestrator.system.files import is_real_directory, remove_empty_parents
from orchestrator.system.git.command import join_with_nul
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import (
    CLOCK_TICK_SECONDS,
    GitStatus,
    Snapshot,
    SnapshotEntry,
    compute_file_digest,
    get_change_time,
    get_stat_signature,
)

_STATUS_ARGUMENTS = (
    *("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames"),
    *("--untracked-files=all", "--ignored=matching"),
)
# File timestamps are coarse, so a cached digest is valid only for a file that is at least this old.
_MIN_CACHEABLE_AGE_SECONDS = 0.1


class WorkTree:
    """The work tree of `repo`. Files that match `tracked_globs` are monitored even if git ignores them."""

    def __init__(self, repo: Repo, tracked_globs: tuple[str, ...] = ()) -> None:
        self.repo = repo
        self.tracked_globs = tracked_globs
        self.ignored_paths: Collection[str] = ()  # While these are untracked, snapshots list them as ignored.
        self._index = repo.git_dir / "index"
        self._digests: dict[str, tuple[str | None, str | None]] = {}
        self._index_stamp = get_stat_signature(self._index)
        self._user_hidden_entries = self._list_hidden_entries()
        self.current = self.take_snapshot()

    def take_snapshot(self) -> Snapshot:
        """Take a new snapshot, store it in `current`, and return it."""
        if get_stat_signature(self._index) != self._index_stamp:
            self._clear_hiding_flags(self._list_hidden_entries().keys() - self._user_hidden_entries.keys())
            self._index_stamp = get_stat_signature(self._index)
        start_time = time.time()
        status = GitStatus.parse(self.repo.git.list_paths(*_STATUS_ARGUMENTS))
        ignored = [path for path in self.ignored_paths if path in status.staged and not status.staged[path]]
        dirty = {
            path: SnapshotEntry(self._get_digest(path), staged)
            for path, staged in status.staged.items()
            if staged or path not in self.ignored_paths
        }
        for path, staged in self._user_hidden_entries.items():
            dirty.setdefault(path, SnapshotEntry(self._get_digest(path), staged, is_pending=False))
        for path in status.ignored:
            if globs.matches_any(path, self.tracked_globs):
                dirty |= {
                    file: SnapshotEntry(self._get_digest(file), None, is_pending=False)
                    for file in self._list_untracked_files(path)
                }
            else:
                ignored.append(path)
        self.current = Snapshot(status.head, status.branch, dirty, frozenset(ignored), tuple(status.nested), start_time)
        return self.current

    def list_changes_since(self, base_snapshot: Snapshot) -> set[str]:
        """Return the paths whose content has changed since `base_snapshot`, committed or not."""
        candidate_paths = {*self.current.dirty, *self.repo.list_changed_paths(base_snapshot.head, self.current.head)}
        # A file that is listed only because `.gitignore` changed is itself unchanged.
        candidate_paths -= {
            path
            for path in candidate_paths
            if base_snapshot.is_ignored(path)
            and get_change_time(self.repo.root / path) < base_snapshot.timestamp - CLOCK_TICK_SECONDS
        }
        edited_paths = {
            path for path, entry in base_snapshot.dirty.items() if self._get_digest(path) != entry.content_digest
        }
        return (candidate_paths - base_snapshot.dirty.keys()) | edited_paths

    def create_backup(self, name: str, include_ignored: Collection[str] = (), exclude: Collection[str] = ()) -> str:
        """Commit the files on disk, with the index as second parent, and return the ref `refs/orchestrator/NAME-ID`.

        Ignored files are omitted unless they are in `include_ignored`. The paths in `exclude` are omitted too.
        """
        git, snapshot = self.repo.git, self.current
        ignored = {
            path: SnapshotEntry(compute_file_digest(self.repo.root / path), None)
            for path in snapshot.ignored.intersection(include_ignored)
        }
        dirty = {path: entry for path, entry in {**snapshot.dirty, **ignored}.items() if path not in exclude}
        parents = ["-p", snapshot.head] if snapshot.head else []
        with self._copy_index() as env:
            # An index with conflicts has no tree. The files on disk then contain both sides.
            unmerged = git("ls-files", "--unmerged", env=env)
            if not unmerged:
                tree = git("write-tree", env=env)
                parents += ["-p", git("commit-tree", "--no-gpg-sign", "-m", f"Index: {name}", *parents, tree)]
            self._clear_hiding_flags(self._user_hidden_entries.keys(), env)
            existing_paths = [path for path, entry in dirty.items() if entry.content_digest]
            deleted_paths = dirty.keys() - set(existing_paths)
            git("update-index", "--force-remove", "-z", "--stdin", stdin=join_with_nul(deleted_paths), env=env)
            git("update-index", "--add", "--replace", "-z", "--stdin", stdin=join_with_nul(existing_paths), env=env)
            tree = git("write-tree", env=env)
        commit = git("commit-tree", "--no-gpg-sign", "-m", f"Work tree: {name}", *parents, tree)
        ref = f"refs/orchestrator/{name}-{commit[:8]}"
        git("update-ref", ref, commit)
        self.current = replace(snapshot, backup_commit=commit, backup_ref=ref)
        return ref

    def restore_paths(self, rev: str | None, paths: Collection[str]) -> None:
        """Restore `paths` on disk to their content in `rev`. The index is not modified."""
        restorable_paths = [path for path in paths if rev and self.repo.git.resolve_object(f"{rev}:{path}", "blob")]
        for path in set(paths) - set(restorable_paths):
            self._remove_file(path)
        if rev and restorable_paths:
            with self._copy_index() as env:
                self.repo.git("read-tree", rev, env=env)
                self.repo.git(
                    *("checkout-index", "--force", "--ignore-skip-worktree-bits", "-z", "--stdin"),
                    stdin=join_with_nul(restorable_paths),
                    env=env,
                )

    def restore_index_entries(self, base_snapshot: Snapshot, paths: Collection[str]) -> None:
        """Restore the index entries of `paths` from `base_snapshot`, or from HEAD for those that were clean."""
        if clean_paths := [path for path in paths if path not in base_snapshot.dirty]:
            self.repo.git(
                "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=join_with_nul(clean_paths)
            )
        removal_entry = "0 " + "0" * len(self.repo.get_head() or "")
        if lines := [
            f"{base_snapshot.dirty[path].staged or removal_entry}\t{path}"
            for path in paths
            if path in base_snapshot.dirty
        ]:
            self.repo.git("update-index", "-z", "--index-info", stdin=join_with_nul(lines))

    def commit_paths(self, message: str, paths: Collection[str], *, hooks: bool = False) -> None:
        """Commit `paths`, and update `current` without running `git status` again."""
        snapshot = self.current
        # Where a directory replaced a file, git removes the file when it adds the directory's content.
        files = [path for path in paths if not is_real_directory(self.repo.root / path)]
        new_paths = {path for path in files if not self._is_tracked(snapshot, path)}
        committable_paths = [path for path in files if path not in new_paths or os.path.lexists(self.repo.root / path)]
        head = self.repo.commit_paths(message, committable_paths, new_paths=new_paths, hooks=hooks)
        self._index_stamp = get_stat_signature(self._index)
        dirty = {path: entry for path, entry in snapshot.dirty.items() if path not in paths or not entry.is_pending}
        ignored = snapshot.ignored.difference(paths)
        self.current = replace(snapshot, head=head, dirty=dirty, ignored=ignored, backup_commit=None, backup_ref="")

    def _list_untracked_files(self, path: str) -> list[str]:
        return self.repo.git.list_paths("ls-files", "--others", "--", path) if path.endswith("/") else [path]

    def _is_tracked(self, snapshot: Snapshot, path: str) -> bool:
        if path in snapshot.dirty and snapshot.dirty[path].staged:
            return True
        return self.repo.git.resolve_object(f"HEAD:{path}", "blob") is not None

    def _get_digest(self, path: str) -> str | None:
        file = self.repo.root / path
        current_stamp = get_stat_signature(file)
        if current_stamp is not None and self._digests.get(path, (None,))[0] == current_stamp:
            return self._digests[path][1]
        content = compute_file_digest(file)
        if current_stamp is not None and time.time() - get_change_time(file) > _MIN_CACHEABLE_AGE_SECONDS:
            self._digests[path] = (current_stamp, content)
        return content

    def _list_hidden_entries(self) -> dict[str, str]:
        """Return the assume-unchanged and skip-worktree index entries, except those outside a sparse checkout."""
        entries = {}
        lines = self.repo.git.list_paths("ls-files", "-v", "--stage")
        flagged_lines = [line for line in lines if line[0] not in "HM"]
        is_sparse = (
            bool(flagged_lines) and self.repo.git.try_run("config", "--type=bool", "core.sparseCheckout") == "true"
        )
        for line in flagged_lines:
            details, _, path = line.partition("\t")
            tag, mode, oid, _ = details.split()
            if not (is_sparse and tag in "Ss") or os.path.lexists(self.repo.root / path):
                entries[path] = f"{mode} {oid}"
        return entries

    def _clear_hiding_flags(self, paths: Collection[str], env: dict[str, str] | None = None) -> None:
        if not paths:
            return
        for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
            self.repo.git("update-index", flag, "-z", "--stdin", stdin=join_with_nul(paths), env=env)

    def _remove_file(self, path: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            (self.repo.root / path).unlink()
        remove_empty_parents(self.repo.root, path)

    @contextmanager
    def _copy_index(self) -> Iterator[dict[str, str]]:
        self.repo.private_directory.mkdir(exist_ok=True)
        temporary_index = self.repo.private_directory / f"index-{os.urandom(4).hex()}"
        if self._index.exists():
            # `copy2` preserves the mtime, by which git detects racily clean entries.
            shutil.copy2(self._index, temporary_index)
        try:
            yield {"GIT_INDEX_FILE": str(temporary_index)}
        finally:
            temporary_index.unlink(missing_ok=True)
