"""Hide the state files and the audit log from a format check, which would otherwise judge them as part of the work."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.state.layout import ARCHIVE_DIRECTORY, AUDIT_LOG_FILE, list_state_paths
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import get_stat_signature

_HIDDEN_SUFFIX = ".aside"  # Replaces ".md", because mdformat finds Markdown files even inside .git.


def read_record_stamps(repo: Repo) -> dict[str, str | None]:
    """Map each record file to a stamp that changes if a formatter rewrites it."""
    return {path: get_stat_signature(repo.root / path) for path in (*list_state_paths(repo.root), AUDIT_LOG_FILE)}


def contains_record_path(output: str) -> bool:
    """Return whether a check's `output` names a record file, even across a line break."""
    unwrapped_output = "".join(output.split())
    return "loop-state-" in unwrapped_output or AUDIT_LOG_FILE in unwrapped_output


@contextmanager
def hide_record_files(repo: Repo) -> Iterator[None]:
    """Move the record files under the git directory while the block runs."""
    archived_files = (repo.root / ARCHIVE_DIRECTORY).glob("*/loop-state-*.md")
    files = [*archived_files, *(repo.root / path for path in read_record_stamps(repo))]
    try:
        for file in filter(Path.is_file, files):
            _move_file(file, _get_hidden_directory(repo) / file.relative_to(repo.root).with_suffix(_HIDDEN_SUFFIX))
        yield
    finally:
        restore_record_files(repo)


def restore_record_files(repo: Repo) -> None:
    """Move the hidden record files back, including any that a killed runner left hidden."""
    hidden_directory = _get_hidden_directory(repo)
    for file in list(hidden_directory.rglob(f"*{_HIDDEN_SUFFIX}")):
        original = repo.root / file.relative_to(hidden_directory).with_suffix(".md")
        if original.exists():
            file.unlink()
        else:
            _move_file(file, original)


def _move_file(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, destination)


def _get_hidden_directory(repo: Repo) -> Path:
    return repo.private_directory / "aside"
