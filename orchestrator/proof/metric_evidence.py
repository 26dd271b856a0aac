"""Turn a metric's measurements into the evidence and the doubts of a proof."""

from collections.abc import Collection

from orchestrator.checks.metric import Comparison
from orchestrator.proof.result import DoubtKind, ProofResult
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.metric import Score
from orchestrator.state.records import format_paths


def build_metric_proof(definition: LoopDefinition, comparison: Comparison) -> ProofResult:
    """Return the gain in `comparison`, whose reference is the base tree, as evidence, or a doubt if there is none."""
    if not comparison.is_improvement:
        message = f"Compared with the starting tree, {comparison.describe_shortfall()}."
        return ProofResult.from_doubt(DoubtKind.NO_EVIDENCE, message)
    assert comparison.reference.value is not None and comparison.candidate.value is not None
    score = Score(comparison.reference.value, comparison.candidate.value, comparison.noise)
    result = ProofResult(evidence=(f"`{definition.metric}` went {score}",))
    if comparison.uncommitted_inputs:
        message = f"The metric runs only with your uncommitted {format_paths(comparison.uncommitted_inputs)}."
        result += ProofResult.from_doubt(DoubtKind.UNCOMMITTED_INPUT, message)
    return result


def find_scorer_doubts(changed_scorers: Collection[str]) -> ProofResult:
    """Return a doubt if there are `changed_scorers`, since the two values then come from different code."""
    if not changed_scorers:
        return ProofResult()
    message = f"The code that computes the metric has changed since the start: {format_paths(changed_scorers)}."
    return ProofResult.from_doubt(DoubtKind.CHANGED_TEST_BASELINE, message)
