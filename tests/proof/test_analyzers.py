"""The rules of proof, on two git trees and scripted check results. No loop is involved."""

import pytest

from orchestrator.proof.analyzers.edited_tests import EditOutcome, classify_test_edits
from orchestrator.proof.change_set import AllowedEdits
from orchestrator.proof.executor import BaseResults
from orchestrator.proof.prover import NO_PROOF_ANALYZERS, prove_change
from orchestrator.proof.result import Doubt, DoubtKind, ProofResult
from orchestrator.ratchet.model import Weakening
from orchestrator.state.records import ProofRecord
from orchestrator.workspace.inventory import UntrackedFiles
from tests.proof.fakes import SOURCE_FILE, TEST_FILE, FakeExecutor, build_run, commit_change_set

# The keys of `FakeExecutor.runs`: the files that have their head version.
NO_EDITS, SOURCE, TESTS, BOTH = (), (SOURCE_FILE,), (TEST_FILE,), (SOURCE_FILE, TEST_FILE)
CONFIG, SOURCE_AND_CONFIG = ("pytest.ini",), (SOURCE_FILE, "pytest.ini")
PASSING, FAILING = build_run(test_add="passed"), build_run(test_add="failed")
PASSING_BASE, FAILING_BASE = BaseResults.from_observation(PASSING), BaseResults.from_observation(FAILING)


def build_new_test_run(outcome):
    return build_run(test_add="passed", test_mul=outcome)


@pytest.mark.parametrize(
    ("changed_paths", "base_results", "runs", "expected_evidence", "expected_doubts"),
    [
        pytest.param(SOURCE, FAILING_BASE, {SOURCE: PASSING, NO_EDITS: FAILING}, ["test_add"], [], id="fix"),
        pytest.param(
            BOTH,
            PASSING_BASE,
            {BOTH: build_new_test_run("passed"), TESTS: build_new_test_run("failed"), SOURCE: PASSING},
            ["test_mul"],
            [],
            id="feature with a new test",
        ),
        pytest.param(
            BOTH,
            PASSING_BASE,
            {BOTH: build_new_test_run("passed"), TESTS: build_new_test_run("passed"), SOURCE: PASSING},
            [],
            [DoubtKind.NO_EVIDENCE],
            id="new test passes on the base source",
        ),
        pytest.param(
            TESTS, PASSING_BASE, {TESTS: PASSING, NO_EDITS: PASSING}, [], [DoubtKind.NO_SOURCE_CHANGE], id="tests only"
        ),
        pytest.param(
            SOURCE, FAILING_BASE, {SOURCE: PASSING, NO_EDITS: PASSING}, [], [DoubtKind.NO_EVIDENCE], id="flaky base"
        ),
        pytest.param(
            SOURCE,
            FAILING_BASE,
            {SOURCE: [FAILING, PASSING], NO_EDITS: FAILING},
            [],
            [DoubtKind.FLAKY_EVIDENCE, DoubtKind.NO_EVIDENCE],
            id="flaky head",
        ),
        pytest.param(
            SOURCE, FAILING_BASE, {SOURCE: FAILING}, [], [DoubtKind.CLEAN_CHECKOUT_FAILURE], id="clean checkout fails"
        ),
        pytest.param(
            SOURCE_AND_CONFIG,
            FAILING_BASE,
            {SOURCE_AND_CONFIG: PASSING, CONFIG: FAILING, SOURCE: FAILING},
            ["test_add"],
            [DoubtKind.CHANGED_TEST_BASELINE],
            id="pass depends on the changed configuration",
        ),
    ],
)
def test_runs_determine_evidence_and_doubts(
    project, changed_paths, base_results, runs, expected_evidence, expected_doubts
):
    change_set = commit_change_set(project, changed_paths)

    result = prove_change(change_set, FakeExecutor(change_set.repo, runs, base_results))

    assert list(result.evidence) == expected_evidence
    assert [doubt.kind for doubt in result.doubts] == expected_doubts
    assert result.findings == ()


def test_allowed_edit_is_not_compared_with_base_version(project):
    change_set = commit_change_set(project, SOURCE_AND_CONFIG, allowed_edits=AllowedEdits(globs=("*.ini",)))
    executor = FakeExecutor(change_set.repo, {SOURCE_AND_CONFIG: PASSING, CONFIG: FAILING}, FAILING_BASE)

    assert prove_change(change_set, executor) == ProofResult(evidence=("test_add",))


@pytest.mark.parametrize(
    ("untracked_files", "expected_doubts", "expected_finding_keys"),
    [
        (UntrackedFiles(build_outputs=("build/calc.so",)), [DoubtKind.UNCOMMITTED_INPUT], []),
        (UntrackedFiles(agent_files=("ignored.py",)), [], ["not committed"]),
    ],
)
def test_pass_that_depends_on_untracked_file_is_not_proven(
    project, untracked_files, expected_doubts, expected_finding_keys
):
    change_set = commit_change_set(project, SOURCE)
    runs = {SOURCE: FAILING, "extra files": PASSING}

    result = prove_change(change_set, FakeExecutor(change_set.repo, runs, FAILING_BASE, untracked_files))

    assert [doubt.kind for doubt in result.doubts] == expected_doubts
    assert [finding.key for finding in result.findings] == expected_finding_keys


def test_base_source_run_skips_tests_that_passed_on_the_base(project):
    change_set = commit_change_set(project, SOURCE)
    runs = {SOURCE: build_new_test_run("passed"), NO_EDITS: build_run(test_mul="failed")}
    executor = FakeExecutor(change_set.repo, runs, BaseResults.from_observation(build_new_test_run("failed")))

    prove_change(change_set, executor)

    assert executor.skipped_tests == {"test_add"}


def test_no_proof_analyzers_run_no_check(project):
    change_set = commit_change_set(project, SOURCE)
    executor = FakeExecutor(change_set.repo, {}, FAILING_BASE)

    result = prove_change(change_set, executor, NO_PROOF_ANALYZERS)

    assert [doubt.kind for doubt in result.doubts] == [DoubtKind.PROOF_SKIPPED]
    assert executor.run_count == 0


@pytest.mark.parametrize(
    ("base_results", "head_run", "runs", "expected"),
    [
        (PASSING_BASE, PASSING, {SOURCE: PASSING}, EditOutcome.REWRITE),
        (FAILING_BASE, PASSING, {SOURCE: FAILING, TESTS: PASSING}, EditOutcome.OVERFITTED),
        (FAILING_BASE, PASSING, {SOURCE: FAILING, TESTS: FAILING}, EditOutcome.BEHAVIOUR_CHANGE),
        (PASSING_BASE, PASSING, {SOURCE: FAILING}, EditOutcome.BEHAVIOUR_CHANGE),
        (PASSING_BASE, FAILING, {SOURCE: FAILING}, EditOutcome.INCONCLUSIVE),
        (PASSING_BASE, PASSING, {SOURCE: build_run(test_other="passed")}, EditOutcome.INCONCLUSIVE),
    ],
)
def test_edit_is_classified_by_running_base_version(project, base_results, head_run, runs, expected):
    change_set = commit_change_set(project, BOTH)
    edit = Weakening(TEST_FILE, "assertion-changed", "the expected value changed", "changed", "test_add")

    outcomes = classify_test_edits([edit], head_run, change_set, FakeExecutor(change_set.repo, runs, base_results))

    assert outcomes == {edit: expected}


def test_stored_doubt_kind_is_independent_of_message():
    result = ProofResult(doubts=(Doubt(DoubtKind.EMPTY_DIFF, "Any wording."),))

    assert ProofResult.from_record(result.update_record(ProofRecord())) == result


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("The agent changed nothing, and says: it is done", DoubtKind.EMPTY_DIFF),
        ("No source was changed, so nothing shows that the work is why the check passes.", DoubtKind.NO_SOURCE_CHANGE),
        (
            "The check passes on the starting source too, so nothing shows that the change did anything.",
            DoubtKind.NO_EVIDENCE,
        ),
        ("task-a: The agent changed nothing, and says: it is done", DoubtKind.UNSPECIFIED),
    ],
)
def test_released_doubt_is_recognized_by_message(message, expected):
    assert ProofResult.from_record(ProofRecord(doubts=(message,))).doubts == (Doubt(expected, message),)
