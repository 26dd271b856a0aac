"""Tests of detecting and waiting for rate limits and usage quotas."""

import signal
from datetime import UTC, datetime

import pytest

from orchestrator.agents.reset_times import parse_retry_delay
from tests.support.project import FIX_ALL, wait_for_exit

IS_FIRST_CALL = '[ "$(wc -l < "$OUT/agent-calls")" -eq 1 ]'


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr("orchestrator.loop.turn.INITIAL_BACKOFF_SECONDS", 0.05)


@pytest.mark.parametrize("quota_error", ["exit 75", "echo 'API Error: rate limit exceeded' >&2; exit 1"])
def test_quota_retry_does_not_count_against_cap(project, quota_error):
    script = f"""if {IS_FIRST_CALL}; then {quota_error}; fi; echo '{{"cost_usd": 1}}' > $RESULT; {FIX_ALL}"""

    result = project.run(script, "--cap", "1", "--json")

    assert result.exit_code == 0
    assert result.json["cost_usd"] == 1
    assert result.json["has_unknown_cost"] is False
    assert project.read_calls() == [1, 1]
    assert "for a quota" in result.stderr


@pytest.mark.parametrize(
    "work", ["""echo '{"cost_usd": 1}' > $RESULT""", """echo '{"output_tokens": 9}' > $RESULT""", "echo $N >> bugs"]
)
def test_paid_or_working_call_counts_against_cap_despite_quota(project, work):
    result = project.run(f"{work}; exit 75", "--cap", "1", "--quota-wait", "1s", "--json")

    assert result.json["stop_rule"] == "cap"
    assert project.read_calls() == [1]


def test_fix_before_quota_error_is_checked_without_waiting(project):
    result = project.run(f"""{FIX_ALL}; echo '{{"retry_after": 600}}' > $RESULT; exit 75""")

    assert result.exit_code == 0
    assert "for a quota" not in result.stderr


def test_call_after_paid_quota_error_waits_for_reset(project):
    script = """echo '{"cost_usd": 1, "retry_after": 600}' > $RESULT; exit 75"""

    result = project.run(script, "--quota-wait", "1s", "--json")

    assert result.exit_code == 4
    assert result.json["cost_usd"] == 1
    assert project.read_calls() == [1]


def test_persistent_quota_pauses_with_iteration_open(project):
    flags = ("--cap", "1", "--quota-wait", "0.2s")

    assert project.run("exit 75", *flags).exit_code == 4
    assert project.git("status", "-s") == ""
    assert project.run(FIX_ALL, *flags, "--json").json["iteration"] == 1
    assert project.run_cli("audit").exit_code == 0


def test_reset_time_beyond_quota_wait_pauses_immediately(project):
    result = project.run("echo 'Usage limit reached. Try again in 7 hours.'; exit 1")
    assert result.exit_code == 4
    assert project.read_calls() == [1]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_quota_wait_does_not_count_against_cap(project, signal_number):
    script = f"""if {IS_FIRST_CALL}; then echo '{{"retry_after": 600}}' > $RESULT; exit 75; fi; {FIX_ALL}"""
    runner = project.start(*project.build_run_args(script, "--cap", "1"))
    assert any("Waiting 10m for a quota" in line for line in runner.stderr)

    runner.send_signal(signal_number)
    wait_for_exit(runner)

    assert project.run_cli("resume").exit_code == 0
    assert project.read_calls() == [1, 1]


@pytest.mark.parametrize(
    "script",
    [
        "echo 'I handled: rate limit exceeded, too many requests'",
        "echo 'rate limit exceeded'; echo 1; echo 2; echo 3; exit 1",
        "echo 'FAILED test_rate_limit - Internal Server Error'; exit 1",
        "echo $$ > bugs; echo 'rate limit exceeded'; exit 1",
    ],
)
def test_mention_of_rate_limit_is_not_a_quota_error(project, script):
    assert project.run(script, "--cap", "1").exit_code == 3
    assert project.read_calls() == [1]


def test_quota_patterns_are_configurable(project):
    project.configure("quota_patterns: ['come back (soon|later)']\nquota_wait: 0.1s")
    assert project.run("echo come back later; exit 1").exit_code == 4


@pytest.mark.parametrize("error", ["Invalid API key", "This organization has been disabled."])
def test_account_error_stops_loop_immediately(project, error):
    result = project.run(f"echo '{error}' >&2; exit 1", "--json")
    assert result.json["stop_rule"] == "agent-error"
    assert project.read_calls() == [1]
    assert error in result.stderr


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        ("Please try again in 1h 2m 3.5s.", 3723.5),
        ("Try again in 2 days 3 hours", 183600),
        ("Your quota will reset after 20s.", 20),
        ("Retry-After: 7", 7),
        ("usage limit reached|1798203600", 3600),
        ("Limit resets at 2026-12-25T12:30:00Z", 1800),
        ("You've hit your limit · resets 3pm (UTC)", 3 * 3600),
        ("resets 9:30am (UTC)", 21.5 * 3600),
        ("rate limited", None),
    ],
)
def test_reset_time_is_parsed(error, seconds):
    assert parse_retry_delay(error, datetime(2026, 12, 25, 12, tzinfo=UTC).timestamp()) == seconds
