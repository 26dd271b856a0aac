"""After a turn or a check, revert what the agent may not do: rewrite history, edit managed files, or weaken tests."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import yaml

from orchestrator.loop.protocols import GuardResult
from orchestrator.loop.ratchet_guard import RatchetGuard
from orchestrator.ratchet.approvals import Approval
from orchestrator.ratchet.baseline import Baseline
from orchestrator.state import formatting
from orchestrator.state.layout import is_managed_path
from orchestrator.store.events import Listener
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import Snapshot
from orchestrator.workspace.workspace import Workspace


class Guard:
    """Reviews changes against `baseline`. Unless it `can_classify_edits` by running, it reverts every test edit."""

    def __init__(self, workspace: Workspace, baseline: Baseline, emit: Listener, *, can_classify_edits: bool) -> None:
        self.baseline = baseline
        self.ratchet = RatchetGuard(workspace, baseline, emit, can_classify_edits=can_classify_edits)
        self._workspace = workspace
        self._repo = workspace.repo

    def review_turn(self, checkpoint: Snapshot) -> GuardResult:
        """Review what the agent changed since `checkpoint`."""
        notices = self._workspace.backup.restore_files(after_turn=True)
        changed_paths = frozenset(self._workspace.detect_changes(checkpoint))
        result = GuardResult(checkpoint, changed_paths, notices=tuple(notices))
        if violation := self._find_history_violation(checkpoint):
            return self._rollback_turn(result, checkpoint, violation)
        result = self._restore_managed_files(result, checkpoint, changed_paths)
        result = self.ratchet.review_turn(result, self._select_remaining_work(result, changed_paths))
        return self._undo_leaking_commits(result, checkpoint)

    def review_check(self, turn_result: GuardResult, before_check: Snapshot) -> GuardResult:
        """Extend `turn_result` with what changed since `before_check`. A check runs code that the agent wrote."""
        checkpoint = turn_result.checkpoint
        assert checkpoint is not None
        notices = self._workspace.backup.restore_files(after_turn=False)
        result = replace(turn_result, notices=(*turn_result.notices, *notices))
        changed_paths = frozenset(self._workspace.detect_changes(before_check))
        if violation := self._find_history_violation(checkpoint):
            result = self._rollback_turn(result, checkpoint, violation)
        else:
            result = self._restore_managed_files(result, checkpoint, changed_paths)
            result = self.ratchet.review_check(result, self._select_remaining_work(result, changed_paths))
        return replace(result, is_observation_stale=result.reverted_weakenings != turn_result.reverted_weakenings)

    def accept_approvals(self, approvals: Iterable[Approval]) -> None:
        """Make the committed version of each approved path the baseline for later turns."""
        for approval in approvals:
            self.baseline.accept_path(approval.path, self._workspace.current.head or "")

    def _select_remaining_work(self, result: GuardResult, paths: frozenset[str]) -> set[str]:
        return self._workspace.inventory.select_work(paths - result.restored_paths)

    def _find_history_violation(self, checkpoint: Snapshot) -> str | None:
        current = self._workspace.current
        if operation := self._repo.get_operation_in_progress():
            return f"the agent left a git {operation} unfinished"
        if current.branch != checkpoint.branch:
            destination = f"the branch {current.branch}" if current.branch else "a detached HEAD"
            return f"the agent switched to {destination}"
        if checkpoint.head and not (current.head and self._repo.is_ancestor(checkpoint.head, current.head)):
            return "the agent rewrote history"
        return None

    def _rollback_turn(self, result: GuardResult, checkpoint: Snapshot, violation: str) -> GuardResult:
        backup_refs = self._workspace.rollback_to(checkpoint, "tamper")
        result = replace(
            result,
            changed_paths=frozenset(),
            tampering=(*result.tampering, violation),
            backup_refs=(*result.backup_refs, *backup_refs),
        )
        return self.ratchet.add_test_edits(result)

    def _restore_managed_files(self, result: GuardResult, checkpoint: Snapshot, paths: frozenset[str]) -> GuardResult:
        state_file = self._workspace.state_file
        suspect_paths = paths if state_file.is_intact() else {*paths, state_file.path}
        tampered_paths, restored_paths = classify_managed_changes(self._repo, suspect_paths, checkpoint.rev)
        if restored_paths:
            self._workspace.restore_paths(restored_paths, checkpoint)
        if tampered_paths:
            # The agent may have moved other documents together with a managed file.
            deleted_paths = {
                path for path in paths if path.startswith("plan/") and not (self._repo.root / path).exists()
            }
            backup_ref = self._workspace.revert_paths(tampered_paths | deleted_paths, "tamper", checkpoint)
            restored_paths |= tampered_paths | deleted_paths
            tampering = (*result.tampering, *describe_tampering(tampered_paths))
            result = replace(result, tampering=tampering, backup_refs=(*result.backup_refs, backup_ref))
        return replace(
            result,
            changed_paths=result.changed_paths - restored_paths,
            restored_paths=result.restored_paths | restored_paths,
        )

    def _undo_leaking_commits(self, result: GuardResult, checkpoint: Snapshot) -> GuardResult:
        """If the agent committed secrets or dependencies, undo its commits. The iteration's commit takes the work."""
        workspace = self._workspace
        base_commit = checkpoint.head
        if not base_commit or workspace.current.head == base_commit:
            return result
        paths = set(self._repo.git.list_paths("log", "--format=", "--name-only", "--no-renames", f"{base_commit}.."))
        has_exclusions = bool(workspace.commit_filter.find_exclusions(paths, base_commit))
        if not has_exclusions and not workspace.inventory.find_dependencies(paths, base_commit):
            return result
        backup_ref = workspace.undo_commits(checkpoint)
        notice = f"The agent's commits contained files that must stay out of history. They are at {backup_ref}."
        return replace(result, backup_refs=(*result.backup_refs, backup_ref), notices=(*result.notices, notice))


class ManagedChanges(NamedTuple):
    """The changes to the files that the orchestrator manages. A YAML or JSON file with the same data is in neither."""

    tampered_paths: set[str]
    reformatted_paths: set[str]  # Markdown that a repository-wide formatter rewrote. It is restored with no penalty.


def classify_managed_changes(repo: Repo, changed_paths: Iterable[str], commit: str | None) -> ManagedChanges:
    """Compare each managed file among `changed_paths` with its version in `commit`."""
    changes = ManagedChanges(set(), set())
    for path in filter(is_managed_path, changed_paths):
        old_content, new_content = repo.read_committed_file(commit, path), repo.read_disk_file(path)
        if old_content is None or new_content is None:
            changes.tampered_paths.add(path)
        elif path.endswith(".md") and formatting.is_equivalent_markdown(
            decode_text(old_content), decode_text(new_content)
        ):
            changes.reformatted_paths.add(path)
        elif not (
            path.endswith((".yml", ".json")) and _has_same_data(decode_text(old_content), decode_text(new_content))
        ):
            changes.tampered_paths.add(path)
    return changes


def describe_tampering(paths: Iterable[str]) -> tuple[str, ...]:
    """Return the lines to record for the first few tampered `paths`."""
    return tuple(f"the agent changed {path}" for path in sorted(paths)[:10])


def _has_same_data(old_text: str, new_text: str) -> bool:
    try:
        return bool(yaml.safe_load(old_text) == yaml.safe_load(new_text))
    except (yaml.YAMLError, ValueError, RecursionError):
        return False
