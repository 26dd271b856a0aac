"""Choose the backups that a checkout needs, and apply them together."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Protocol

from orchestrator.system.git.worktree import WorkTree
from orchestrator.workspace.backup.files import FileBackup, OriginFiles
from orchestrator.workspace.backup.git_settings import GitSettingsBackup
from orchestrator.workspace.backup.refs import RefBackup


class _Backup(Protocol):
    def protect_files(self) -> AbstractContextManager[list[str]]: ...

    def restore_files(self, *, after_turn: bool) -> list[str]: ...


class WorkspaceBackup:
    """The backups of the checkout `tree`, which exist while the runner of `loop_id` is running.

    An isolated checkout holds nothing of the user's, so it only gets its deleted inputs back.
    """

    def __init__(self, tree: WorkTree, loop_id: str) -> None:
        self._file_backup = FileBackup(tree, loop_id)
        self._backups: list[_Backup] = [OriginFiles(tree)]
        if not tree.repo.is_isolated:
            rejected_directory = tree.repo.get_log_directory(loop_id) / "git-settings"
            git_settings = GitSettingsBackup(tree.repo, rejected_directory)
            self._backups = [git_settings, RefBackup(tree.repo, loop_id), self._file_backup]

    @contextmanager
    def protect_files(self) -> Iterator[list[str]]:
        """Keep the backups while the block runs. Yield notices of what is too large, or changed after a kill."""
        with ExitStack() as stack:
            yield [notice for backup in self._backups for notice in stack.enter_context(backup.protect_files())]

    def restore_files(self, *, after_turn: bool) -> list[str]:
        """Repair the damage of the last turn or check. Return notices of what was restored, preserved or lost."""
        return [notice for backup in self._backups for notice in backup.restore_files(after_turn=after_turn)]

    def recover_files(self, kill_time: float | None) -> list[str]:
        """Repair what was damaged before a runner was killed at `kill_time`, and return notices."""
        return self._file_backup.recover_files(kill_time)
