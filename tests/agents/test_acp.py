"""Agents that implement the Agent Client Protocol."""

from pathlib import Path

import pytest

from tests.support.project import CHECK, FIX_ALL, prepend_to_path, write_executable

AGENT = f"python {Path(__file__).with_name('acp_agent.py')}"


def run_acp_agent(project, behavior, *flags):
    return project.run_cli(
        "run", "--check", CHECK, "--agent", f"acp:{AGENT} {behavior}", "--cap", "1", "--json", *flags
    )


@pytest.mark.long
def test_agent_edit_is_applied_and_cost_is_recorded(project):
    result = run_acp_agent(project, "edit_file", "--max-cost", "1")

    assert result.exit_code == 0, result.text
    assert result.json["proof"] == "proven", result.text
    assert result.json["cost_usd"] == 0.25, result.text


@pytest.mark.long
def test_reviewer_edit_is_rejected(project):
    project.run(
        FIX_ALL, "Fix", "--id", "validate", "--cap", "1", "--second-opinion", "--reviewer", f"acp:{AGENT} edit_file"
    )

    assert project.read_state().observation.findings == ("the reviewer objects: id-reject_once",)


@pytest.mark.long
def test_timeout_cancels_turn_and_keeps_usage(project):
    result = run_acp_agent(project, "wait_for_cancel", "--timeout", "6s")

    assert project.read_state().last_record.call.outcome == "timeout"
    assert result.json["cost_usd"] == 0.25
    assert (project.root / "cancelled").exists()


@pytest.mark.parametrize(
    ("behavior", "outcome", "message"),
    [
        ("exceed_quota", "quota", "usage limit"),
        ("require_login", "unavailable", "log in"),
        ("exit_abruptly", "failed", "out of memory"),
    ],
)
@pytest.mark.long
def test_failure_is_classified(project, behavior, outcome, message):
    run_acp_agent(project, behavior, "--quota-wait", "1s")

    call = project.read_state().last_record.call
    assert call.outcome == outcome, call
    assert message in call.message, call


@pytest.mark.long
def test_preset_is_detected_and_started_in_acp_mode(project, monkeypatch):
    script = f'[ "$*" = "--model big --acp" ] && exec {AGENT} edit_file'
    prepend_to_path(monkeypatch, write_executable(project.external_directory / "bin/qwen", script).parent)

    assert project.run_cli("init", "--check", CHECK, "--json").json["agent"] == "qwen"
    assert project.run_cli("run", "--model", "big").exit_code == 0
