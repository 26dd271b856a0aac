"""Tests of `--fallback`, which fails over to another coding agent."""

import pytest

from tests.support.project import FIX_ALL, FIX_ONE

REPORT_QUOTA = "echo 'usage limit reached; try again in {}' >&2; exit 75"
REPORT_COST = """echo '{"cost_usd": 1}' > $RESULT"""


def run_with_fallback(project, primary, fallback, *flags):
    """Run a loop with the scripts `primary` and `fallback`, audit it, and return its stop rule."""
    result = project.run(primary, "--fallback", project.create_agent(fallback, "fallback"), "--json", *flags)
    assert project.run_cli("audit").exit_code == 0
    return result.json["stop_rule"]


@pytest.mark.parametrize(
    ("primary", "fallback", "flags", "stop_rule", "primary_calls", "fallback_calls"),
    [
        (REPORT_QUOTA.format("3h"), FIX_ONE, (), None, [1], [1, 2, 3]),
        ("echo 'Not logged in' >&2; exit 1", FIX_ALL, (), None, [1], [2]),
        ("exit 1", FIX_ALL, (), None, [1, 2, 3], [4]),
        ("true", f"[ $N = 3 ] || {FIX_ALL}", (), None, [1, 2], [3, 4]),
        ("true", "true", (), "no-progress", [1, 2], [3, 4]),
        ("true", "true", ("--cap", "3"), "cap", [1, 2], [3]),
        (REPORT_COST, REPORT_COST, ("--max-cost", "2.5"), "budget", [1, 2], [3]),
    ],
    ids=["quota", "no login", "crashes", "stalled", "both stalled", "shared cap", "shared budget"],
)
def test_loop_fails_over_to_next_agent(project, primary, fallback, flags, stop_rule, primary_calls, fallback_calls):
    assert run_with_fallback(project, primary, fallback, *flags) == stop_rule
    assert project.read_calls() == primary_calls
    assert project.read_calls("fallback") == fallback_calls


@pytest.mark.long
def test_primary_agent_resumes_after_quota_reset(project):
    primary = f"[ $N != 1 ] || {{ {REPORT_QUOTA.format('1s')}; }}; {FIX_ALL}"

    assert run_with_fallback(project, primary, f"{FIX_ONE}; sleep 1.1") is None
    assert project.read_calls() == [1, 2]
    assert project.read_calls("fallback") == [1]

    agent_names = [record["agent"] for record in project.run_cli("log", "validate", "--json").json[1:]]
    assert ["fallback.sh" in name for name in agent_names] == [True, False]
    assert "Iteration 1, by " in project.read_prompt(2)


@pytest.mark.long
def test_loop_waits_for_earliest_quota_reset(project):
    fallback = f'[ -e "$OUT/quota-reset" ] || {{ touch "$OUT/quota-reset"; {REPORT_QUOTA.format("1s")}; }}; {FIX_ALL}'

    assert run_with_fallback(project, REPORT_QUOTA.format("9h"), fallback) is None
    assert project.read_calls() == [1]
    assert project.read_calls("fallback") == [1, 1]


def test_fallback_does_not_inherit_model_or_arguments(project):
    fallback = f'test -z "$ORCHESTRATOR_MODEL$1" && {FIX_ALL}'
    flags = ("--model", "cheap", "--agent-arg", "x")

    assert run_with_fallback(project, REPORT_QUOTA.format("3h"), fallback, *flags) is None


def test_stalled_agent_fails_over_before_last_call(project):
    result = project.run("true", "Add a file", "--cap", "3", "--fallback", "touch new", check="true")

    assert result.exit_code == 0
    assert project.read_calls() == [1, 2]
