"""Run the base version of each removed or edited doctest example on the new source.

A doctest is a test inside a source file, so the runs of `fail_to_pass.py` always pair it with its own version of the
source. Deleting a failing example would otherwise look like a fix.
"""

import re

from orchestrator.checks.findings import Observation
from orchestrator.checks.flakes import get_failed_tests
from orchestrator.proof.analyzers.fail_to_pass import HEAD_LABEL
from orchestrator.proof.change_set import ChangeSet
from orchestrator.proof.executor import CheckExecutor
from orchestrator.proof.result import Doubt, DoubtKind, ProofResult
from orchestrator.state.records import format_paths
from orchestrator.system import globs
from orchestrator.system.git.command import GitError

BASE_DOCTESTS_LABEL = "with the starting doctests"


def analyze_edited_doctests(change_set: ChangeSet, executor: CheckExecutor) -> ProofResult:
    """Return a doubt, and refute the evidence of the doctests, if the check fails with their base examples."""
    from orchestrator.proof.doctests import find_doctest_edits, restore_docstrings

    allowed_edits = change_set.allowed_edits
    excluded_paths = change_set.uncommitted_source_paths | allowed_edits.approved_paths
    changes = [
        change
        for change in change_set.changes
        if change.path not in excluded_paths and not globs.matches_any(change.path, allowed_edits.globs)
    ]
    base = executor.base_results
    names_doctest_runner = bool(re.search(r"doctest|testmod|\bcargo\b.*\btest\b", change_set.entry_points.text))
    edits = find_doctest_edits(changes) if base.has_tests or names_doctest_runner else []
    if not edits:
        return ProofResult()

    contents = restore_docstrings(changes, edits)
    try:
        head_run = executor.run_check(change_set.head_tree, HEAD_LABEL)
        run = executor.run_check(change_set.build_tree_with_contents(contents), BASE_DOCTESTS_LABEL)
    except (GitError, OSError) as error:
        message = f"The original doctests of {format_paths(contents)} could not be run: {error}"
        return ProofResult.from_doubt(DoubtKind.CLEAN_CHECKOUT_FAILURE, message)
    # A test that fails with the edits too says nothing about them.
    ignored_tests = base.flaky_tests | get_failed_tests(head_run)
    failed_tests = frozenset(get_failed_tests(run)) - ignored_tests
    summaries = _list_failure_summaries(run, ignored_tests, names_doctest_runner and not head_run.findings)
    if not summaries:
        return ProofResult()
    paths = format_paths(contents)
    message = f"The check passes only with the change to the doctests in {paths}. Without it: {summaries[0]}."
    # If the examples passed on the base, the goal may have changed the behaviour, which only the user can judge.
    is_behaviour_change = base.check_passed or (bool(failed_tests) and failed_tests <= base.passed_tests)
    doubt = Doubt(DoubtKind.CHANGED_TEST_BASELINE, message, "" if is_behaviour_change else f"doctests {paths}")
    return ProofResult(doubts=(doubt,), refuted_evidence=frozenset({*failed_tests, *summaries}))


def _list_failure_summaries(run: Observation, ignored_tests: frozenset[str], include_unnamed: bool) -> list[str]:
    """Return the failed tests in `run` and, with `include_unnamed`, its other failures except a linter's."""
    return [
        finding.summary
        for finding in run.findings
        if finding.test not in ignored_tests and (finding.test or (include_unnamed and not finding.file))
    ]
