"""Recover from a killed runner: record its open iteration, and review the offline changes made since.

An offline change is one that no guard has seen. It may be the user's, so it is never reverted without their consent.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from orchestrator.loop.guard import classify_managed_changes, describe_tampering
from orchestrator.loop.protocols import GuardResult
from orchestrator.loop.stop_rules import apply_stop_rules
from orchestrator.ratchet import approvals
from orchestrator.ratchet.baseline import Baseline, BaselineComparator, build_ratchet_policy
from orchestrator.ratchet.model import Weakening, format_weakenings
from orchestrator.state import runlog
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.cost_estimation import fill_missing_usage
from orchestrator.state.layout import APPROVALS_FILE, AUDIT_LOG_FILE, is_managed_path
from orchestrator.state.model import LoopState
from orchestrator.state.records import CallRecord, Record, format_paths, truncate_paths
from orchestrator.store.events import Listener, Notice, RecordCommitted
from orchestrator.store.journal import Journal, JournalEntry
from orchestrator.system.errors import SuspendedError
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import Snapshot, get_change_time
from orchestrator.system.units import format_timestamp
from orchestrator.workspace.workspace import Workspace

# The user's decision on offline weakenings, from `resume --keep` or `resume --undo`.
OfflineChoice = Literal["keep", "undo"] | None
# Takes an agent's name, its role and a start time. Returns the usage that its call reported before the kill.
UsageReader = Callable[[str, str, float], ResourceUsage]


@dataclass(frozen=True)
class Recovery:
    """Reconstructs the record of an interrupted iteration from `journal` and the checkout."""

    workspace: Workspace
    journal: Journal
    emit: Listener
    read_reported_usage: UsageReader

    def recover_iteration(self) -> None:
        """Commit a record for the open iteration, if there is one, and clear the journal."""
        state = self.workspace.state_file.state
        if state.has_open_call:
            for notice in self.workspace.backup.recover_files(self.journal.get_kill_time()):
                self.emit(Notice(notice))
            self._commit_open_iteration(state)
        self.journal.clear()

    def _commit_open_iteration(self, state: LoopState) -> None:
        entry = self.journal.read_entry_for_branch(self.workspace.current.branch)
        if entry and entry.iteration != state.iteration:
            entry = None  # The runner was killed after charging this iteration and before starting it.
        call, usage = self._reconstruct_call(state, entry)
        if entry and entry.pre_review_snapshot:
            self._revert_reviewer_writes(entry.pre_review_snapshot)
            reported = (
                self.read_reported_usage(entry.reviewer, "reviewer", entry.start_time)
                if entry.reviewer
                else ResourceUsage()
            )
            usage += _charge_interrupted_call(state, reported)
        result = GuardResult()
        if entry:
            result = self._add_agent_work(self._revert_tampering(entry.initial_snapshot), state, entry.initial_snapshot)
        record = Record(
            "Paused" if call.outcome == "quota" and not result.tampering else "Iteration",
            format_timestamp(),
            state.iteration,
            call=call,
            usage=usage,
            changed_paths=truncate_paths(result.changed_paths),
            is_guarded=False,
            tampered=result.tampering,
            backup_refs=result.backup_refs,
            notices=tuple(result.notices),
        )
        for notice in record.notices:
            self.emit(Notice(notice))
        paths = result.changed_paths | result.restored_paths
        self.emit(
            RecordCommitted(self.workspace.state_file.commit_records(apply_stop_rules(state, record), paths=paths))
        )

    def _reconstruct_call(self, state: LoopState, entry: JournalEntry | None) -> tuple[CallRecord, ResourceUsage]:
        if entry and entry.call:
            return entry.call, entry.usage
        if entry and entry.is_waiting:
            return CallRecord("quota"), entry.aborted_usage
        agent = state.definition.agent
        reported_usage = self.read_reported_usage(agent, "", entry.start_time) if entry and agent else ResourceUsage()
        usage = _charge_interrupted_call(state, reported_usage)
        call = CallRecord("interrupted", is_usage_estimated=usage != reported_usage)
        if entry is None:
            return call, usage
        kill_time = self.journal.get_kill_time()
        seconds = max(0.0, kill_time - entry.start_time) if kill_time else 0.0
        return call, usage + ResourceUsage(seconds=seconds) + entry.aborted_usage

    def _revert_tampering(self, checkpoint: Snapshot) -> GuardResult:
        workspace = self.workspace
        changed_paths = workspace.detect_changes(checkpoint) - {workspace.state_file.path}
        edited_paths, reformatted_paths = classify_managed_changes(workspace.repo, changed_paths, checkpoint.rev)
        tampered_paths = {path for path in edited_paths if not self._is_changed_after_kill(path)}
        # An agent can outlive its runner, so an approval from this iteration is void whenever it was made.
        void_approval_paths = (edited_paths & {APPROVALS_FILE, AUDIT_LOG_FILE}) - tampered_paths
        reverted_paths = tampered_paths | void_approval_paths | reformatted_paths
        if not reverted_paths:
            return GuardResult()
        backup_ref = workspace.revert_paths(reverted_paths, "tamper", checkpoint)
        notice = "An approval made while the loop was not running is void. If it is yours, repeat it."
        return GuardResult(
            restored_paths=frozenset(workspace.current.filter_pending(reverted_paths) - checkpoint.dirty.keys()),
            tampering=describe_tampering(tampered_paths),
            backup_refs=(backup_ref,),
            notices=(notice,) if void_approval_paths else (),
        )

    def _add_agent_work(self, result: GuardResult, state: LoopState, checkpoint: Snapshot) -> GuardResult:
        """Attribute to the agent what changed between `checkpoint` and the kill. Later changes stay uncommitted."""
        workspace = self.workspace
        changed_paths = workspace.detect_changes(checkpoint)
        pending_paths = workspace.current.filter_pending(workspace.inventory.select_work(changed_paths))
        offline_paths = set(filter(self._is_changed_after_kill, pending_paths))
        if offline_paths:
            self.emit(
                Notice(f"Changed while the loop was not running, so left uncommitted: {format_paths(offline_paths)}.")
            )
        notices = tuple(workspace.commit_filter.describe_exclusions(workspace.current, changed_paths - offline_paths))
        # A weakening stays uncommitted until the user chooses to keep or undo it.
        _, weakenings = _find_offline_weakenings(workspace, state)
        weakened_paths = {weakening.path for weakening in _exclude_recorded_edits(weakenings, state)}
        work_paths = workspace.select_committable(pending_paths - offline_paths - weakened_paths) - offline_paths
        return replace(result, changed_paths=frozenset(work_paths), notices=result.notices + notices)

    def _revert_reviewer_writes(self, before_review: Snapshot) -> None:
        written_paths = {
            path
            for path in self.workspace.detect_changes(before_review)
            if not (is_managed_path(path) or before_review.is_ignored(path) or self._is_changed_after_kill(path))
        }
        if written_paths:
            backup_ref = self.workspace.revert_paths(written_paths, "read-only", before_review)
            self.emit(Notice(f"Reverted a reviewer's changes. They are saved at {backup_ref}."))

    def _is_changed_after_kill(self, path: str) -> bool:
        """Return True also if the time of the kill is unknown, since nothing can then be attributed to the agent."""
        kill_time = self.journal.get_kill_time()
        return kill_time is None or get_change_time(self.workspace.repo.root / path) > kill_time


def resolve_offline_changes(
    workspace: Workspace, state: LoopState, choice: OfflineChoice, emit: Listener
) -> GuardResult:
    """Approve or revert the offline weakenings according to `choice`. Raise Suspended if a choice is needed."""
    resume_command = f"orchestrator resume {state.definition.id}"
    test_baseline, weakenings = _find_offline_weakenings(workspace, state)
    unapproved, used_approvals = approvals.split_by_approval(workspace.repo, workspace.current.head, weakenings)
    unapproved = _exclude_recorded_edits(unapproved, state)
    paths = sorted({weakening.path for weakening in unapproved})
    result = GuardResult()
    if unapproved and choice is None:
        lines = "".join(f"\n  {line}" for line in format_weakenings(unapproved))
        raise SuspendedError(
            f"a guarded file was weakened while the loop was not running:{lines}",
            f"accept that with `{resume_command} --keep`, or restore it with `{resume_command} --undo`.",
        )
    if unapproved and choice == "keep":
        used_approvals += approvals.grant_approvals(workspace.repo, paths, f"kept with `{resume_command} --keep`")
        workspace.take_snapshot()
    elif unapproved:
        backup_ref = workspace.revert_paths(
            paths, "undone", workspace.current.to_clean_snapshot(), test_baseline.accepted.get_revision
        )
        emit(Notice(f"Restored {', '.join(paths)}. The previous content is at {backup_ref}."))
        result = GuardResult(
            restored_paths=frozenset(paths), reverted_weakenings=tuple(unapproved), backup_refs=(backup_ref,)
        )
    approved_paths = frozenset(approval.path for approval in used_approvals)
    return replace(result, approvals=tuple(used_approvals), changed_paths=approved_paths)


def _find_offline_weakenings(workspace: Workspace, state: LoopState) -> tuple[BaselineComparator, list[Weakening]]:
    """Compare the checkout with the last commit that the guard saw. Return that test baseline and the weakenings."""
    repo, settings = workspace.repo, state.guard_settings
    armed_baseline = Baseline.from_loop(repo, settings)
    guarded_baseline = Baseline.from_loop(repo, settings, since=_find_last_guarded_commit(repo, state))
    test_baseline = BaselineComparator(armed_baseline, guarded_baseline, build_ratchet_policy(settings))
    paths = {*armed_baseline.get_changed_paths(), *guarded_baseline.get_changed_paths(), *workspace.current.dirty}
    return test_baseline, test_baseline.find_weakenings(workspace.inventory.select_work(paths), repo.read_disk_file)


def _exclude_recorded_edits(weakenings: list[Weakening], state: LoopState) -> list[Weakening]:
    """Drop the edits that `state` records as rewrites or proposals. The evaluator classifies those again."""
    return [weakening for weakening in weakenings if not state.is_recorded_edit(weakening.path, weakening.severity)]


def _find_last_guarded_commit(repo: Repo, state: LoopState) -> str | None:
    """Return the oldest commit that contains the last record whose files the guard reviewed."""
    guarded_record_count = max(
        number for number, record in enumerate(state.records, 1) if record.is_guarded and record.kind != "Extended"
    )
    commits_newest_first = (repo.git.try_run("rev-list", "-n", "200", "HEAD", "--", state.path) or "").split()
    oldest_commit = None
    for commit in commits_newest_first:
        record_count = runlog.count_records(decode_text(repo.read_committed_file(commit, state.path) or b""))
        if record_count >= guarded_record_count:
            oldest_commit = commit
        elif record_count:
            break
    return oldest_commit


def _charge_interrupted_call(state: LoopState, reported_usage: ResourceUsage) -> ResourceUsage:
    return fill_missing_usage(state.definition, state.max_call_usage, "interrupted", reported_usage)
