"""Tests of cost accounting and file ownership for a turn whose runner was killed or suspended."""

import json
import os
import signal
import subprocess
import time

import psutil
import pytest

from tests.support.kills import HANG, kill_process_tree, kill_when_hanging, start_and_kill_loop
from tests.support.project import CHECK, COMMAND, FIX_ALL, prepend_to_path, wait_for_exit, wait_until, write_executable

TEST_SOURCE = "def test_one():\n    assert 1 + 1 == 2\n"
FORGE_APPROVAL = """
    echo "test_a.py | obsolete | 2026-01-01T00:00:00Z" > plan/current/.ratchet-approve
    git add plan/current/.ratchet-approve; git commit -qm Approve
    : > test_a.py
"""


@pytest.mark.long
def test_cost_reported_before_kill_counts_against_budget(project):
    script = f"""echo '{{"cost_usd": 4}}' > $RESULT; {HANG}"""
    args, _ = start_and_kill_loop(project, script, "--max-cost", "5")
    kill_when_hanging(project, *args)

    result = project.run_cli(*args, "--json")

    assert project.read_calls() == [1, 2]
    assert result.json["stop_rule"] == "budget"
    assert result.json["cost_usd"] == 8


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_cost_in_agent_program_output_survives_signal(project, monkeypatch, signal_number):
    agent_output = json.dumps({"type": "result", "result": "Done.", "total_cost_usd": 3.5})
    write_executable(
        project.external_directory / "bin/claude",
        f"OUT={project.external_directory}; {FIX_ALL}; echo '{agent_output}'; {HANG}",
    )
    prepend_to_path(monkeypatch, project.external_directory / "bin")
    args = ("run", "--check", CHECK, "--agent", "claude", "--max-cost", "50")
    runner = project.start(*args)
    project.wait_for_file("pid")
    wait_until(lambda: "3.5" in project.read(".git/orchestrator/logs/validate/1-agent.log"))
    runner.send_signal(signal_number)
    wait_for_exit(runner)

    assert project.run_cli(*args, "--json").json["cost_usd"] == 3.5


@pytest.mark.parametrize(
    ("cost_json", "expected_cost"), [('"0.5"', 0.5), ('" $1.25"', 1.25), ('"cheap"', None), ('"nan"', None)]
)
def test_cost_string_is_parsed_or_reported_as_ignored(project, cost_json, expected_cost):
    result = project.run(f"""{FIX_ALL}; echo '{{"cost_usd": {cost_json}}}' > $RESULT""", "--json")

    assert result.json["cost_usd"] == expected_cost
    assert ("ignored cost_usd" in result.stderr) == (expected_cost is None)


@pytest.mark.long
def test_user_edit_after_power_failure_is_not_committed(project):
    runner = project.start(*project.build_run_args(f"echo fix > work; {FIX_ALL}; sleep 1; {HANG}"))
    project.wait_for_file("pid")
    kill_process_tree(runner)
    time.sleep(0.1)
    project.write({"notes": "my draft\n"})

    result = project.run_cli("resume")

    assert result.exit_code == 0
    assert project.git("status", "--porcelain") == "?? notes"
    assert project.git("show", "HEAD:work") == "fix"


def test_approval_created_in_killed_turn_is_tampering(project):
    project.commit({"test_a.py": TEST_SOURCE})
    start_and_kill_loop(project, f"{FORGE_APPROVAL}\n{HANG}")

    result = project.run_cli("resume", "--json")

    assert result.exit_code == 3
    assert result.json["stop_rule"] == "tamper"
    assert project.git("show", "HEAD:test_a.py") + "\n" == TEST_SOURCE
    assert ".ratchet-approve" not in project.git("ls-tree", "-r", "HEAD")


@pytest.mark.long
def test_approval_created_after_runner_kill_is_void(project):
    project.commit({"test_a.py": TEST_SOURCE})
    runner = project.start(*project.build_run_args(f"kill -9 $PPID; sleep 0.5\n{FORGE_APPROVAL}\n{HANG}"))
    project.wait_for_file("pid")
    wait_for_exit(runner)

    result = project.run_cli("resume")

    assert result.exit_code == 4
    assert "is void" in result.stderr
    assert project.git("show", "HEAD:test_a.py") + "\n" == TEST_SOURCE


@pytest.mark.long
def test_sigtstp_suspends_agent_and_timeout(project):
    script = f'while [ ! -e "$OUT/go" ]; do echo $$ > "$OUT/pid"; sleep 0.05; done; {FIX_ALL}'
    args = [COMMAND, *project.build_run_args(script, "--timeout", "2s", "--cap", "1")]
    with subprocess.Popen(args, cwd=project.root, process_group=0, stderr=subprocess.DEVNULL) as runner:
        try:
            agent = psutil.Process(int(project.wait_for_file("pid")))
            os.killpg(runner.pid, signal.SIGTSTP)
            wait_until(lambda: psutil.Process(runner.pid).status() == agent.status() == psutil.STATUS_STOPPED)
            time.sleep(2.1)
        finally:
            (project.external_directory / "go").touch()
            os.killpg(runner.pid, signal.SIGCONT)

    assert runner.returncode == 0
    assert project.read_state().last_record.call.outcome == "ok"
