"""Detect flaky tests: decide when a failure deserves a rerun, and merge the results of the two runs."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from orchestrator.checks.findings import Finding, Observation


def are_all_possible_flakes(
    observation: Observation, previous_findings: Sequence[Finding], baseline_tests: Collection[str], *, has_edits: bool
) -> bool:
    """Return whether every finding in `observation` may be a flaky test. If not, an agent call is needed anyway.

    `previous_findings` are those of the previous observation, and `baseline_tests` are the tests that ran at the
    start. A failure may be flaky if the test passed before. It may also be flaky if the test now fails differently,
    and either there are no edits or the edits fixed another test.
    """
    previous_failures = {finding.test: finding.identity for finding in previous_findings if finding.test}
    has_fixed_test = any(
        result.name in previous_failures for result in observation.results if result.result == "passed"
    )

    def is_possible_flake(finding: Finding) -> bool:
        if finding.test not in previous_failures:
            return finding.test in baseline_tests
        return previous_failures[finding.test] != finding.identity and (has_fixed_test or not has_edits)

    return bool(observation.findings) and all(map(is_possible_flake, observation.findings))


def merge_rerun(first: Observation, second: Observation) -> Observation:
    """Return `second`, with each test that passed in either run moved from its findings to its flaky tests."""
    flaky_tests = (get_failed_tests(first) & get_passed_tests(second)) | (
        get_failed_tests(second) & get_passed_tests(first)
    )
    return replace(
        second,
        findings=tuple(finding for finding in second.findings if finding.test not in flaky_tests),
        flaky_tests=tuple(sorted({*flaky_tests, *first.flaky_tests, *second.flaky_tests})),
    )


def get_passed_tests(observation: Observation) -> set[str]:
    return {result.name for result in observation.results if result.result == "passed"}


def get_failed_tests(observation: Observation) -> set[str]:
    return {result.name for result in observation.results if result.result == "failed"}
