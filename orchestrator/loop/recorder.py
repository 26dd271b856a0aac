"""Build a record, and commit it together with the work and the charge for the next call."""

import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from orchestrator.checks.findings import Finding, Observation, compute_fingerprint, summarize_findings
from orchestrator.checks.flakes import get_failed_tests
from orchestrator.checks.normalization import normalize_lines
from orchestrator.loop.control import LoopControl
from orchestrator.loop.evaluation import GOAL_NOT_FINISHED, GOAL_NOT_STARTED, WORK_REMAINS, CheckedWork
from orchestrator.loop.protocols import REVERTED_EDIT_PREFIX, Evaluation, GuardResult
from orchestrator.loop.turn import Turn
from orchestrator.ratchet import approvals
from orchestrator.state import test_names
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.cost_estimation import list_unreported_keys
from orchestrator.state.model import LoopState
from orchestrator.state.records import (
    MAX_RECORDED_LINES,
    ProofRecord,
    Record,
    format_paths,
    truncate_lines,
    truncate_paths,
)
from orchestrator.store.events import Listener, Notice, RecordCommitted
from orchestrator.store.locations import get_proof_ref
from orchestrator.system.git.command import get_inherited_environment
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import Snapshot
from orchestrator.system.git.trees import open_tree_builder
from orchestrator.system.process.suspension import get_active_time
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import to_single_line, truncate_middle
from orchestrator.system.units import format_timestamp
from orchestrator.workspace.workspace import Workspace


@dataclass
class Recorder:
    """Appends records to the state file of `workspace`."""

    workspace: Workspace
    control: LoopControl
    secrets: SecretMasker
    emit: Listener
    findings: tuple[Finding, ...]  # The full findings of the last record, which stores only their summaries.

    @property
    def _state(self) -> LoopState:
        return self.workspace.state_file.state

    def build_record(self, turn: Turn | None, evaluation: Evaluation) -> Record:
        """Return the record of `turn`, or of a resume if `turn` is None. `add_evaluation` completes it."""
        observation = evaluation.observation
        if turn is None:
            # A new check, from `extend`, has no list of tests until its first run.
            tests = (
                test_names.encode_names(observation.tests)
                if observation and self._state.encoded_tests is None
                else None
            )
            return Record("Resumed", format_timestamp(), self._state.iteration, encoded_tests=tests)

        guard_result = evaluation.guard_result
        work_paths = self.workspace.inventory.exclude_generated(guard_result.changed_paths)
        record = Record(
            "Paused" if turn.call.outcome == "quota" and not guard_result.tampering else "Iteration",
            format_timestamp(),
            self._state.iteration,
            call=turn.call,
            usage=turn.usage + ResourceUsage(seconds=get_active_time() - turn.end_time),
            changed_paths=truncate_paths(work_paths | guard_result.discarded_paths),
            unreported_usage_keys=list_unreported_keys(turn.call.outcome, turn.usage),
        )
        checkpoint = guard_result.checkpoint
        if checkpoint and checkpoint.backup_ref and work_paths & checkpoint.dirty.keys():
            record = replace(record, backup_refs=(checkpoint.backup_ref,))  # It has the user's uncommitted edits.
        if observation and observation.halt:
            stop_rule, reason = observation.halt
            record = replace(record, stop_rule=stop_rule, reason=reason)
        return record

    def add_evaluation(self, record: Record, evaluation: Evaluation) -> Record:
        """Return `record` with what the guard did and what was observed."""
        guard_result = evaluation.guard_result
        observation = evaluation.observation or Observation()
        summary = replace(
            summarize_findings(evaluation.findings, self.secrets, evaluation.progress_keys, evaluation.is_verified),
            check_passed=bool(evaluation.findings) and not observation.findings,
            passed_test_count=observation.passed_test_count,
        )
        is_work_accepted = not evaluation.findings or (evaluation.measurement and evaluation.measurement.kept)
        unreported_by_reviewer = list_unreported_keys("ok", observation.usage) if observation.is_billed else ()
        reverted_weakenings = tuple(
            (weakening.path, weakening.kind, weakening.detail) for weakening in guard_result.reverted_weakenings[:10]
        )
        exclusion_notices = self.workspace.commit_filter.describe_exclusions(
            self.workspace.current, guard_result.changed_paths
        )
        return replace(
            record,
            observation=summary if evaluation.observation else None,
            usage=record.usage + observation.usage,
            unreported_usage_keys=record.unreported_usage_keys + unreported_by_reviewer,
            measurement=evaluation.measurement,
            proof=self._build_proof_record(evaluation, observation) if is_work_accepted else None,
            heuristic_warnings=tuple(evaluation.warning_keys),
            flaky_tests=self._sanitize_lines(observation.flaky_tests),
            tampered=guard_result.tampering,
            rejected=reverted_weakenings,
            rewrites=tuple(sorted(guard_result.rewritten_paths)),
            proposals=tuple(sorted(guard_result.proposed_paths)),
            approved=tuple(approval.logged_form.line for approval in guard_result.approvals),
            backup_refs=guard_result.backup_refs + record.backup_refs,
            notices=(*guard_result.notices, *exclusion_notices),
        )

    def commit_record(self, record: Record, evaluation: Evaluation) -> LoopState:
        """Commit the work, `record` and the charge for the next call at once, so that a kill cannot separate them."""
        workspace, guard_result = self.workspace, evaluation.guard_result
        for notice in (*record.notices, *_describe_side_effects(workspace, guard_result)):
            self.emit(Notice(notice))
        paths = _prepare_commit_paths(workspace, guard_result)
        if evaluation.observation and not guard_result.tampering:
            for path, text in evaluation.observation.files.items():
                workspace.repo.write_file(path, self.secrets.redact_secrets(text))
                paths.add(path)

        self.control.record_usage(self._state.apply_record(record))
        is_call_due = record.decision == "continue" and record.observation is not None and not record.passed
        record = replace(record, charges_next_call=is_call_due and self.control.reserve_call())
        paths |= approvals.consume_approvals(workspace.repo, list(guard_result.approvals))
        if record.proof:
            _retain_proven_tree(workspace.repo, self._state.definition.id, record.proof.head_tree)
        state = workspace.state_file.commit_records(
            record, paths=paths, with_hooks=not guard_result.hook_rejected_paths
        )
        self.emit(_compare_findings(state, self.findings, evaluation.findings))
        self.findings = evaluation.findings
        return state

    def _build_proof_record(self, evaluation: Evaluation, observation: Observation) -> ProofRecord | None:
        if evaluation.proof is None or evaluation.change_set is None:
            return None
        record = evaluation.proof.update_record(
            ProofRecord(
                excused_tests=self._sanitize_lines(sorted(self._state.excused_tests & get_failed_tests(observation))),
                has_test_results=bool(observation.tests),
                base_tree=evaluation.change_set.base_tree,
                head_tree=evaluation.change_set.head_tree,
                uncommitted_test_paths=tuple(sorted(evaluation.change_set.uncommitted_test_paths)),
            )
        )
        return replace(
            record,
            doubts=self._sanitize_lines(record.doubts),
            doubt_kinds=record.doubt_kinds[:MAX_RECORDED_LINES],
            evidence=self._sanitize_lines(record.evidence),
            flaky_tests=self._sanitize_lines(record.flaky_tests),
        )

    def _sanitize_lines(self, texts: Sequence[str]) -> tuple[str, ...]:
        return truncate_lines(
            MAX_RECORDED_LINES, [to_single_line(self.secrets.sanitize_text(text), 600) for text in texts]
        )


def add_hook_finding(workspace: Workspace, guard_result: GuardResult, observation: Observation) -> CheckedWork:
    """After a failed commit, run the user's pre-commit hook on the work, and add its rejection as a finding.

    A hook that failed only because it fixed the files passes this time, and adds no finding.
    """
    workspace.take_snapshot()
    paths = workspace.select_committable(guard_result.changed_paths)
    output = _run_pre_commit_hook(workspace.repo, paths) if paths else None
    if output is None:
        return CheckedWork(guard_result, observation)
    summary = f"the pre-commit hook rejected the commit: {to_single_line(output[-200:])}"
    finding = Finding(
        summary, truncate_middle(output, 6000), key=f"hook {compute_fingerprint(normalize_lines(output))}"
    )
    return CheckedWork(
        replace(guard_result, hook_rejected_paths=frozenset(paths)),
        replace(observation, findings=(*observation.findings, finding)),
    )


def _retain_proven_tree(repo: Repo, loop_id: str, tree: str) -> None:
    """Keep a ref on `tree`. It is in no commit, and `finish` takes the user's uncommitted tests from it."""
    commit = repo.git("commit-tree", "--no-gpg-sign", "-m", f"Proven tree of {loop_id}", tree)
    repo.git("update-ref", get_proof_ref(loop_id, tree), commit)


def _run_pre_commit_hook(repo: Repo, paths: set[str]) -> str | None:
    """Run the hook with `paths` staged in a temporary index. Return its output if it fails, and otherwise None."""
    with open_tree_builder(repo, "HEAD") as builder:
        builder.copy_from_disk(paths)
        env = {**get_inherited_environment(), **repo.git.hook_variables, **builder.env}
        command = ["git", "hook", "run", "--ignore-missing", "pre-commit"]
        result = subprocess.run(command, cwd=repo.root, env=env, input=b"", capture_output=True, check=False)
    return (result.stdout + result.stderr).decode(errors="replace").strip() if result.returncode else None


def _prepare_commit_paths(workspace: Workspace, guard_result: GuardResult) -> set[str]:
    """Return the paths to commit, and restore the other index entries to their state before the turn.

    Those paths are the agent's work, and the reverts of anything that the agent committed itself.
    """
    checkpoint, snapshot = guard_result.checkpoint, workspace.current
    changed_paths = guard_result.changed_paths
    work_paths = workspace.select_committable(changed_paths) - guard_result.hook_rejected_paths
    uncommitted_paths = workspace.commit_filter.list_uncommitted_work(snapshot, changed_paths)
    workspace.inventory.record_excluded_paths(uncommitted_paths - work_paths)
    if checkpoint is None:
        return work_paths | snapshot.filter_pending(guard_result.restored_paths)

    agent_committed_paths = set(workspace.repo.list_changed_paths(checkpoint.head, snapshot.head))
    staged_paths = {path for path in snapshot.filter_pending(changed_paths) if snapshot.dirty[path].staged}
    restaged_user_paths = _list_restaged_paths(checkpoint, snapshot) - agent_committed_paths
    if paths_to_restage := (restaged_user_paths | staged_paths) - work_paths:
        workspace.tree.restore_index_entries(checkpoint, paths_to_restage)
        workspace.take_snapshot()
    return work_paths | snapshot.filter_pending(guard_result.restored_paths & agent_committed_paths)


def _list_restaged_paths(checkpoint: Snapshot, snapshot: Snapshot) -> set[str]:
    """Return the paths that were uncommitted at `checkpoint`, and have a different index entry in `snapshot`."""
    return {
        path
        for path, entry in checkpoint.dirty.items()
        if path not in snapshot.dirty or snapshot.dirty[path].staged != entry.staged
    }


def _describe_side_effects(workspace: Workspace, guard_result: GuardResult) -> Iterator[str]:
    """Yield a notice for each effect of the commit that the user may not expect."""
    checkpoint, snapshot, inventory = guard_result.checkpoint, workspace.current, workspace.inventory
    if checkpoint is None:
        return
    user_paths = inventory.exclude_generated(guard_result.changed_paths) & checkpoint.dirty.keys()
    user_paths -= inventory.excluded_paths
    flagged_paths = {
        path for path in user_paths if (entry := snapshot.dirty.get(path)) and entry.staged and not entry.is_pending
    }
    if flagged_paths:
        yield (
            f"Not committed, because of git's skip-worktree or assume-unchanged bit: {format_paths(flagged_paths)}. "
            "Clear it with `git update-index --no-skip-worktree --no-assume-unchanged PATH`."
        )
    user_paths -= flagged_paths
    pending_paths = snapshot.filter_pending(user_paths)
    backup_hint = f"Your versions are at {checkpoint.backup_ref}."
    if paths := pending_paths - workspace.commit_filter.find_exclusions(pending_paths).keys():
        yield f"Committed, including your uncommitted edits: {format_paths(paths)}. {backup_hint}"
    if paths := user_paths - pending_paths:
        yield f"The agent discarded or committed your uncommitted edits to {format_paths(paths)}. {backup_hint}"
    if paths := inventory.select_check_outputs(guard_result.changed_paths):
        yield f"Not committed, because the check generated them: {format_paths(paths)}."
    if paths := set(snapshot.nested_repositories) - set(checkpoint.nested_repositories):
        yield f"Not committed, because they are nested repositories: {format_paths(paths)}."


def _compare_findings(state: LoopState, previous: Sequence[Finding], current: Sequence[Finding]) -> RecordCommitted:
    previous_keys = {finding.identity for finding in previous}
    current_keys = {finding.identity for finding in current}
    return RecordCommitted(
        state,
        fixed=tuple(finding for finding in previous if finding.identity not in current_keys and _is_defect(finding)),
        remaining=tuple(finding for finding in current if finding.identity in previous_keys),
        new=tuple(finding for finding in current if finding.identity not in previous_keys),
    )


def _is_defect(finding: Finding) -> bool:
    """Return False for a report of a reverted edit or of an unfinished goal, which cannot be called "fixed"."""
    is_progress_report = finding in (GOAL_NOT_STARTED, GOAL_NOT_FINISHED, WORK_REMAINS)
    return not is_progress_report and not finding.key.startswith(REVERTED_EDIT_PREFIX)
