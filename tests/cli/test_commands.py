"""The basic commands, run as a user runs them."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from tests.support.project import CHECK, COMMAND, FIX_ALL, FIX_ONE, wait_for_exit


@pytest.mark.parametrize(
    "flags",
    [("--cap", "0"), ("--cap", "-1"), ("--max-cost", "0"), ("--max-time", "5"), ("--capp", "3"), ("--id", "../x")],
)
def test_invalid_flag_is_rejected_before_any_agent_call(project, flags):
    result = project.run(FIX_ALL, *flags)

    assert result.exit_code == 2
    assert project.read_calls() == []
    assert flags[0] in result.stderr
    assert "Hint: " in result.stderr


@pytest.mark.long
def test_progress_is_plain_lines_without_a_terminal(project, monkeypatch, snapshot):
    monkeypatch.setattr("orchestrator.state.record_text.format_duration", lambda _: "T")
    project.commit({"test_it.py": "def test_a(): assert 'one' not in open('bugs').read(), 'a'\n"})

    result = project.run(
        f"""echo thinking; [ $N = 1 ] || {FIX_ALL}; echo '{{"cost_usd": 0.5}}' > $RESULT""", check="pytest"
    )

    assert result.stderr + result.stdout == snapshot


@pytest.mark.parametrize("no_color", ["", "1"])
@pytest.mark.long
def test_terminal_output_is_colored_unless_no_color_is_set(project, no_color):
    master_fd, slave_fd = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    process = subprocess.Popen(
        [COMMAND, *project.build_run_args(FIX_ALL)], cwd=project.root, env=env, stdout=slave_fd, stderr=slave_fd
    )
    os.close(slave_fd)
    output = b""
    with suppress(OSError):
        while chunk := os.read(master_fd, 4096):
            output += chunk
    os.close(master_fd)

    assert process.wait() == 0
    assert (b"\x1b[32m" in output) == (not no_color)


def test_run_without_settings_suggests_detected_check(project):
    project.commit({"go.mod": ""})

    result = project.run_cli("run")

    assert result.exit_code == 2
    assert '--check "go test ./..."' in result.stderr


def test_init_writes_config_that_run_uses(project):
    project.commit({"Makefile": "test:\n\tsh check.sh\n"})

    assert project.run_cli("init", "--agent", project.create_agent(FIX_ALL), "--json").json["check"] == ["make test"]
    assert project.run_cli("run").exit_code == 0
    assert project.run_cli("init").exit_code == 2


def test_settings_precedence_is_flag_then_loop_then_top_level(project):
    project.configure("""
        agent: "true"
        check: "false"
        cap: 9
        timeout: 1m
        loops:
          tidy: {goal: Tidy up, cap: 7, no_progress: 7}
    """)

    dry_run = project.run_cli("run", "--id", "tidy", "--no-progress", "4", "--dry-run", "--json").json

    definition = dry_run["definition"]
    assert definition["goal"] == "Tidy up"
    assert definition["cap"] == 7
    assert definition["no_progress"] == 4
    assert definition["timeout"] == 60
    assert "Tidy up" in dry_run["prompt"]
    assert project.git("status", "-s") == ""
    assert not (project.root / ".git/orchestrator").exists()


def test_escalated_loop_resumes_only_after_extend(project):
    first_run = project.run(FIX_ONE, "--cap", "1")
    second_run = project.run(FIX_ONE, "--cap", "1")
    assert second_run.exit_code == 3
    assert second_run.stdout == first_run.stdout
    assert project.read_calls() == [1]

    mismatched_run = project.run(FIX_ONE, "--cap", "4")
    assert mismatched_run.exit_code == 2
    assert "orchestrator extend validate --cap 4 --reason" in mismatched_run.stderr
    assert project.run_cli("extend", "validate", "--reason", "same cap").exit_code == 2

    assert project.run_cli("extend", "validate", "--cap", "4", "--reason", "try the other way").exit_code == 0
    assert project.run_cli("resume").exit_code == 0
    assert project.read_calls() == [1, 2, 3]
    assert "try the other way" in project.read_prompt(2)


def test_extend_resets_no_progress_window(project):
    project.run("true")
    project.run_cli("extend", "validate", "--reason", "again")

    assert project.run_cli("resume", "--json").json["iteration"] == 4


def test_armed_loop_uses_committed_definition(project):
    project.configure(
        f"check: {CHECK}\nagent: {json.dumps(project.create_agent('echo $N > bugs; orchestrator stop'))}\ncap: 2"
    )
    assert project.run_cli("run").exit_code == 4
    project.configure("check: 'true'\ncap: 9")

    assert project.run_cli("run", "--json").json["stop_rule"] == "cap"


def test_run_starts_new_loop_after_previous_one_is_closed(project):
    project.run("true")
    assert project.run_cli("close", "validate", "--json").json["status"] == "escalated"
    closed_state_text = project.read_state_text()

    assert project.run(FIX_ALL, "--json").json["id"] == "validate-2"
    assert project.read_state_text() == closed_state_text
    record_kinds = [record["kind"] for record in project.run_cli("log", "validate", "--json").json]
    assert record_kinds[-2:] == ["iteration", "closed"]
    assert "Iteration 2" in project.run_cli("log", "validate").stdout


def test_run_rejects_different_goal_for_existing_id(project):
    project.run("true", "Fix it")
    assert "a different `--id`" in project.run("true", "fix it!", "--id", "fix-it").stderr


@pytest.mark.parametrize(("value", "expected_exit_code"), [("off", 2), ("maybe", 2), ("report-only", 0)])
def test_toggle_prevents_agent_calls(project, value, expected_exit_code):
    project.commit({"planifest-overrides/loop-toggles.yml": f"validate: {value}\n"})

    assert project.run(FIX_ALL).exit_code == expected_exit_code
    assert project.read_calls() == []


def test_notify_receives_final_event_without_changing_exit_code(project):
    result = project.run(FIX_ALL, "--notify", f'cat > "{project.external_directory}/sent"; exit 9 # canary')

    assert result.exit_code == 0
    assert json.loads(project.wait_for_file("sent"))["status"] == "done"
    assert "canary" not in project.git("log", "-p")


def test_project_template_overrides_built_in_template(project):
    project.commit({"planifest-overrides/templates/prompt.md.j2": "Just do {{ loop.id }}.\n"})
    project.run(FIX_ALL)
    assert project.read_prompt(1) == "Just do validate.\n"


def test_unknown_loop_id_gets_suggestion(project):
    project.run("true")
    assert 'did you mean "validate"' in project.run_cli("log", "validat").stderr


def test_unknown_command_gets_suggestion(project):
    assert 'did you mean "status"' in project.run_cli("stauts").stderr


def test_status_reads_agent_written_state_files(project, corpus):
    files = sorted(corpus.glob("loop-state/*/*.md"))
    project.write({f"plan/current/loop-state-{file.parent.name}.md": file.read_bytes() for file in files})

    summaries = [
        (row["id"], row["status"], row["iteration"], row["cap"]) for row in project.run_cli("status", "--json").json
    ]

    assert summaries == [
        ("design_critic", "active", 0, 3),
        ("design_critic", "active", 1, 3),
        ("design_critic_p2", "active", 3, 3),
        ("validate", "active", 1, 5),
        ("validate", "done", 2, 5),
        ("reversal-001", "active", 1, 3),
        ("design_critic", "active", 1, 3),
        ("design_critic", "escalated", 3, 3),
    ]


def test_resume_reports_missing_definition_in_external_state_file(project):
    project.commit(
        {"plan/current/loop-state-critic.md": '---\nstatus: "active"\n---\n| Iteration | `1` of cap `3` |\n'}
    )

    assert project.run_cli("status", "--json").json[0]["iteration"] == 1
    assert "holds no definition" in project.run_cli("resume").stderr


@pytest.mark.long
def test_demo_fixes_failing_suite(project):
    result = project.run_subprocess("demo")

    assert result.exit_code == 0
    assert "a script, not a model" in result.stdout
    assert "The ratchet reverted a change to test_dates.py" in result.stderr
    assert "$0.16" in result.stdout
    assert "fixed   the ratchet" not in result.stderr
    assert "iteration 4, done" in result.stdout
    assert "new     dates.py:7" in result.stderr
    assert "Proven. On a fresh checkout" in result.stdout
    assert 'status: "done"' in project.read(result.stdout.split()[-1])


@pytest.mark.parametrize("value", ["off", "report-only"])
def test_toggle_blocks_armed_loop(project, value):
    project.run("orchestrator stop")
    project.commit({"planifest-overrides/loop-toggles.yml": f"validate: {value}\n"})

    assert project.run_cli("resume").exit_code == 2
    assert project.run_cli("run").exit_code == 2
    assert project.read_calls() == [1]


@pytest.mark.long
def test_status_watch_refreshes_until_sigint(project):
    watcher = project.start("status", "--watch")
    assert watcher.stdout.readline().startswith("LOOP")

    project.run(FIX_ALL)

    assert any("done" in line for line in watcher.stdout)
    watcher.send_signal(signal.SIGINT)
    assert wait_for_exit(watcher).exit_code == 0


def test_init_saves_max_cost(project):
    project.run_cli("init", "--agent", "true", "--check", "false", "--max-cost", "2.5")
    assert project.run_cli("run", "--dry-run", "--json").json["definition"]["max_cost"] == 2.5


@pytest.mark.parametrize(
    ("command_line", "expected_completion"),
    [
        ("orchestrator sta", "status"),
        ("orchestrator log v", "validate"),
        ("orchestrator loop des", "design_critic"),
        ("orchestrator run --agent ge", "gemini"),
    ],
)
@pytest.mark.long
def test_bash_completes_commands_and_names(project, command_line, expected_completion):
    project.run(FIX_ALL)
    script = f"""eval "$(orchestrator completion bash)"
        COMP_WORDS=({command_line}); COMP_CWORD={command_line.count(" ")}
        _orchestrator_completion orchestrator; echo "${{COMPREPLY[@]}}" """
    assert subprocess.check_output(["bash", "-c", script], cwd=project.root, text=True).split() == [expected_completion]
