"""`finish` after the user has rebased, merged or committed around the loop."""

import pytest

from tests.delivery.test_finish import GOAL, LOOP_ID, commit_as_colleague, list_files, list_subjects
from tests.support.project import FIX_ALL, FIX_ONE, write_executable


def commit_on_side_branch(project, files):
    project.git("switch", "-qc", "side")
    commit_as_colleague(project, files)
    project.git("switch", "-q", "-")


def get_report_result(project):
    return project.run_cli("report", "--json").json["results"][0]


def test_rebased_loop_keeps_upstream_and_is_reproved(project):
    commit_on_side_branch(project, {"upstream": "new\n"})
    project.run(FIX_ALL, GOAL)
    project.git("rebase", "-q", "side")
    assert get_report_result(project)["trust"] == "changed"

    result = project.run_cli("finish")

    assert "proved again" in result.stdout + result.stderr
    assert project.git("diff", "--name-only", "side", LOOP_ID) == "bugs"


def test_branch_merged_during_loop_preserves_commits(project):
    commit_on_side_branch(project, {"external": "new\n"})
    project.commit({"readme": "hello\n"})
    project.run(f"{FIX_ONE}; [ $N != 1 ] || orchestrator stop", GOAL)
    project.git("merge", "-q", "--no-edit", "side")
    project.run_cli("resume")

    assert project.run_cli("finish").exit_code == 0

    assert project.git("rev-parse", f"{LOOP_ID}^^2") == project.git("rev-parse", "side")
    assert project.git("show", "--name-only", "--format=%s", f"{LOOP_ID}^^1").split("\n") == [GOAL, "", "bugs"]
    assert list_files(project, LOOP_ID) == ["bugs", "check.sh", "external", "readme"]


def test_commit_in_turn_is_squashed_unless_author_differs(project):
    colleague_command = "touch a; git add a; git commit -qm External --author 'Pat <pat@example.invalid>'"
    base_commit = project.git("rev-parse", "HEAD")
    project.run(f"{colleague_command}; {FIX_ALL}; git commit -qam Agent", GOAL)

    result = project.run_cli("finish")

    assert "(Agent) was made in the agent's turn" in result.stdout + result.stderr
    assert list_subjects(project, f"{base_commit}..{LOOP_ID}") == ["Pat: External", f"Test: {GOAL}"]


@pytest.mark.long
def test_plan_merged_with_user_commit_keeps_one_commit_per_task(project):
    project.commit({"todo.md": "# Files\n\n- [ ] One\n- [ ] Two\n"})
    base_commit = project.git("rev-parse", "HEAD")
    project.run_cli("plan", "new", "--from", "todo.md")
    commit_command = "touch user; git add user; git commit -qm User user"
    user_command = f"cd {project.root} && {{ test -f user || {{ {commit_command}; }}; }}"
    project.run_cli("plan", "run", "--agent", f'touch "$ORCHESTRATOR_LOOP.txt"; {user_command}', "--check", "true")
    project.git("merge", "-q", "--no-edit", "orchestrator/plan-files")

    branch = project.run_cli("finish", "--json").json["branch"]

    assert list_subjects(project, f"{base_commit}..{branch}") == ["Test: One", "Test: Two"]
    assert [path for path in list_files(project, branch) if path.startswith("plan/")] == []


def test_report_describes_current_head_of_delivered_branch(project):
    project.run(FIX_ALL, GOAL)
    project.run_cli("finish")
    project.git("switch", "-q", LOOP_ID)
    commit_as_colleague(project, {"bugs": "regression\n"})
    project.git("switch", "-q", "-")

    report_result = get_report_result(project)

    assert report_result["trust"] == "changed"
    assert report_result["changed_since"] == ["bugs"]


@pytest.mark.long
def test_hooks_in_ignored_directory_run_on_delivered_branch(project):
    project.commit({".gitignore": ".husky\n"})
    project.git("config", "core.hooksPath", ".husky/_")
    hook_script = 'printf "\\nOn %s\\n" "$(git branch --show-current)" >> "$1"'
    write_executable(project.root / ".husky/_/commit-msg", hook_script)
    project.run(FIX_ALL, GOAL, "--worktree")

    project.run_cli("finish", "--branch", "feature/sums")

    assert project.git("log", "-1", "--format=%B", "feature/sums").strip().endswith("On feature/sums")
    project.git("switch", "-q", "feature/sums")
    assert "this tree is the proven one" in project.run_cli("audit").stdout
