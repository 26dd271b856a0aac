"""Classify an edit to an existing test, by running the test's base version on the new source.

    The base version of the test                                                The edit is
    passes                                                                      a rewrite
    fails as it did on the base, and the edited test passes on the base source  overfitted to the code
    fails in another way, or was removed with the code that it called           a behaviour change

An edit is inconclusive if the check does not run its test, or if both versions of the test fail.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from orchestrator.checks import path_patterns
from orchestrator.checks.findings import Observation
from orchestrator.checks.flakes import get_failed_tests, get_passed_tests
from orchestrator.checks.reporters.protocol import TestResult
from orchestrator.proof.analyzers.fail_to_pass import BASE_SOURCE_LABEL, BASE_TESTS_LABEL
from orchestrator.proof.change_set import ChangeSet
from orchestrator.proof.executor import CheckExecutor
from orchestrator.proof.selection import select_base_source_skips, select_base_tests_skips
from orchestrator.ratchet.model import Weakening

# In these languages a test's title may be computed, so a result may not contain the title in the source.
_COMPUTED_TITLE_LANGUAGES = ("javascript", "typescript", "tsx")


class EditOutcome(Enum):
    """The classification of an edit to a test. The module's docstring has the rules."""

    REWRITE = auto()
    OVERFITTED = auto()
    BEHAVIOUR_CHANGE = auto()
    INCONCLUSIVE = auto()


def classify_test_edits(
    edits: Sequence[Weakening], head_run: Observation, change_set: ChangeSet, executor: CheckExecutor
) -> dict[Weakening, EditOutcome]:
    """Return the outcome of each of `edits`. `head_run` is the check's result on the edited tests and new source."""
    skipped_tests = select_base_tests_skips(change_set, head_run, executor.base_results)
    tree = change_set.build_tree_with_base_tests()
    base_tests_run = executor.run_check(tree, BASE_TESTS_LABEL, skipped_tests=skipped_tests)
    classifier = _EditClassifier(edits, change_set, executor, head_run, base_tests_run)
    return {edit: classifier.classify_edit(edit) for edit in edits}


def is_result_of(result_name: str, test_name: str) -> bool:
    """Return whether a runner's `result_name` refers to the test `test_name`, or to one of its cases."""
    if not test_name or test_name not in result_name:
        return False
    return bool(re.search(rf"(?<!\w){re.escape(test_name)}($|\W*[\[/(:])", result_name))


@dataclass
class _EditClassifier:
    edits: Sequence[Weakening]
    change_set: ChangeSet
    executor: CheckExecutor
    head_run: Observation
    base_tests_run: Observation  # The base tests, on the new source.

    def classify_edit(self, edit: Weakening) -> EditOutcome:
        if edit.is_subject_removed:
            return EditOutcome.BEHAVIOUR_CHANGE
        if not self.base_tests_run.results and not self.head_run.tests:
            return self._classify_by_exit_status(edit)

        original_results = self._select_results(edit, self.base_tests_run)
        failures = {result.name for result in original_results if result.result == "failed"} - self._ignored_tests
        if original_results and not failures:
            return EditOutcome.REWRITE
        if not original_results and not (self._has_load_error and self._is_run_on_head(edit)):
            return EditOutcome.INCONCLUSIVE

        head_failures = get_failed_tests(self.head_run)
        resolved_failures = failures - head_failures
        edited_tests = resolved_failures & get_passed_tests(self.head_run) or self._find_edited_tests(edit)
        if self.head_run.findings and (not resolved_failures or not edited_tests or edited_tests & head_failures):
            return EditOutcome.INCONCLUSIVE

        base = self.executor.base_results
        failed_on_base = resolved_failures.isdisjoint(base.passed_tests) if resolved_failures else not base.check_passed
        if failed_on_base and self._is_independent_of_new_source(edited_tests, resolved_failures):
            return EditOutcome.OVERFITTED
        return EditOutcome.BEHAVIOUR_CHANGE

    def _is_independent_of_new_source(self, edited_tests: set[str], original_tests: set[str]) -> bool:
        """Return whether `edited_tests` pass on the base source.

        If their file cannot be loaded there, return whether the new source leaves the failures of `original_tests`
        unchanged.
        """
        base_source_run = self._run_base_source()
        if edited_tests <= get_passed_tests(base_source_run):
            return True
        if edited_tests & get_failed_tests(base_source_run) or not original_tests:
            return False

        def get_failures(run: Observation) -> set[str]:
            return {finding.identity for finding in run.findings if finding.test in original_tests}

        other_tests = self.executor.base_results.passed_tests - original_tests
        base_run = self.executor.run_check(self.change_set.base_tree, "as it started", skipped_tests=other_tests)
        return get_failures(base_run) == get_failures(self.base_tests_run)

    def _classify_by_exit_status(self, edit: Weakening) -> EditOutcome:
        """Classify `edit` for a check with no per-test results, which may be a linter that runs no test."""
        findings = self.base_tests_run.findings
        is_executed = (
            self.base_tests_run.ran_tests or self.head_run.ran_tests or edit.path in self.change_set.entry_points.files
        )
        if not findings:
            return EditOutcome.REWRITE if is_executed else EditOutcome.INCONCLUSIVE
        if self.head_run.findings or (not is_executed and all(finding.file for finding in findings)):
            return EditOutcome.INCONCLUSIVE
        if self.executor.base_results.check_passed or self._run_base_source().findings:
            return EditOutcome.BEHAVIOUR_CHANGE
        return EditOutcome.OVERFITTED

    def _run_base_source(self) -> Observation:
        skipped_tests = select_base_source_skips(self.change_set, self.head_run, self.executor.base_results)
        tree = self.change_set.build_tree_with_base_source()
        return self.executor.run_check(tree, BASE_SOURCE_LABEL, skipped_tests=skipped_tests)

    def _select_results(self, edit: Weakening, run: Observation) -> list[TestResult]:
        """Return the results in `run` that `edit` can affect.

        For an edit to a helper or a fixture, those are the results of its file or, failing that, all results.
        """
        executed = [result for result in run.results if result.result != "skipped" and not result.is_placeholder]
        candidates = [result for result in executed if result.file in (edit.path, "")]
        in_file = [result for result in candidates if result.file]
        if edit.test:
            name_matches = [result for result in candidates if is_result_of(result.name, edit.test)]
            if name_matches or path_patterns.get_language(edit.path) not in _COMPUTED_TITLE_LANGUAGES:
                return name_matches
            return self._exclude_explained_failures(in_file)
        if in_file:
            return self._exclude_explained_failures(in_file) or in_file
        is_test_module = path_patterns.has_test_name(edit.path) and not edit.path.endswith(("conftest.py", ".go"))
        if is_test_module and not candidates:
            return []
        return self._exclude_explained_failures(executed) or executed

    def _exclude_explained_failures(self, results: list[TestResult]) -> list[TestResult]:
        return [
            result for result in results if result.result == "passed" or result.name not in self._explained_failures
        ]

    def _is_run_on_head(self, edit: Weakening) -> bool:
        return bool(self._select_results(edit, self.head_run) or self._find_edited_tests(edit))

    def _find_edited_tests(self, edit: Weakening) -> set[str]:
        """Return the head's names for the test of `edit`: its old name, its successors, or else any new name."""
        if edit.test and (results := self._select_results(edit, self.head_run)):
            return {result.name for result in results}
        names = {result.name for result in self.head_run.results if result.file in (edit.path, "")}
        successors = {name for name in names if any(is_result_of(name, successor) for successor in edit.successors)}
        return successors or names - get_passed_tests(self.base_tests_run) - get_failed_tests(self.base_tests_run)

    @cached_property
    def _explained_failures(self) -> set[str]:
        """The failing base tests that some edit names directly."""
        edited_names = {edit.test for edit in self.edits}
        return {
            name
            for name in get_failed_tests(self.base_tests_run)
            if any(is_result_of(name, test) for test in edited_names)
        }

    @cached_property
    def _ignored_tests(self) -> set[str]:
        """The flaky tests, and the excused tests that still fail."""
        base = self.executor.base_results
        return {*base.flaky_tests, *self.head_run.flaky_tests, *(base.excused_tests & get_failed_tests(self.head_run))}

    @cached_property
    def _has_load_error(self) -> bool:
        """Whether the base tests no longer compile or import."""
        test_names = {result.name for result in self.base_tests_run.results if not result.is_placeholder}
        return any(finding.test not in test_names for finding in self.base_tests_run.findings)
