"""The baseline version of each file, and the comparison of a repository's files with it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from orchestrator.checks.change import Change
from orchestrator.ratchet import approvals
from orchestrator.ratchet.engine import RatchetPolicy, find_weakenings, is_append_only, is_plan
from orchestrator.ratchet.model import Weakening
from orchestrator.state.guard_settings import GuardSettings
from orchestrator.state.layout import get_state_path
from orchestrator.system.cancellation_points import poll_cancellation
from orchestrator.system.git.repo import Repo

FileReader = Callable[[str], bytes | None]


class Baseline:
    """A commit, with overrides for the paths that were dirty at that commit or were approved after it."""

    def __init__(self, repo: Repo, commit: str | None, end_rev: str | None = "HEAD") -> None:
        """Start from `commit`, and apply the approvals consumed up to `end_rev` unless that is None."""
        self._repo = repo
        self.commit = commit
        self.overrides: dict[str, str] = {}  # For each overridden path, the commit that has its baseline version.
        self._user_changes: dict[str, str] = {}
        self.approved_paths: set[str] = set()
        if commit and end_rev:
            for approval, consuming_commit in approvals.find_consuming_commits(repo, commit, end_rev).items():
                self.accept_path(approval.path, consuming_commit)

    @classmethod
    def from_loop(cls, repo: Repo, settings: GuardSettings, since: str | None = None) -> "Baseline":
        """Build a loop's baseline at its arming commit, or at the later commit `since`.

        The arming commit is looked up as the one that added the state file, not by its id, so it survives a rebase.
        """
        arming_commit = repo.git.try_run(
            "log", "-1", "--format=%H", "--diff-filter=A", "--no-renames", "--", get_state_path(settings.id)
        )
        base_commit = repo.git.resolve_object(settings.merge_base) if settings.merge_base else None
        baseline = cls(repo, since or base_commit or arming_commit or repo.get_head())
        stash_commit = repo.git.resolve_object(settings.user_changes_commit) if settings.user_changes_commit else None
        if not stash_commit:
            # A clone does not have the user's uncommitted tests, so their absence is not a weakening.
            baseline.approved_paths |= set(settings.user_guarded_paths)
            return baseline
        # In a repository with no commits, the only parent is the index.
        parent = repo.git.resolve_object(f"{stash_commit}^1") if repo.git.resolve_object(f"{stash_commit}^2") else None
        dirty_paths = set(repo.list_changed_paths(parent, stash_commit))
        if since:
            dirty_paths -= set(repo.list_changed_paths(arming_commit or None, since))
        baseline._user_changes = dict.fromkeys(dirty_paths, stash_commit)
        baseline.overrides = baseline._user_changes | baseline.overrides
        return baseline

    def copy_without_approvals(self) -> "Baseline":
        """Return this baseline as it was before any approval."""
        original = Baseline(self._repo, self.commit, end_rev=None)
        original.overrides = self._user_changes
        return original

    def accept_path(self, path: str, commit: str) -> None:
        """Make the version of `path` at `commit` its approved baseline."""
        self.overrides[path] = commit
        self.approved_paths.add(path)

    def get_revision(self, path: str) -> str | None:
        """Return the commit that has the baseline version of `path`."""
        return self.overrides.get(path, self.commit)

    def read_file(self, path: str) -> bytes | None:
        return self._repo.read_committed_file(self.get_revision(path), path)

    def get_changed_paths(self, end_rev: str | None = "HEAD") -> set[str]:
        """Return the paths that can differ from the baseline at `end_rev`. Dirty paths are not included."""
        end_commit = self._repo.git.resolve_object(end_rev) if end_rev else None
        return {*self.overrides, *self._repo.list_changed_paths(self.commit, end_commit)}


class BaselineComparator(NamedTuple):
    """Compares tests with the `armed` baseline, and criteria and records with the last `accepted` one."""

    armed: Baseline
    accepted: Baseline
    policy: RatchetPolicy

    def select_baseline(self, path: str) -> Baseline:
        return self.accepted if is_plan(path) or is_append_only(path) else self.armed

    def read_changes(self, paths: Iterable[str], read_file: FileReader) -> list[Change]:
        """Pair the baseline version of each relevant file in `paths` with the version that `read_file` returns."""
        file_changes = []
        for path in sorted(filter(self.policy.is_relevant, paths)):
            poll_cancellation()
            file_changes.append(Change(path, self.select_baseline(path).read_file(path), read_file(path)))
        return file_changes

    def find_weakenings(self, paths: Iterable[str], read_file: FileReader) -> list[Weakening]:
        """Find the weakenings in the versions of `paths` that `read_file` returns."""
        paths = set(paths)
        if not any(map(self.policy.is_guarded, paths)):
            return []
        return find_weakenings(self.read_changes(paths, read_file), self.policy)


def build_ratchet_policy(settings: GuardSettings) -> RatchetPolicy:
    """Build the ratchet policy from a loop's guard `settings`."""
    return RatchetPolicy(settings.allow_edit, settings.protect, settings.conflicts)
