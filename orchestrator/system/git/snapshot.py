"""Snapshots of a work tree, at a cost proportional to the number of dirty files."""

import hashlib
import os
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Annotated

from orchestrator.system.stored_keys import NOT_STORED, Key

CLOCK_TICK_SECONDS = 0.01  # File timestamps can lag the clock by this many seconds.


@dataclass(frozen=True)
class SnapshotEntry:
    """A path that may differ from HEAD."""

    content_digest: Annotated[
        str | None, Key("content")
    ]  # A digest of its type and bytes; None if it is absent from disk.
    staged: Annotated[str | None, Key("staged")]  # "MODE OID" in the index; None if it is untracked.
    # Whether `git status` lists it. Ignored and assume-unchanged paths are not listed.
    is_pending: Annotated[bool, Key("pending")] = True


@dataclass(frozen=True)
class Snapshot:
    """The state of a work tree, as its differences from the commit `head`."""

    head: Annotated[str | None, Key("head")]
    branch: Annotated[str | None, Key("branch")]  # None when HEAD is detached.
    dirty: Annotated[Mapping[str, SnapshotEntry], Key("dirty")] = field(default_factory=dict)
    ignored: Annotated[frozenset[str], Key("ignored")] = frozenset()  # A directory has a trailing slash.
    nested_repositories: Annotated[tuple[str, ...], Key("nested")] = ()  # The nested repositories that have changes.
    timestamp: Annotated[float, Key("taken")] = 0.0
    backup_commit: Annotated[str | None, Key("saved")] = (
        None  # A commit of the files on disk, made only if any is dirty.
    )
    backup_ref: Annotated[str, NOT_STORED] = ""  # The ref that keeps `backup` reachable.

    @property
    def rev(self) -> str | None:
        """The commit that contains the files of this snapshot."""
        return self.backup_commit or self.head

    def filter_pending(self, paths: Iterable[str]) -> set[str]:
        """Return those of `paths` that a commit would change."""
        return {path for path in paths if path in self.dirty and self.dirty[path].is_pending}

    def is_ignored(self, path: str) -> bool:
        """Return whether `path` or one of its parent directories is ignored."""
        return path in self.ignored or any(f"{directory}/" in self.ignored for directory in PurePosixPath(path).parents)

    def to_clean_snapshot(self) -> "Snapshot":
        """Return a snapshot of the same commit and branch with no dirty files."""
        return Snapshot(self.head, self.branch)


def get_stat_signature(path: Path) -> str | None:
    """Return a string that changes whenever `path` does, or None if it is absent. Its ctime cannot be reset."""
    try:
        file_stat = path.lstat()
    except OSError:
        return None
    return f"{file_stat.st_ino}:{file_stat.st_size}:{file_stat.st_mtime_ns}:{file_stat.st_ctime_ns}"


def compute_file_digest(path: Path) -> str | None:
    """Return a digest of the type and content of `path`, or None unless it is a readable file or a symlink."""
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return f"link:{path.readlink()}"
        if not stat.S_ISREG(mode):
            return None
        with path.open("rb") as file:
            return f"{mode & stat.S_IXUSR}:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    except OSError:
        return None


def get_change_time(path: Path) -> float:
    """Return the ctime of `path` or, if it was deleted, of its nearest existing parent."""
    return next(candidate.lstat().st_ctime for candidate in (path, *path.parents) if os.path.lexists(candidate))


@dataclass(frozen=True)
class GitStatus:
    """The parsed output of `git status --porcelain=v2 --branch -z --no-renames`."""

    head: str | None
    branch: str | None
    staged: dict[str, str | None]
    ignored: list[str]
    nested: list[str]

    @classmethod
    def parse(cls, lines: Iterable[str]) -> "GitStatus":
        headers: dict[str, str] = {}
        staged: dict[str, str | None] = {}
        ignored, nested = [], []
        for line in lines:
            entry_type, remainder = line[0], line[2:]
            if entry_type == "#":
                name, _, headers[name] = remainder.partition(" ")
            elif entry_type == "1":
                _, submodule, _, mode, _, _, oid, path = remainder.split(" ", 7)
                if submodule.startswith("N"):
                    staged[path] = None if mode == "000000" else f"{mode} {oid}"
                else:
                    nested.append(path)
            elif entry_type == "u":
                _, _, _, mode, _, _, _, oid, _, path = remainder.split(" ", 9)
                staged[path] = None if mode == "000000" else f"{mode} {oid}"
            elif entry_type == "!":
                ignored.append(remainder)
            elif remainder.endswith("/"):  # Git lists an untracked directory only if it is a repository.
                nested.append(remainder.rstrip("/"))
            else:
                staged.setdefault(remainder, None)
        head, branch = headers["branch.oid"], headers["branch.head"]
        return cls(
            head=None if head == "(initial)" else head,
            branch=None if branch == "(detached)" else branch,
            staged=staged,
            ignored=ignored,
            nested=nested,
        )
