"""Track who created each file that no commit holds: the user, the agent, a check or a package manager.

The inventory is stored under the git directory, so it survives a killed runner.
"""

import math
import os
import re
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from itertools import islice, pairwise
from pathlib import Path, PurePosixPath

from orchestrator.state.layout import is_managed_path
from orchestrator.state.records import format_paths
from orchestrator.system import globs
from orchestrator.system.files import read_bytes, read_text, write_atomic
from orchestrator.system.git.checkout_conflicts import SUBMODULE_MODE
from orchestrator.system.git.command import join_with_nul
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import CLOCK_TICK_SECONDS, Snapshot
from orchestrator.system.git.trees import list_tree_entries
from orchestrator.workspace.artifacts import (
    BUILD_OUTPUT_GLOBS,
    CACHE_GLOBS,
    DEPENDENCY_DIRECTORY_NAMES,
    TASK_CACHE_GLOBS,
    is_dependency_directory,
    walk_files,
)
from orchestrator.workspace.clones import list_submodule_ignored_entries

# An ignored directory that exceeds either limit is not copied into a temporary checkout.
MAX_COPIED_BYTES = 2 * 1024**3
MAX_COPIED_FILES = 100_000
MAX_STORED_UNTRACKED_BYTES = 1_000_000  # A larger untracked file of the user's is backed up as a plain copy.
_MAX_LISTED_FILES = 1000


@dataclass(frozen=True)
class AgentTurns:
    """The wall-clock intervals in which an agent was running."""

    intervals: tuple[tuple[float, float], ...] = ()

    def is_author_of(self, status: os.stat_result) -> bool:
        """Return whether the file with `status` was written or moved during a turn."""
        # A move changes only the ctime. A new hard link changes it too, so it is ignored for linked files.
        timestamps = (status.st_mtime, status.st_ctime) if status.st_nlink == 1 else (status.st_mtime,)
        return any(start <= timestamp <= end for timestamp in timestamps for start, end in self.intervals)


@dataclass(frozen=True)
class UndeclaredPackage:
    """A package in a dependency directory that an install from the change's manifests would not provide."""

    name: str
    paths: tuple[str, ...]  # Deleting these uninstalls it.
    # If the base declares it: its files, and the base's blob id of each changed manifest.
    files: tuple[str, ...] = ()
    base_manifests: tuple[tuple[str, str | None], ...] = ()

    def is_declared_in(self, repo: Repo, tree: str) -> bool:
        return any(repo.git.resolve_object(f"{tree}:{path}") == blob for path, blob in self.base_manifests)


@dataclass(frozen=True)
class UntrackedFiles:
    """The inputs that a check may need and no commit holds. Paths are relative to the repository root."""

    dependency_directories: frozenset[str] = frozenset()
    user_files: tuple[str, ...] = ()  # Not written by the agent, and not created by a check.
    build_outputs: tuple[str, ...] = ()  # Written by the agent, and named like build output.
    agent_files: tuple[str, ...] = ()  # Everything else that the agent wrote.
    oversized_directories: tuple[str, ...] = ()
    modified_submodules: tuple[str, ...] = ()
    agent_turns: AgentTurns = AgentTurns()

    # `select_clean_inputs` sets the remaining fields, for one change.
    build_configuration: tuple[str, ...] = ()  # The files of a configured build directory, except its products.
    stale_outputs: tuple[str, ...] = ()  # The user's build output whose source changed.
    undeclared_packages: tuple[UndeclaredPackage, ...] = ()
    needs_setup: bool = False  # Something is omitted or out of date that the setup command may provide.
    # Takes the root of a checkout, after the check. Returns a message for each input that is out of date.
    describe_stale_inputs: Callable[[Path], tuple[str, ...]] = field(default=lambda _: (), compare=False, repr=False)

    def describe_omissions(self) -> str:
        """Return a sentence, with a leading space, for each kind of input that a clean checkout lacks."""
        package_names = {package.name for package in self.undeclared_packages}
        omissions = (
            (" It lacks {}, which no manifest declares.", package_names),
            (" It lacks the stale build output {}: rebuild it in the check or with `--setup`.", self.stale_outputs),
            (" It lacks the uncommitted changes in the submodule {}.", self.modified_submodules),
            (" It lacks {}, as too large to copy.", self.oversized_directories),
        )
        return "".join(sentence.format(format_paths(paths)) for sentence, paths in omissions if paths)


class _Origin(Enum):
    USER = auto()
    AGENT = auto()
    BUILD = auto()
    CACHE = auto()


class _StoredPathSet:
    """A set of paths that is stored in `file`. Paths that no longer exist under `root` are dropped on loading."""

    def __init__(self, file: Path, root: Path) -> None:
        self._file = file
        stored_paths = os.fsdecode(read_bytes(file) or b"").split("\0")[:-1]
        self.paths = frozenset(path for path in stored_paths if (root / path).exists())

    def save_paths(self, paths: Iterable[str]) -> None:
        new_paths = frozenset(paths)
        if new_paths != self.paths:
            self.paths = new_paths
            write_atomic(self._file, join_with_nul(new_paths))


class FileInventory:
    """The origin of the uncommitted files in one loop's checkout.

    A path for which `is_allowed` is true counts as work, whatever it looks like. That is `--allow-commit`.
    """

    def __init__(self, repo: Repo, loop_id: str, is_allowed: Callable[[str], bool] = lambda _: False) -> None:
        self._repo = repo
        self.is_allowed = is_allowed
        # These directory names are part of the stored format.
        self._check_outputs = _StoredPathSet(repo.private_directory / "leftovers" / loop_id, repo.root)
        self._ignored_check_outputs = _StoredPathSet(repo.private_directory / "ignored-outputs" / loop_id, repo.root)
        self._excluded = _StoredPathSet(repo.private_directory / "withheld" / loop_id, repo.root)
        self._unstorable = _StoredPathSet(repo.private_directory / "unstorable" / loop_id, repo.root)
        self._initially_ignored = _StoredPathSet(repo.private_directory / "ignored-at-start" / loop_id, repo.root)
        self._turns_file = repo.private_directory / "turn-times" / loop_id

    @property
    def excluded_paths(self) -> frozenset[str]:
        """The agent's files that were kept out of the last commit, such as secrets."""
        return self._excluded.paths

    def record_excluded_paths(self, paths: Iterable[str]) -> None:
        """Replace `excluded_paths` with `paths`."""
        self._excluded.save_paths(paths)

    @property
    def unstorable_paths(self) -> frozenset[str]:
        """The user's untracked files that must stay out of git's objects. A loop treats them as ignored."""
        return self._unstorable.paths

    def record_unstorable_files(self, snapshot: Snapshot) -> None:
        """Set `unstorable_paths` to the untracked files of `snapshot` that are large or unreadable."""
        files = {path: self._repo.root / path for path, entry in snapshot.dirty.items() if not entry.staged}
        self._unstorable.save_paths(path for path, file in files.items() if _is_unstorable(file))

    def record_check_outputs(self, before: Snapshot, after: Snapshot) -> None:
        """Attribute to the check the untracked files that appeared between the snapshots `before` and `after` it."""
        new_paths = {path for path, entry in after.dirty.items() if not entry.staged and path not in before.dirty}
        self._check_outputs.save_paths(self._check_outputs.paths | new_paths)
        self._ignored_check_outputs.save_paths(self._ignored_check_outputs.paths | (after.ignored - before.ignored))

    @contextmanager
    def record_agent_turn(self) -> Iterator[None]:
        """Attribute to the agent the ignored files that are written while the block runs."""
        start_time = time.time() - CLOCK_TICK_SECONDS
        self._append_turn(start_time, math.inf)
        try:
            yield
        finally:
            self._append_turn(start_time, time.time())

    def record_loop_start(self, snapshot: Snapshot) -> None:
        """Record what git ignores in `snapshot`, and forget the turns of an earlier loop with the same id."""
        self._initially_ignored.save_paths(path for entry in snapshot.ignored for path in self._expand_entry(entry))
        self._turns_file.unlink(missing_ok=True)

    def is_initially_ignored(self, path: str) -> bool:
        """Return whether `path`, or a directory above it, existed and was ignored when the loop was armed."""
        entries = (path, *(f"{parent}/" for parent in PurePosixPath(path).parents))
        return not self._initially_ignored.paths.isdisjoint(entries)

    def select_work(self, paths: Iterable[str]) -> set[str]:
        """Return `paths` without generated files and the files that the orchestrator manages."""
        return self.exclude_generated(path for path in paths if not is_managed_path(path))

    def exclude_generated(self, paths: Iterable[str]) -> set[str]:
        """Return `paths` without dependencies, caches and check outputs."""
        path_set = set(paths)
        return {path for path in path_set - self.find_dependencies(path_set).keys() if not self._is_generated(path)}

    def select_check_outputs(self, paths: Iterable[str]) -> set[str]:
        """Return the `paths` that a check created, other than dependencies and caches."""
        outputs = self._check_outputs.paths.intersection(paths)
        dependencies = self.find_dependencies(outputs)
        return {path for path in outputs if path not in dependencies and not globs.matches_any(path, CACHE_GLOBS)}

    def find_dependencies(self, paths: Iterable[str], commit: str = "HEAD") -> dict[str, str]:
        """Map each of `paths` that is in a dependency directory to that directory, unless `commit` tracks it."""

        @cache
        def find_outermost_directory(directory: PurePosixPath) -> str | None:
            if not directory.parts:
                return None
            if outer_directory := find_outermost_directory(directory.parent):
                return outer_directory
            is_untracked = self._repo.git.resolve_object(f"{commit}:{directory}") is None
            return str(directory) if is_untracked and is_dependency_directory(self._repo.root / directory) else None

        directories = {path: find_outermost_directory(PurePosixPath(path).parent) for path in paths}
        return {path: directory for path, directory in directories.items() if directory and not self.is_allowed(path)}

    def list_untracked_files(
        self, snapshot: Snapshot, tree: str, *, only_ignored: bool = False, max_bytes: int = MAX_COPIED_BYTES
    ) -> UntrackedFiles:
        """Group by origin the files of `snapshot` that the git `tree` lacks.

        With `only_ignored`, untracked files that git does not ignore are omitted, except in dependency directories.
        An entry above `max_bytes` is only named. Of a submodule's files, only the ignored ones are listed.
        """
        tracked_entries = list_tree_entries(self._repo, tree)
        submodules = {path for path, entry in tracked_entries.items() if entry.startswith(SUBMODULE_MODE)}
        uncommitted_entries = (*snapshot.ignored, *snapshot.dirty, *snapshot.nested_repositories)
        entries = {entry.rstrip("/") for entry in uncommitted_entries if entry not in tracked_entries}
        entries.update(*(list_submodule_ignored_entries(self._repo.root, path) for path in submodules))
        # A placeholder child makes an entry that is itself a dependency directory match too.
        dependencies = self.find_dependencies(f"{entry}/-" for entry in entries)
        entries = {entry for entry in entries if f"{entry}/-" not in dependencies}
        if only_ignored:
            entries -= snapshot.dirty.keys()

        agent_turns = self._read_agent_turns()
        paths_by_origin = defaultdict(list)
        oversized_directories = []
        for entry in sorted(entries):
            if globs.matches_any(entry, (*CACHE_GLOBS, *TASK_CACHE_GLOBS)):
                continue
            files = list_copyable_files(self._repo.root / entry, max_bytes)
            # No commit will hold an unstorable file, so a check that needs one must not pass with a copy of it.
            if files is None or entry in self.unstorable_paths:
                oversized_directories.append(entry)
                continue
            is_check_output = not self._ignored_check_outputs.paths.isdisjoint((entry, f"{entry}/"))
            for file, status in files.items():
                path = str(file.relative_to(self._repo.root))
                paths_by_origin[_classify_origin(path, status, agent_turns, is_check_output)].append(path)
                if stat.S_ISLNK(status.st_mode) and self._has_oversized_target(file):
                    oversized_directories.append(path)
        return UntrackedFiles(
            dependency_directories=frozenset(filter(self._should_copy_dependencies, set(dependencies.values()))),
            user_files=tuple(paths_by_origin[_Origin.USER]),
            build_outputs=tuple(paths_by_origin[_Origin.BUILD]),
            agent_files=tuple(paths_by_origin[_Origin.AGENT]),
            oversized_directories=tuple(oversized_directories),
            modified_submodules=tuple(sorted(submodules.intersection(snapshot.nested_repositories))),
            agent_turns=agent_turns,
        )

    def _expand_entry(self, entry: str) -> list[str]:
        """Return the files in `entry`, so that new ones can be told apart. A large directory stands for all of them."""
        root = self._repo.root
        if not entry.endswith("/") or is_dependency_directory(root / entry):
            return [entry]
        files = [str(file.relative_to(root)) for file, _ in islice(walk_files(root / entry), _MAX_LISTED_FILES)]
        return files if len(files) < _MAX_LISTED_FILES else [entry]

    def _has_oversized_target(self, link: Path) -> bool:
        """Return whether `link` leads out of the checkout, to more than can be copied."""
        target = Path(os.path.realpath(link))
        return not target.is_relative_to(self._repo.root) and list_copyable_files(target) is None

    def _is_generated(self, path: str) -> bool:
        is_artifact = path in self._check_outputs.paths or globs.matches_any(
            path, (*CACHE_GLOBS, *DEPENDENCY_DIRECTORY_NAMES)
        )
        return is_artifact and not self.is_allowed(path) and self._repo.git.resolve_object(f"HEAD:{path}") is None

    def _should_copy_dependencies(self, directory: str) -> bool:
        # A build directory, such as cargo's `target`, only saves time and is often huge.
        is_build_directory = globs.matches_any(f"{directory}/", BUILD_OUTPUT_GLOBS)
        return not is_build_directory or list_copyable_files(self._repo.root / directory) is not None

    def _read_agent_turns(self) -> AgentTurns:
        lines = re.findall(r"^([\d.]+) ([\d.]+|inf)$", read_text(self._turns_file) or "", re.M)
        end_times = {float(start): float(end) for start, end in lines}
        # A turn that a kill left open is assumed to last until the next one starts.
        start_pairs = pairwise([*end_times, math.inf])
        return AgentTurns(tuple((start, min(end_times[start], next_start)) for start, next_start in start_pairs))

    def _append_turn(self, start_time: float, end_time: float) -> None:
        self._turns_file.parent.mkdir(parents=True, exist_ok=True)
        with self._turns_file.open("a") as file:
            file.write(f"{start_time} {end_time}\n")


def list_copyable_files(top: Path, max_bytes: int = MAX_COPIED_BYTES) -> dict[Path, os.stat_result] | None:
    """Return the status of each file at or under `top`, or None if they exceed `max_bytes` or `MAX_COPIED_FILES`."""
    files = {}
    total_bytes = 0
    for file, status in walk_files(top):
        files[file] = status
        total_bytes += status.st_size
        if total_bytes > max_bytes or len(files) > MAX_COPIED_FILES:
            return None
    return files


def _is_unstorable(file: Path) -> bool:
    if file.is_symlink() or not file.is_file():
        return False
    return file.stat().st_size > MAX_STORED_UNTRACKED_BYTES or not os.access(file, os.R_OK)


def _classify_origin(path: str, status: os.stat_result, agent_turns: AgentTurns, is_check_output: bool) -> _Origin:
    if globs.matches_any(path, TASK_CACHE_GLOBS):
        return _Origin.CACHE
    if not agent_turns.is_author_of(status):
        return _Origin.CACHE if is_check_output else _Origin.USER
    if globs.matches_any(path, BUILD_OUTPUT_GLOBS):
        return _Origin.BUILD
    return _Origin.CACHE if globs.matches_any(path, CACHE_GLOBS) else _Origin.AGENT
