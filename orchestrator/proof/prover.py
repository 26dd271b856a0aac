"""Run the analyzers on a change, and combine their results.

To add an analyzer, write a function of the type `Analyzer` in `analyzers/`, and list it in `ANALYZERS`.
"""

from collections.abc import Callable, Sequence

from orchestrator.proof.analyzers.clean_run import analyze_stale_inputs
from orchestrator.proof.analyzers.conflict_markers import analyze_conflict_markers
from orchestrator.proof.analyzers.dependency_edits import analyze_dependency_edits
from orchestrator.proof.analyzers.edited_doctests import analyze_edited_doctests
from orchestrator.proof.analyzers.fail_to_pass import analyze_fail_to_pass
from orchestrator.proof.analyzers.heuristics.analyzer import analyze_heuristic_warnings
from orchestrator.proof.change_set import ChangeSet
from orchestrator.proof.executor import CheckExecutor
from orchestrator.proof.result import DoubtKind, ProofResult

Analyzer = Callable[[ChangeSet, CheckExecutor], ProofResult]


def _report_skipped_runs(change_set: ChangeSet, executor: CheckExecutor) -> ProofResult:
    return ProofResult.from_doubt(DoubtKind.PROOF_SKIPPED, "The proof's runs were skipped, as `--no-proof` asks.")


# The markers and the heuristics come first, because they cost no test run.
ANALYZERS: tuple[Analyzer, ...] = (
    analyze_conflict_markers,
    analyze_heuristic_warnings,
    analyze_fail_to_pass,
    analyze_edited_doctests,
    analyze_stale_inputs,
    analyze_dependency_edits,
)
NO_PROOF_ANALYZERS: tuple[Analyzer, ...] = (analyze_conflict_markers, analyze_heuristic_warnings, _report_skipped_runs)


def prove_change(
    change_set: ChangeSet,
    executor: CheckExecutor,
    analyzers: Sequence[Analyzer] = ANALYZERS,
    should_stop: Callable[[ProofResult], bool] = lambda _: False,
) -> ProofResult:
    """Run `analyzers` in order, until one returns a finding or `should_stop` is true of the result so far."""
    result = ProofResult()
    for analyzer in analyzers:
        result += analyzer(change_set, executor)
        if result.findings or should_stop(result):
            break
    return result
