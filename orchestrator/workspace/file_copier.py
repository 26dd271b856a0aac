"""Copy files that git does not hold into another checkout, so that no copy leads back to the original."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.system.relocation import Relocation
from orchestrator.workspace.inventory import list_copyable_files

# `cp` clones the files where the file system supports that, and is many times faster than `shutil` where it does not.
_COPY_COMMAND = ("/bin/cp", "-cpR") if sys.platform == "darwin" else ("cp", "-a", "--reflink=auto")
# Matches the files of a Python environment that contain the absolute path of the environment or the project.
_PATH_DEPENDENT_FILE = re.compile(r"/bin/[^/]+$|\.pth$|\.egg-link$|/__editable__[^/]*\.py$|/direct_url\.json$")


@dataclass(frozen=True)
class FileCopier:
    """Copies from the checkout `source_root` to the checkout `relocation.root`. Nothing is overwritten."""

    source_root: Path
    relocation: Relocation
    copied_directories: tuple[tuple[Path, Path], ...] = ()  # The source and the copy of each external directory.

    def copy_files(self, paths: Iterable[str]) -> None:
        """Copy `paths`. A symlink that leaves the project is replaced by a copy of its target, if that is not huge."""
        for path in paths:
            source, destination = self.source_root / path, self.relocation.root / path
            if os.path.lexists(destination):
                continue
            with suppress(FileNotFoundError, FileExistsError, NotADirectoryError, PermissionError):
                destination.parent.mkdir(parents=True, exist_ok=True)
                if source.is_symlink():
                    self._copy_link(source, destination)
                else:
                    shutil.copy2(source, destination)

    def copy_dependency_directories(self, directories: Iterable[str]) -> None:
        """Copy `directories`, and point their symlinks, scripts and editable installs at the new checkout."""
        copies = []
        for directory in directories:
            source, destination = _resolve_path(self.source_root / directory), self.relocation.root / directory
            if source.is_dir() and not os.path.lexists(destination):
                _copy_directory(source, destination)
                copies.append((source, destination))
        # Paths are rewritten only if their target exists, so every directory is copied first.
        for source, destination in copies:
            self._relocate_directory(source, destination)

    def copy_build_configuration(self, paths: Collection[str]) -> None:
        """Copy `paths`, and point every path in their text at the new checkout, so that the build happens there."""
        self.copy_files(paths)
        origins = b"|".join(re.escape(os.fsencode(origin)) for origin in self.relocation.origins)
        origin_pattern = re.compile(rb"(?:%s)(?![\w.-])" % origins)
        for file in (self.relocation.root / path for path in paths):
            if file.is_symlink() or not file.is_file():
                continue
            status, content = file.stat(), file.read_bytes()
            if b"\0" not in content and origin_pattern.search(content):
                file.unlink()  # It may be read-only.
                file.write_bytes(os.fsencode(self.relocation.root).join(origin_pattern.split(content)))
                file.chmod(status.st_mode)
                os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))  # It must stay older than the source.

    def redirect_tracked_link(self, link: Path) -> None:
        """If `link`, in the new checkout, has an absolute target in an original checkout, point it at the new one."""
        if link.is_symlink() and link.readlink().is_absolute():
            target = _resolve_path(link)
            if (relocated_target := self._map_to_checkout(target)) != target:
                link.unlink()
                link.symlink_to(relocated_target)

    def _copy_link(self, link: Path, destination: Path) -> None:
        target = _resolve_path(link)
        relocated_target = self._relocate_target(target)
        if relocated_target != target:
            destination.symlink_to(relocated_target)
        elif not os.access(target, os.F_OK):  # A write through a dangling link would create the user's file.
            if (relocated_target := self._map_to_checkout(target)) != target:
                destination.symlink_to(relocated_target)
        elif target.is_file():
            shutil.copy2(target, destination)
        elif target.is_dir() and list_copyable_files(target) is not None:
            _copy_directory(target, destination)
            # The links in the copy may lead to the original directory too.
            copier = replace(self, copied_directories=(*self.copied_directories, (target, destination)))
            for entry in _scan_entries(destination):
                if entry.is_symlink():
                    Path(entry.path).unlink()
                    copier._copy_link(target / Path(entry.path).relative_to(destination), Path(entry.path))
        else:
            destination.symlink_to(target)

    def _relocate_directory(self, source: Path, destination: Path) -> None:
        has_python_scripts = destination.name != "node_modules"
        for entry in _scan_entries(destination):
            if entry.is_symlink():
                self._relocate_link(Path(entry.path), source, destination)
            elif has_python_scripts and _PATH_DEPENDENT_FILE.search(entry.path) and entry.is_file():
                self._rewrite_absolute_paths(Path(entry.path))

    def _relocate_link(self, link: Path, source: Path, destination: Path) -> None:
        """Redirect `link`, in the copy `destination` of `source`, unless it is relative and stays in that copy."""
        link_text = link.readlink()
        if not link_text.is_absolute() and Path(os.path.normpath(link.parent / link_text)).is_relative_to(destination):
            return
        target = self._relocate_target(_resolve_path(source / link.relative_to(destination)))
        with suppress(PermissionError):
            link.unlink()
            link.symlink_to(target)

    def _relocate_target(self, target: Path) -> Path:
        """Return `target` moved into the new checkout if it is in the project, as after `npm link`."""
        for origin in self.relocation.origins:
            if target.is_relative_to(origin) and os.path.lexists(self.source_root / target.relative_to(origin)):
                return self.relocation.root / target.relative_to(origin)
        for source, copy in self.copied_directories:
            if target.is_relative_to(source):
                return copy / target.relative_to(source)
        return target

    def _map_to_checkout(self, target: Path) -> Path:
        """Return `target` moved into the new checkout if it is in an original checkout, even if it does not exist."""
        for origin in self.relocation.origins:
            if target.is_relative_to(origin):
                return self.relocation.root / target.relative_to(origin)
        return target

    def _rewrite_absolute_paths(self, file: Path) -> None:
        """Point `file` at the new checkout. Otherwise its scripts would run and modify the user's environment."""
        with suppress(UnicodeDecodeError, FileNotFoundError, PermissionError):
            text = file.read_text(encoding="utf-8")
            relocated_text = self.relocation.translate_paths(text)
            if relocated_text != text:
                file.write_text(relocated_text, encoding="utf-8")


def _copy_directory(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    # An unreadable file is skipped, as it is by a check that runs as the same user.
    subprocess.run([*_COPY_COMMAND, source, destination], stdin=subprocess.DEVNULL, capture_output=True, check=False)


def _resolve_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Unlike `Path.resolve`, this does not raise on a symlink cycle.


def _scan_entries(directory: Path) -> Iterator[os.DirEntry[str]]:
    """Yield every entry under `directory` that is not itself a directory, without following symlinks."""
    pending_directories = [str(directory)]
    while pending_directories:
        with suppress(OSError), os.scandir(pending_directories.pop()) as scanner:
            for entry in list(scanner):
                if entry.is_dir(follow_symlinks=False):
                    pending_directories.append(entry.path)
                else:
                    yield entry
