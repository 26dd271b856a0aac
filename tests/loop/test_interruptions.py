"""Tests of recovery from kills, signals and write failures, and of concurrent runners."""

import shutil
import signal

import pytest

from tests.support.kills import HANG, start_and_kill_loop
from tests.support.project import FIX_ALL, FIX_ONE, is_alive, prepend_to_path, wait_for_exit, write_executable

pytestmark = pytest.mark.long


def test_killed_iteration_counts_against_cap(project):
    script = f"""
        echo $N > bugs; if [ $N = 3 ]; then {HANG}; fi
        if [ $N = 4 ]; then ps -o stat= -p $(cat "$OUT/pid") | grep -v Z > "$OUT/orphan"; fi
        echo "{{\\"cost_usd\\": $N}}" > $RESULT
    """
    args, agent_pid = start_and_kill_loop(project, script)

    result = project.run_cli(*args, "--json")

    assert project.read_calls() == [1, 2, 3, 4, 5]
    assert result.json["stop_rule"] == "cap"
    assert result.json["cost_usd"] == 1 + 2 + 2 + 4 + 5
    assert "P4: Resuming: " in result.stderr
    assert not is_alive(agent_pid)
    assert (project.external_directory / "orphan").read_text() == ""


def test_killed_first_call_is_charged_share_of_budget(project):
    args, _ = start_and_kill_loop(project, f"{FIX_ALL}; {HANG}", "--max-cost", "10")

    result = project.run_cli(*args, "--json")

    assert result.exit_code == 0
    assert result.json["cost_usd"] == 2.0
    assert project.read_calls() == [1]
    assert project.git("status", "--porcelain") == ""


def test_fresh_clone_resumes_with_same_counters(project):
    args, _ = start_and_kill_loop(project, f"echo $N > bugs; if [ $N = 2 ]; then {HANG}; fi", "--hidden-check", "true")
    clone = project.clone()
    project.run_cli("close", "validate")

    resume_result = clone.run_cli("resume")
    assert resume_result.exit_code == 2
    assert "--hidden-check" in resume_result.stderr
    assert clone.run_cli(*args).exit_code == 3
    assert project.read_calls() == [1, 2, 3, 4, 5]


def test_user_changes_after_kill_are_preserved(project):
    args, _ = start_and_kill_loop(project, f"if [ $N = 1 ]; then touch agent-file; {HANG}; fi; {FIX_ALL}")
    project.commit({"user-file": "committed\n", "planifest-overrides/orchestrator.yml": "cap: 1\n"})
    project.write({"notes": "uncommitted\n"})

    assert project.run_cli(*args).exit_code == 0
    assert project.git("status", "--porcelain") == "?? notes"
    assert project.git("ls-files", "agent-file", "user-file").split() == ["agent-file", "user-file"]


@pytest.mark.parametrize(
    "tamper_command",
    [
        "rm -r plan",
        "git rm -rq plan; git commit -qm gone",
        "git reset -q --hard HEAD~2",
        'sed -i.bak \'s/"active"/"done"/\' plan/current/*.md; rm plan/current/*.bak; git commit -qam done',
    ],
)
def test_tampering_before_kill_does_not_reset_counters(project, tamper_command):
    args, _ = start_and_kill_loop(
        project, f"echo $N > bugs; if [ $N = 2 ]; then {tamper_command}; {HANG}; fi", "--cap", "3"
    )

    assert project.run_cli(*args).exit_code == 3
    assert project.read_calls() == [1, 2, 3]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_terminates_children_and_commits_state(project, signal_number):
    runner = project.start(*project.build_run_args(f"{FIX_ONE}; if [ $N = 1 ]; then {HANG}; fi"))
    agent_pid = project.wait_for_file("pid")

    runner.send_signal(signal_number)
    result = wait_for_exit(runner)

    assert result.exit_code == 128 + signal_number
    assert "orchestrator resume validate" in result.stderr
    assert not is_alive(agent_pid)
    assert project.read_state().last_record.call.outcome == "interrupted"
    assert project.git("status", "--porcelain") == ""
    assert project.run_cli("resume").exit_code == 0
    assert project.read_calls() == [1, 2, 3]


def test_second_runner_is_rejected(project):
    args = project.build_run_args(HANG)
    runner = project.start(*args)
    project.wait_for_file("pid")

    second_result = project.run_cli(*args)

    assert second_result.exit_code == 2
    assert f'loop "validate", process {runner.pid}' in second_result.stderr
    assert project.run_cli("status", "--json").json[0]["running"] is True


def test_stop_pauses_after_iteration_without_charging_another(project):
    result = project.run(f"{FIX_ONE}; [ $N != 1 ] || orchestrator stop", "--json")

    assert result.exit_code == 4
    assert result.json["status"] == "active"
    assert result.json["iteration"] == 1
    assert project.run_cli("resume").exit_code == 0
    assert project.read_calls() == [1, 2, 3]


def test_failed_commit_is_reported_and_loop_can_resume(project, monkeypatch):
    disk_full_marker = project.external_directory / "full"
    write_executable(
        project.external_directory / "bin" / "git",
        f'case " $* " in *" commit "*) [ ! -e {disk_full_marker} ] || '
        '{ echo "fatal: No space left on device" >&2; exit 128; }\n'
        f'esac; exec {shutil.which("git")} "$@"',
    )
    prepend_to_path(monkeypatch, project.external_directory / "bin")

    result = project.run(f"""{FIX_ALL}; touch {disk_full_marker}; echo '{{"cost_usd": 2}}' > $RESULT""")

    assert result.exit_code == 4
    assert "No space left on device" in result.stderr
    disk_full_marker.unlink()
    assert project.run_cli("resume", "--json").json["cost_usd"] == 2
    assert project.read_calls() == [1]
    assert project.git("status", "--porcelain") == ""


def test_file_in_the_state_directory_path_is_reported(project):
    project.commit({"plan/current": "a file where the directory should be"})

    result = project.run(FIX_ALL)

    assert result.exit_code == 2
    assert project.read_calls() == []
    assert '"plan/current" is a file' in result.stderr


def test_corrupt_state_file_error_names_line_and_restore_command(project):
    project.run(f"{FIX_ONE}; orchestrator stop")
    path = "plan/current/loop-state-validate.md"
    project.commit({path: project.read_state_text().replace("<!-- {", "<!-- {{", 1)})

    result = project.run_cli("resume")

    assert result.exit_code == 2
    assert f"{path}, line " in result.stderr
    project.git(*result.stderr.split("`git ")[1].split("`")[0].split())
    assert project.run_cli("resume").exit_code == 4


def test_cost_reported_before_signal_is_recorded(project):
    runner = project.start(*project.build_run_args(f"""echo '{{"cost_usd": 9}}' > $RESULT; {HANG}""", "--json"))
    project.wait_for_file("pid")

    runner.terminate()

    assert wait_for_exit(runner).json["cost_usd"] == 9


def test_uncommitted_last_record_is_recreated(project):
    project.run(f"{FIX_ONE}; orchestrator stop")
    project.commit({"bugs": ""})
    project.run_cli("resume")
    project.git("reset", "-q", "HEAD~")

    assert project.run_cli("resume").exit_code == 0
    assert project.read_state().status == "done"
