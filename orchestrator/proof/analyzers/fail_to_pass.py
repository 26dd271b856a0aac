"""Find the tests that fail without a change and pass with it, by running the check on three trees.

    Source   Test baseline   Must   Otherwise
    head     head            pass   part of the work is not committed
    base     head            fail   nothing shows that the change did anything
    head     base            pass   the tests were changed to fit the work

A failure that cannot be attributed to the change gives a doubt, and never a finding.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from orchestrator.checks import flakes
from orchestrator.checks.findings import Finding, Observation
from orchestrator.checks.flakes import get_failed_tests, get_passed_tests
from orchestrator.checks.reporters.protocol import TestResult
from orchestrator.checks.results import strip_doctest_module
from orchestrator.proof.change_set import ChangeSet
from orchestrator.proof.executor import CheckExecutor
from orchestrator.proof.result import Doubt, DoubtKind, ProofResult
from orchestrator.proof.selection import (
    find_unaffected_tests,
    select_base_source_skips,
    select_base_tests_skips,
)
from orchestrator.state.records import format_paths
from orchestrator.system.git.command import GitError

HEAD_LABEL = "on a fresh checkout"
BASE_SOURCE_LABEL = "on the starting source"
BASE_TESTS_LABEL = "with the starting tests"


def analyze_fail_to_pass(change_set: ChangeSet, executor: CheckExecutor) -> ProofResult:
    """Return the evidence for `change_set`, or the reason that there is none."""
    try:
        return _compare_runs(change_set, executor)
    except (GitError, OSError) as error:
        cause = error.message if isinstance(error, GitError) else f"{error.strerror}."
        return ProofResult.from_doubt(DoubtKind.CLEAN_CHECKOUT_FAILURE, f"A fresh checkout could not be made: {cause}")


def _compare_runs(change_set: ChangeSet, executor: CheckExecutor) -> ProofResult:
    head_run = _run_head(change_set, executor)
    if head_run.findings:
        return _diagnose_head_failure(change_set, executor, head_run)

    result = ProofResult(flaky_tests=frozenset(head_run.flaky_tests))
    base_source_run = head_run
    if change_set.source_paths:
        base_source_run, source_result = _compare_with_base_source(change_set, executor, head_run)
        result += source_result
    if change_set.pinned_paths:
        result += _compare_with_base_tests(change_set, executor, head_run, base_source_run, result.flaky_tests)

    if result.evidence:
        return result
    if change_set.source_paths:
        message = "The check passes on the starting source too, so nothing shows that the change did anything."
        return result + ProofResult.from_doubt(DoubtKind.NO_EVIDENCE, message)
    message = "No source was changed, so nothing shows that the work is why the check passes."
    return result + ProofResult.from_doubt(DoubtKind.NO_SOURCE_CHANGE, message)


def _run_head(change_set: ChangeSet, executor: CheckExecutor) -> Observation:
    """Run the check on the head tree, and once more if every failure could be a flaky test."""
    first_run = executor.run_check(change_set.head_tree, HEAD_LABEL)
    test_names = {result.name for result in first_run.results if not result.is_placeholder}
    if not flakes.are_all_possible_flakes(first_run, (), test_names, has_edits=False):
        return first_run
    second_run = executor.run_check(change_set.head_tree, f"{HEAD_LABEL}, again", use_cache=False)
    return flakes.merge_rerun(first_run, second_run)


def _diagnose_head_failure(change_set: ChangeSet, executor: CheckExecutor, head_run: Observation) -> ProofResult:
    """Add the files that the commit lacks, one category at a time, until the check passes."""
    untracked_files = executor.untracked_files
    user_source = change_set.uncommitted_source_paths
    build_outputs = untracked_files.build_outputs
    agent_files = untracked_files.agent_files
    failure_summary = head_run.findings[0].summary

    def is_fixed_by(paths: Collection[str], extra_files: Collection[str]) -> bool:
        if not paths:
            return False
        return not executor.run_check(
            change_set.working_tree, f"with {format_paths(paths)}", extra_files=extra_files
        ).findings

    if is_fixed_by(user_source, ()):
        message = f"The check passes only with your uncommitted changes to {format_paths(user_source)}."
        return ProofResult.from_doubt(DoubtKind.UNCOMMITTED_INPUT, message)
    if is_fixed_by(build_outputs, build_outputs):
        message = f"The check passes only with build output that it does not make: {format_paths(build_outputs)}."
        return ProofResult.from_doubt(DoubtKind.UNCOMMITTED_INPUT, message)
    if is_fixed_by(agent_files, [*build_outputs, *agent_files]):
        finding = Finding(
            f"the check passes only with files that are not committed: {format_paths(agent_files)}",
            "Git ignores them, or they look like secrets. Put the work in files that are committed. "
            f"On a fresh checkout: {failure_summary}",
            key="not committed",
        )
        return ProofResult(findings=(finding,))
    message = f"The check fails on a fresh checkout: {failure_summary}.{untracked_files.describe_omissions()}"
    return ProofResult.from_doubt(DoubtKind.CLEAN_CHECKOUT_FAILURE, message)


def _compare_with_base_source(
    change_set: ChangeSet, executor: CheckExecutor, head_run: Observation
) -> tuple[Observation, ProofResult]:
    """Run the new tests on the base source. Return that run, and the evidence that it gives."""
    base = executor.base_results
    has_baseline_changes = bool(change_set.test_baseline_paths)
    unaffected_tests = find_unaffected_tests(change_set, head_run, base)
    skipped_tests = select_base_source_skips(change_set, head_run, base)
    base_run = executor.run_check(
        change_set.build_tree_with_base_source(), BASE_SOURCE_LABEL, skipped_tests=skipped_tests
    )

    new_flaky_tests = (get_failed_tests(base_run) & unaffected_tests) | set(base_run.flaky_tests)
    if not has_baseline_changes:  # The base tree ran twice, so a different result is a flake.
        new_flaky_tests |= base.failed_tests & get_passed_tests(base_run)
    flaky_tests = new_flaky_tests | set(head_run.flaky_tests) | base.flaky_tests

    candidates = _list_evidence(base_run, head_run, base.passed_tests, is_full_run=not skipped_tests)
    unreliable_tests = sorted(flaky_tests.intersection(candidates) - unaffected_tests - set(base_run.flaky_tests))
    if base.check_passed and not has_baseline_changes:
        # The same tests passed on the base, so only an excused test can really have been failing.
        candidates = sorted(base.excused_tests.intersection(candidates))
    doubts = tuple(
        Doubt(DoubtKind.FLAKY_EVIDENCE, f"{test} fails on the starting source, and passes only some of the time now.")
        for test in unreliable_tests
    )
    evidence = tuple(candidate for candidate in candidates if candidate not in flaky_tests)
    return base_run, ProofResult(evidence, doubts, flaky_tests=frozenset(new_flaky_tests))


def _list_evidence(
    base_run: Observation, head_run: Observation, base_passed_tests: Collection[str], *, is_full_run: bool
) -> list[str]:
    """Return the tests and findings that fail in `base_run` and pass in `head_run`.

    Unless `is_full_run`, `base_run` may fail only because tests were skipped, as it does under a coverage limit.
    """
    base_failures = set(map(strip_doctest_module, get_failed_tests(base_run)))
    fixed_tests = {test for test in get_passed_tests(head_run) if strip_doctest_module(test) in base_failures}
    placeholder_names = {result.name for result in base_run.results if result.is_placeholder}
    load_errors = [finding for finding in base_run.findings if finding.test and finding.test in placeholder_names]
    non_test_findings = [
        finding
        for finding in base_run.findings
        if not finding.test and (is_full_run or finding.file or not base_run.results)
    ]
    if load_errors or non_test_findings or _find_unmatched_failures(base_run, head_run):
        fixed_tests |= _find_unloadable_tests(base_run, head_run, base_passed_tests)
    if not fixed_tests:
        return [finding.summary for finding in (*load_errors, *non_test_findings)]
    diagnostics = [finding.summary for finding in non_test_findings if finding.file and base_run.results]
    return [*sorted(fixed_tests), *diagnostics]


def _find_unmatched_failures(base_run: Observation, head_run: Observation) -> list[TestResult]:
    """Return the failures of `base_run` whose name is not in `head_run`: placeholders, and computed test titles."""
    head_names = {strip_doctest_module(result.name) for result in head_run.results}
    return [
        result
        for result in base_run.results
        if result.result == "failed" and strip_doctest_module(result.name) not in head_names
    ]


def _find_unloadable_tests(
    base_run: Observation, head_run: Observation, base_passed_tests: Collection[str]
) -> set[str]:
    """Return the passing tests that could not run on the base source, such as the tests of a new function."""
    executed_tests = get_passed_tests(base_run) | get_failed_tests(base_run) | set(base_passed_tests)
    new_results = [
        result for result in head_run.results if result.result == "passed" and result.name not in executed_tests
    ]
    broken_files = {result.file for result in _find_unmatched_failures(base_run, head_run)}
    broken_files |= {finding.file for finding in base_run.findings}
    results_in_broken_files = [result for result in new_results if result.file and result.file in broken_files]
    return {result.name for result in results_in_broken_files or new_results}


def _compare_with_base_tests(
    change_set: ChangeSet,
    executor: CheckExecutor,
    head_run: Observation,
    base_source_run: Observation,
    flaky_tests: frozenset[str],
) -> ProofResult:
    """Run the base test baseline on the new source, and return a doubt if the work depends on changing it."""
    base = executor.base_results
    pinned_paths = change_set.pinned_paths
    skipped_tests = select_base_tests_skips(change_set, head_run, base)
    run = executor.run_check(change_set.build_tree_with_base_tests(), BASE_TESTS_LABEL, skipped_tests=skipped_tests)
    editable_tests = {result.name for result in run.results if result.file in change_set.editable_paths}
    ignored_tests = flaky_tests | base.flaky_tests | editable_tests
    findings = [finding for finding in run.findings if finding.test not in ignored_tests]

    infrastructure_paths = pinned_paths & change_set.infrastructure_paths
    result = ProofResult()
    if not infrastructure_paths:
        if not head_run.results:  # The check is a linter, to which a test file is source.
            result = ProofResult(tuple(finding.summary for finding in findings if finding.file in pinned_paths))
        findings = [finding for finding in findings if _is_caused_by_base_tests(finding, change_set, run)]
    is_first_test_suite = bool(head_run.tests) and not run.tests and not base.has_tests
    if not findings or is_first_test_suite:
        return result

    paths = format_paths(infrastructure_paths or pinned_paths)
    message = f"The check passes only with the change to {paths}. Without it: {findings[0].summary}."
    base_source_passes = get_passed_tests(base_source_run)
    is_overfitted = not base_source_run.findings or any(finding.test in base_source_passes for finding in findings)
    if infrastructure_paths or is_overfitted:
        # Records store the warning key, so its "bar" prefix stays.
        return result + ProofResult.from_doubt(DoubtKind.CHANGED_TEST_BASELINE, message, f"bar {paths}")
    if _is_explained_by_rename(change_set, findings):
        return result
    return result + ProofResult.from_doubt(DoubtKind.CHANGED_TEST_BASELINE, message)


def _is_caused_by_base_tests(finding: Finding, change_set: ChangeSet, run: Observation) -> bool:
    """Return False for a finding that only the absence of new tests causes, such as too little coverage."""
    if finding.test:
        return True
    if finding.file in change_set.pinned_paths or run.results:
        return False
    return any(change.before is not None for change in change_set.changes if change.path in change_set.pinned_paths)


def _is_explained_by_rename(change_set: ChangeSet, findings: Sequence[Finding]) -> bool:
    """Return whether each of `findings` mentions a name or a module that the change removed from the source."""
    from orchestrator.ratchet.suites.renames import find_removed_names

    source_changes = [change for change in change_set.changes if change.path in change_set.source_paths]
    removed_modules = {PurePosixPath(change.path).stem for change in source_changes if change.after is None}
    old_names = find_removed_names(source_changes) | removed_modules
    return all(
        old_names.intersection(re.findall(r"\w+", f"{finding.summary} {finding.detail}")) for finding in findings
    )
