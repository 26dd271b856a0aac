"""Limit an iteration to one full run of the suite.

The check first runs in the agent's checkout without the tests that passed at the start. If that partial run fails,
the full run follows in the same checkout. If it passes, the full run is in a clean checkout, where proof needs it too.
"""

from orchestrator.checks.findings import Observation
from orchestrator.loop.protocols import ProofInputs, StepContext
from orchestrator.proof.analyzers.fail_to_pass import HEAD_LABEL
from orchestrator.system.git.command import GitError

# With fewer tests to skip, starting the runner once more costs more than the partial run saves.
MIN_SKIPPED_TESTS = 20


def select_skipped_tests(step: StepContext) -> frozenset[str]:
    """Return the tests that the first run after `step` may skip."""
    definition = step.state.definition
    if definition.no_proof or definition.has_metric:
        return frozenset()
    passing_tests = sorted(step.state.passed_at_start - {finding.test for finding in step.findings})
    if len(passing_tests) < MIN_SKIPPED_TESTS:
        return frozenset()
    return frozenset(passing_tests[1:])  # A run in which every test is skipped would fail as empty.


def run_remaining_tests(partial_run: Observation, inputs: ProofInputs) -> Observation | None:
    """Return the full run in a clean checkout that follows `partial_run`, or None if it cannot replace that run."""
    if partial_run.findings:
        return None
    try:
        if inputs.change_set.uncommitted_source_paths:
            return None  # The two checkouts have different code.
        clean_run = inputs.executor.run_check(inputs.change_set.head_tree, HEAD_LABEL)
    except (GitError, OSError):
        return None
    has_same_tests = partial_run.omitted_tests.union(partial_run.tests or ()) <= set(clean_run.tests or ())
    return clean_run if has_same_tests and all(finding.test for finding in clean_run.findings) else None
