"""Measure a metric loop's delivered tree, when it differs from the tree that the loop measured."""

from orchestrator.checks.metric import MeasurementError, is_at_target
from orchestrator.delivery.source import DeliverySource
from orchestrator.proof.metric_evidence import build_metric_proof, find_scorer_doubts
from orchestrator.proof.metric_scorers import find_scorers
from orchestrator.proof.result import DoubtKind, ProofResult
from orchestrator.runtime.metric_runner import compare_trees
from orchestrator.runtime.session import LoopSession
from orchestrator.state.metric import format_number


def prove_metric(session: LoopSession, source: DeliverySource, base_tree: str, head_tree: str) -> ProofResult:
    """Return the gain of `head_tree` over `base_tree` as evidence, or the doubts about it."""
    definition = source.state.definition
    try:
        comparison = compare_trees(session, source.state, base_tree, head_tree)
    except MeasurementError as error:
        message = f"The delivered tree could not be compared with its base: {error.summary}."
        return ProofResult.from_doubt(DoubtKind.NO_EVIDENCE, message)
    result = build_metric_proof(definition, comparison)
    value, target = comparison.candidate.value, definition.target
    if value is not None and target is not None and not is_at_target(definition, value):
        message = f"The metric is now {format_number(value)}, which misses the target of {format_number(target)}."
        result += ProofResult.from_doubt(DoubtKind.NO_EVIDENCE, message)
    scorers = find_scorers(session.repo, definition, base_tree, head_tree)
    return result + find_scorer_doubts(scorers.find_changes(session.repo, base_tree, head_tree) - source.test_paths)
