"""Work that a release left unfinished opens in every later release, and runs to completion."""

import json
import os
import re
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.delivery import mock_forges
from tests.formats.snapshots import get_child_marker, list_linked_worktrees, restore_snapshot
from tests.runners.conftest import TOOLS_DIRECTORY
from tests.support.project import Project, prepend_to_path, write_executable

RECORD = re.compile(r"^### .*?^<!-- [^\n]* -->$", re.M | re.S)
STATE_FILE = "plan/current/loop-state-validate.md"

# What release 0.2.0 stored for the scenario `pull_request`.
STORED_DOUBT = "calc.py:2 answers the tests' own inputs, such as `1200, 34`, with what they expect."
OLD_DESCRIPTION = "<!-- orchestrator: begin -->\n<!-- orchestrator: end -->"
STORED_EVIDENCE = "`python -B run_tests.py` exited 1: AssertionError"


@pytest.fixture
def restore_scenario(release, tmp_path):
    """A function that restores a repository by its name in `SCENARIOS`."""
    with Project.create(tmp_path, files=None) as project:

        def restore(name):
            directory = release / "repositories" / name
            if not directory.exists():
                pytest.skip(f"the scenario {name} is newer than release {release.name}")
            restore_snapshot(project, directory)
            return project

        yield restore


def read_records(project, path=STATE_FILE, rev="HEAD"):
    records = RECORD.findall(project.git("show", f"{rev}:{path}"))
    assert records
    return records


def assert_records_appended(project, previous_records, current_records):
    assert current_records[: len(previous_records)] == previous_records
    assert len(current_records) > len(previous_records)
    run_successfully(project, "audit")


def format_progress(loop):
    return f"{loop['status']}, {loop['iteration']} of {loop['cap']}, ${loop['cost_usd']}"


def read_progress(project):
    return {loop["id"]: format_progress(loop) for loop in project.run_cli("status", "--json").json}


def run_successfully(project, *args):
    result = project.run_cli(*args)
    assert result.exit_code == 0, result.text
    return result


def rewrap_state_file(project):
    original_text = project.read(STATE_FILE)
    subprocess.run(["mdformat", "--wrap", "30", STATE_FILE], cwd=project.root, check=True)
    assert project.read(STATE_FILE) != original_text
    project.git("commit", "--quiet", "-m", "Format", STATE_FILE)


def test_escalated_loop_resumes_only_after_extend(restore_scenario):
    project = restore_scenario("escalated")
    previous_records = read_records(project)
    assert read_progress(project) == {"validate": "escalated, 2 of 2, $1.0"}
    assert project.run_cli("resume", "validate").exit_code == 3

    run_successfully(project, "extend", "validate", "--cap", "3", "--reason", "once more")
    result = run_successfully(project, "resume", "--json")

    assert format_progress(result.json) == "done, 3 of 3, $1.5"
    assert_records_appended(project, previous_records, read_records(project))


def test_rewrapped_state_file_resumes(restore_scenario):
    project = restore_scenario("escalated")
    previous_records = read_records(project)
    rewrap_state_file(project)

    run_successfully(project, "extend", "validate", "--cap", "3", "--reason", "once more")
    result = run_successfully(project, "resume", "--json")

    assert format_progress(result.json) == "done, 3 of 3, $1.5"
    assert_records_appended(project, previous_records, read_records(project))


@pytest.mark.long
@pytest.mark.parametrize("scenario", ["approval", "hooks", "review", "metric", "sandbox", "pull_request"])
def test_rewrapped_state_file_has_same_log(restore_scenario, scenario):
    project = restore_scenario(scenario)
    expected_log = run_successfully(project, "log", "validate", "--json").json

    rewrap_state_file(project)

    assert run_successfully(project, "log", "validate", "--json").json == expected_log
    run_successfully(project, "audit")


def test_killed_turn_is_charged_and_user_changes_are_preserved(restore_scenario):
    project = restore_scenario("killed")
    previous_records = read_records(project)
    assert read_progress(project) == {"validate": "active, 2 of 3, $0.5"}

    result = run_successfully(project, "resume", "--json")

    assert format_progress(result.json) == "done, 3 of 3, $1.5"
    # Only the journal shows that the killed turn changed `bugs`, and that `notes` was changed before it.
    assert project.git("log", "--format=%s", "--", "bugs").count("loop(validate)") == 3
    assert project.git("status", "--short") == " M notes"
    assert_records_appended(project, previous_records, read_records(project))


def test_resume_terminates_orphaned_agent(restore_scenario):
    project = restore_scenario("killed")
    environment = os.environ | {get_child_marker(project): "1"}

    with subprocess.Popen(["sleep", "60"], env=environment, start_new_session=True) as orphan:
        try:
            run_successfully(project, "resume")
            assert orphan.poll() == -signal.SIGTERM
        finally:
            orphan.kill()


def test_killed_loop_keeps_private_commands(restore_scenario):
    project = restore_scenario("killed_with_private_commands")
    previous_records = read_records(project)

    result = run_successfully(project, "resume", "--json")

    assert result.json["status"] == "done"
    assert result.json["iteration"] == 3
    assert (Path.home() / "hidden-check-ran").exists()
    assert json.loads((Path.home() / "notified").read_text())["event"] == "done"
    assert_records_appended(project, previous_records, read_records(project))


@pytest.mark.parametrize("is_removed", [False, True], ids=["worktree exists", "worktree removed"])
def test_paused_worktree_loop_resumes(restore_scenario, is_removed):
    project = restore_scenario("worktree")
    ((worktree, branch),) = list_linked_worktrees(project).items()
    previous_records = read_records(project, rev=branch)
    main_commit = project.git("rev-parse", "main")
    if is_removed:
        project.git("worktree", "remove", worktree)
    assert read_progress(project) == {"validate": "active, 2 of 5, $0.5"}

    result = run_successfully(project, "resume", "--json")

    assert format_progress(result.json) == "done, 3 of 5, $1.5"
    assert (Path.home() / "set-up-ran").exists() == is_removed
    assert project.git("rev-parse", "main") == main_commit
    project.git("merge", "--quiet", "--ff-only", branch)
    assert_records_appended(project, previous_records, read_records(project))


@pytest.mark.long
def test_killed_plan_completes_without_repeating_tasks(restore_scenario):
    project = restore_scenario("plan")
    branches = {
        "plan/current/loop-state-plan-mend.md": "orchestrator/plan-mend",
        "plan/current/loop-state-mend.stuck.md": "orchestrator/mend.stuck",
        "plan/current/loop-state-mend.killed.md": "orchestrator/mend.killed",
    }
    previous_records = {path: read_records(project, path, branch) for path, branch in branches.items()}
    merged_records = read_records(project, "plan/current/loop-state-mend.landed.md", "orchestrator/plan-mend")
    statuses = {task["id"]: task["status"] for task in project.run_cli("plan", "show", "--json").json["tasks"]}
    assert statuses == {"landed": "done", "stuck": "escalated", "killed": "active"}

    run_successfully(project, "extend", "mend.stuck", "--cap", "2", "--reason", "once more")
    result = run_successfully(project, "plan", "run", "--agent", "sh agent.sh", "--json")

    assert result.json["status"] == "done"
    assert result.json["cost_usd"] == 2.5  # This includes an estimate for the interrupted call.
    progress = read_progress(project)
    assert progress["mend.stuck"] == "done, 2 of 2, $1.0"
    assert progress["mend.killed"] == "done, 2 of 3, $0.5"
    assert project.read("bugs-stuck") == ""
    assert project.read("bugs-killed") == ""
    assert read_records(project, "plan/current/loop-state-mend.landed.md") == merged_records
    assert list_linked_worktrees(project) == {}
    for path in branches:
        assert_records_appended(project, previous_records[path], read_records(project, path))


@pytest.mark.long
def test_pipeline_completes_after_gate_approval(restore_scenario):
    project = restore_scenario("pipeline")
    previous_records = read_records(project, "plan/current/loop-state-pipeline.md")

    run_successfully(project, "approve")
    result = run_successfully(project, "pipeline", "run", "--json")

    assert result.json["status"] == "done"
    assert result.json["cost_usd"] == 3.0
    assert result.json["path"].startswith("plan/_archive/")
    assert_records_appended(project, previous_records, read_records(project, result.json["path"]))


def test_pipeline_waits_at_unapproved_gate(restore_scenario):
    result = restore_scenario("pipeline").run_cli("pipeline", "run", "--json")

    assert result.exit_code == 4
    assert result.json["gate"] == "P0"
    assert result.json["cost_usd"] == 0.5


def test_pending_approval_is_consumed(restore_scenario):
    project = restore_scenario("approval")
    previous_records = read_records(project)
    (approval,) = project.run_cli("report", "--json").json["unused_approvals"]
    assert approval["subject"] == "test_sum.py"

    run_successfully(project, "extend", "validate", "--cap", "2", "--reason", "it is approved")
    result = run_successfully(project, "resume", "--json")

    assert format_progress(result.json) == "done, 2 of 2, $1.0"
    assert project.git("ls-files", "test_sum.py") == ""
    assert approval["reason"] in project.read("plan/ratchet-audit-log.md")
    assert project.run_cli("report", "--json").json["unused_approvals"] == []
    assert_records_appended(project, previous_records, read_records(project))


def test_accepted_review_proves_loop_without_another_call(restore_scenario):
    project = restore_scenario("review")
    previous_records = read_records(project)
    (review,) = run_successfully(project, "review", "validate", "--json").json
    assert review["proposals"] == ["test_rate.py"]
    assert "+    assert RATE == 21" in review["diff"]

    result = run_successfully(project, "review", "validate", "--accept", "--json")

    assert format_progress(result.json) == "done, 1 of 5, $0.5"
    assert result.json["proof"] == "proven"
    assert_records_appended(project, previous_records, read_records(project))


def test_rejected_review_restores_test(restore_scenario):
    project = restore_scenario("review")

    run_successfully(project, "review", "validate", "--reject", "--reason", "the old rate holds")

    assert "assert RATE == 20" in project.read("test_rate.py")


def test_metric_loop_resumes_from_best_value(restore_scenario):
    project = restore_scenario("metric")
    previous_records = read_records(project)
    (loop,) = project.run_cli("status", "--json").json
    assert loop["metric"] == {"start": 3, "best": 1}

    run_successfully(project, "extend", "validate", "--cap", "3", "--reason", "once more")
    result = run_successfully(project, "resume", "--json")

    assert format_progress(result.json) == "done, 3 of 3, $1.5"
    assert result.json["metric"] == {"start": 3, "best": 0}
    assert_records_appended(project, previous_records, read_records(project))


@pytest.mark.long
def test_released_metric_loop_keeps_reading_last_number(restore_scenario, monkeypatch, tmp_path):
    project = restore_scenario("metric")
    write_executable(tmp_path / "wrappers" / "wc", 'echo "9 files, $(grep -c "") lines"')
    prepend_to_path(monkeypatch, tmp_path / "wrappers")
    run_successfully(project, "extend", "validate", "--cap", "3", "--reason", "once more")

    result = run_successfully(project, "resume", "--json")

    assert result.json["metric"] == {"start": 3, "best": 0}


def test_sandboxed_loop_preserves_sandbox_setting(restore_scenario):
    (loop,) = restore_scenario("sandbox").run_cli("status", "--json").json

    assert loop["sandbox"] is True


@pytest.mark.sandbox
def test_sandboxed_loop_resumes_in_sandbox(restore_scenario, monkeypatch):
    prepend_to_path(monkeypatch, TOOLS_DIRECTORY / "bin")
    project = restore_scenario("sandbox")
    previous_records = read_records(project)

    run_successfully(project, "extend", "validate", "--cap", "3", "--reason", "once more")
    result = project.run_subprocess("resume", "--json")

    assert result.exit_code == 0, result.text
    assert format_progress(result.json) == "done, 3 of 3, $1.5"
    assert not (project.external_directory / "escaped").exists()
    assert_records_appended(project, previous_records, read_records(project))


def test_delivery_keeps_proof_and_pull_request(restore_scenario):
    project = restore_scenario("pull_request")

    (result,) = project.run_cli("report", "--json").json["results"]

    assert result["trust"] == "unproven"
    assert result["doubts"] == [STORED_DOUBT]
    assert result["evidence"] == [STORED_EVIDENCE]
    assert result["branch"] == "validate"
    assert result["pull_request"].endswith("/team/app/pull/1")


def read_delivery(project):
    ref = project.git("for-each-ref", "--format=%(refname)", "refs/orchestrator/records")
    return json.loads(project.git("show", f"{ref}:delivery.json"))


def test_finish_updates_existing_pull_request(restore_scenario, monkeypatch):
    project = restore_scenario("pull_request")
    delivery = read_delivery(project)

    with closing(mock_forges.GitHub(project)) as forge:
        monkeypatch.setenv(forge.token_variable, forge.token)
        # The mock reports the stored pull request's URL, although it listens on another port.
        forge.api_server.url = delivery["pull_request"].removesuffix("/team/app/pull/1")
        forge.stored_pull_requests.append(
            {"branch": "validate", "title": "Fix addition", "body": OLD_DESCRIPTION, "draft": True}
        )
        result = run_successfully(project, "finish", "--pr", "--forge", forge.kind, "--json")

    (pull_request,) = forge.list_pull_requests()
    assert pull_request["commit"] == delivery["commits"][-1]
    assert STORED_DOUBT in pull_request["body"]
    assert result.json["pull_request"] == delivery["pull_request"]
    run_successfully(project, "audit")


def test_rewritten_delivery_keeps_every_field(restore_scenario):
    project = restore_scenario("pull_request")
    previous = read_delivery(project)

    run_successfully(project, "finish", "--branch", "renamed")

    current = read_delivery(project)
    assert current["branch"] == "renamed"
    assert current.keys() >= previous.keys()
    assert current["proof"].items() >= previous["proof"].items()
    for key in ("tip", "base", "commits", "ours"):
        assert current[key] == previous[key]


def test_installed_git_hook_blocks_only_weakening(restore_scenario):
    project = restore_scenario("hooks")
    project.commit({"notes": "Harmless.\n"})
    project.write({"test_sum.py": ""})

    result = subprocess.run(["git", "commit", "-am", "Weaken"], cwd=project.root, capture_output=True, text=True)

    assert result.returncode == 1
    assert "test_sum.py" in result.stderr


def run_pre_write_hook(project, path):
    """Run the hook in the agent's settings, as the agent does before it empties the file at `path`."""
    (entry,) = json.loads(project.read(".claude/settings.json"))["hooks"]["PreToolUse"]
    tool_input = {"file_path": str(project.root / path), "content": ""}
    tool_call = json.dumps({"cwd": str(project.root), "tool_name": "Write", "tool_input": tool_input})
    command = entry["hooks"][0]["command"]
    return subprocess.run(command, shell=True, cwd=project.root, input=tool_call, capture_output=True, text=True)


def test_installed_pre_write_hook_blocks_only_weakening(restore_scenario):
    project = restore_scenario("hooks")

    harmless_result = run_pre_write_hook(project, "bugs")
    weakening_result = run_pre_write_hook(project, "test_sum.py")

    assert harmless_result.returncode == 0, harmless_result.stderr
    assert weakening_result.returncode == 2
    assert "test_sum.py" in weakening_result.stderr


def test_loop_resumes_with_installed_hooks(restore_scenario):
    project = restore_scenario("hooks")
    previous_records = read_records(project)

    result = run_successfully(project, "resume", "--json")

    assert format_progress(result.json) == "done, 3 of 3, $1.5"
    assert_records_appended(project, previous_records, read_records(project))


def test_install_and_uninstall_recognize_installed_hooks(restore_scenario):
    project = restore_scenario("hooks")

    run_successfully(project, "hooks", "install", "--agent", "claude")
    run_successfully(project, "hooks", "uninstall")

    assert not (project.root / ".git/hooks/pre-commit").exists()
    assert not (project.root / ".claude/settings.json").exists()
