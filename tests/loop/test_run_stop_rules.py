"""End-to-end tests of the stop rules, through `orchestrator run`."""

import pytest

from tests.support.project import FIX_ALL, FIX_ONE


def assert_escalated(result, stop_rule, iteration):
    assert result.exit_code == 3, result.text
    assert result.json["stop_rule"] == stop_rule
    assert result.json["iteration"] == iteration


def test_each_iteration_commits_changes_and_record_together(project):
    result = project.run(FIX_ONE, "--json")

    assert result.exit_code == 0
    assert result.json == {
        "id": "validate",
        "path": "plan/current/loop-state-validate.md",
        "status": "done",
        "running": False,
        "iteration": 3,
        "cap": 5,
        "stop_rule": None,
        "cost_usd": None,
        "has_unknown_cost": True,
        "proof": "proven",
        "doubts": [],
        "evidence": ["`sh check.sh` exited 1: three"],
        "flaky": [],
        "excused": [],
        "has_test_results": False,
        "rewrites": [],
        "proposals": [],
        "sandbox": False,
        "metric": None,
        "tokens": None,
    }
    assert project.git("rev-list", "--count", "HEAD") == "5"
    assert project.git("show", "--name-only", "--format=").split() == ["bugs", "plan/current/loop-state-validate.md"]
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("script", ["echo all done", "cat", "exit 0"])
def test_agent_output_is_not_evidence(project, script):
    result = project.run(script, "--json")

    assert_escalated(result, "no-progress", 2)


def test_escalation_prints_two_lines_and_writes_context(project):
    result = project.run("true")

    assert result.stdout == (
        "P4: Blocked (validate): `sh check.sh` exited 1: three\n"
        "Escalation context: plan/current/loop-state-validate.md\n"
    )
    context = project.read_state_text().partition("## Escalation Context")[2]
    for label in ("Stop rule hit", "Outstanding gap/finding", "What was attempted", "Recommended next step"):
        assert f"- **{label}:** " in context
    assert "orchestrator extend validate" in context


def test_unrelated_edits_and_timing_are_not_progress(project):
    check = 'echo "1 failed in 0.$$s at $(date -u +%FT%TZ), see $(mktemp -u /tmp/xXXXXXX)"; exit 1'
    result = project.run("echo $N > scratch", "--json", check=check)

    assert_escalated(result, "no-progress", 2)


def test_agent_commits_are_preserved_and_evaluated(project):
    project.commit({"bugs": "1\n2\n3\n4\n5\n"})

    assert project.run(f"{FIX_ONE}; git commit -qam agent-commit-$N").exit_code == 0
    assert project.git("log", "--format=%s").count("agent-commit-") == 5


def test_oscillating_findings_are_not_progress(project):
    project.commit({"bugs": "A\n"})
    script = "if grep -q A bugs; then echo B; else echo A; fi > next; mv next bugs"
    result = project.run(script, "--json", "--cap", "9")

    assert_escalated(result, "no-progress", 3)


def test_silent_check_counts_only_new_tree_as_progress(project):
    result = project.run("echo $N > work", "--json", "--id", "a", check="false")

    assert_escalated(result, "cap", 5)
    result = project.run("echo $((N % 2)) > work", "--json", "--id", "b", check="false")

    assert_escalated(result, "no-progress", 4)


def test_passing_check_overrides_cap_budget_and_blocked(project):
    script = f"""{FIX_ALL}; echo '{{"blocked": "help", "cost_usd": 9}}' > $RESULT; exit 1"""
    assert project.run(script, "--cap", "1", "--max-cost", "1").exit_code == 0


def test_blocked_agent_stops_loop_with_reported_reason(project):
    result = project.run("""echo '{"blocked": "need a database"}' > $RESULT""", "--json")

    assert_escalated(result, "blocked", 1)
    assert "need a database" in result.stderr


def test_missing_agent_command_stops_loop_immediately(project):
    result = project.run_cli("run", "--check", "sh check.sh", "--agent", "no-such-agent", "--json")

    assert_escalated(result, "agent-error", 1)


def test_missing_agent_program_prints_install_command(project):
    result = project.run_cli("run", "--check", "sh check.sh", "--agent", "claude", "--json")
    assert_escalated(result, "agent-error", 1)
    assert "npm install" in result.stderr


def test_three_consecutive_failed_calls_are_an_agent_error(project):
    result = project.run("echo $N > bugs; exit 1", "--json")

    assert_escalated(result, "agent-error", 3)


@pytest.mark.parametrize(
    ("usage_json", "flags", "expected_calls"),
    [
        ('{"cost_usd": 0.6}', ("--max-cost", "1"), 2),
        ('{"input_tokens": 300, "output_tokens": 200}', ("--max-tokens", "1000"), 2),
        ("{}", ("--max-cost", "1"), 1),
        ('{"cost_usd": -5}', ("--max-cost", "1"), 1),
        ('{"cost_usd": NaN}', ("--max-cost", "1"), 1),
        (f'{{"cost_usd": {10**400}}}', ("--max-cost", "1"), 1),
        ("not json", ("--max-tokens", "1"), 1),
    ],
)
def test_exhausted_or_unmetered_budget_stops_loop(project, usage_json, flags, expected_calls):
    result = project.run(f"{FIX_ONE}; echo '{usage_json}' > $RESULT", "--json", *flags)

    assert_escalated(result, "budget", expected_calls)


def test_time_budget_interrupts_agent_call(project):
    result = project.run("sleep 60", "--json", "--max-time", "0.3s")

    assert_escalated(result, "budget", 1)


def test_hidden_check_command_and_output_are_not_disclosed(project):
    hidden_check = "cat general || { echo canary-output; exit 1; } # canary-command"

    result = project.run(f'{FIX_ALL}; [ $N = 1 ] || touch general; env > "$OUT/env"', "--hidden-check", hidden_check)

    assert result.exit_code == 0
    assert "the hidden check failed" in project.read_prompt(2)
    assert "canary" not in project.read_prompt(2)
    assert "canary" not in project.git("log", "-p")
    assert "canary" not in (project.external_directory / "env").read_text()


def test_hidden_check_output_determines_progress(project):
    assert project.run(FIX_ONE, "--hidden-check", "sh check.sh", check="true").exit_code == 0
    assert project.read_calls() == [1, 2, 3]


def test_passing_check_without_goal_calls_no_agent(project):
    head = project.git("rev-parse", "HEAD")

    assert project.run("true", "--json", check="true").json["status"] == "done"
    assert project.read_calls() == []
    assert project.git("rev-parse", "HEAD") == head
    assert project.git("status", "-s") == ""


def test_goal_with_passing_check_requires_change_and_completed_turn(project):
    result = project.run("case $N in 2) touch feature; exit 1;; esac", "add a feature", check="true")

    assert result.exit_code == 0
    assert project.read_calls() == [1, 2, 3]
    assert "Add tests of the goal" in project.read_prompt(1)
    assert "not verified" in result.stdout
    assert "not verified" in project.read_state_text("add-a-feature")


@pytest.mark.long
def test_new_test_verifies_goal(project):
    project.commit({"test_old.py": "def test_old(): assert 1\n"})

    result = project.run("echo 'def test_new(): assert 1' > test_new.py", "add a feature", check="pytest -q")

    assert result.exit_code == 0
    assert "not verified" not in result.stdout


def test_report_only_observes_once_and_calls_no_agent(project):
    assert project.run_cli("run", "--check", "sh check.sh", "--report-only").exit_code == 0

    state = project.read_state()
    assert state.status == "done"
    assert state.observation.finding_count == 1
    assert state.definition.toggle_level == "report-only"
    assert project.git("diff", "--name-only", "HEAD~") == state.path
