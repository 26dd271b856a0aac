"""What a delivery contains and pushes, and what it leaves alone."""

import shutil
import subprocess
from contextlib import closing

import pytest

from orchestrator.delivery.messages import escape_forge_commands
from tests.delivery.mock_forges import GitHub
from tests.delivery.test_finish import GOAL, LOOP_ID, list_files, list_subjects
from tests.support.project import FIX_ALL, FIX_ONE, Project, write_executable

PR_FLAGS = ("--pr", "--forge", "github")
ISOLATION_FLAGS = ["--worktree", "--no-worktree"]


@pytest.fixture
def forge(project, monkeypatch):
    with closing(GitHub(project)) as forge:
        monkeypatch.setenv(forge.token_variable, forge.token)
        project.git("fetch", "-q", "origin")
        yield forge


def read_remote_objects(forge):
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, cwd=forge.bare_repo.root, capture_output=True, check=True).stdout


def push_as_colleague(project, forge, branch):
    project.git("clone", "-q", "--branch", branch, forge.colleague_clone_url, f"../clone-{branch}")
    colleague = Project(project.external_directory / f"clone-{branch}", project.external_directory)
    colleague.commit({f"on-{branch}": "1\n"})
    colleague.git("push", "-q")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("no link in: fixes #1", 'no link in: "fixes" #1'),
        ("Closes: team/app#2", '"Closes": team/app#2'),
        ("resolved https://example.invalid/issues/3", '"resolved" https://example.invalid/issues/3'),
        ("fix\x1b[0mes issue GH-4", '"fixes" issue GH-4'),
        ("[skip ci]", "(skip ci)"),
        ("test_fixes::test_close[1] fixes nothing", "test_fixes::test_close[1] fixes nothing"),
    ],
)
def test_forge_commands_are_escaped(text, expected):
    assert escape_forge_commands(text) == expected


@pytest.mark.long
@pytest.mark.parametrize("flag", ISOLATION_FLAGS)
def test_only_needed_uncommitted_files_are_pushed_after_gc(project, forge, flag):
    project.write({"tests/fixtures/needed": "1\n", "tests/fixtures/export.csv": "production row\n"})
    project.run(FIX_ALL, GOAL, flag, check="test -f tests/fixtures/needed && test ! -s bugs")
    project.git("gc", "-q", "--prune=now")

    result = project.run_cli("finish", *PR_FLAGS)

    assert list_files(forge.bare_repo, LOOP_ID) == ["bugs", "check.sh", "tests/fixtures/needed"]
    assert "as evidence: tests/fixtures/needed." in result.text
    assert b"production row" not in read_remote_objects(forge)


@pytest.mark.long
def test_unproven_job_does_not_deliver_untracked_fixture(project):
    project.write({"switch": "on\n", "tests/fixtures/export.csv": "production row\n"})
    project.run(FIX_ALL, GOAL, check="grep -q on switch && test ! -s bugs")

    assert project.run_cli("finish", "--json").json["proof"] == "unproven"

    assert list_files(project, LOOP_ID) == ["bugs", "check.sh"]


@pytest.mark.long
def test_in_place_rejects_extended_delivery_that_lacks_later_commit(project):
    project.run(FIX_ALL, GOAL, "--finish", "--no-worktree")
    project.git("switch", "-q", LOOP_ID)
    project.commit({"review": "1\n"})
    project.git("switch", "-q", "main")
    project.run_cli("finish")
    project.commit({"later": "1\n"})

    assert project.run_cli("finish", "--in-place").exit_code == 2

    assert "later" in list_files(project, "main")


@pytest.mark.long
def test_earlier_loop_and_later_commit_are_not_pushed(project, forge):
    project.run("echo first job > first; git add first; git commit -qm Agent", "First", check="test -f first")
    project.commit({"between": "1\n"}, "Between")
    project.run(FIX_ALL, GOAL)
    project.commit({"diary": "later commit\n"})

    project.run_cli("finish", *PR_FLAGS)

    assert list_subjects(forge.bare_repo, f"main..{LOOP_ID}") == ["Test: Between", f"Test: {GOAL}"]
    assert b"first job" not in read_remote_objects(forge)
    assert b"later commit" not in read_remote_objects(forge)


@pytest.mark.long
def test_dependent_job_needs_explicit_base(project, forge):
    project.run(FIX_ALL, GOAL, "--finish", "--no-worktree")
    project.run("touch b", "Add b", check="test -f b && test ! -s bugs")

    assert f"depends on the unpushed commits of {LOOP_ID}" in project.run_cli("finish", "add-b").stderr
    project.run_cli("finish", "add-b", "--base", LOOP_ID)

    assert list_subjects(project, "origin/main..add-b") == [f"Test: {GOAL}", "Test: Add b"]


@pytest.mark.long
def test_interleaved_loop_is_not_delivered(project):
    project.run(f"{FIX_ONE}; [ $N != 1 ] || orchestrator stop", GOAL)
    project.run_cli("run", "Add b", "--check", "test -f b", "--agent", "touch b")
    project.run_cli("resume", LOOP_ID)

    assert '"add-b" has commits within it' in project.run_cli("finish", LOOP_ID, "--in-place").stderr
    project.run_cli("finish", LOOP_ID)

    assert list_files(project, LOOP_ID) == ["bugs", "check.sh"]


@pytest.mark.long
def test_in_place_keeps_state_file_of_earlier_loop(project):
    project.run("touch tried", "Hard job", "--cap", "1", check="false")
    project.run(FIX_ALL, GOAL)

    assert project.run_cli("finish", "--in-place").exit_code == 0

    assert "plan/current/loop-state-hard-job.md" in list_files(project, "HEAD")


@pytest.mark.long
def test_base_sets_start_of_isolated_checkout(project):
    project.git("switch", "-qc", "release")
    project.commit({"version": "1\n"})
    project.git("switch", "-q", "main")
    assert 'no commit "missing"' in project.run(FIX_ALL, "--finish", "--base", "missing").stderr
    project.run(FIX_ALL, "--finish", "--base", "release", check="true")
    assert project.git("branch", "--list", "orchestrator/*") == ""

    project.run(FIX_ALL, GOAL, "--finish", "--base", "release")

    assert project.git("rev-parse", f"{LOOP_ID}^") == project.git("rev-parse", "release")


@pytest.mark.long
def test_text_rejected_by_pre_commit_hook_is_not_pushed(project, forge):
    write_executable(project.root / ".git/hooks/pre-commit", "! git diff --cached | grep '^+LOGIN'")
    script = f'{FIX_ALL}; if grep -q "+LOGIN"; then echo clean; else echo LOGIN walnut-otter; fi > code'

    assert project.run(script, GOAL, *PR_FLAGS).exit_code == 0

    assert b"walnut-otter" not in read_remote_objects(forge)


@pytest.mark.long
def test_pre_push_hook_holds_back_branch_and_record(project, forge):
    write_executable(project.root / ".git/hooks/pre-push", "echo scanner objects; exit 1")

    result = project.run(FIX_ALL, GOAL, *PR_FLAGS)

    assert "pre-push hook rejected the push: scanner objects" in result.stderr
    assert forge.bare_repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


@pytest.mark.long
def test_rebase_keeps_pull_request_and_colleague_commit(project, forge):
    project.run(FIX_ALL, GOAL, "--no-worktree", *PR_FLAGS)
    push_as_colleague(project, forge, LOOP_ID)
    project.run_cli("finish", *PR_FLAGS)
    push_as_colleague(project, forge, "main")
    project.git("pull", "-q", "--rebase", "origin", "main")

    assert project.run_cli("finish", *PR_FLAGS).exit_code == 0
    assert project.run_cli("finish", "--message", "Reworded", *PR_FLAGS).exit_code == 2

    assert len(forge.list_pull_requests()) == 1
    assert f"on-{LOOP_ID}" in list_files(forge.bare_repo, LOOP_ID)


@pytest.mark.long
def test_prune_keeps_unmounted_worktree_and_detached_work(project):
    project.run(FIX_ALL, GOAL, "--finish")
    (managed_root,) = (line.split()[0] for line in project.git("worktree", "list").split("\n") if LOOP_ID in line)
    shutil.rmtree(managed_root)
    project.run("touch b", "Add b", "--worktree", check="test -f b")
    project.git("worktree", "add", "-q", "--detach", "../drive")
    (project.external_directory / "drive").rename(project.external_directory / "unmounted")
    project.git("switch", "-q", "--detach", "orchestrator/add-b")

    project.run_cli("prune")

    assert "/drive" in project.git("worktree", "list")
    assert project.git("branch", "--list", "--format=%(refname:short)", "orchestrator/*") == "orchestrator/add-b"


@pytest.mark.long
def test_configured_hook_runs_only_on_finished_commit(project):
    if "hook.<friendly-name>.command" not in project.git("help", "--config"):
        pytest.skip("this git has no hooks in its config")
    project.git("config", "hook.count.event", "pre-commit")
    project.git("config", "hook.count.command", f"echo run >> {project.external_directory}/hook-runs")

    project.run(FIX_ALL, GOAL, "--finish")

    assert (project.external_directory / "hook-runs").read_text() == "run\n"
