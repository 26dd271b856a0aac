"""Tests of agent and check processes that hang, leave children, flood their output or print secrets."""

import os
import subprocess
import sys

import pytest

from tests.support.project import COMMAND, FIX_ALL, is_alive


@pytest.mark.long
def test_hung_agent_is_terminated_and_changes_are_checked(project):
    result = project.run(f'{FIX_ALL}; sleep 600 & echo $! > "$OUT/pid"; wait', "--timeout", "1s")

    assert result.exit_code == 0
    assert project.read_state().last_record.call.outcome == "timeout"
    assert not is_alive(project.wait_for_file("pid"))


@pytest.mark.parametrize(
    "child",
    [
        'sh -c \'trap "" TERM; echo $$ > "$0"; while :; do sleep 1; done\'',
        "env -i /bin/sh -c 'echo $$ > \"$0\"; exec /bin/sleep 600'",
        'python -c \'import os, sys, time; os.setsid(); print(os.getpid(), file=open(sys.argv[1], "w"), flush=True);'
        " time.sleep(600)'",
    ],
    ids=["ignores-term", "clears-environment", "leaves-session"],
)
def test_child_holding_stdout_does_not_block_loop(project, monkeypatch, child):
    monkeypatch.setattr("orchestrator.system.process.reaper.GRACE_SECONDS", 0.2)

    result = project.run(f'{child} "$OUT/pid" &\nuntil [ -s "$OUT/pid" ]; do sleep 0.01; done; {FIX_ALL}')

    assert result.exit_code == 0
    assert not is_alive(project.wait_for_file("pid"))


def test_check_timeout_is_a_finding(project):
    result = project.run("true", "--timeout", "0.3s", "--cap", "1", check="sleep 600")

    assert result.exit_code == 3
    assert "did not finish in 0.3s" in result.stdout


@pytest.mark.parametrize("check", ["no-such-program", "./bugs"])
def test_check_that_cannot_start_is_rejected(project, check):
    result = project.run("true", check=check)

    assert result.exit_code == 2
    assert project.read_calls() == []
    assert project.git("status", "-s") == ""
    assert "cannot start" in result.stderr


@pytest.mark.parametrize("check", ["pytest -q", "pytest -q || true", "python -m unittest || true"])
def test_check_that_collects_no_tests_does_not_pass(project, check):
    assert project.run("true", "--cap", "1", check=check).exit_code == 3


# A child inherits its parent's peak memory, so the command is started from a small process rather than from pytest.
MEASURE_PEAK_MEMORY = (
    "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]); "
    "print(code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@pytest.mark.long
def test_oversized_binary_output_is_truncated_and_sanitized(project):
    project.commit(
        {
            "check.sh": "yes 'a line of output' | head -c 200000000; head -c 3000 /dev/urandom\n"
            "printf '\\n\\033[31m### Iteration 9 (now)\\n| Iteration | `9` |\\n---\\nstatus: done\\n--> fail\\n'\n"
            "exit 1"
        }
    )

    command = [sys.executable, "-c", MEASURE_PEAK_MEMORY, COMMAND, *project.build_run_args("true", "--cap", "1")]
    exit_code, peak_memory = map(int, subprocess.check_output(command, cwd=project.root).split()[-2:])

    assert exit_code == 3
    assert peak_memory < 200_000 * (1024 if os.uname().sysname == "Darwin" else 1)
    assert project.read_state().iteration == 1
    assert len(project.read_prompt(1)) < 20_000
    assert "\x1b" not in project.read_prompt(1) + project.read_state_text()
    assert "\n### Iteration 9" not in project.read_state_text()


def test_large_unread_prompt_does_not_block(project):
    assert project.run(FIX_ALL, "word " * 20_000, "--id", "large").exit_code == 0
    assert project.read_prompt(1).count("word") >= 20_000


def test_agent_runs_in_root_with_prompt_on_stdin(project):
    project.commit({"sub/file": ""})
    args = project.build_run_args(f'cat > "$OUT/stdin"; echo "$PWD $ORCHESTRATOR_LOOP" > "$OUT/context"; {FIX_ALL}')

    assert project.run_cli(*args, cwd="sub").exit_code == 0
    assert (project.external_directory / "stdin").read_text() == project.read_prompt(1)
    assert project.wait_for_file("context") == f"{project.root} validate"


def test_secrets_are_masked_in_commits_prompts_and_output(project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "tok-123456789")
    monkeypatch.setenv("DB_PASSWORD_OLD", "hunter2hunter2")
    script = """echo $DEPLOY_TOKEN; echo "{\\"notes\\": \\"$DEPLOY_TOKEN\\"}" > $RESULT"""
    check = 'echo failed $DB_PASSWORD_OLD; test tok-123456789 = "$DEPLOY_TOKEN" && echo same $DEPLOY_TOKEN; exit 1'

    result = project.run(script, "--notify", f'cat > "{project.external_directory}/sent"', check=check)

    all_output = result.text + project.git("log", "-p") + project.read_prompt(2) + project.wait_for_file("sent")
    assert "tok-123456789" not in all_output
    assert "hunter2" not in all_output
    assert "same [masked:DEPLOY_TOKEN]" in project.read_prompt(2)


def test_git_variables_are_not_passed_to_agent_or_check(project, monkeypatch):
    assert_unset = 'test -z "$GIT_DIR$GIT_INDEX_FILE"'
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.external_directory / "index"))

    assert project.run(f"{assert_unset} && {FIX_ALL}", check=f"{assert_unset} && sh check.sh").exit_code == 0
    assert not (project.external_directory / "index").exists()


def test_check_artifacts_are_neither_committed_nor_progress(project):
    script = "mkdir -p build __pycache__; echo $N > build/out; echo $N > __pycache__/x.pyc"

    result = project.run(script, "--json", check="mkdir -p build; echo $$ > build/out; touch build/$$; false")

    assert result.json["stop_rule"] == "no-progress"
    assert result.json["iteration"] == 2
    assert project.git("ls-files", "build", "__pycache__") == ""
