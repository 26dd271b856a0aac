"""Run the check after a turn, and judge the result: first by the rules of every loop, then by its policies."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from orchestrator.checks.findings import Finding, Observation, build_conflict_finding
from orchestrator.checks.path_patterns import is_guarded
from orchestrator.loop import partial_run
from orchestrator.loop.control import LoopControl
from orchestrator.loop.guard import Guard
from orchestrator.loop.proof_inputs import WorkspaceProofInputs, load_review_cache, save_review_cache
from orchestrator.loop.protocols import (
    Candidate,
    CompletionPolicy,
    Evaluation,
    GuardResult,
    LoopStrategy,
    ProofInputs,
    StepContext,
)
from orchestrator.loop.stop_rules import can_continue_after
from orchestrator.loop.turn import Turn
from orchestrator.proof.analyzers import missing_tests
from orchestrator.proof.analyzers.edited_tests import EditOutcome, classify_test_edits
from orchestrator.proof.executor import CheckFunction
from orchestrator.proof.result import DoubtKind, ProofResult
from orchestrator.proof.run_cache import RunCache
from orchestrator.ratchet.baseline import BaselineComparator
from orchestrator.ratchet.engine import RatchetPolicy, has_conflict_markers
from orchestrator.ratchet.model import Weakening
from orchestrator.state import test_names
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.model import LoopState
from orchestrator.state.records import CallRecord, format_paths
from orchestrator.system import globs
from orchestrator.system.errors import SignalInterrupt
from orchestrator.system.files import decode_text
from orchestrator.system.git.command import GitError
from orchestrator.workspace.workspace import Workspace

GOAL_NOT_STARTED = Finding("nothing has been changed toward the goal yet")
GOAL_NOT_FINISHED = Finding("the agent did not finish its turn, and the check cannot show that the goal is met")
WORK_REMAINS = Finding("the agent says that work remains")

_OVERFITTED_REASON = "The edit overfits the test to the code: the original test still fails"
_NO_GOAL_REASON = "The edit changes the expected behaviour, and this loop has no goal that requires it"


@dataclass(frozen=True)
class CheckedWork:
    """The result of the check. `observation` is None if the check was not run, or was interrupted."""

    guard_result: GuardResult
    observation: Observation | None


def observe_without_turn(
    strategy: LoopStrategy, workspace: Workspace, state: LoopState, skipped_tests: frozenset[str] = frozenset()
) -> Observation:
    """Observe the checkout when there is no turn to review, as for the baseline."""
    before_check = workspace.current
    observation = strategy.observe(StepContext(state, skipped_tests=skipped_tests))
    workspace.inventory.record_check_outputs(before_check, workspace.take_snapshot())
    return observation


class Evaluator:
    """Turns the work in `workspace` into an `Evaluation`, by comparing it with the baseline of `guard`."""

    def __init__(
        self,
        strategy: LoopStrategy,
        policies: Sequence[CompletionPolicy],
        check: CheckFunction | None,
        guard: Guard,
        workspace: Workspace,
        control: LoopControl,
    ) -> None:
        self._strategy = strategy
        self._policies = policies
        self._check = check
        self._guard = guard
        self._baseline = guard.baseline
        self._workspace = workspace
        self._repo = workspace.repo
        self._control = control
        self._touched_paths: set[str] = set()  # Every path that may differ from the baseline.
        self._stale_paths: set[str] = set()  # The paths whose entry in `_edited_files` may be out of date.
        self._edited_files: dict[str, str] = {}
        self._mark_touched({*self._baseline.get_changed_paths(), *workspace.current.dirty})

    def check_turn(self, step: StepContext, turn: Turn, guard_result: GuardResult) -> CheckedWork:
        """Run the check on the work of `turn`, and have the guard review what that run changed."""
        if turn.is_aborted:
            return CheckedWork(guard_result, None)
        return self._run_check(step, turn, guard_result, self._select_skipped_tests(step))

    def check_resumed_work(self, step: StepContext) -> Observation:
        """Run the check on what an earlier runner left."""
        step = replace(step, findings=())
        return self._observe_without_turn(step, self._select_skipped_tests(step))

    def evaluate_work(self, step: StepContext, turn: Turn | None, work: CheckedWork) -> Evaluation:
        """Judge `work`. With no `turn`, it is what an earlier runner left.

        The work is checked again if an edit to a test is reverted, or if a file is saved during the proof.
        """
        self._mark_touched(work.guard_result.changed_paths)
        cache = RunCache() if turn else load_review_cache(self._workspace, step.state)
        can_retry_proof = True
        try:
            while work.observation is not None:
                with WorkspaceProofInputs(
                    self._workspace, self._baseline, work.guard_result, step.state, self._check, cache
                ) as inputs:
                    work, evaluation = self._evaluate_checked_work(step, turn, work, inputs)
                    stale_paths = inputs.list_stale_paths() if evaluation and evaluation.proof else set()
                if evaluation and evaluation.observation and evaluation.observation.is_billed:
                    can_retry_proof = False  # A retry would discard the usage of the reviewer's call.
                if evaluation and not (stale_paths and can_retry_proof):
                    if evaluation.guard_result.proposed_paths and not evaluation.findings:
                        save_review_cache(self._workspace, step.state, cache)
                    return _add_stale_doubt(evaluation, stale_paths)
                can_retry_proof &= not stale_paths
                work = self._recheck_work(step, turn, work)
        except SignalInterrupt:
            if turn is None:
                raise
        # A signal during the proof leaves the turn unobserved, like a signal during the check.
        return Evaluation(work.guard_result, step.findings)

    def get_edited_files(self) -> dict[str, str]:
        """Map each file that differs from the baseline to a digest of its content."""
        while self._stale_paths:
            path = self._stale_paths.pop()
            digest = _compute_digest(self._repo.read_disk_file(path))
            if digest == _compute_digest(self._baseline.read_file(path)):
                self._edited_files.pop(path, None)
            else:
                self._edited_files[path] = digest
        return self._edited_files

    def _mark_touched(self, paths: Iterable[str]) -> None:
        work_paths = self._workspace.inventory.select_work(paths)
        self._touched_paths |= work_paths
        self._stale_paths |= work_paths

    def _select_skipped_tests(self, step: StepContext) -> frozenset[str]:
        has_proof = self._check is not None and bool(self._policies)
        return partial_run.select_skipped_tests(step) if has_proof else frozenset()

    def _observe_without_turn(self, step: StepContext, skipped_tests: frozenset[str]) -> Observation:
        return observe_without_turn(self._strategy, self._workspace, step.state, skipped_tests)

    def _run_check(
        self, step: StepContext, turn: Turn | None, guard_result: GuardResult, skipped_tests: frozenset[str]
    ) -> CheckedWork:
        if turn is None:
            return CheckedWork(guard_result, self._observe_without_turn(step, skipped_tests))
        if guard_result.tampering:
            return CheckedWork(guard_result, None)
        before_check = self._workspace.current
        step = replace(
            step,
            reverted_weakenings=guard_result.reverted_weakenings,
            has_changes=bool(guard_result.changed_paths),
            skipped_tests=skipped_tests,
        )
        try:
            observation = self._strategy.observe(step)
        except SignalInterrupt:
            observation = None
        guard_result = self._guard.review_check(guard_result, before_check)
        self._workspace.inventory.record_check_outputs(before_check, self._workspace.current)
        return CheckedWork(guard_result, observation)

    def _recheck_work(self, step: StepContext, turn: Turn | None, work: CheckedWork) -> CheckedWork:
        guard_result = work.guard_result
        self._mark_touched(guard_result.changed_paths | guard_result.restored_paths)
        if work.observation and work.observation.is_billed:  # Another observation would be a call that is not charged.
            return replace(work, guard_result=replace(guard_result, is_observation_stale=True))
        return self._run_check(step, turn, guard_result, frozenset())

    def _evaluate_checked_work(
        self, step: StepContext, turn: Turn | None, work: CheckedWork, inputs: ProofInputs
    ) -> tuple[CheckedWork, Evaluation | None]:
        """Return `work` as it now is, with its evaluation, or with None if it needs a full check."""
        if work.observation and work.observation.omitted_tests:
            work = self._complete_partial_run(step, turn, work, inputs)
        if work.observation is None or work.observation.omitted_tests:
            return work, None
        guard_result, rejected_edits = _classify_edits(step.state, work.guard_result, work.observation, inputs)
        if rejected_edits:
            return replace(work, guard_result=self._guard.ratchet.revert_test_edits(guard_result, rejected_edits)), None
        work = replace(work, guard_result=guard_result)
        return work, self._apply_policies(step.state, turn, work, inputs)

    def _complete_partial_run(
        self, step: StepContext, turn: Turn | None, work: CheckedWork, inputs: ProofInputs
    ) -> CheckedWork:
        """Replace the partial run of `work` with a full run in a clean checkout, if the two checkouts agree."""
        assert work.observation is not None
        clean_run = partial_run.run_remaining_tests(work.observation, inputs)
        if clean_run is None:
            return work
        if failed_tests := {finding.test for finding in clean_run.findings}:
            work = self._run_check(step, turn, work.guard_result, frozenset(clean_run.tests or ()) - failed_tests)
            if work.observation is None or {finding.test for finding in work.observation.findings} != failed_tests:
                return work
        return replace(work, observation=clean_run)

    def _apply_policies(
        self, state: LoopState, turn: Turn | None, work: CheckedWork, inputs: ProofInputs
    ) -> Evaluation:
        assert work.observation is not None
        call = turn.call if turn else state.call_to_evaluate
        usage = turn.usage if turn else ResourceUsage()
        candidate = Candidate(
            state=replace(
                state, usage=state.usage + usage, flaky_tests=state.flaky_tests.union(work.observation.flaky_tests)
            ),
            call=call,
            proof_inputs=inputs,
            get_edited_paths=self.get_edited_files,
            can_continue=can_continue_after(state, call, usage) and self._control.has_budget_after(usage),
            answered_warning_keys=state.get_reported_warnings(include_latest=turn is not None),
        )
        evaluation = self._evaluate_observation(candidate, work.guard_result, work.observation)
        for policy in self._policies:
            if not evaluation.findings:
                evaluation = policy.evaluate_pass(candidate, evaluation)
        for policy in self._policies:
            evaluation = policy.finalize_evaluation(candidate, evaluation)
        self._mark_touched(evaluation.guard_result.restored_paths)
        if evaluation.guard_result.proposed_paths:
            return replace(evaluation, is_final=False, proof=None)
        return evaluation

    def _evaluate_observation(
        self, candidate: Candidate, guard_result: GuardResult, observation: Observation
    ) -> Evaluation:
        """Apply the conditions that every loop has, whatever its policies."""
        state = candidate.state
        findings = (*self._find_merge_conflicts(state), *observation.findings)
        if not findings:
            findings = self._find_missing_tests(state, observation, guard_result)
        # If the check turned green with a weakening reverted, the work does not depend on that weakening.
        if findings or state.is_goal_unmeasured or guard_result.is_observation_stale:
            findings = (*guard_result.findings, *findings)
        is_verified = True
        if state.is_goal_unmeasured and not findings:
            new_tests = set(observation.tests or ()) - set(test_names.decode_names(state.armed_record.encoded_tests))
            is_verified = bool(new_tests)
        if not findings:
            findings = self._find_unfinished_goal(state, candidate.call)
        progress_keys: tuple[str, ...] = ()
        if observation.is_silent or WORK_REMAINS in findings:
            progress_keys = tuple(f"{path} {digest}" for path, digest in self.get_edited_files().items())
        return Evaluation(guard_result, findings, observation, is_verified=is_verified, progress_keys=progress_keys)

    def _find_merge_conflicts(self, state: LoopState) -> list[Finding]:
        paths = state.guard_settings.conflicts
        return [build_conflict_finding(path) for path in paths if has_conflict_markers(self._repo.read_disk_file(path))]

    def _find_unfinished_goal(self, state: LoopState, call: CallRecord | None) -> tuple[Finding, ...]:
        """Return the reason that a passing check does not complete the goal, if there is one."""
        if state.score:
            return ()  # The metric measures how far the work has come.
        if call and call.has_more_work:
            return (WORK_REMAINS,)
        if state.is_goal_unmeasured and not self.get_edited_files() and not (call and call.unchanged_reason):
            return (GOAL_NOT_STARTED,)
        # An unfinished turn completes the goal only if it is the turn that made the check pass.
        check_passed_before_turn = state.is_goal_unmeasured or state.observation.check_passed
        if state.definition.goal and check_passed_before_turn and not (call and call.is_successful):
            return (GOAL_NOT_FINISHED,)
        return ()

    def _find_missing_tests(
        self, state: LoopState, observation: Observation, guard_result: GuardResult
    ) -> tuple[Finding, ...]:
        base_tests = test_names.decode_names(state.encoded_tests)
        head_tests = observation.tests or ()
        names = missing_tests.find_missing_tests(base_tests, head_tests)
        names = missing_tests.exclude_edited_tests(names, head_tests, guard_result.test_edits)
        if names:
            original = self._baseline.copy_without_approvals()
            changes = BaselineComparator(original, original, RatchetPolicy()).read_changes(
                self._touched_paths, self._repo.read_disk_file
            )
            editable_paths = self._list_editable_tests(state, guard_result)
            editable_files = {path: decode_text(original.read_file(path) or b"") for path in editable_paths}
            names = missing_tests.exclude_excused_tests(names, base_tests, head_tests, changes, editable_files)
        return (missing_tests.build_finding(names, state.definition.id),) if names else ()

    def _list_editable_tests(self, state: LoopState, guard_result: GuardResult) -> set[str]:
        """Return the guarded files that an approval or `--allow-edit` lets lose tests."""
        paths = {*self._baseline.approved_paths, *(approval.path for approval in guard_result.approvals)}
        if patterns := state.definition.allow_edit:
            all_paths = {*self._touched_paths, *self._repo.git.list_paths("ls-files")}
            paths |= {path for path in all_paths if globs.matches_any(path, patterns)}
        return set(filter(is_guarded, paths))


def _classify_edits(
    state: LoopState, guard_result: GuardResult, observation: Observation, inputs: ProofInputs
) -> tuple[GuardResult, list[Weakening]]:
    """Classify the edits to existing tests. Return `guard_result` with its rewrites, and the edits to revert.

    An edit that is neither a rewrite nor reverted is a proposal, which the user must review.
    """
    edits = guard_result.test_edits
    paths = frozenset(edit.path for edit in edits)
    # While the check fails, files that were classified before and did not change since cost no further run.
    is_classified = paths <= {*state.rewrites, *state.proposals} and paths.isdisjoint(guard_result.changed_paths)
    if not paths or (is_classified and observation.findings):
        return guard_result, []
    outcomes = dict.fromkeys(edits, EditOutcome.INCONCLUSIVE)
    if state.definition.check:
        with suppress(GitError, OSError):  # Without a temporary checkout, every edit is inconclusive.
            outcomes = classify_test_edits(edits, observation, inputs.change_set, inputs.executor)
    rewritten_paths = paths - {edit.path for edit, outcome in outcomes.items() if outcome is not EditOutcome.REWRITE}

    rejection_reasons = {EditOutcome.OVERFITTED: _OVERFITTED_REASON}
    if not state.definition.goal and not state.definition.parent:  # A task or a phase serves its parent's goal.
        rejection_reasons[EditOutcome.BEHAVIOUR_CHANGE] = _NO_GOAL_REASON
    rejected_edits = [
        edit._replace(detail=f"{edit.detail}. {rejection_reasons[outcome]}")
        for edit, outcome in outcomes.items()
        if outcome in rejection_reasons
    ]
    return replace(guard_result, rewritten_paths=rewritten_paths), rejected_edits


def _add_stale_doubt(evaluation: Evaluation, stale_paths: set[str]) -> Evaluation:
    if evaluation.proof is None or not stale_paths:
        return evaluation
    message = f"{format_paths(stale_paths)} changed during the proof, so the committed version was not checked."
    return replace(evaluation, proof=evaluation.proof + ProofResult.from_doubt(DoubtKind.CHANGED_DURING_PROOF, message))


def _compute_digest(content: bytes | None) -> str:
    return "absent" if content is None else hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
