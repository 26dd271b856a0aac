"""File I/O: reading text in any common encoding, and writing atomically."""

import codecs
import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

from orchestrator.system.errors import OrchestratorError

# A byte that is invalid in the detected encoding is decoded as Windows-1252, which older editors write.
codecs.register_error("windows-1252", lambda error: _decode_as_windows_1252(cast(UnicodeDecodeError, error)))


def _decode_as_windows_1252(error: UnicodeDecodeError) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", errors="replace"), error.end


def decode_text(data: bytes) -> str:
    """Decode `data` in its detected encoding, with `\\n` line endings and no byte-order mark."""
    text = data.decode(json.detect_encoding(data), errors="windows-1252")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path) -> bytes | None:
    """Return the content of `path`, or None if it is not a regular file."""
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError as error:
        raise OrchestratorError(f"cannot read {path}: {error.strerror}.", "check its permissions.") from error


def read_text(path: Path) -> str | None:
    """Return the decoded content of `path`, or None if it is not a regular file."""
    data = read_bytes(path)
    return None if data is None else decode_text(data)


def write_atomic(path: Path, content: str | bytes, *, temporary_directory: Path | None = None) -> None:
    """Replace `path` with `content` atomically, and preserve its permissions.

    The temporary file is created in `temporary_directory` if that is on the same device, so that a kill leaves no stray
    file next to `path`.
    """
    data = content.encode(errors="replace") if isinstance(content, str) else content
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if temporary_directory is None or temporary_directory.stat().st_dev != path.parent.stat().st_dev:
            temporary_directory = path.parent
        temporary_file = temporary_directory / f".{path.name}.{os.getpid()}.draft"
        try:
            _write_temporary_file(temporary_file, data, target=path)
            temporary_file.replace(path)
        except OSError:
            temporary_file.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise OrchestratorError(
            f"cannot write {path}: {error.strerror}.",
            "free some disk space or fix the path, then run the same command again.",
        ) from error


def _write_temporary_file(temporary_file: Path, data: bytes, *, target: Path) -> None:
    """Write `data` with the owner and mode of `target`. It is never more readable than `target`, even briefly."""
    if target.is_symlink() or not target.is_file():
        temporary_file.write_bytes(data)
        return
    target_stat = target.stat()
    with os.fdopen(os.open(temporary_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        with suppress(OSError):  # Only root can change a file's owner.
            os.fchown(file.fileno(), -1, target_stat.st_gid)
            os.fchown(file.fileno(), target_stat.st_uid, -1)
        with suppress(OSError):  # Some file systems have no modes.
            os.fchmod(file.fileno(), stat.S_IMODE(target_stat.st_mode))
        file.write(data)


def is_real_directory(path: Path) -> bool:
    """Return whether `path` is a directory and not a symlink."""
    return path.is_dir() and not path.is_symlink()


def walk_files(root: Path, path: str) -> Iterator[str]:
    """Yield `path` if it is a file, or every file under it. Paths are relative to `root`, and a symlink is a file."""
    if is_real_directory(root / path):
        for child in (root / path).iterdir():
            yield from walk_files(root, f"{path}/{child.name}")
    elif os.path.lexists(root / path):
        yield path


def remove_empty_parents(root: Path, path: str) -> None:
    """Remove the empty parent directories of `path` under `root`, except the current working directory."""
    with suppress(OSError):
        for directory in Path(path).parents[:-1]:
            if root / directory != Path.cwd():
                (root / directory).rmdir()


def remove_tree(directory: Path) -> None:
    """Delete `directory` recursively, including read-only directories such as Go's module cache. Ignore failures."""
    import shutil  # Imported lazily, to keep the hooks' start-up fast.

    shutil.rmtree(directory, ignore_errors=True)
    for parent, children, _ in os.walk(directory):
        for subdirectory in (Path(parent), *(Path(parent, name) for name in children)):
            with suppress(OSError):
                if is_real_directory(subdirectory):
                    subdirectory.chmod(0o700)
    shutil.rmtree(directory, ignore_errors=True)
