"""Tests that secrets, dependencies and large files stay on disk, are excluded from commits, and are reported."""

import pytest

from tests.support.kills import HANG, start_and_kill_loop
from tests.support.project import FIX_ALL, FIX_ONE

TOKEN = "ghp_" + "x7" * 18
PRINT_PRIVATE_KEY = "printf -- '-----BEGIN OPENSSH PRIVATE%s-----\\nbm90IGEga2V5IGF0IGFsbA\\n' ' KEY'"


def list_committed_paths(project):
    return project.git("log", "--branches", "--format=", "--name-only").split()


@pytest.mark.parametrize(
    ("name", "create_command"),
    [
        (".env", "echo KEY=made-up > .env"),
        ("web/.env.local", "mkdir web; echo KEY=made-up > web/.env.local"),
        ("deploy", f"{PRINT_PRIVATE_KEY} > deploy"),
        ("client.py", f"echo 'TOKEN = \"{TOKEN}\"' > client.py"),
        ("notes.txt", "echo $SHOP_API_KEY > notes.txt"),
        ("env", "python -m venv --without-pip env"),
        ("node_modules", "mkdir -p node_modules/left; echo 1 > node_modules/left/index.js"),
        ("dump.bin", "dd if=/dev/zero of=dump.bin bs=1 count=0 seek=51000000"),
    ],
)
@pytest.mark.parametrize("git_command", ["", "git add -A; git commit -qm Fix", "git add -A"])
def test_excluded_file_stays_on_disk_and_out_of_history(project, monkeypatch, name, create_command, git_command):
    monkeypatch.setenv("SHOP_API_KEY", "made-up-0123456789abcdef")

    result = project.run(f"{FIX_ALL}; {create_command}; {git_command}")

    assert result.exit_code == 0
    assert [path for path in list_committed_paths(project) if path.startswith(name)] == []
    assert project.git("show", "HEAD:bugs") == ""
    assert project.git("diff", "--cached", "--name-only") == ""
    assert (project.root / name).exists()
    assert f": {name}. To commit it" in result.stderr
    assert f": {name}. To commit it" in project.read_state().last_record.notices[-1]


def test_allow_commit_overrides_exclusion(project):
    script = f"{FIX_ALL}; echo A=1 > .env; mkdir node_modules; echo 1 > node_modules/own.js"

    project.run(script, "--allow-commit", ".env", "--allow-commit", "node_modules")

    assert {".env", "node_modules/own.js"} <= set(list_committed_paths(project))


def test_allow_commit_added_by_extend_commits_file(project):
    project.run(f"{FIX_ONE}; [ $N != 1 ] || echo A=1 > .env", "--cap", "1")
    project.run_cli("extend", "validate", "--cap", "5", "--allow-commit", ".env", "--reason", "It has no secret")

    assert project.run_cli("resume").exit_code == 0
    assert ".env" in list_committed_paths(project)


def test_example_files_and_tracked_secrets_are_committed(project):
    project.commit({".env": "A=1\n", "client.py": f'TOKEN = "{TOKEN}"\n'})

    project.run(f"{FIX_ALL}; echo B=2 | tee -a .env client.py > .env.example")

    assert project.git("status", "--porcelain") == ""
    assert project.read_state().last_record.notices == ()


def test_file_is_committed_once_secret_is_removed(project):
    script = f"{FIX_ONE}; if [ $N = 1 ]; then echo {TOKEN}; else echo 'from the environment'; fi > client.txt"

    result = project.run(script)

    assert project.git("log", "--all", "--format=%h", f"-S{TOKEN}") == ""
    assert project.git("show", "HEAD:client.txt") == "from the environment"
    assert "your uncommitted edits" not in result.stderr


def test_killed_turn_does_not_commit_secrets(project):
    start_and_kill_loop(project, f"{FIX_ALL}; echo KEY=made-up > .env; {HANG}")

    result = project.run_cli("resume")

    assert result.exit_code == 0
    assert ".env" not in list_committed_paths(project)
    assert "secrets: .env" in result.stderr


def test_records_contain_no_absolute_paths(project):
    script = """echo "{\\"notes\\": \\"edited $PWD/bugs and $HOME/.cache\\"}" > $RESULT"""

    project.run(script, "--cap", "1", check="echo error in $HOME/lib.py; false")

    record = project.read_state().last_record
    assert record.call.message == "edited ./bugs and ~/.cache"
    assert record.observation.findings[0].endswith("error in ~/lib.py")


@pytest.mark.parametrize(
    ("password", "expected_output"), [("postgres", "postgres"), ("sqlite", "[masked:POSTGRES_PASSWORD]")]
)
def test_dictionary_word_password_is_not_masked_in_goal(project, monkeypatch, password, expected_output):
    monkeypatch.setenv("POSTGRES_PASSWORD", password)
    goal = "Move the orders from sqlite to postgres"

    project.run("true", goal, "--id", "move", "--cap", "1", check="echo no $POSTGRES_PASSWORD here; false")

    assert goal in project.read_prompt(1)
    assert f"no {expected_output} here" in project.read_prompt(1)
    assert project.read_state("move").definition.goal == goal


def test_invalid_glob_is_rejected_before_loop_is_armed(project):
    result = project.run_cli("run", "--check", "true", "--agent", "true", "--protect", "data/[z-a]*.csv")

    assert result.exit_code == 2
    assert "--protect has `data/[z-a]*.csv`, which is not a valid `.gitignore` pattern" in result.stderr
    assert not list(project.root.glob("plan/current/loop-state-*"))
