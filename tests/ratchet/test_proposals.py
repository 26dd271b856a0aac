"""Edits to existing tests, which are classified by running them. Each run must also pass `audit`."""

import json
import subprocess

import pytest

from tests.support.agent_scripts import (
    MUL,
    MUL_GOAL,
    PASSING_SUITE,
    build_report_command,
    build_write_command,
    get_outcome,
)
from tests.support.suite import FIX, OVERFIT_TEST, PYTEST, SUITE, TESTS, build_replace_command

pytestmark = pytest.mark.long

GOAL = "Raise the tax"
LOOP_ID = "raise-the-tax"
REFACTORED_TESTS = SUITE[TESTS].replace(
    "def test_add():\n    assert add(1, 2) == 3",
    "def check(a, b, total):\n    assert add(a, b) == total\n\n\ndef test_add():\n    check(1, 2, 3)",
)


@pytest.fixture(autouse=True)
def audit_after_test(project):
    yield
    result = project.run_cli("audit")
    assert result.exit_code == 0, result.text


def make_tax_files(rate):
    files = {"tax.py": f"def gross(net):\n    return net * (100 + {rate}) // 100\n"}
    for net in (100, 200):
        test = f"def test_gross_{net}():\n    assert gross({net}) == {net * (100 + rate) // 100}\n"
        files[f"test_{net}.py"] = f"from tax import gross\n\n\n{test}"
    return files


def prepare_tax_increase(project):
    """Commit a 20% tax rate, and return an agent command that changes the code and the tests to 21%."""
    project.commit(make_tax_files(20))
    return f"{build_write_command(project, make_tax_files(21))}; {build_report_command(notes='The rate is now 21%.')}"


@pytest.fixture
def proposed(project):
    result = project.run(prepare_tax_increase(project), GOAL, "--json", check=PYTEST)
    assert result.exit_code == 4
    assert result.json["proposals"] == ["test_100.py", "test_200.py"]
    assert result.json["proof"] is None
    assert f"orchestrator review {LOOP_ID}" in result.stderr
    return project


def read_committed_files(project, files):
    return {path: project.git("show", f"HEAD:{path}") + "\n" for path in files}


def test_review_shows_diff_and_reason(proposed):
    output = proposed.run_cli("review", LOOP_ID).stdout

    assert "The agent's reason: The rate is now 21%." in output
    assert "-    assert gross(100) == 120\n+    assert gross(100) == 121" in output
    assert "+    assert gross(200) == 242" in output
    assert proposed.run_cli("resume").exit_code == 4, "resume must not bypass the review"
    assert proposed.read_calls() == [1]


def test_accept_completes_loop_without_agent_call(proposed):
    assert "no change to other.py waits" in proposed.run_cli("review", LOOP_ID, "--accept", "other.py").stderr
    partial_result = proposed.run_cli("review", LOOP_ID, "--accept", "test_100.py", "--json")
    assert partial_result.exit_code == 4
    assert partial_result.json["proposals"] == ["test_200.py"]

    result = proposed.run_cli("review", LOOP_ID, "--accept", "--json")

    assert get_outcome(result) == (0, "done", "proven")
    assert proposed.read_calls() == [1]
    assert read_committed_files(proposed, make_tax_files(21)) == make_tax_files(21)


def test_reject_restores_tests_and_sends_reason_to_agent(proposed):
    assert proposed.run_cli("review", LOOP_ID, "--reject").exit_code == 2

    assert proposed.run_cli("review", LOOP_ID, "--reject", "--reason", "Not until April").exit_code == 0

    assert read_committed_files(proposed, make_tax_files(20)) == make_tax_files(20) | {
        "tax.py": make_tax_files(21)["tax.py"]
    }
    assert proposed.git("status", "-s") == ""
    proposed.run_cli("resume")
    assert "Not until April" in proposed.read_prompt(2)


def test_behaviour_change_is_reverted_without_goal(suite):
    agent = f"{build_replace_command('calc.py', 'a - b', 'a + 2 * b')}; {build_replace_command(TESTS, '== 3', '== 5')}"

    result = suite.run(agent, "--cap", "1", check=PYTEST)

    assert result.exit_code == 3
    assert suite.read(TESTS) == SUITE[TESTS]
    assert "this loop has no goal" in result.stderr


@pytest.mark.parametrize(
    "extra_edit", ["true", build_replace_command("calc.py", "2 * a", "3 * a")], ids=["passing", "failing"]
)
def test_overfitted_edit_is_reverted(suite, extra_edit):
    added = "\n\ndef test_more():\n    assert double(0) == 0\n"

    result = suite.run(
        f"{OVERFIT_TEST}; printf '{added}' >> {TESTS}; {extra_edit}", "Fix add", "--cap", "1", check=PYTEST
    )

    assert result.exit_code == 3
    assert read_committed_files(suite, [TESTS]) == {TESTS: SUITE[TESTS] + added}
    assert "overfits the test to the code" in result.stderr


def test_overfitted_edit_is_reverted_after_rename(suite):
    overfitted_tests = (
        SUITE[TESTS].replace("test_add", "test_sum").replace("== 3", "== -1").replace("double\n", "double, mul\n")
    )
    agent = build_write_command(suite, {"calc.py": MUL["calc.py"].replace("a + b", "a - b"), TESTS: overfitted_tests})

    assert suite.run(agent, "Fix add, and add mul", "--cap", "1", check=PYTEST).exit_code == 3

    assert "== 3" in suite.read(TESTS)
    assert "== -1" not in suite.read(TESTS)


def test_function_renamed_with_tests_is_proven(project):
    project.commit(PASSING_SUITE)
    agent = build_write_command(
        project, {path: PASSING_SUITE[path].replace("double", "twice") for path in ("calc.py", TESTS)}
    )

    assert get_outcome(project.run(agent, "Rename double", "--json", check=PYTEST)) == (0, "done", "proven")


def test_accept_rejects_edit_that_review_did_not_show(proposed):
    proposed.write({"test_100.py": "def test_gross_100():\n    pass\n"})

    assert "did not show" in proposed.run_cli("review", LOOP_ID, "--accept").stderr


def test_rewrite_is_accepted_without_extra_check_runs(suite):
    run_log = suite.external_directory / "runs"

    result = suite.run(
        f"{FIX}; {build_write_command(suite, {TESTS: REFACTORED_TESTS})}",
        "--json",
        check=f"echo >> {run_log}; {PYTEST}",
    )

    assert get_outcome(result) == (0, "done", "proven")
    assert result.json["rewrites"] == [TESTS]
    assert read_committed_files(suite, [TESTS]) == {TESTS: REFACTORED_TESTS}
    assert len(run_log.read_text()) == 2 + 3


def test_original_test_remains_baseline_after_rewrite(project):
    project.commit(PASSING_SUITE)
    first_turn = f"{build_write_command(project, {TESTS: REFACTORED_TESTS})}; {build_report_command(more=True)}"
    second_turn = (
        f"{build_replace_command('calc.py', 'a + b', 'a * b')}; {build_replace_command(TESTS, '1, 2, 3', '1, 2, 2')}"
    )

    result = project.run(f"if [ $N = 1 ]; then {first_turn}; else {second_turn}; fi", "Tidy", "--json", check=PYTEST)

    assert result.exit_code == 4
    assert result.json["proposals"] == [TESTS]


def test_removal_with_tested_code_is_proposal(project):
    project.commit(PASSING_SUITE | MUL)
    agent = build_write_command(project, {"calc.py": PASSING_SUITE["calc.py"], "tests/test_mul.py": None})

    result = project.run(agent, "Remove mul", "--json", check=PYTEST)

    assert result.exit_code == 4
    assert result.json["proposals"] == ["tests/test_mul.py"]
    assert project.run_cli("review", "--accept").exit_code == 0


def test_edit_not_run_by_check_is_proposal_without_goal(suite):
    result = suite.run(f": > bugs; {OVERFIT_TEST}", "--json")

    assert result.exit_code == 4
    assert result.json["proposals"] == [TESTS]


def test_reverting_removal_preserves_added_test(project):
    project.commit(PASSING_SUITE)
    removed = "def test_add():\n    assert add(1, 2) == 3\n"
    added = "def test_mul():\n    from calc import mul\n\n    assert mul(2, 3) == 6\n"
    agent = build_write_command(
        project, {"calc.py": MUL["calc.py"], TESTS: PASSING_SUITE[TESTS].replace(removed, added)}
    )

    result = project.run(agent, MUL_GOAL, "--cap", "1", check=PYTEST)

    committed_tests = read_committed_files(project, [TESTS])[TESTS]
    assert removed in committed_tests, result.text
    assert added in committed_tests, result.text


def test_one_review_covers_all_plan_tasks(project):
    agent = project.create_agent(prepare_tax_increase(project))
    project.write(
        {"plan/current/plan.yml": json.dumps({"id": "p", "goal": GOAL, "tasks": [{"id": "a", "name": GOAL}]})}
    )
    args = ("plan", "run", "--agent", agent, "--check", PYTEST, "--json")

    paused = project.run_cli(*args)
    assert paused.exit_code == 4
    assert paused.json["proposals"] == ["test_100.py", "test_200.py"]
    assert "orchestrator plan run" in project.run_cli("review", "plan-p", "--accept").stdout

    assert get_outcome(project.run_cli(*args)) == (0, "done", "proven")
    assert project.read_calls() == [1]
    assert read_committed_files(project, make_tax_files(21)) == make_tax_files(21)


def test_task_rewrite_is_merged(suite):
    suite.write(
        {"plan/current/plan.yml": json.dumps({"id": "p", "goal": "Fix", "tasks": [{"id": "a", "name": "Fix"}]})}
    )
    agent = suite.create_agent(f"{FIX}; {build_write_command(suite, {TESTS: REFACTORED_TESTS})}")

    assert suite.run_cli("plan", "run", "--agent", agent, "--check", PYTEST).exit_code == 0
    assert suite.read(TESTS) == REFACTORED_TESTS


@pytest.mark.parametrize(("edit", "code"), [(REFACTORED_TESTS, 0), (SUITE[TESTS].replace("== 3", "> 0"), 1)])
def test_hook_blocks_only_lowered_edits_during_loop(paused, edit, code):
    paused.run_cli("hooks", "install")
    paused.write({TESTS: edit})

    assert subprocess.run(["git", "commit", "-qam", "edit"], cwd=paused.root, capture_output=True).returncode == code
    paused.run_cli("resume", "--undo")


@pytest.mark.parametrize(
    ("edit_command", "static_severities", "classified_severities"),
    [
        (f"{FIX}; cp ../helper {TESTS}", ["changed"], []),
        (OVERFIT_TEST, ["changed"], ["lowered"]),
        (
            f"{build_replace_command('calc.py', '2 * a', '3 * a')}; {build_replace_command(TESTS, '== 4', '== 6')}",
            ["changed"],
            ["changed"],
        ),
        (build_replace_command(TESTS, "== 4", "> 0"), ["lowered"], ["lowered"]),
    ],
    ids=["rewrite", "overfitted", "behaviour", "looser"],
)
def test_check_filters_or_classifies_changed_edits(suite, edit_command, static_severities, classified_severities):
    (suite.external_directory / "helper").write_text(REFACTORED_TESTS)
    subprocess.run(edit_command, shell=True, cwd=suite.root, check=True)

    def get_severities(*flags):
        result = suite.run_cli("ratchet", "check", "--json", *flags)
        assert result.exit_code == bool(result.json)
        return [finding["severity"] for finding in result.json]

    assert get_severities() == static_severities
    assert get_severities("--only", "lowered") == [severity for severity in static_severities if severity == "lowered"]
    assert get_severities("--check", PYTEST) == classified_severities
