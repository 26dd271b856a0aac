"""Tests of worktree loops whose branches are fetched between clones."""

import json
import shutil

import pytest

from tests.support.project import FIX_ALL, FIX_ONE

pytestmark = pytest.mark.long

PLAN_PATH = "plan/current/plan.yml"
FIX_WHEN_ENABLED = '[ ! -e "$OUT/go" ] || touch "$ORCHESTRATOR_TASK"; echo \'{"cost_usd": 1}\' > $RESULT'


def commit_plan(project, goal, task="a"):
    project.commit(
        {PLAN_PATH: json.dumps({"goal": goal, "tasks": [{"id": task, "name": "A", "check": f"test -e {task}"}]})}
    )


def run_plan(project):
    return project.run_cli("plan", "run", "--agent", project.create_agent(FIX_WHEN_ENABLED), "--cap", "1", "--json")


def archive_current_plan(project):
    (project.root / "plan/_archive").mkdir()
    project.git("mv", "plan/current", "plan/_archive/old")
    project.git("commit", "-qm", "Archive")


def test_clone_lists_loop_and_enforces_cap(project):
    args = project.build_run_args("true", "--worktree", "--cap", "1")
    assert project.run_cli(*args).exit_code == 3
    clone = project.clone()

    (listed_loop,) = clone.run_cli("status", "--json").json
    assert 'status: "escalated"' in clone.git("show", listed_loop["path"])
    assert clone.run_cli(*args, "--dry-run").exit_code == 0
    assert clone.git("branch") == "* main"
    assert clone.run_cli(*args).exit_code == 3
    assert project.read_calls() == [1]


def test_original_clone_uses_fetched_loop_state(project):
    project.run(FIX_ONE, "--worktree", "--cap", "1")
    clone = project.clone()
    clone.run_cli("extend", "validate", "--cap", "2", "--reason", "more")
    assert clone.run_cli("resume").exit_code == 3
    project.git("remote", "add", "other", str(clone.root))
    project.git("fetch", "-q", "other")

    assert project.run_cli("status", "--json").json[0]["iteration"] == 2
    assert project.run_cli("extend", "validate", "--cap", "2", "--reason", "more").exit_code == 2
    assert project.run_cli("extend", "validate", "--cap", "3", "--reason", "more").exit_code == 0
    assert project.run_cli("resume").exit_code == 0
    assert project.read_calls() == [1, 2, 3]


def test_loop_finished_in_other_clone_is_not_resumed(project):
    project.run(f"{FIX_ONE}; [ $N = 1 ] && orchestrator stop || {FIX_ALL}", "--worktree")
    clone = project.clone()
    assert clone.run_cli("resume").exit_code == 0
    clone.git("merge", "-q", "orchestrator/validate")
    project.git("pull", "-q", str(clone.root), "main")

    assert [loop["status"] for loop in project.run_cli("status", "--json").json] == ["done"]
    assert project.run_cli("resume", "validate").exit_code == 0
    assert project.read_calls() == [1, 2]
    assert project.run_cli("ratchet", "approve", "bugs", "--loop", "validate", "--reason", "late").exit_code == 2


def test_stale_branch_does_not_restore_archived_loop(project):
    project.run(FIX_ONE, "--worktree", "--cap", "2")
    clone = project.clone()
    clone.run_cli("extend", "validate", "--cap", "3", "--reason", "more")
    assert clone.run_cli("resume").exit_code == 0
    clone.git("merge", "--squash", "orchestrator/validate")
    clone.git("commit", "-qm", "Squashed")
    archive_current_plan(clone)
    project.git("pull", "-q", str(clone.root), "main")

    # The stale branch is a remote branch in the new clone, and a local branch in `project`.
    for checkout in (project.clone("later"), project):
        checkout.commit({"bugs": "four\n"})
        assert checkout.run_cli("report", "--json").json["needs"] == []
        result = checkout.run(FIX_ALL, "--worktree", "--json")
        assert result.exit_code == 0
        assert result.json["iteration"] == 1


@pytest.mark.parametrize("stale_branch", ["remote", "local"])
def test_stale_task_of_archived_plan_is_not_part_of_next_plan(project, stale_branch):
    commit_plan(project, "Same goal")
    assert run_plan(project).exit_code == 3
    clone = project.clone()
    clone.run_cli("close", "plan.a")
    (project.external_directory / "go").touch()
    assert run_plan(clone).exit_code == 0
    archive_current_plan(clone)
    project.git("pull", "-q", str(clone.root), "main")
    checkout = project.clone("later") if stale_branch == "remote" else project
    checkout.commit({"a": None})
    commit_plan(checkout, "Same goal")

    report = checkout.run_cli("report", "--json").json
    result = run_plan(checkout)

    assert report["needs"] == []
    assert report["spend"]["cost_usd"] == 2
    assert result.exit_code == 0
    assert result.json["cost_usd"] == 1


def test_other_plan_on_remote_branch_is_ignored(project):
    project.git("switch", "-qc", "other-plan")
    commit_plan(project, "Other goal")
    assert run_plan(project).exit_code == 3
    project.git("switch", "-q", "main")
    clone = project.clone()
    commit_plan(clone, "Local goal", task="b")
    (project.external_directory / "go").touch()

    result = run_plan(clone)

    assert result.exit_code == 0
    assert result.json["cost_usd"] == 1
    assert clone.git("ls-files", "a", "b") == "b"


def test_new_clone_at_reused_path_gets_separate_worktree(project):
    project.run("true", "--worktree", "--cap", "1")
    assert project.clone().run_cli("extend", "validate", "--cap", "2", "--reason", "more").exit_code == 0
    shutil.rmtree(project.external_directory / "clone")

    assert project.clone().run_cli("close", "validate").exit_code == 0
