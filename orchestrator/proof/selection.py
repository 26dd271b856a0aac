"""Select the tests that a comparison run may skip. Only the run of the head tree needs the whole suite."""

from pathlib import PurePosixPath

from orchestrator.checks.findings import Observation
from orchestrator.checks.flakes import get_passed_tests
from orchestrator.proof.change_set import ChangeSet
from orchestrator.proof.executor import BaseResults
from orchestrator.proof.shared_state import adds_shared_state_write


def find_unaffected_tests(change_set: ChangeSet, head_run: Observation, base: BaseResults) -> set[str]:
    """Return the tests that passed on the base and did not change, which therefore cannot be evidence."""
    changed_paths = change_set.test_baseline_paths
    if not changed_paths <= {result.file for result in head_run.results}:
        return set()  # A helper or a setting changed, which any test may use.
    return {
        result.name
        for result in head_run.results
        if result.name in base.passed_tests and result.file not in changed_paths
    }


def select_base_source_skips(change_set: ChangeSet, head_run: Observation, base: BaseResults) -> set[str]:
    """Return the tests that the run of the new tests on the base source may skip."""
    if not base.check_passed and not base.failed_tests:
        return set()  # Only a full run reproduces a failure with no failing test, as under a coverage limit.
    unaffected_tests = find_unaffected_tests(change_set, head_run, base)
    return unaffected_tests if get_passed_tests(head_run) - unaffected_tests else set()


def select_base_tests_skips(change_set: ChangeSet, head_run: Observation, base: BaseResults) -> set[str]:
    """Return the tests that the run of the base tests on the new source may skip.

    A test whose file names a changed module still runs: it may import an edited helper, or rely on a new test's patch.
    If a changed test file writes to shared state, any test may rely on that, so none is skipped.
    """
    skipped_tests = find_unaffected_tests(change_set, head_run, base) & get_passed_tests(head_run)
    test_changes = (change for change in change_set.changes if change.path in change_set.test_baseline_paths)
    if not skipped_tests or any(adds_shared_state_write(change.before, change.after) for change in test_changes):
        return set()
    dependent_files = _find_dependent_files(change_set)
    skipped_tests -= {result.name for result in head_run.results if not result.file or result.file in dependent_files}
    # A run in which every test is skipped would fail as empty.
    return skipped_tests - {min(skipped_tests)} if skipped_tests else set()


def _find_dependent_files(change_set: ChangeSet) -> set[str]:
    """Return the files of the head tree that contain the name of a changed module."""
    paths = map(PurePosixPath, change_set.source_paths | change_set.test_paths)
    names = {path.parent.name if path.stem == "__init__" else path.stem for path in paths}
    tree = change_set.head_tree
    arguments = ("grep", "-z", "--files-with-matches", "--word-regexp", "--fixed-strings", "-I", "-f", "-", tree)
    output = change_set.repo.git(*arguments, stdin="\n".join(names).encode(errors="surrogateescape"), codes=(0, 1))
    return {match.removeprefix(f"{tree}:") for match in output.split("\0")}
