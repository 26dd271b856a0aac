import json
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from orchestrator.report import diffs
from tests.report.scenarios import create_escalated_project
from tests.support.project import FIX_ALL, FIX_ONE, Project
from tests.support.suite import SUITE, TESTS, WEAKEN_TEST

pytestmark = pytest.mark.long

MARKUP = "<script>x</script> `` [a](b) ![c](d) | @someone **bold**"


def read_report(project):
    return project.run_cli("report", "--json").json


def list_changed_paths(loop):
    return [[file["path"] for file in entry["diff"]["files"]] for entry in loop["entries"] if entry["diff"]]


def list_commands(item):
    return [step["command"] for step in item["steps"]]


def test_clone_shows_escalations_plan_and_reverted_changes(tmp_path):
    report = read_report(create_escalated_project(tmp_path).clone())

    assert {item["loop"] for item in report["needs"]} == {"fix-the-date-parser", "limits.redis"}
    statuses = {task["id"]: task["status"] for task in report["plans"][0]["tasks"]}
    assert statuses == {"bucket": "done", "redis": "escalated", "routes": "done", "docs": "blocked"}
    loop = next(loop for loop in report["loops"] if loop["kind"] == "run")
    assert [rejection["path"] for rejection in loop["entries"][2]["rejected"]] == ["test_dates.py"]
    leaf_costs = [loop["spend"]["cost_usd"] for loop in report["loops"] if loop["cap"]]
    assert report["spend"]["cost_usd"] == round(sum(leaf_costs), 9)


def test_page_keeps_worktree_clean_and_suggests_valid_commands(project):
    project.run(FIX_ONE, "--cap", "2")

    assert "1 thing needs you" in Path(project.run_cli("report").stdout.strip()).read_text()
    assert project.git("status", "--porcelain") == ""
    extend, resume, _ = list_commands(read_report(project)["needs"][0])
    project.run_cli(*extend.split()[1:])
    assert [item["kind"] for item in read_report(project)["needs"]] == ["paused"]
    assert project.run_cli(*resume.split()[1:]).exit_code == 0
    assert read_report(project)["needs"] == []


@pytest.mark.parametrize("is_clone", [False, True])
@pytest.mark.parametrize("is_task", [False, True])
def test_suggested_commands_work_for_loop_on_separate_branch(project, is_task, is_clone):
    project.commit(SUITE | {"plan/current/plan.yml": "id: p\ntasks: [{id: a, name: A}]\n"})
    check_requiring_edit = f"grep -q -e '!= 0' {TESTS}"
    flags = project.build_run_args(WEAKEN_TEST, "--cap", "1", check=check_requiring_edit)
    assert project.run_cli(*(["plan", *flags] if is_task else [*flags, "--worktree"])).exit_code == 3
    checkout = project.clone() if is_clone else project

    (item,) = read_report(checkout)["needs"]
    extend, approve, resume, _ = list_commands(item)
    for command in (extend, approve, resume):
        assert checkout.run_cli(*shlex.split(command)[1:]).exit_code == 0

    assert project.read_calls() == [1, 2]
    for merge in (line for item in read_report(checkout)["needs"] for line in list_commands(item)):
        checkout.git(*merge.split()[1:])
    assert "!= 0" in checkout.read(TESTS)
    assert read_report(checkout)["needs"] == []
    assert read_report(checkout)["unused_approvals"] == []
    assert checkout.run_cli("audit").exit_code == 0


def test_markdown_covers_only_loops_added_by_branch(project):
    project.run(FIX_ALL, "--id", "earlier")
    project.git("switch", "-qc", "feature")
    project.commit({"bugs": "four\n"})
    project.run("true", "--id", "elsewhere", "--worktree", "--cap", "1")
    project.run(FIX_ALL, "--id", "included")

    description = project.run_cli("report", "--markdown").stdout

    assert [name for name in ("earlier", "elsewhere", "included") if name in description] == ["included"]
    assert "1 loop since `main`" in description
    assert "- Changed: `bugs`" in description
    assert "Beyond this change, 1 loop needs attention" in description
    assert len(read_report(project)["loops"]) == 3
    assert project.run_cli("report", "--base", "no-such-commit").exit_code == 2


def test_markdown_shows_new_plan_with_task_statuses(project):
    project.git("switch", "-qc", "feature")
    tasks = "[{id: a, name: A, check: test -e a}, {id: b, name: B, check: test -e b}]"
    project.commit({"plan/current/plan.yml": f"id: p\ntasks: {tasks}\n"})
    run = (
        "plan",
        "run",
        "--agent",
        project.create_agent('touch a; [ ! -e "$OUT/go" ] || touch b'),
        "--check",
        "test -e b",
    )
    assert project.run_cli(*run, "--cap", "1").exit_code == 3
    assert "**Escalated** `p.b`" in project.run_cli("report", "--markdown").stdout

    project.git("merge", "-q", "orchestrator/plan-p")
    project.git("branch", "-f", "main")
    (project.external_directory / "go").touch()
    project.run_cli("extend", "p.b", "--cap", "2", "--reason", "again")
    assert project.run_cli(*run).exit_code == 0

    assert "- [x] `A`\n- [x] `B`" in project.run_cli("report", "--markdown").stdout


def test_diff_includes_agent_commits_and_is_truncated(project):
    project.run(f"seq 5000 > long; printf '\\0' > blob; git add long; git commit -qm mine; {FIX_ALL}")

    blob, bugs, long = read_report(project)["loops"][0]["entries"][1]["diff"]["files"]

    assert blob["added"] is None
    assert bugs["lines"][1] == "-one"
    assert bugs["cut"] is False
    assert long["added"] == 5000
    assert len(long["lines"]) == diffs.MAX_FILE_LINES
    assert long["cut"] is True


def test_archived_loop_is_distinct_from_later_loop_with_same_id(project):
    project.run(f"touch first; {FIX_ALL}")
    (project.root / "plan/_archive").mkdir()
    project.git("mv", "plan/current", "plan/_archive/old")
    project.git("commit", "-qm", "Archive")
    project.commit({"bugs": "four\n"})
    project.run(f"touch second; {FIX_ALL}")

    paths_by_archive = {loop["archive"]: list_changed_paths(loop) for loop in read_report(project)["loops"]}

    assert paths_by_archive == {"old": [["bugs", "first"]], None: [["bugs", "second"]]}


def test_done_branch_is_unmerged_until_squashed(project):
    project.run(FIX_ALL, "--worktree")
    assert list_commands(read_report(project.clone())["needs"][0]) == ["git merge origin/orchestrator/validate"]

    project.git("merge", "--squash", "orchestrator/validate")
    project.git("commit", "-qm", "Squashed")

    assert read_report(project)["needs"] == []
    assert "No diff" in project.run_cli("report", "--output", "-").stdout


def test_gate_is_listed_until_approved(project):
    project.commit({"brief.md": "# Greeter\n", "design.md": "# Design\n\n## Scope\n\n- In: a greeting\n"})
    agent = project.create_agent("cp design.md plan/current/")
    assert project.run_cli("pipeline", "run", "brief.md", "--agent", agent, "--check", "true").exit_code == 4

    (gate,) = read_report(project)["needs"]
    assert gate["kind"] == "gate"
    assert list_commands(gate) == ["orchestrator approve", "orchestrator pipeline run"]
    project.run_cli("approve")
    approvals = [approval for loop in read_report(project)["loops"] for approval in loop["approvals"]]
    assert [approval["subject"] for approval in approvals] == ["gate P0"]
    assert [item["kind"] for item in read_report(project)["needs"]] == ["paused"]


def test_verdict_file_is_parsed(project):
    project.run(FIX_ALL)
    text = "# Verdict of validate: reject\n\n- **Reviewer:** codex\n\n## Findings\n\n- a \\< b\n"
    project.commit({"plan/current/critic-verdict-1.md": text})

    (verdict,) = read_report(project)["loops"][0]["verdicts"]

    assert verdict["verdict"] == "reject"
    assert verdict["lines"] == ["Reviewer: codex", "Finding: a < b"]


def test_untrusted_text_is_escaped(project):
    project.commit({"bugs": MARKUP, "result": json.dumps({"blocked": MARKUP})})
    project.run("cp result $RESULT; cp result '<script>'", MARKUP)

    page = project.run_cli("report", "--output", "-").stdout
    description = MarkdownIt().render(project.run_cli("report", "--markdown").stdout)

    assert "&lt;script&gt;x" in page
    assert "&lt;script&gt;x" in description
    assert "<script" not in page
    assert [tag for tag in ("<script", "<a ", "<img", "<strong>bold") if tag in description] == []


def test_damaged_files_are_listed_as_unreadable(project):
    project.commit({"plan/current/loop-state-x.md": "---\nformat: 1\n---\n", "plan/current/plan.yml": "tasks: ["})

    assert [item["kind"] for item in read_report(project)["needs"]] == ["unreadable", "unreadable"]


def test_repository_without_commits_has_empty_report(tmp_path):
    project = Project.create(tmp_path, files=None)

    assert "No loops yet" in project.run_cli("report", "--output", "-").stdout
    assert project.run_cli("report", "--markdown", "--json").exit_code == 2
    assert project.run_cli("report", "--output", ".git/HEAD/page.html").exit_code == 2


def test_extending_task_reactivates_plan(tmp_path):
    project = create_escalated_project(tmp_path)

    def get_plan_status():
        return next(loop["status"] for loop in read_report(project)["loops"] if loop["id"] == "plan-limits")

    assert get_plan_status() == "escalated"
    project.run_cli("extend", "limits.redis", "--reason", "It is set now")
    assert get_plan_status() == "active"


def test_task_diff_excludes_merged_work_of_other_tasks(project):
    tasks = "".join(f"  - {{id: {name}, name: {name}, check: test -e {name}}}\n" for name in ("quick", "slow"))
    project.commit({"plan/current/plan.yml": f"id: p\ntasks:\n{tasks}"})
    wait = f"until git -C {project.root} cat-file -e orchestrator/plan-p:quick; do sleep 0.1; done"
    project.run_cli(
        "plan",
        "run",
        "--jobs",
        "2",
        "--agent",
        f'test $ORCHESTRATOR_TASK = quick || {wait}; touch "$ORCHESTRATOR_TASK"',
    )

    slow = next(loop for loop in project.run_cli("report", "--json").json["loops"] if loop["id"] == "p.slow")

    assert [file["path"] for entry in slow["entries"] if entry["diff"] for file in entry["diff"]["files"]] == ["slow"]
