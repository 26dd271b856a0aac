"""Prove a delivered tree again when it differs from the proven one, and select the tests that are its evidence."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from orchestrator.checks.path_patterns import has_test_name
from orchestrator.delivery.commits import build_delivery_tree, list_changes_since_proof
from orchestrator.delivery.follow_up import FollowUpRunner
from orchestrator.delivery.metric import prove_metric
from orchestrator.delivery.record import FollowUp
from orchestrator.delivery.source import DeliverySource
from orchestrator.proof.analyzers.clean_run import analyze_stale_inputs
from orchestrator.proof.analyzers.fail_to_pass import HEAD_LABEL, analyze_fail_to_pass
from orchestrator.proof.change_set import build_change_set, get_allowed_edits
from orchestrator.proof.executor import BaseResults, CleanCheckoutExecutor
from orchestrator.proof.result import MISSING_EVIDENCE_KINDS, DoubtKind, ProofResult
from orchestrator.ratchet.baseline import Baseline
from orchestrator.runtime.check_runner import CheckRunner
from orchestrator.runtime.launcher import LoopOptions
from orchestrator.runtime.session import LoopSession, open_session
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.model import LoopState
from orchestrator.state.records import MAX_RECORDED_LINES, ProofRecord
from orchestrator.store.events import Notice
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.text import to_single_line


class CheckFailedError(OrchestratorError):
    """The check fails on a tree that was to be delivered."""


class DeliveryProver:
    """Proves the trees of one delivery, each at most once."""

    def __init__(self, follow_ups: FollowUpRunner, options: LoopOptions) -> None:
        self._follow_ups = follow_ups
        self._options = options
        self._proofs: dict[tuple[str | None, str, int], ProofRecord] = {}

    def prove_commit(self, source: DeliverySource, commit: str) -> ProofRecord | None:
        """Return the proof of the delivered `commit`, which is the proof of `source` if the tree is unchanged.

        Raise CheckFailedError if the check fails on a changed tree.
        """
        head_tree = source.strip_records(commit)
        if _is_proof_current(source, head_tree) or not source.check_commands:
            return source.state.proof
        if _fails_on_clean_checkout(source.state.proof) and head_tree == build_delivery_tree(
            source, source.done_commit
        ):
            return source.state.proof  # It is unproven for that reason, and another run would only repeat the failure.
        self._options.emit(Notice("The delivered tree differs from the tree that was proved, so it is proved again."))
        return self._prove_tree(source, head_tree)

    def select_evidence_tests(self, source: DeliverySource) -> frozenset[str]:
        """Return those of the user's uncommitted tests and fixtures without which the proof is weaker.

        A file that the evidence names is selected directly. The others are removed in groups, and a group is split
        only if the proof needs a part of it.
        """
        proof = source.state.proof
        if proof is None or not source.test_paths:
            return frozenset()
        has_no_runs = source.state.definition.no_proof or _fails_on_clean_checkout(proof)
        test_ids = [*proof.evidence, *(source.state.failing_at_start if has_no_runs else ())]
        named_paths = frozenset(path for path in source.test_paths if _is_named_by(path, test_ids))
        if named_paths == source.test_paths or _fails_on_clean_checkout(proof):
            return named_paths
        # A truncated list of evidence is not comparable with that of a new run.
        if len(proof.evidence) > MAX_RECORDED_LINES:
            proof = self._prove_tree(source, build_delivery_tree(source, source.done_commit))
        selected_paths = set(source.test_paths)
        groups = [sorted(source.test_paths - named_paths)]
        while groups:
            group = groups.pop()
            if self._is_proof_retained(source.with_tests(selected_paths.difference(group)), proof):
                selected_paths.difference_update(group)
            elif len(group) > 1:
                groups += [group[: len(group) // 2], group[len(group) // 2 :]]
        return frozenset(selected_paths)

    def _is_proof_retained(self, source: DeliverySource, original: ProofRecord) -> bool:
        try:
            proof = self._prove_tree(source, build_delivery_tree(source, source.done_commit))
        except CheckFailedError:
            return False
        return len(proof.evidence) >= len(original.evidence) and len(proof.doubts) <= len(original.doubts)

    def _prove_tree(self, source: DeliverySource, tree: str) -> ProofRecord:
        key = (source.delivery_base, tree, len(self._follow_ups.ended))
        if key not in self._proofs:
            self._proofs[key] = _run_proof(source, tree, self._follow_ups, self._options)
        return replace(self._proofs[key], uncommitted_test_paths=tuple(sorted(source.test_paths)))


def _fails_on_clean_checkout(proof: ProofRecord | None) -> bool:
    kinds = {DoubtKind.UNCOMMITTED_INPUT.value, DoubtKind.CLEAN_CHECKOUT_FAILURE.value}
    return proof is not None and not kinds.isdisjoint(proof.doubt_kinds)


def _is_named_by(path: str, test_ids: Sequence[str]) -> bool:
    """Return whether one of `test_ids` starts with the test file `path`, as a path or as a module name."""
    module_name = str(PurePosixPath(path).with_suffix("")).replace("/", ".")
    pattern = re.compile(rf"({re.escape(path)}|{re.escape(module_name)})(::|\.[A-Z]| |$)")
    return has_test_name(path) and any(map(pattern.match, test_ids))


def _run_proof(source: DeliverySource, head_tree: str, follow_ups: FollowUpRunner, options: LoopOptions) -> ProofRecord:
    proof = source.state.proof or ProofRecord()
    result = _add_follow_up_doubts(ProofResult.from_record(proof), follow_ups.read_states())
    base_tree = source.strip_records(source.delivery_base or source.repo.get_empty_tree())
    definition = replace(source.state.definition, check=source.check_commands)

    with open_session(
        source.repo, source.id, options.emit, options.cancellation, excluded_variables=options.excluded_variables
    ) as session:
        session = session.configure_environment(definition, options.config)
        with _create_executor(session, definition, source.state, base_tree, head_tree) as executor:
            _require_passing_check(executor, head_tree, source.fix_hint)
            if not definition.no_proof:
                change_set = build_change_set(
                    session.repo,
                    base_tree,
                    head_tree,
                    definition.root_check_commands,
                    allowed_edits=get_allowed_edits(_load_baseline(source, follow_ups.ended), definition.allow_edit),
                    select_work=session.workspace.inventory.select_work,
                )
                current = analyze_fail_to_pass(change_set, executor)
                if source.state.score:
                    metric_result = prove_metric(session, source, base_tree, head_tree)
                    current = metric_result + current.remove_doubts(*MISSING_EVIDENCE_KINDS)
                result = _replace_evidence(result, current)
                result += analyze_stale_inputs(change_set, executor)
        proof = result.update_record(replace(proof, base_tree=base_tree, head_tree=head_tree))
        sanitize = session.secrets.sanitize_text
        return replace(proof, doubts=tuple(map(sanitize, proof.doubts)), evidence=tuple(map(sanitize, proof.evidence)))


def _is_proof_current(source: DeliverySource, tree: str) -> bool:
    proof = source.state.proof
    if proof and proof.head_tree and not source.repo.git.resolve_object(proof.head_tree):
        return False  # This clone lacks the proven tree, and with it any uncommitted tests that the proof used.
    return not list_changes_since_proof(source, tree)


def _add_follow_up_doubts(result: ProofResult, follow_up_states: Sequence[LoopState]) -> ProofResult:
    for state in follow_up_states:
        # A follow-up can be correct without changing anything.
        follow_up_result = ProofResult.from_record(state.proof or ProofRecord()).remove_doubts(DoubtKind.EMPTY_DIFF)
        result += ProofResult(doubts=follow_up_result.doubts)
    return result


def _create_executor(
    session: LoopSession, definition: LoopDefinition, state: LoopState, base_tree: str, head_tree: str
) -> CleanCheckoutExecutor:
    return CleanCheckoutExecutor(
        session.repo,
        definition.id,
        CheckRunner(session, definition, state.iteration, state.excused_tests).run_in_target,
        partial(BaseResults.from_state, state),
        partial(
            session.workspace.list_clean_inputs, base_tree, head_tree, definition.root_check_commands, only_ignored=True
        ),
    )


def _require_passing_check(executor: CleanCheckoutExecutor, head_tree: str, hint: str) -> None:
    if findings := executor.run_check(head_tree, HEAD_LABEL).findings:
        summary = to_single_line(findings[0].summary, 600) + executor.untracked_files.describe_omissions()
        raise CheckFailedError(f"the tree has changed since its proof, and the check now fails: {summary}", hint)


def _load_baseline(source: DeliverySource, follow_ups: Sequence[FollowUp]) -> Baseline:
    """Load the test baseline, with the paths that the user approved in `source` or in any of `follow_ups`."""
    baseline = Baseline(source.repo, source.armed_commit, source.head_commit)
    for follow_up in follow_ups:
        if not source.repo.git.resolve_object(follow_up.head_commit):
            continue  # It ran in another clone.
        baseline.approved_paths |= Baseline(source.repo, source.armed_commit, follow_up.head_commit).approved_paths
    return baseline


def _replace_evidence(previous: ProofResult, current: ProofResult) -> ProofResult:
    """Replace the evidence of `previous`, and its doubts about missing evidence, with those of `current`."""
    retained_doubts = previous.remove_doubts(*MISSING_EVIDENCE_KINDS).doubts
    return replace(previous, doubts=retained_doubts + current.doubts, evidence=current.evidence)
