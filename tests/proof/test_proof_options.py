"""Tests of the agent's result fields, and of the flags that make the proof stricter or more lenient."""

import json

import pytest

from tests.proof.assertions import assert_done
from tests.support.agent_scripts import (
    MUL,
    MUL_GOAL,
    PASSING_SUITE,
    build_report_command,
    build_write_command,
)
from tests.support.project import FIX_ALL
from tests.support.suite import FIX, PYTEST, SUITE


def test_more_continues_loop_despite_passing_check(project):
    agent = f"{FIX_ALL}; echo $N >> parts; [ $N = 3 ] || {build_report_command(more=True)}"

    result = project.run(agent, "Write three parts", "--json")

    assert_done(result, proof="proven")
    assert project.read_calls() == [1, 2, 3]


def test_unchanged_result_is_unproven_after_one_call(project):
    project.commit({"bugs": ""})

    result = project.run(build_report_command(unchanged="it is there already"), MUL_GOAL, "--json")

    assert_done(result, proof="unproven")
    assert project.read_calls() == [1]
    assert "it is there already" in result.json["doubts"][0]


def test_crash_after_fixing_check_is_a_doubt(project):
    result = project.run(f"{FIX_ALL}; exit 1", "Fix the bugs, then tidy up", "--json")

    assert_done(result, proof="unproven")
    assert "did not finish" in result.json["doubts"][0]


def test_crashed_turn_with_passing_baseline_is_not_done(project):
    project.commit({"bugs": ""})

    assert project.run("echo $N > half; exit 1", "Tidy up", "--cap", "1").exit_code == 3


@pytest.mark.long
def test_require_proof_sends_doubts_to_agent(project):
    project.commit(PASSING_SUITE)
    source_only = build_write_command(project, {"calc.py": MUL["calc.py"]})
    agent = f"case $N in 1) {source_only};; 2) {build_write_command(project, MUL)};; esac"

    result = project.run(agent, MUL_GOAL, "--require-proof", "--json", check=PYTEST)

    assert_done(result, proof="proven")
    assert project.read_calls() == [1, 2]
    assert "nothing shows that the change did anything" in project.read_prompt(2)


def test_no_proof_skips_temporary_checkout_and_is_unproven(project):
    result = project.run(
        FIX_ALL, "--no-proof", "--json", check=f"pwd >> {project.external_directory}/runs; sh check.sh"
    )

    assert_done(result, proof="unproven")
    assert (project.external_directory / "runs").read_text().split() == [str(project.root)] * 2


def build_reviewer_flags(project, script):
    return "--second-opinion", "--reviewer", project.create_agent(script, "reviewer"), "--json"


def build_verdict_command(verdict, *problems):
    return f"echo '{json.dumps({'verdict': verdict, 'problems': problems})}'"


def test_second_opinion_rejection_continues_loop(project):
    reject = build_verdict_command("reject", "no docs")
    approve = build_verdict_command("approve")
    reviewer = f"if [ $N = 1 ]; then {reject}; else {approve}; fi"

    result = project.run(f"{FIX_ALL}; echo $N > docs", "Fix the bugs", *build_reviewer_flags(project, reviewer))

    assert_done(result, proof="proven")
    assert project.read_calls() == [1, 2]
    assert "the reviewer objects: no docs" in project.read_prompt(2)
    assert "-three" in project.read_prompt(1, "reviewer")


def test_second_opinion_cannot_override_failing_check(project):
    result = project.run(
        "true", "Fix the bugs", "--cap", "1", *build_reviewer_flags(project, build_verdict_command("approve"))
    )

    assert result.exit_code == 3
    assert project.read_calls("reviewer") == []


@pytest.mark.parametrize("reviewer", ["echo 'Looks fine to me'", "exit 1"])
def test_missing_second_opinion_is_a_doubt(project, reviewer):
    result = project.run(FIX_ALL, "Fix the bugs", *build_reviewer_flags(project, reviewer))

    assert result.json["doubts"][0].startswith("No second opinion was given")


FAILING_LEGACY_TEST = {"tests/test_legacy.py": "def test_legacy():\n    assert 'old' == 'new'\n"}


@pytest.mark.long
def test_allow_failing_excuses_and_lists_initial_failures(project):
    project.commit(PASSING_SUITE | FAILING_LEGACY_TEST)

    result = project.run(build_write_command(project, MUL), MUL_GOAL, "--allow-failing", "--json", check=PYTEST)

    assert_done(result, proof="proven")
    assert "Still failing, as they did at the start:\n  tests.test_legacy::test_legacy" in result.stderr


def test_allow_failing_does_not_excuse_new_failure(project):
    project.commit(PASSING_SUITE | FAILING_LEGACY_TEST)
    agent = build_write_command(project, {"calc.py": SUITE["calc.py"]})

    assert project.run(agent, MUL_GOAL, "--allow-failing", "--cap", "1", check=PYTEST).exit_code == 3


def build_flaky_test(project, failing_run):
    """Return a test file that fails only on run number `failing_run`."""
    counter_file = project.external_directory / "runs"
    body = (
        f"    print(file=open('{counter_file}', 'a'), flush=True)\n"
        f"    assert len(open('{counter_file}').read()) != {failing_run}\n"
    )
    return {"tests/test_queue.py": f"def test_queue():\n{body}"}


@pytest.mark.long
def test_flaky_test_is_retried_and_reported_without_agent_call(project):
    project.commit(SUITE | build_flaky_test(project, 2))

    result = project.run(FIX, "--json", check=PYTEST)

    assert_done(result, proof="proven")
    assert project.read_calls() == [1]
    assert "Flaky, and so not counted:\n  tests.test_queue::test_queue" in result.stderr


@pytest.mark.long
def test_initial_flaky_failure_is_not_evidence(project):
    project.commit(PASSING_SUITE | build_flaky_test(project, 1))

    result = project.run("echo '# seen' >> calc.py", "--json", check=PYTEST)

    assert result.json["proof"] == "unproven"
    assert result.json["evidence"] == []


def test_hidden_check_is_not_stored_in_repository_or_git_directory(project):
    project.run(FIX_ALL, "--cap", "1", "--hidden-check", "echo needle-$((40 + 2)); false # needle-text")

    files = [file for file in project.root.rglob("*") if file.is_file()]
    assert [file for file in files if b"needle-" in file.read_bytes()] == []


@pytest.mark.long
def test_excused_test_that_is_fixed_is_evidence(project):
    project.commit(SUITE | FAILING_LEGACY_TEST | {"tests/test_fine.py": "def test_fine():\n    assert True\n"})

    result = project.run(FIX, "Fix add", "--allow-failing", "--json", check=PYTEST)

    assert_done(result, proof="proven")
    assert result.json["evidence"]
    assert result.json["excused"] == ["tests.test_legacy::test_legacy"]
