"""Take snapshots of a loop's checkout, back it up, and revert changes to it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from orchestrator.store.agent_repository import rebuild_agent_repository
from orchestrator.store.state_file import StateFile
from orchestrator.system import globs
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import Snapshot
from orchestrator.system.git.worktree import WorkTree
from orchestrator.system.secrets import SecretMasker
from orchestrator.workspace.backup.backup import WorkspaceBackup
from orchestrator.workspace.clean_inputs import select_clean_inputs
from orchestrator.workspace.commit_filter import CommitFilter
from orchestrator.workspace.inventory import FileInventory, UntrackedFiles

# Takes a path, and returns the commit that has the content to restore. None restores it as absent.
RevisionGetter = Callable[[str], str | None]


@dataclass(frozen=True)
class Workspace:
    """The checkout in which a loop's agent edits files."""

    tree: WorkTree
    state_file: StateFile
    inventory: FileInventory
    commit_filter: CommitFilter
    backup: WorkspaceBackup

    @classmethod
    def create(cls, tree: WorkTree, state_file: StateFile, secrets: SecretMasker) -> Self:
        """Load the workspace of the loop that `state_file` belongs to."""

        def is_commit_allowed(path: str) -> bool:
            return state_file.exists and globs.matches_any(path, state_file.state.definition.allow_commit)

        inventory = FileInventory(tree.repo, state_file.loop_id, is_commit_allowed)
        if not state_file.exists:
            inventory.record_unstorable_files(tree.current)
        if inventory.unstorable_paths:
            tree.ignored_paths = inventory.unstorable_paths
            tree.take_snapshot()
        commit_filter = CommitFilter(tree.repo, inventory, secrets)
        return cls(tree, state_file, inventory, commit_filter, WorkspaceBackup(tree, state_file.loop_id))

    def replace_secrets(self, secrets: SecretMasker) -> Self:
        """Return a workspace on the same checkout that keeps the values of `secrets` out of commits."""
        return replace(self, commit_filter=replace(self.commit_filter, secrets=secrets))

    @property
    def repo(self) -> Repo:
        return self.tree.repo

    @property
    def current(self) -> Snapshot:
        """The most recent snapshot."""
        return self.tree.current

    def take_snapshot(self) -> Snapshot:
        """Run `git status`, and make the result `current`."""
        return self.tree.take_snapshot()

    def detect_changes(self, checkpoint: Snapshot) -> set[str]:
        """Take a snapshot, and return the paths whose content changed since `checkpoint`."""
        self.take_snapshot()
        return self.tree.list_changes_since(checkpoint)

    def select_committable(self, changed_paths: Iterable[str]) -> set[str]:
        """Return the uncommitted work among `changed_paths` that may be committed."""
        return self.commit_filter.select_committable(self.current, changed_paths)

    def list_untracked_files(self, tree: str, *, only_ignored: bool = False) -> UntrackedFiles:
        """Group by origin the files of this checkout that the git `tree` lacks."""
        return self.inventory.list_untracked_files(self.current, tree, only_ignored=only_ignored)

    def list_clean_inputs(
        self, base_tree: str, head_tree: str, commands: Sequence[str], *, only_ignored: bool = False
    ) -> UntrackedFiles:
        """Return the untracked files for a run of the check `commands` on a change from `base_tree` to `head_tree`."""
        untracked_files = self.list_untracked_files(head_tree, only_ignored=only_ignored)
        return select_clean_inputs(self.repo, untracked_files, base_tree, head_tree, commands)

    def create_checkpoint(self, iteration: int) -> Snapshot:
        """Return the snapshot to compare the turn of `iteration` with, after backing up its uncommitted files."""
        rebuild_agent_repository(self.repo)
        dirty_paths = self.current.dirty.keys() - self.inventory.excluded_paths
        # A file that appeared during a check could also be the user's, so only recognized caches get no backup.
        if self.inventory.exclude_generated(dirty_paths) or self.inventory.select_check_outputs(dirty_paths):
            self.create_backup(f"before-{iteration}")
        return self.current

    def create_backup(self, label: str, extra_paths: Collection[str] = ()) -> str:
        """Store the `current` snapshot under a ref named after `label`, and return the ref.

        Ignored files, dependencies and new excluded files are stored only if they are in `extra_paths`.
        """
        untracked_paths = {path for path, entry in self.current.dirty.items() if not entry.staged}
        skipped_paths = {
            *self.inventory.find_dependencies(untracked_paths),
            *(self.inventory.excluded_paths & untracked_paths),
        }
        name = f"{self.state_file.loop_id}/{label}"
        return self.tree.create_backup(name, extra_paths, exclude=skipped_paths.difference(extra_paths))

    def revert_paths(
        self, paths: Collection[str], label: str, target: Snapshot, get_revision: RevisionGetter | None = None
    ) -> str:
        """Back up `paths` under `label`, restore them as in `restore_paths`, and return the backup's ref."""
        backup_ref = self.create_backup(label, paths)
        self.restore_paths(paths, target, get_revision)
        return backup_ref

    def restore_paths(
        self, paths: Collection[str], target: Snapshot, get_revision: RevisionGetter | None = None
    ) -> None:
        """Restore `paths` on disk and in the index to their state in `target`, with no backup.

        With `get_revision`, each file's content comes from the commit that it returns instead.
        """
        paths_by_revision = defaultdict(list)
        for path in paths:
            revision = get_revision(path) if get_revision else target.rev
            paths_by_revision[revision].append(path)
        for revision, revision_paths in paths_by_revision.items():
            self.tree.restore_paths(revision, revision_paths)
        self.tree.restore_index_entries(target, paths)
        self.state_file.restore()
        self.take_snapshot()

    def rollback_to(self, target: Snapshot, label: str) -> list[str]:
        """Restore the files, the index and the branch to `target`. Return refs that keep what was discarded."""
        changed_paths = {path for path in self.tree.list_changes_since(target) if not target.is_ignored(path)}
        # The backup of `target` has no copy of dependencies or excluded files.
        changed_paths -= self.inventory.find_dependencies(changed_paths).keys() | self.inventory.excluded_paths
        backup_ref = self.create_backup(label)
        branch_refs = self._reset_history(target, f"{backup_ref}-branch")
        self.tree.restore_index_entries(target, target.dirty.keys() - changed_paths)
        self.restore_paths(changed_paths, target)
        return [backup_ref, *branch_refs]

    def undo_commits(self, checkpoint: Snapshot) -> str:
        """Remove the commits made since `checkpoint` from the branch, keeping their files. Return a ref to them."""
        assert checkpoint.head is not None
        committed_paths = self.repo.list_changed_paths(checkpoint.head, self.current.head)
        backup_ref = self.create_backup("uncommitted")
        self.repo.git("update-ref", "HEAD", checkpoint.head)
        self.tree.restore_index_entries(checkpoint, committed_paths)
        self.take_snapshot()
        return backup_ref

    def _reset_history(self, target: Snapshot, branch_backup_ref: str) -> list[str]:
        """Move HEAD and its branch to `target`, and return the refs that were created.

        `branch_backup_ref` is created only if the branch has commits that no other backup reaches.
        """
        git = self.repo.git
        created_refs = []
        if operation := self.repo.get_operation_in_progress():
            git(operation, "--quit")
        if target.branch and target.head:
            branch_ref = f"refs/heads/{target.branch}"
            branch_commit = git.resolve_object(branch_ref)
            if branch_commit and branch_commit not in (target.head, self.current.head):
                git("update-ref", branch_backup_ref, branch_commit)
                created_refs.append(branch_backup_ref)
            git("update-ref", branch_ref, target.head)
            git("symbolic-ref", "HEAD", branch_ref)
        elif target.head:
            git("update-ref", "--no-deref", "HEAD", target.head)
        git("reset", "--quiet", "--mixed")
        return created_refs
