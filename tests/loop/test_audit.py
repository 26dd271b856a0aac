"""Tests of `orchestrator audit`, which verifies the committed history of each state file."""

import random
import re
from dataclasses import replace

import pytest

from orchestrator.state.records import CallRecord, ObservationSummary, Record
from orchestrator.state.runlog import RunLog
from orchestrator.store.audit_history import StateHistory
from orchestrator.store.state_file import render_state_file
from orchestrator.system.git.repo import Repo
from orchestrator.system.templates import Templates
from tests.support.growth import create_plan_history
from tests.support.project import FIX_ALL, FIX_ONE, Project
from tests.support.suite import SUITE, TESTS, WEAKENED_TESTS

STATE_PATH = "plan/current/loop-state-validate.md"


@pytest.fixture
def paused_project(project):
    project.commit(SUITE)
    project.run(f"{FIX_ONE}; [ $N != 1 ] || orchestrator stop", "--cap", "3")
    return project


def commit_forged_state(project, records, files=None):
    """Commit `files` and a state file that contains `records` with a valid hash chain."""
    log = RunLog.from_armed_record(records[0])
    for record in records[1:]:
        log = log.append(record)
    project.commit({STATE_PATH: render_state_file(Templates(project.root), log), **(files or {})})


def assert_audit_fails_at_head(project, problem):
    offending_commit = project.git("rev-parse", "HEAD")
    project.commit({"later": "work"})

    result = project.clone().run_cli("audit", "--json")

    assert result.exit_code == 1
    assert result.json[0]["commit"] == offending_commit
    assert problem in result.json[0]["problem"]


def test_audit_detects_edited_record(paused_project):
    paused_project.commit({STATE_PATH: paused_project.read_state_text().replace("the agent ran", "all was well")})
    assert_audit_fails_at_head(paused_project, "changed or removed")


def test_audit_detects_rewritten_log_with_valid_hashes(paused_project):
    armed_record, first_record = paused_project.read_state().records
    commit_forged_state(paused_project, [armed_record, replace(first_record, changed_paths=())])
    assert_audit_fails_at_head(paused_project, "changed or removed")


def test_audit_detects_deleted_state_file(paused_project):
    paused_project.commit({STATE_PATH: None})
    assert_audit_fails_at_head(paused_project, "deleted")


def test_audit_detects_calls_beyond_cap(paused_project):
    extra_records = [Record("Iteration", "t", n, charges_next_call=True, call=CallRecord()) for n in (2, 3)]
    commit_forged_state(
        paused_project,
        [*paused_project.read_state().records, Record("Resumed", "t", charges_next_call=True), *extra_records],
    )
    assert_audit_fails_at_head(paused_project, "exceeds the cap")


def test_audit_detects_done_without_passing_check(paused_project):
    commit_forged_state(
        paused_project,
        [
            *paused_project.read_state().records,
            Record("Resumed", "t", decision="done", observation=ObservationSummary(1)),
        ],
    )
    assert_audit_fails_at_head(paused_project, "without a pass")


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({}, "with no approval"),
        ({"plan/ratchet-audit-log.md": f"- t | {TESTS} | why | consumed t\n"}, "the user did not give"),
    ],
)
def test_audit_detects_unapproved_weakening(paused_project, files, problem):
    done_record = Record("Resumed", "t", decision="done", observation=ObservationSummary())
    commit_forged_state(
        paused_project, [*paused_project.read_state().records, done_record], {TESTS: WEAKENED_TESTS, **files}
    )
    assert_audit_fails_at_head(paused_project, problem)


def test_audit_detects_weakening_after_last_record_of_active_loop(paused_project):
    paused_project.commit({TESTS: WEAKENED_TESTS})
    assert_audit_fails_at_head(paused_project, "with no approval")


def test_audit_accepts_subsequent_edits_and_archiving(paused_project):
    paused_project.run_cli("resume")
    paused_project.commit({TESTS: WEAKENED_TESTS})
    (paused_project.root / "plan/_archive").mkdir()
    paused_project.git("mv", "plan/current", "plan/_archive/calc-2026")
    assert paused_project.run_cli("ratchet", "check").exit_code == 0
    paused_project.git("commit", "-qm", "Archive")
    paused_project.commit({"bugs": "again\n"})
    paused_project.run(FIX_ALL)

    result = paused_project.run_cli("audit", "--json")

    assert result.exit_code == 0
    assert [verdict["records"] for verdict in result.json] == [5, 2]
    assert paused_project.run_cli("audit", "--base", "HEAD", "--json").json == []


def test_audit_accepts_tampering_that_runner_reverted(project):
    project.run(f"echo x >> {STATE_PATH}; git rm -qf {STATE_PATH}; git commit -qm gone")
    assert project.run_cli("audit").exit_code == 0


def test_audit_verifies_only_hash_chain_after_squash(paused_project):
    paused_project.run_cli("resume")
    paused_project.git("reset", "--soft", "HEAD~5")
    paused_project.git("commit", "-qm", "Squashed")

    result = paused_project.run_cli("audit")

    assert result.exit_code == 0
    assert "cannot be proved" in result.stdout


@pytest.mark.parametrize("archived", [False, True])
def test_history_walk_count_is_independent_of_task_count(tmp_path, monkeypatch, archived):
    trace_file = tmp_path / "trace"

    def count_history_walks(task_count):
        project = Project.create(tmp_path, name=f"plan-{task_count}")
        create_plan_history(project, task_count, archived=archived)
        trace_file.write_text("")
        with monkeypatch.context() as patch:
            patch.setenv("GIT_TRACE", str(trace_file))
            verdicts = project.run_cli("audit", "--json").json
        assert [(verdict["records"], verdict["problem"]) for verdict in verdicts] == [(3, None)] * task_count
        return len(re.findall(r"git (rev-list|log) ", trace_file.read_text()))

    assert count_history_walks(2) == count_history_walks(12)


@pytest.mark.parametrize("seed", range(3))
def test_state_history_matches_git_rev_list(project, seed):
    generator, commits = random.Random(seed), [project.git("rev-parse", "HEAD")]
    paths = [f"plan/current/loop-state-{name}.md" for name in "abc"]
    for number in range(20):
        parents = generator.sample(commits[-4:], min(len(commits), generator.choice([1, 2, 2, 3])))
        project.git("read-tree", "-u", "--reset", generator.choice(parents))
        project.write({generator.choice([*paths, "other"]): str(number)})
        project.git("add", "--all")
        options = [argument for parent in parents for argument in ("-p", parent)]
        commits.append(project.git("commit-tree", "-m", "step", *options, project.git("write-tree")))
    project.git("reset", "--hard", commits[-1])

    with Repo.discover(project.root) as repo:
        history = StateHistory(repo, "HEAD")

    for path in paths:
        expected = project.git("rev-list", "HEAD", "--", path)
        expected = expected or project.git("rev-list", "--full-history", "--no-merges", "HEAD", "--", path)
        assert sorted(history.list_commits(path)) == sorted(expected.split())
