"""Check that a pass in the clean checkout covers the change: it ran the agent's tests, on up-to-date inputs."""

from contextlib import suppress

from orchestrator.checks.findings import Observation
from orchestrator.proof.analyzers.fail_to_pass import HEAD_LABEL
from orchestrator.proof.analyzers.missing_tests import find_omitted_tests
from orchestrator.proof.change_set import ChangeSet
from orchestrator.proof.executor import CheckExecutor
from orchestrator.proof.result import Doubt, DoubtKind, ProofResult
from orchestrator.state.records import format_paths
from orchestrator.system.git.command import GitError
from orchestrator.system.text import format_count


def analyze_stale_inputs(change_set: ChangeSet, executor: CheckExecutor) -> ProofResult:
    """Return a doubt for the build output and the installed packages that do not match `change_set`."""
    clean_run = _get_clean_run(change_set, executor)
    messages = clean_run.stale_inputs if clean_run else ()
    return ProofResult(doubts=tuple(Doubt(DoubtKind.STALE_INPUT, message) for message in messages))


def analyze_omitted_tests(workspace_run: Observation, change_set: ChangeSet, executor: CheckExecutor) -> ProofResult:
    """Return a doubt if the clean checkout skips or lacks a test of `workspace_run`, the agent's run."""
    clean_run = _get_clean_run(change_set, executor)
    if clean_run is None:
        return ProofResult()
    test_names = {result.name for result in clean_run.results if not result.is_placeholder}
    if any(finding.test not in test_names for finding in clean_run.findings):
        return ProofResult()  # The suite did not load, which `analyze_fail_to_pass` reports.
    omitted_tests = find_omitted_tests(workspace_run.tests or (), clean_run.tests or ())
    if not omitted_tests:
        return ProofResult()
    message = (
        f"A fresh checkout skips or lacks {format_count(len(omitted_tests), 'test')} that ran in the agent's checkout: "
        f"{format_paths(omitted_tests)}.{executor.untracked_files.describe_omissions()}"
    )
    return ProofResult.from_doubt(DoubtKind.OMITTED_TEST, message)


def _get_clean_run(change_set: ChangeSet, executor: CheckExecutor) -> Observation | None:
    """Return the cached run of the head tree. None if there is no checkout, which `analyze_fail_to_pass` reports."""
    with suppress(GitError, OSError):
        return executor.run_check(change_set.head_tree, HEAD_LABEL)
    return None
