"""Find the work that would be lost if a managed worktree were removed.

Every uncommitted file is work, ignored or not, except caches, installed dependencies, and the files that the setup
command or a check generated. A generated file becomes work as soon as anything else changes it.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import translate
from pathlib import Path

from orchestrator.system.files import is_real_directory, read_text, walk_files, write_atomic
from orchestrator.system.git.checkout_conflicts import SUBMODULE_MODE
from orchestrator.system.git.repo import Repo
from orchestrator.workspace.artifacts import CACHE_GLOBS, NODE_INSTALL_MARKERS, is_dependency_directory

_TOOL_CACHE_NAMES = (".nox", ".cache", ".parcel-cache", ".next", ".turbo", ".vite", ".gradle")
_CACHE_NAME_PATTERN = re.compile("|".join(map(translate, (*CACHE_GLOBS, *_TOOL_CACHE_NAMES))))
# The files that pip, conda, npm, pnpm, Yarn and Composer write near the end of an install.
_INSTALL_MARKER_GLOBS = (
    *("pyvenv.cfg", "lib/*/site-packages/*.dist-info/RECORD", "*.dist-info/RECORD", "conda-meta/history"),
    *(*NODE_INSTALL_MARKERS, "composer/installed.json"),
)
_INSTALL_GRACE_SECONDS = 1.0  # An installer may still write files this long after its marker.
# The stamp of every dependency directory, which is too large to read before and after each check.
_DEPENDENCY_STAMP = "dependencies"


def list_unsaved_work(repo: Repo) -> list[str]:
    """Return the uncommitted files of `repo` that are work. A nested repository is listed as one path."""
    generated_stamps = _read_generated_stamps(repo)
    work_paths: list[str] = []
    for path, stamp in _scan_stamps(repo).items():
        if stamp == _DEPENDENCY_STAMP:
            work_paths += _list_edited_dependencies(repo, path, is_generated=path in generated_stamps)
        elif generated_stamps.get(path) != stamp:
            work_paths.append(path)
    return sorted(work_paths)


def list_unpushed_submodules(repo: Repo) -> list[str]:
    """Return the submodules with commits that no remote has. Git stores those with the worktree."""
    unpushed_paths = []
    for path in _list_submodules(repo):
        if not (repo.root / path / ".git").exists():
            continue
        with Repo.discover(repo.root / path) as submodule:
            if submodule.git("rev-list", "-1", "--reflog", "--branches", "HEAD", "--not", "--remotes"):
                unpushed_paths.append(path)
            unpushed_paths += [f"{path}/{nested_path}" for nested_path in list_unpushed_submodules(submodule)]
    return unpushed_paths


@contextmanager
def track_generated_files(repo: Repo) -> Iterator[None]:
    """Record the files that the block writes as generated. A file that was work before the block stays work."""
    generated_stamps = _read_generated_stamps(repo)
    initial_stamps = _scan_stamps(repo)
    work_paths = {path for path, stamp in initial_stamps.items() if generated_stamps.get(path) != stamp}
    try:
        yield
    finally:
        generated_stamps = {path: stamp for path, stamp in _scan_stamps(repo).items() if path not in work_paths}
        for path in generated_stamps.keys() - initial_stamps.keys():
            if generated_stamps[path] == _DEPENDENCY_STAMP:
                write_atomic(_get_install_marker_path(repo, path), "")
        write_atomic(_get_stamps_path(repo), json.dumps(generated_stamps))


def _get_stamps_path(repo: Repo) -> Path:
    return repo.private_directory / "generated.json"


def _get_install_marker_path(repo: Repo, directory: str) -> Path:
    """Return the file whose mtime is the end of the command that created `directory`."""
    return repo.private_directory / "installed" / hashlib.sha256(os.fsencode(directory)).hexdigest()


def _read_generated_stamps(repo: Repo) -> dict[str, str]:
    try:
        return dict(json.loads(read_text(_get_stamps_path(repo)) or "{}"))
    except ValueError:
        return {}


def _list_edited_dependencies(repo: Repo, directory: str, *, is_generated: bool) -> list[str]:
    """Return the files of the dependency `directory` that are newer than its last install."""
    installer_markers = [file for pattern in _INSTALL_MARKER_GLOBS for file in (repo.root / directory).glob(pattern)]
    installer_time = max((file.lstat().st_mtime for file in installer_markers), default=0.0)
    command_marker = _get_install_marker_path(repo, directory)
    command_time = command_marker.stat().st_mtime if is_generated and command_marker.exists() else 0.0
    install_time = command_time if command_time >= installer_time else installer_time + _INSTALL_GRACE_SECONDS
    return [
        path
        for path in walk_files(repo.root, directory)
        if (repo.root / path).lstat().st_mtime > install_time and not _is_cache(path)
    ]


def _scan_stamps(repo: Repo) -> dict[str, str]:
    """Map each uncommitted path to a stamp that changes when its content does."""
    return {path: _compute_entry_stamp(repo.root, path) for path in _list_uncommitted(repo)}


def _list_uncommitted(repo: Repo) -> Iterator[str]:
    root = repo.root
    options = ("--no-renames", "--ignore-submodules", "--untracked-files=normal", "--ignored=matching")
    for line in repo.git.list_paths("status", "--porcelain", *options):
        status_code, path = line[:2], line[3:].rstrip("/")
        if status_code in ("??", "!!"):
            yield from _expand_untracked(root, path)
        elif os.path.lexists(root / path) and not is_real_directory(root / path):
            yield path
    for path in _list_submodules(repo):
        if (root / path / ".git").exists():
            with Repo.discover(root / path) as submodule:
                yield from (f"{path}/{file}" for file in _list_uncommitted(submodule))
        else:  # Git does not list the content of a submodule that is not checked out.
            yield from _expand_untracked(root, path)


def _expand_untracked(root: Path, path: str) -> Iterator[str]:
    """Yield the files under `path`. A repository, a dependency directory or an unreadable one is yielded as is."""
    absolute_path = root / path
    if _is_cache(path) or not os.path.lexists(absolute_path):
        return
    if not _is_readable_directory(absolute_path) or (absolute_path / ".git").exists():
        yield path
    elif (absolute_path / "CACHEDIR.TAG").exists():
        return
    elif is_dependency_directory(absolute_path):
        yield path
    else:
        for child in absolute_path.iterdir():
            yield from _expand_untracked(root, f"{path}/{child.name}")


def _is_readable_directory(path: Path) -> bool:
    return is_real_directory(path) and os.access(path, os.R_OK | os.X_OK)


def _is_cache(path: str) -> bool:
    return any(map(_CACHE_NAME_PATTERN.match, path.split("/")))


def _list_submodules(repo: Repo) -> list[str]:
    entries = repo.git.list_paths("ls-files", "--stage")
    return [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE_MODE)]


def _compute_entry_stamp(root: Path, path: str) -> str:
    if os.path.lexists(root / path / ".git"):
        stamps = sorted(_compute_file_stamp(root / file) for file in walk_files(root, path))
        return hashlib.sha256(" ".join(stamps).encode()).hexdigest()
    if _is_readable_directory(root / path):
        return _DEPENDENCY_STAMP  # `_expand_untracked` yields no other readable directory.
    return _compute_file_stamp(root / path)


def _compute_file_stamp(file: Path) -> str:
    # The ctime is omitted, because the backup's hard link to an ignored file changes it.
    with suppress(OSError):
        status = file.lstat()
        return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
    return ""
