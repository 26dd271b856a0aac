"""The `verify` command, and the verification that precedes other commands."""

import subprocess
import sys

import pytest

from orchestrator.preflight.engine import RULES
from orchestrator.state.layout import CONFIG_FILE, PLAN_FILE, TOGGLES_FILE
from tests.support.project import FIX_ALL, FIX_ONE


def test_new_project_verifies(project):
    project.run_cli("init", "--agent", "cat", "--check", "sh check.sh")
    assert "verify: warn" in project.read(CONFIG_FILE)
    result = project.run_cli("verify", "--json")
    assert result.exit_code == 0
    assert [report["rule"] for report in result.json["rules"]] == list(RULES)


def test_finding_shows_location_and_fix(project):
    project.write({TOGGLES_FILE: "validate: on\ndesign_critc: on\n"})
    result = project.run_cli("verify", "--rule", "capability-compat")
    assert result.exit_code == 1
    assert (
        f'{TOGGLES_FILE}:2: the toggle "design_critc" names no loop\n    Fix: did you mean "design_critic"?'
        in result.stdout
    )
    assert project.run_cli("verify", "--rule", "effect").exit_code == 2


def test_every_rule_is_reported_for_invalid_config(project):
    project.configure("agent: cat\ncap: 0")
    result = project.run_cli("verify", "--json")
    statuses = {report["rule"]: report["status"] for report in result.json["rules"]}
    assert result.exit_code == 1
    assert statuses == dict.fromkeys(RULES, "not analysed") | {"resource-compat": "error"}
    assert project.run_cli("verify", "--rule", "determinism").exit_code == 1


def test_work_tree_and_git_directory_stay_byte_identical(project):
    def snapshot_files():
        return {
            path: (path.is_file() and path.read_bytes(), path.stat().st_mtime_ns)
            for path in project.external_directory.rglob("*")
        }

    project.run(FIX_ONE, "--cap", "1")
    config = "{agent: touch called, check: touch checked, notify: touch told, telemetry: on, loop_code: a.py}"
    project.write({CONFIG_FILE: config, TOGGLES_FILE: "design_critic: on", PLAN_FILE: "tasks: [{id: a, name: A}]"})
    project.write({"a.py": "open('ran', 'w')", "check.sh": project.read("check.sh")})  # The git index is now stale.
    initial_snapshot = snapshot_files()
    assert project.run_subprocess("verify").exit_code == 0
    assert snapshot_files() == initial_snapshot


@pytest.mark.parametrize(
    "command", ["run", "loop mine", "loop design_critic", "pipeline run", "plan run", "plan new x", "plan revise x"]
)
def test_error_stops_command_before_any_work(project, command):
    project.configure("{verify: error, agent: cat, check: 'false', loops: {mine: {}}}")
    project.commit({TOGGLES_FILE: "mine: on\ndesign_critic: on", PLAN_FILE: "tasks: [{id: a, name: A}]"})
    project.commit({"plan/current/design.md": "# Design"})
    head = project.git("rev-parse", "HEAD")
    result = project.run_cli(*command.split(), "--agent", "claude")
    assert result.exit_code == 2
    assert project.git("rev-parse", "HEAD") == head
    assert "`claude` is not installed" in result.stderr
    assert "nothing was started" in result.stderr


def test_resume_verifies_committed_definition(project):
    project.run(FIX_ONE, "--cap", "1", check="./gone || sh check.sh")
    project.run_cli("extend", "validate", "--check", "no-such-check", "--cap", "2", "--reason", "again")
    project.configure("{verify: error, check: 'true'}")
    result = project.run_cli("resume")
    assert result.exit_code == 2
    assert "`no-such-check` is not installed" in result.stderr


def test_flags_override_config_and_other_loops_only_warn(project):
    project.configure("{verify: error, agent: no-such-agent, check: no-such-check, loops: {other: {queue: gpu}}}")
    result = project.run(FIX_ALL)
    assert result.exit_code == 0
    assert "warning" in result.stderr


def test_warn_mode_reports_and_continues(project):
    project.configure("verify: warn")
    project.commit({TOGGLES_FILE: "design_critc: on"})
    result = project.run(FIX_ALL)
    assert result.exit_code == 0
    assert "names no loop" in result.stderr


def test_preflight_is_not_imported_when_disabled(project):
    script = "import sys; from orchestrator.cli import main; print(main(sys.argv[1:]), *sys.modules)"
    command = [sys.executable, "-c", script, *project.build_run_args(FIX_ALL)]
    stdout = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True).stdout
    assert "orchestrator.loop.runner" in stdout
    assert "preflight" not in stdout.splitlines()[-1]
