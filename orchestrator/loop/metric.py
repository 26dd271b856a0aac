"""The completion policy of a loop with a metric: keep the work that improves the number, and revert all other work.

The work is compared with the reference tree: what would be committed if the work were reverted. That is the best tree
so far, with any commits that the user has made since.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from orchestrator.checks.findings import Finding, Halt, Observation
from orchestrator.checks.metric import (
    Comparison,
    MeasurementError,
    ReferenceTreeError,
    build_target_findings,
    is_at_target,
)
from orchestrator.loop.protocols import Candidate, CompletionPolicy, Evaluation, GuardResult
from orchestrator.loop.unmeasured_work import find_unmeasured_work
from orchestrator.proof.change_set import ChangeSet, overlay_tree
from orchestrator.proof.metric_evidence import build_metric_proof, find_scorer_doubts
from orchestrator.proof.metric_scorers import Scorers, find_scorers
from orchestrator.proof.result import MISSING_EVIDENCE_KINDS, DoubtKind, ProofResult
from orchestrator.state.metric import Measurement, Score
from orchestrator.state.model import LoopState
from orchestrator.state.records import format_paths
from orchestrator.workspace.workspace import Workspace

# Takes a loop's state, the reference tree and the candidate tree. Raises MeasurementError if either has no value.
TreeComparer = Callable[[LoopState, str, str], Comparison]

_UNCHANGED_TREE = Finding(
    "no committed file changed, so the metric cannot have improved", "Files that git ignores are not measured."
)


@dataclass(frozen=True)
class MetricPolicy(CompletionPolicy):
    """Measures passing work. Only an improvement is passed on to `proof_policy`, which costs runs of the check."""

    workspace: Workspace
    compare_trees: TreeComparer
    proof_policy: CompletionPolicy

    def evaluate_pass(self, candidate: Candidate, evaluation: Evaluation) -> Evaluation:
        state, repo = candidate.state, self.workspace.repo
        change_set = candidate.proof_inputs.change_set
        head_tree = change_set.head_tree
        scorers = find_scorers(repo, state.definition, change_set.base_tree, head_tree)
        reference_tree = self._build_reference_tree(state, evaluation.guard_result, head_tree)
        if paths := scorers.find_changes(repo, reference_tree, head_tree) | evaluation.guard_result.proposed_paths:
            summary = (
                f"the work changes the files of the metric or the check: {format_paths(paths)} "
                "(the user can permit that with `--allow-edit GLOB`)"
            )
            return _reject_work(evaluation, Finding(summary, "Do not modify those files."))
        is_resume = evaluation.guard_result.checkpoint is None
        if reference_tree == head_tree and is_resume:  # The user may have committed an improvement.
            reference_tree = self._resolve_tree(_get_best_tree(state)) or head_tree
        if reference_tree == head_tree:
            target_findings = build_target_findings(state.definition, _get_score(state).best, scorers.instructions)
            return _reject_work(evaluation, target_findings[0] if is_resume and target_findings else _UNCHANGED_TREE)

        try:
            comparison = self._compare_with_reference(state, evaluation, reference_tree, head_tree)
        except ReferenceTreeError as error:
            summary = f"on the best tree so far, {error.summary}"
            halt = ("blocked", f"{summary}. {error.hint.rstrip('.')}")
            return _reject_work(evaluation, Finding(summary, error.output), halt)
        except MeasurementError as error:
            summary = f"{error.summary}; {error.hint.rstrip('.')}" if error.hint else error.summary
            return _reject_work(evaluation, Finding(summary, error.output))
        evaluation = replace(evaluation, measurement=comparison.candidate)
        if not comparison.is_improvement:
            return _reject_work(evaluation, Finding(comparison.describe_shortfall(), scorers.instructions))
        evaluation = self.proof_policy.evaluate_pass(candidate, evaluation)
        if evaluation.findings:
            return evaluation
        return self._add_evidence(state, evaluation, comparison, reference_tree, change_set, scorers)

    def finalize_evaluation(self, candidate: Candidate, evaluation: Evaluation) -> Evaluation:
        state = candidate.state
        measurement = evaluation.measurement or Measurement()
        if not evaluation.findings and measurement.value is not None:
            change_set = candidate.proof_inputs.change_set
            scorers = find_scorers(self.workspace.repo, state.definition, change_set.base_tree, change_set.head_tree)
            findings = build_target_findings(state.definition, measurement.value, scorers.instructions)
            return replace(evaluation, findings=findings, measurement=replace(measurement, kept=True))

        guard_result, discarded_paths = self._discard_work(state, evaluation.guard_result)
        evaluation = replace(evaluation, guard_result=guard_result, measurement=measurement, proof=None)
        is_unchanged = evaluation.findings == (_UNCHANGED_TREE,)
        if is_unchanged and guard_result.checkpoint and candidate.call and candidate.call.unchanged_reason:
            return _end_search(state, evaluation, candidate.call.unchanged_reason)
        if discarded_paths:
            finding = Finding(f"undone: the changes to {format_paths(discarded_paths)}")
            return replace(evaluation, findings=(*evaluation.findings, finding))
        if (is_unchanged or measurement.value is not None) and is_at_target(state.definition, _get_score(state).best):
            return replace(evaluation, findings=())  # The user has moved the target to the best value so far.
        return evaluation

    def _compare_with_reference(
        self, state: LoopState, evaluation: Evaluation, reference_tree: str, head_tree: str
    ) -> Comparison:
        if not state.definition.no_proof:
            return self.compare_trees(state, reference_tree, head_tree)
        assert evaluation.observation is not None and evaluation.observation.measurement is not None
        score = _get_score(state)
        measurement = replace(evaluation.observation.measurement, tree=head_tree)
        return Comparison(Measurement(score.best, score.noise), measurement, state.definition.maximize)

    def _add_evidence(
        self,
        state: LoopState,
        evaluation: Evaluation,
        comparison: Comparison,
        reference_tree: str,
        change_set: ChangeSet,
        scorers: Scorers,
    ) -> Evaluation:
        """Add the gain since the loop's start to the proof. `comparison` shows the gain over `reference_tree`."""
        assert evaluation.proof is not None and state.armed_record.measurement is not None
        definition, score = state.definition, _get_score(state)
        start_tree = self._resolve_tree(state.armed_record.measurement.tree) or change_set.base_tree
        try:
            if not _has_drifted(score, comparison):
                comparison = replace(comparison, reference=replace(comparison.reference, value=score.start))
            elif start_tree != reference_tree:  # The recorded initial value is no longer comparable.
                comparison = self.compare_trees(state, start_tree, change_set.head_tree)
            proof = build_metric_proof(definition, comparison)
        except MeasurementError as error:
            message = f"The work could not be compared with the starting tree: {error.summary}."
            proof = ProofResult.from_doubt(DoubtKind.NO_EVIDENCE, message)
        else:
            start = None if comparison.reference.value == score.start else comparison.reference.value
            evaluation = replace(evaluation, measurement=replace(comparison.candidate, start=start))
        assert evaluation.proof is not None
        proof += find_scorer_doubts(
            scorers.find_changes(self.workspace.repo, change_set.base_tree, change_set.working_tree)
        )
        return replace(evaluation, proof=proof + evaluation.proof.remove_doubts(*MISSING_EVIDENCE_KINDS))

    def _build_reference_tree(self, state: LoopState, result: GuardResult, head_tree: str) -> str:
        repo = self.workspace.repo
        revisions = self._find_work(state, result)
        if result.checkpoint:  # A file that is not committed, such as a secret, must be in neither tree.
            committed_paths = set(repo.list_changed_paths(result.checkpoint.head, head_tree))
            revisions = {path: revisions[path] for path in committed_paths.intersection(revisions)}
        return overlay_tree(repo, head_tree, revisions)

    def _find_work(self, state: LoopState, result: GuardResult) -> Mapping[str, str]:
        """Map each path of the work under evaluation to the commit with its previous version."""
        if result.checkpoint is None:
            return find_unmeasured_work(self.workspace, state)
        assert result.checkpoint.rev is not None
        return dict.fromkeys(self.workspace.inventory.select_work(result.changed_paths), result.checkpoint.rev)

    def _discard_work(self, state: LoopState, result: GuardResult) -> tuple[GuardResult, set[str]]:
        """Revert the work under evaluation. Return `result` updated, and the reverted paths."""
        workspace = self.workspace
        revisions = self._find_work(state, result)
        paths = set(revisions)
        if not paths:
            return result, paths
        target = result.checkpoint or workspace.current
        backup_ref = workspace.revert_paths(paths, f"undone-{state.iteration}", target, revisions.get)
        result = replace(
            result,
            changed_paths=result.changed_paths - paths,
            restored_paths=result.restored_paths | paths,
            discarded_paths=result.discarded_paths | paths,
            test_edits=tuple(edit for edit in result.test_edits if edit.path not in paths),
            rewritten_paths=result.rewritten_paths - paths,
            backup_refs=(*result.backup_refs, backup_ref),
        )
        return result, paths

    def _resolve_tree(self, tree: str) -> str | None:
        """Return `tree` if this clone has it."""
        return self.workspace.repo.git.resolve_object(f"{tree}^{{tree}}") if tree else None


def _get_score(state: LoopState) -> Score:
    assert state.score is not None
    return state.score


def _get_best_tree(state: LoopState) -> str:
    """Return the tree of the best value. Release 0.2.0 stored it only in a proof, so it may be ""."""
    record = next(record for record in reversed(state.records) if record.measurement and record.measurement.kept)
    assert record.measurement is not None
    return record.proof.head_tree if record.proof else record.measurement.tree


def _has_drifted(score: Score, comparison: Comparison) -> bool:
    """Return whether `comparison` contradicts the recorded `score`, as after a change in the machine's load."""
    recorded = Measurement(score.best, score.noise)
    reference_shift = replace(comparison, reference=recorded, candidate=comparison.reference)
    return abs(reference_shift.gain) > reference_shift.noise or replace(comparison, reference=recorded).gain <= 0


def _reject_work(evaluation: Evaluation, finding: Finding, halt: Halt | None = None) -> Evaluation:
    observation = replace(evaluation.observation or Observation(), findings=(finding,), halt=halt)
    return replace(evaluation, findings=(finding,), observation=observation)


def _end_search(state: LoopState, evaluation: Evaluation, reason: str) -> Evaluation:
    """Stop calling an agent that changed nothing and gave `reason` for it, unless another agent can take over."""
    score = _get_score(state)
    if len(state.remaining_agent_indexes) > 1:
        return evaluation
    if score.has_improved and state.definition.target is None:
        return replace(evaluation, findings=())
    return _reject_work(evaluation, _UNCHANGED_TREE, ("no-progress", f"the agent changed nothing, and says: {reason}"))
