"""Tests of goal input, `--dir`, `--carry`, watch modes, commit hooks, plan checks and usage totals."""

import re
import subprocess

import pytest

from orchestrator.checks import watch_mode
from tests.support.project import CHECK, FILES, FIX_ALL, write_executable

LONG_GOAL = "---\n" + "\n".join(f'Rule {number}: "$total" is kept to the cent' for number in range(2000))


def test_goal_file_over_size_limit_is_rejected(project):
    goal_file = project.external_directory / "goal.md"
    goal_file.write_text(LONG_GOAL * 2)

    result = project.run(FIX_ALL, "--goal-file", goal_file)

    assert result.exit_code == 2
    assert "100,000 characters" in result.stderr
    assert project.read_calls() == []


def test_long_utf16_goal_file_reaches_prompt_intact(project):
    goal_file = project.external_directory / "goal.md"
    goal_file.write_bytes(LONG_GOAL.replace("\n", "\r\n").encode("utf-16"))

    assert project.run(FIX_ALL, "--goal-file", goal_file).exit_code == 0
    assert LONG_GOAL in project.read_prompt(1)


def test_goal_starting_with_dash_suggests_goal_file(project):
    assert "--goal-file" in project.run(FIX_ALL, "- fix add\n- keep it").stderr


def test_goal_is_read_from_stdin(project):
    result = project.run_subprocess(*project.build_run_args(FIX_ALL, "--goal-file", "-"), stdin="- fix add\n")

    assert result.exit_code == 0
    assert "- fix add" in project.read_prompt(1)


@pytest.mark.parametrize(
    "goals",
    [("APIの認証を直す", "APIの足し算を直す"), ("Port to C++", "Port to C#"), ("word " * 9 + "a", "word " * 9 + "b")],
)
def test_distinct_goals_get_distinct_stable_loop_ids(project, goals):
    loop_ids = [project.run("true", goal, "--cap", "1", "--json").json["id"] for goal in goals * 2]

    assert len(set(loop_ids)) == 2
    assert loop_ids[:2] == loop_ids[2:]
    assert len(project.read_calls()) == 2


def test_loop_with_first_release_id_is_resumed_by_goal(project):
    project.run("true", "APIの認証を直す", "--id", "api", "--cap", "1")

    assert project.run("true", "APIの認証を直す", "--json").json["id"] == "api"


def test_init_in_package_sets_dir_setup_and_carry(project):
    package_files = {f"packages/sums/{name}": text for name, text in FILES.items()}
    project.commit(
        {**package_files, "packages/sums/Makefile": f"test:\n\t{CHECK}\n", "uv.lock": "", ".gitignore": ".env\n"}
    )
    project.write({".env": "A=1\n"})

    settings = project.run_cli("init", "--json", "--agent", project.create_agent(FIX_ALL), cwd="packages/sums").json
    result = project.run_cli("run", "--json")

    assert settings["dir"] == "packages/sums"
    assert settings["setup"] == "uv sync --frozen"
    assert settings["carry"] == ["/.env"]
    assert result.json["proof"] == "proven"
    assert project.read("packages/sums/bugs") == ""
    assert project.read("bugs") == FILES["bugs"]


def test_package_check_script_is_part_of_test_baseline(project):
    project.commit({f"sums/{name}": text for name, text in FILES.items()})

    result = project.run("echo true > check.sh", "--dir", "sums", "--json")

    assert result.json["proof"] == "unproven"
    assert "sums/check.sh" in result.json["doubts"][0]


@pytest.mark.parametrize("directory", ["missing", "..", "bugs"])
def test_dir_that_is_not_a_repository_directory_is_rejected(project, directory):
    result = project.run(FIX_ALL, "--dir", directory)

    assert result.exit_code == 2
    assert "directory of" in result.stderr


def test_carried_files_are_copied_to_worktree_and_not_committed(project):
    project.commit({".gitignore": "local/\n"})
    project.write({"local/settings": "local\n", "notes": "not ignored\n"})

    flags = ("--worktree", "--carry", "local/", "--carry", "notes", "--json")
    result = project.run(FIX_ALL, *flags, check=f"test -f local/settings && test ! -e notes && {CHECK}")

    assert result.json["proof"] == "proven"
    assert "Nothing is carried for `notes`" in result.stderr
    assert "local/settings" not in project.git("log", "--all", "--name-only", "--format=")


def test_check_runs_with_ci_set_and_watch_mode_is_rejected(project, monkeypatch):
    monkeypatch.setattr(watch_mode, "QUIET_SECONDS", 0.3)
    monkeypatch.delenv("CI", raising=False)

    result = project.run(FIX_ALL, check='test "$CI" = true && echo "Watch Usage" && sleep 600')

    assert result.exit_code == 2
    assert "--watchAll=false" in result.stderr
    assert project.read_calls() == []


def test_regression_prints_best_commit_and_restore_command(project):
    project.commit({"bugs": "a.py:1: one\nb.py:1: two\n", "a.py": "", "b.py": "", "c.py": ""})
    agent = "case $N in 1) echo 'a.py:1: one' > bugs ;; 2) printf 'b.py:1: x\\nc.py:1: y\\n' > bugs; touch junk ;; esac"

    result = project.run(agent, "--cap", "2")

    assert f"better after iteration 1, in {project.git('rev-parse', 'HEAD^')[:8]}" in result.stdout
    subprocess.run(re.findall(r"To go back: `(.*)`", result.stdout)[0], shell=True, cwd=project.root, check=True)
    assert project.read("bugs") == "a.py:1: one\n"
    assert project.git("status", "-s") == "M  bugs\nD  junk"


@pytest.mark.long
def test_commits_are_conventional_and_hook_failure_is_a_finding(project):
    project.configure("run_git_hooks: true\n")
    base_commit = project.git("rev-parse", "HEAD")
    write_executable(project.root / ".git/hooks/pre-commit", "! git grep --cached DEBUG -- app")
    agent = f"{FIX_ALL}; case $N in 1) echo DEBUG > app ;; 3) echo clean > app ;; esac"

    result = project.run(agent, "A goal " + "that is long " * 20, "--json")

    assert result.json["proof"] == "proven"
    assert project.read_calls() == [1, 2, 3]
    assert "app:DEBUG" in project.read_prompt(3)
    assert project.git("log", "--format=%h", "--", "app").count("\n") == 0
    assert project.git("status", "-s") == ""
    for subject in project.git("log", "--format=%s", f"{base_commit}..").split("\n"):
        assert re.match(r"chore\(loop\): [a-z]", subject)
    assert max(map(len, project.git("log", "--format=%B").split("\n"))) <= 100
    assert project.run_cli("report", "--json").json["loops"][0]["entries"][-1]["diff"]


@pytest.fixture
def run_plan(project):
    project.commit({"todo.md": "# Sums\n\n- [ ] Fix\n"})
    project.run_cli("plan", "new", "--from", "todo.md")
    return lambda check, *flags: project.run_cli(
        "plan", "run", "--agent", project.create_agent(FIX_ALL), "--check", check, *flags
    )


@pytest.mark.long
def test_finished_plan_must_pass_new_check(run_plan):
    assert run_plan(CHECK).exit_code == 0
    assert "done already" in run_plan(CHECK).stdout

    assert run_plan("false").exit_code == 3


@pytest.mark.long
def test_corrected_plan_check_applies_to_tasks(project, run_plan):
    assert run_plan("test -s typo", "--cap", "1").exit_code == 3
    project.run_cli("extend", "plan-sums", "--check", CHECK, "--reason", "A typing error")
    project.run_cli("extend", "sums.fix", "--cap", "3", "--reason", "A typing error")

    assert run_plan(CHECK).exit_code == 0
    assert project.read_calls() == [1]


def test_first_edit_toward_goal_is_not_listed_as_fix(project):
    result = project.run("echo done > notes", "Write the notes", check="true")

    assert result.exit_code == 0
    assert "fixed" not in result.stderr


def test_total_with_unpriced_calls_is_printed_as_lower_bound(project):
    report_cost_once = (
        """[ $ORCHESTRATOR_ITERATION = 1 ] && echo '{"cost_usd": 0.25}' > $ORCHESTRATOR_RESULT_FILE; true"""
    )

    result = project.run(report_cost_once, "--cap", "2")

    assert "Spent: $0.25" in result.stderr
    assert "Spent: at least $0.25" in result.stderr
