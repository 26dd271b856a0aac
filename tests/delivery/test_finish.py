"""`finish` and `prune`, without a forge."""

import json

import pytest

from tests.support.agent_scripts import MUL, PASSING_SUITE, build_write_command
from tests.support.project import FIX_ALL, FIX_ONE, write_executable
from tests.support.suite import PYTEST

GOAL = "Fix the bugs"
LOOP_ID = "fix-the-bugs"


@pytest.fixture
def base_commit(project):
    return project.git("rev-parse", "HEAD")


def list_subjects(project, revision_range):
    """Return `author: subject` for each commit in `revision_range`, oldest first."""
    return project.git("log", "--reverse", "--format=%an: %s", revision_range).split("\n")


def list_files(project, revision):
    return project.git("ls-tree", "-r", "--name-only", revision).split("\n")


def commit_as_colleague(project, files):
    project.write(files)
    project.git("add", *files)
    project.git("commit", "-qm", "Manual edit", "--author", "Pat <pat@example.invalid>")


@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_finish_squashes_loop_into_one_auditable_commit(project, base_commit, flags):
    result = project.run(f"{FIX_ONE}; git commit -qam agent", GOAL, *flags)
    assert result.stdout.endswith(f"`orchestrator finish {LOOP_ID}`\n")

    delivery = project.run_cli("finish", "--json").json

    assert delivery["id"] == LOOP_ID
    assert delivery["branch"] == LOOP_ID
    assert delivery["proof"] == "proven"
    assert delivery["pull_request"] is None
    assert list_subjects(project, f"{base_commit}..{delivery['commit']}") == [f"Test: {GOAL}"]
    assert list_files(project, LOOP_ID) == ["bugs", "check.sh"]
    assert project.run_cli("finish", "--json").json == delivery
    project.git("switch", "-q", LOOP_ID)
    assert "this tree is the proven one" in project.run_cli("audit").stdout

    project.write({"bugs": "unproven edit\n"})
    project.git("commit", "-qa", "--amend", "--no-edit")
    assert project.run_cli("audit").exit_code == 1


@pytest.mark.long
def test_finish_includes_uncommitted_test_but_no_other_user_file(project):
    project.commit(PASSING_SUITE)
    project.write({"tests/test_mul.py": MUL["tests/test_mul.py"], "notes": "private\n"})
    project.run(build_write_command(project, {"calc.py": MUL["calc.py"]}), check=PYTEST)

    assert project.run_cli("finish", "--in-place").exit_code == 0

    assert project.git("show", "--name-only", "--format=%s") == "Make test_mul pass\n\ncalc.py\ntests/test_mul.py"
    assert project.git("status", "-s") == "?? notes"
    assert "before-finish" in project.git("for-each-ref", "refs/orchestrator/validate")
    assert project.run_cli("finish", "--in-place", "--json").json["commit"] == project.git("rev-parse", "HEAD")


@pytest.mark.parametrize(
    ("files", "expected_authors"),
    [({"readme": "hello\n"}, ["Pat", "Test"]), ({"bugs": "three\n"}, ["Test", "Pat", "Test"])],
    ids=["independent", "dependent"],
)
def test_user_commit_between_turns_preserves_author(project, base_commit, files, expected_authors):
    project.run(f"{FIX_ONE}; [ $N != 1 ] || orchestrator stop", GOAL)
    commit_as_colleague(project, files)
    project.run_cli("resume")

    assert project.run_cli("finish").exit_code == 0

    authors = [line.partition(":")[0] for line in list_subjects(project, f"{base_commit}..{LOOP_ID}")]
    assert authors == expected_authors
    assert project.git("diff", "--name-only", "main", LOOP_ID) == f"plan/current/loop-state-{LOOP_ID}.md"


def test_tree_changed_after_proof_is_reproved(project, base_commit):
    project.run(FIX_ALL, GOAL)
    commit_as_colleague(project, {"bugs": "regression\n"})
    result = project.run_cli("finish", "--in-place")
    assert result.exit_code == 2
    assert "the check now fails" in result.stderr
    assert project.git("branch") == "* main"

    commit_as_colleague(project, {"bugs": "", "readme": "hello\n"})
    result = project.run_cli("finish", "--in-place", "--json")

    assert result.json["proof"] == "proven"
    assert "proved again" in result.stderr
    expected_subjects = [f"Test: {GOAL}", "Pat: Manual edit", "Pat: Manual edit"]
    assert list_subjects(project, f"{base_commit}..main") == expected_subjects


@pytest.mark.long
def test_later_loop_is_delivered_without_previous_loop(project, base_commit):
    project.run(FIX_ALL, GOAL, "--finish", "--no-worktree")
    project.run("touch more", "Add more", "--finish", "--no-worktree", check="test -e more")

    assert list_subjects(project, f"{base_commit}..add-more") == ["Test: Add more"]
    assert project.git("diff", "--name-only", base_commit, "add-more") == "more"
    assert "later work builds on it" in project.run_cli("finish", LOOP_ID, "--in-place").stderr


@pytest.mark.long
def test_plan_is_delivered_as_one_commit_per_task(project, base_commit):
    tasks = [{"id": name, "name": f"Add {name}", "check": f"test -e {name}"} for name in "abc"]
    project.write({"plan/current/plan.yml": json.dumps({"id": "p", "goal": "All", "tasks": tasks})})
    project.run_cli("plan", "run", "--jobs", "2", "--agent", "touch $ORCHESTRATOR_TASK")
    assert "orchestrator finish plan-p" in project.run_cli("finish", "p.a").stderr

    assert project.run_cli("finish", "--branch", "all", "--json").json["proof"] == "proven"

    assert sorted(list_subjects(project, f"{base_commit}..all")) == ["Test: Add a", "Test: Add b", "Test: Add c"]
    assert list_files(project, "all") == ["a", "b", "bugs", "c", "check.sh"]
    assert len(project.git("show", "--name-only", "--format=", "all").split()) == 1


def test_finish_requires_completed_loop(project):
    assert "nothing to finish" in project.run_cli("finish").stderr

    project.run(FIX_ONE, GOAL, "--cap", "1")

    assert "is not done" in project.run_cli("finish", LOOP_ID).stderr


def test_finish_rejects_unsafe_destinations(project):
    project.run(FIX_ONE, GOAL, "--cap", "1")
    project.run_cli("extend", LOOP_ID, "--cap", "3", "--reason", "more")
    project.run_cli("resume")
    project.git("branch", "external")
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")

    assert "commits that `finish` did not create" in project.run_cli("finish", "--branch", "external").stderr
    assert "have been pushed" in project.run_cli("finish", "--in-place").stderr
    assert "no remote" in project.run_cli("finish", "--pr").stderr


def test_commit_message_follows_repository_convention(project):
    project.commit({"a": "1"}, "feat(cli): add a")
    project.commit({"a": "2"}, "chore: bump a")

    project.run(FIX_ALL, "Fix the bugs. They are in the file `bugs`.", "--id", "x", "--finish")

    assert project.git("log", "-1", "--format=%B", "x").startswith("fix: fix the bugs\n\nFix the bugs. They are in")


def test_tree_changed_by_hook_is_reproved(project):
    write_executable(project.root / ".git/hooks/pre-commit", "grep -q tidy notes || { echo tidy >> notes; exit 1; }")
    write_executable(project.root / ".git/hooks/commit-msg", 'echo "Change-Id: 1" >> "$1"')

    result = project.run(f"{FIX_ALL}; echo rough > notes", GOAL, "--finish", "--no-worktree", "--json")

    assert result.json["proof"] == "proven"
    assert "proved again" in result.stderr
    assert project.git("show", f"{LOOP_ID}:notes") == "rough\ntidy"
    assert project.read("notes") == "rough\n"
    assert "Change-Id: 1" in project.git("log", "-1", LOOP_ID)


@pytest.mark.long
def test_hook_rejection_is_sent_to_agent(project, base_commit):
    hook_script = "! git diff --cached | grep -q '^+debug' || ! echo no debug lines"
    write_executable(project.root / ".git/hooks/pre-commit", hook_script)
    agent = f'{FIX_ALL}; if grep -q "    no debug lines"; then echo clean; else echo debug; fi > code'

    result = project.run(agent, GOAL, "--finish", "--json")

    assert result.exit_code == 0
    assert result.json["proof"] == "proven"
    assert project.git("show", f"{LOOP_ID}:code") == "clean"
    assert list_subjects(project, f"{base_commit}..{LOOP_ID}") == [f"Test: {GOAL}"]
    assert "-fix-" not in project.git("worktree", "list")


@pytest.mark.long
def test_prune_removes_only_clean_merged_or_delivered_worktrees(project):
    for loop_id in ("merged", "delivered", "dirty", "waiting"):
        project.run(f"touch {loop_id}", "--id", loop_id, "--worktree", check=f"test -e {loop_id}")
    project.git("merge", "-q", "orchestrator/merged")
    project.run_cli("finish", "delivered")
    project.run_cli("finish", "dirty")
    (dirty_root,) = (line.split()[0] for line in project.git("worktree", "list").split("\n") if "/dirty]" in line)
    project.write({f"{dirty_root}/idea": "uncommitted\n"})
    previous_branches = project.git("branch")

    assert project.run_cli("prune", "--dry-run").stdout.count("Would remove") == 2
    assert project.git("branch") == previous_branches
    assert "uncommitted work, such as idea" in project.run_cli("prune").stdout

    remaining_ids = project.git("branch", "--list", "--format=%(refname:lstrip=3)", "orchestrator/*").split()
    assert remaining_ids == ["dirty", "waiting"]
    assert project.run_cli("finish", "delivered").exit_code == 0


def test_prune_removes_refs_and_logs_only_with_older_than(project):
    project.write({"notes": "uncommitted\n"})
    project.run(FIX_ALL, "--finish", "--no-worktree")
    assert project.run_cli("prune", "--json").json == []
    assert project.run_cli("prune", "--older-than", "1d", "--json").json == []

    targets = project.run_cli("prune", "--older-than", "1ms", "--json").json

    assert {target["kind"] for target in targets} == {"saved ref", "logs"}
    ref_directories = project.git("for-each-ref", "--format=%(refname:rstrip=1)", "refs/orchestrator")
    assert ref_directories.split() == ["refs/orchestrator/record-history", "refs/orchestrator/records"]


@pytest.mark.parametrize(
    ("goal", "expected_subject"),
    [
        ("Fix the bugs in the parser, and " + "then some more " * 5, "Fix the bugs in the parser"),
        ("Fix " + "many " * 20 + "bugs", "Fix " + " ".join(["many"] * 13) + "…"),
    ],
    ids=["at-clause", "with-ellipsis"],
)
def test_long_subject_is_truncated(project, goal, expected_subject):
    branch = project.run(FIX_ALL, goal, "--json").json["id"]

    project.run_cli("finish")

    assert project.git("log", "-1", "--format=%s", branch) == expected_subject


def test_log_reads_delivery_record_after_finish_in_place(project):
    project.run(FIX_ALL, GOAL)
    expected_log = project.run_cli("log", LOOP_ID, "--json").json

    project.run_cli("finish", "--in-place")

    assert project.run_cli("log", LOOP_ID, "--json").json == expected_log
    assert project.run_cli("log", "another").exit_code == 2
