"""Revert an agent's changes to the git config and hooks of the user's repository."""

import fcntl
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.state.records import format_paths
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import compute_file_digest, get_stat_signature

_GIT_SETTINGS_FILES = ("config", "info/attributes", "info/exclude")
# Ordinary git commands write these keys, including commands that the user runs while the loop is running.
_HARMLESS_KEY_PREFIXES = ("branch.", "submodule.", "lfs.", "gui.", "extensions.", "core.repositoryformatversion")


class GitSettingsBackup:
    """A copy of git's config and hooks, which no commit holds and which run commands after the loop has ended.

    All loops in a repository share one copy, or one loop would treat another's restore as a change.
    Reverted versions are moved to `rejected_directory`.
    """

    def __init__(self, repo: Repo, rejected_directory: Path) -> None:
        self._repo = repo
        self._git_directory = repo.common_dir
        self._backup_directory = repo.common_dir / "orchestrator" / "git-settings"
        self._rejected_directory = rejected_directory
        self._stamps: dict[str, str | None] = {}

    @contextmanager
    def protect_files(self) -> Iterator[list[str]]:
        self._backup_directory.parent.mkdir(exist_ok=True)
        # Each runner holds a shared lock on this file. The first creates the backup, and the last deletes it.
        with self._backup_directory.with_suffix(".users").open("a") as users_file:
            with self._lock_backup():
                notices = self._create_backup() if _try_exclusive_lock(users_file.fileno()) else []
                fcntl.flock(users_file, fcntl.LOCK_SH)
            try:
                yield notices
            finally:
                with self._lock_backup():
                    if _try_exclusive_lock(users_file.fileno()):
                        self._delete_backup()

    def restore_files(self, *, after_turn: bool) -> list[str]:
        if self._stamps == self._read_stamps() or not self._backup_directory.is_dir():
            return []
        with self._lock_backup():
            reverted_names = [name for path in self._list_changed_files() for name in self._restore_file(path)]
            self._stamps = self._read_stamps()
        if not reverted_names:
            return []
        location = os.path.relpath(self._rejected_directory, self._git_directory.parent)
        return [
            f"Reverted changes to git's config and hooks: {format_paths(reverted_names)}. They are kept in {location}."
        ]

    def _create_backup(self) -> list[str]:
        """Replace any backup that a killed runner left. Changes since then may be the user's, so they stay."""
        changed_paths = self._list_changed_files() if self._backup_directory.is_dir() else []
        changed_names = [name for path in changed_paths for name in self._list_differences(path)]
        self._delete_backup()
        for path in self._list_live_files():
            _copy_file(self._git_directory / path, self._staging_directory / path)
        self._staging_directory.rename(self._backup_directory)
        if not changed_names:
            return []
        return [f"Git settings changed since a kill, and were not reverted: {format_paths(changed_names)}."]

    @property
    def _staging_directory(self) -> Path:
        return self._backup_directory.with_suffix(".draft")

    def _delete_backup(self) -> None:
        # The directory is renamed first, so that a kill cannot leave a partial backup.
        shutil.rmtree(self._staging_directory, ignore_errors=True)
        with suppress(FileNotFoundError):
            self._backup_directory.rename(self._staging_directory)
        shutil.rmtree(self._staging_directory, ignore_errors=True)

    def _list_changed_files(self) -> list[str]:
        paths = sorted({*self._list_live_files(), *_list_settings_files(self._backup_directory)})
        return [
            path
            for path in paths
            if compute_file_digest(self._git_directory / path) != compute_file_digest(self._backup_directory / path)
        ]

    def _list_differences(self, path: str) -> list[str]:
        """Return the changed keys if `path` is the config file, and otherwise the file's name."""
        if path != "config":
            return [f".git/{path}"]
        old_config = self._read_config(self._backup_directory)
        new_config = self._read_config(self._git_directory)
        changed_keys = [key for key in sorted({*old_config, *new_config}) if old_config[key] != new_config[key]]
        return [
            key
            for key in changed_keys
            if not key.startswith(_HARMLESS_KEY_PREFIXES) and (old_config[key] or not _is_remote_key(key))
        ]

    def _restore_file(self, path: str) -> list[str]:
        """Restore `path`, and return the differences that were reverted."""
        file = self._git_directory / path
        backup_file = self._backup_directory / path
        differences = self._list_differences(path)
        if differences and os.path.lexists(file):
            _copy_file(file, self._rejected_directory / path)
        if path == "config":
            self._restore_config_keys(differences)
            _copy_file(file, backup_file)
        elif os.path.lexists(backup_file):
            _copy_file(backup_file, file)
        else:
            file.unlink()
        return differences

    def _restore_config_keys(self, keys: list[str]) -> None:
        old_config = self._read_config(self._backup_directory)
        config_file = str(self._git_directory / "config")
        for key in keys:
            self._repo.git("config", "--file", config_file, "--unset-all", key, codes=(0, 5))
            for value in old_config[key]:
                self._repo.git("config", "--file", config_file, "--add", key, value)

    def _read_config(self, directory: Path) -> defaultdict[str, list[str]]:
        config = defaultdict(list)
        for entry in self._repo.git.list_paths("config", "--file", str(directory / "config"), "--list"):
            key, separator, value = entry.partition("\n")
            config[key].append(value if separator else "true")
        return config

    def _list_live_files(self) -> list[str]:
        """List the settings files, except hooks that a symlinked directory places in the checkout, which are work."""
        paths = _list_settings_files(self._git_directory)
        hooks_directory = (self._git_directory / "hooks").resolve()
        if hooks_directory.is_relative_to(self._repo.root) and not hooks_directory.is_relative_to(self._git_directory):
            return [path for path in paths if not path.startswith("hooks/")]
        return paths

    def _read_stamps(self) -> dict[str, str | None]:
        return {path: get_stat_signature(self._git_directory / path) for path in self._list_live_files()}

    @contextmanager
    def _lock_backup(self) -> Iterator[None]:
        with self._backup_directory.with_suffix(".turn").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def _is_remote_key(key: str) -> bool:
    """Return whether `git remote add` writes `key`."""
    return key.startswith("remote.") and key.endswith((".url", ".fetch"))


def _try_exclusive_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _list_settings_files(git_directory: Path) -> list[str]:
    paths = [path for path in _GIT_SETTINGS_FILES if (git_directory / path).exists()]
    with suppress(OSError), os.scandir(git_directory / "hooks") as hooks:
        paths += [f"hooks/{hook.name}" for hook in hooks if not (hook.name.endswith(".sample") or hook.is_dir())]
    return paths


def _copy_file(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.unlink(missing_ok=True)
    shutil.copy(source, destination, follow_symlinks=False)
