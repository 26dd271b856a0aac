"""Classifying failed agent calls, and how a loop reacts to them."""

import json
from datetime import UTC, datetime

import pytest

from orchestrator.agents import program
from orchestrator.agents.failures import classify_api_error, classify_command_output
from orchestrator.agents.known_errors import KNOWN_ERRORS
from orchestrator.agents.reset_times import parse_retry_delay
from tests.support.project import CHECK, FIX_ALL, FIX_ONE, prepend_to_path, write_executable

NOW = datetime(2026, 12, 29, 12, tzinfo=UTC).timestamp()  # A Tuesday.


@pytest.mark.parametrize("known_error", KNOWN_ERRORS, ids=lambda known_error: known_error.example[:40])
def test_known_error_example_has_expected_outcome(known_error):
    assert classify_api_error(known_error.example) == known_error.outcome
    assert classify_command_output(known_error.example) == (
        "failed" if known_error.is_api_only else known_error.outcome
    )


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        ("Request rejected (429) · Insufficient balance. Please recharge.", "unavailable"),
        ("You exceeded your current quota, check your plan and billing details. Please retry in 1s.", "quota"),
        ("You've hit your usage limit. Upgrade to Plus to continue using Codex, or try again in 2 days.", "quota"),
    ],
)
def test_status_429_is_quota_only_if_temporary(error, outcome):
    assert classify_api_error(error, 429) == outcome


@pytest.mark.parametrize(
    ("error", "hours"),
    [
        ("resets Jan 1, 9pm (Asia/Tokyo)", 72),
        ("resets Dec 30 at 1:30pm (UTC)", 25.5),
        ("Try again at Dec 31st, 2026 2:00 PM UTC.", 50),
        ("resets Mon 12am (UTC)", 132),
        ("You will regain access on 2027-01-01 at 00:00 UTC.", 60),
        ("resets Dec 28, 1pm (UTC)", None),
    ],
)
def test_reset_time_with_date_is_parsed(error, hours):
    assert parse_retry_delay(error, NOW) == (hours and hours * 3600)


def test_failed_calls_stop_as_agent_error_and_quote_stderr(project):
    result = project.run("echo 'unknown option' >&2; exit 1", "--json")

    assert result.json["stop_rule"] == "agent-error"
    assert project.read_calls() == [1, 2, 3]
    assert "its last error: exit code 1: unknown option" in result.stderr


@pytest.mark.long
def test_timeouts_with_progress_are_not_failures(project):
    project.commit({"bugs": "1\n2\n3\n4\n"})

    assert project.run(f"{FIX_ONE}; exec sleep 600", "--timeout", "1s").exit_code == 0


def build_echo_script(*lines):
    return "; ".join(f"echo '{json.dumps(line)}'" for line in lines)


@pytest.mark.long
def test_claude_is_terminated_only_after_final_result(project, monkeypatch):
    def build_tasks_event(*running):
        return {"type": "system", "subtype": "background_tasks_changed", "tasks": running}

    result_event = {"type": "result", "result": "Done.", "total_cost_usd": 0.25}
    early_output = build_echo_script(build_tasks_event({"task_type": "local_agent"}), result_event)
    final_output = build_echo_script(build_tasks_event(), result_event)
    claude = write_executable(
        project.external_directory / "bin/claude", f"{early_output}; sleep 1; {FIX_ALL}; {final_output}; exec sleep 600"
    )
    prepend_to_path(monkeypatch, claude.parent)
    monkeypatch.setattr(program, "EXIT_TIMEOUT_SECONDS", 0.2)

    result = project.run_cli("run", "--check", CHECK, "--agent", "claude", "--cap", "1", "--json")

    assert result.exit_code == 0
    assert result.json["cost_usd"] == 0.25
    assert project.read_state().last_record.call.outcome == "ok"


@pytest.mark.parametrize(("flags", "exit_code"), [((), 0), (("--model", "gpt-5.5"), 0), (("--model", "homemade"), 2)])
def test_cost_budget_requires_priced_model(project, monkeypatch, flags, exit_code):
    completion_script = build_echo_script(
        {"type": "turn.completed", "usage": {"input_tokens": 2400, "output_tokens": 100}}
    )
    prepend_to_path(
        monkeypatch,
        write_executable(project.external_directory / "bin/codex", f"{FIX_ONE}; {completion_script}").parent,
    )

    result = project.run_cli("run", "--check", CHECK, "--agent", "codex", "--max-cost", "5", "--json", *flags)

    assert result.exit_code == exit_code
    if exit_code == 0:
        assert result.json["tokens"] == 7500
        assert result.json["cost_usd"] > 0
    else:
        assert "no price" in result.stderr
