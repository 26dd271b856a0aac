"""`plan run`. No test here alters a state file, so every run must also pass `audit`."""

import json
import signal

import pytest

from tests.support.project import is_alive, wait_for_exit
from tests.support.suite import SUITE, TESTS, WEAKEN_TEST, build_replace_command

pytestmark = pytest.mark.long

RECORD_TASK_SCRIPT = 'echo "$ORCHESTRATOR_TASK" >> "$OUT/order"; T=$ORCHESTRATOR_TASK'


@pytest.fixture(autouse=True)
def verify_audit(project):
    yield
    result = project.run_cli("audit")
    assert result.exit_code == 0, result.text


def build_task(name, **fields):
    return {"id": name, "name": f"Make {name}", "check": f"test -e {name}", **fields}


def prepare_run(project, tasks, script, *flags):
    """Write a plan with `tasks`, and return the arguments that run it with an agent that executes `script`."""
    project.write({"plan/current/plan.yml": json.dumps({"id": "p", "goal": "All of it", "tasks": tasks})})
    return ["plan", "run", "--agent", project.create_agent(f"{RECORD_TASK_SCRIPT}; {script}"), "--json", *flags]


def read_task_order(project):
    return project.wait_for_file("order").split()


def get_statuses(result):
    return {entry["id"]: entry["status"] for entry in result.json["tasks"]}


def test_tasks_run_by_dependency_and_priority_and_are_merged(project):
    tasks = [
        build_task("low", priority="low"),
        build_task("last", dependencies=["low"], priority=0),
        build_task("high", priority="high"),
    ]
    args = prepare_run(
        project,
        tasks,
        "touch $T",
        "--check",
        "test -e last",
        "--setup",
        f"echo x >> {project.external_directory}/setup",
    )

    assert project.run_cli(*args).exit_code == 0
    assert project.run_cli(*args).exit_code == 0

    assert read_task_order(project) == ["high", "low", "last"]
    assert len(project.wait_for_file("setup").split()) == 4
    assert project.git("ls-files", "high", "low", "last").split() == ["high", "last", "low"]
    assert project.git("status", "-s") == ""
    assert project.git("branch") == "* main"
    assert project.git("worktree", "list").count("\n") == 0
    assert "✓ last" in project.run_cli("plan", "show").stdout


@pytest.mark.parametrize(("script", "proof"), [("touch $T", "proven"), ('touch $T "$OUT/$T"', "unproven")])
def test_plan_is_proven_only_if_every_task_is_proven(project, script, proof):
    tasks = [build_task("a"), build_task("b", check=f"test -e b || test -e {project.external_directory}/b")]

    result = project.run_cli(*prepare_run(project, tasks, script))

    assert result.exit_code == 0
    assert result.json["proof"] == proof
    assert [entry["proof"] for entry in result.json["tasks"]] == ["proven", proof]
    assert all(doubt.startswith("b: ") for doubt in result.json["doubts"])


def build_barrier_script(count):
    """Return shell code that blocks until `count` agent calls have started."""
    return f'until [ $(wc -l < "$OUT/order") -ge {count} ]; do sleep 0.01; done'


def test_conflict_is_returned_to_agent_as_markers_without_merge_head(project):
    project.commit(SUITE)
    first_script = f"{build_barrier_script(2)}; touch $T; printf '\\n\\ndef test_%s():\\n    assert 1\\n' $T >> {TESTS}"
    second_script = (
        f"git rev-parse -q --verify MERGE_HEAD || cp {TESTS} $OUT/conflicted; "
        f"git show HEAD~2:{TESTS} > mine; git show HEAD~1^2:{TESTS} > {TESTS}; tail -4 mine >> {TESTS}; rm mine"
    )

    result = project.run_cli(
        *prepare_run(
            project,
            [build_task("a"), build_task("b")],
            f"if [ $N = 1 ]; then {first_script}; else {second_script}; fi",
            "--jobs",
            "2",
        )
    )

    assert result.exit_code == 0, result.text
    assert sorted(project.read_calls()) == [1, 1, 2], result.text
    assert "<<<<<<< " in project.wait_for_file("conflicted")
    assert f"merge conflict in {TESTS}" in project.read_prompt(2)
    assert {"def test_a():", "def test_b():"} <= set(project.read(TESTS).split("\n"))


def test_task_cap_is_not_reset_after_merge_failure(project):
    tasks = [
        build_task(name, check=f"test -e {name} && test $(ls a b 2>&- | wc -l) = 1", metadata={"maxRetries": 1})
        for name in "ab"
    ]

    result = project.run_cli(*prepare_run(project, tasks, f"{build_barrier_script(2)}; echo $N > $T", "--jobs", "2"))

    assert result.exit_code == 3
    assert sorted(get_statuses(result).values()) == ["done", "escalated"]
    assert sorted(project.read_calls()) == [1, 1, 2]


def test_escalated_task_blocks_only_dependents_until_extended(project):
    tasks = [build_task("bad"), build_task("after", dependencies=["bad"]), build_task("free")]
    args = prepare_run(project, tasks, "[ $T$N = bad1 ] || touch $T", "--cap", "1")

    result = project.run_cli(*args)
    assert result.exit_code == 3
    assert get_statuses(result) == {"bad": "escalated", "after": "blocked", "free": "done"}
    assert "P3: Blocked (p.bad): " in result.stderr
    assert project.run_cli(*args).exit_code == 3
    assert read_task_order(project) == ["bad", "free"]

    assert project.run_cli("extend", "p.bad", "--cap", "2", "--reason", "again").exit_code == 0
    assert project.run_cli(*args).exit_code == 0
    assert read_task_order(project) == ["bad", "free", "bad", "after"]


def test_parallel_tasks_share_one_budget(project):
    script = """touch $T; echo '{"cost_usd": 1}' > $RESULT"""
    args = prepare_run(project, [build_task(name) for name in "abcde"], script, "--jobs", "4")

    result = project.run_cli(*args, "--max-cost", "2.5")
    assert result.exit_code == 3
    assert result.json["stop_rule"] == "budget"
    assert result.json["cost_usd"] == 3
    assert len(read_task_order(project)) == 3

    assert project.run_cli("extend", "plan-p", "--max-cost", "9", "--reason", "more").exit_code == 0
    assert project.run_cli(*args).json["cost_usd"] == 5
    assert sorted(read_task_order(project)) == list("abcde")


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_killed_run_resumes_without_repeating_finished_task(project, signal_number):
    script = 'if [ $T$N = b1 ]; then touch begun; echo $$ > "$OUT/pid"; exec sleep 600; fi; touch $T'
    args = prepare_run(project, [build_task("a"), build_task("b", dependencies=["a"])], script)
    child = project.start(*args)
    agent_pid = project.wait_for_file("pid")
    child.send_signal(signal_number)
    wait_for_exit(child)

    assert project.run_cli(*args).exit_code == 0
    assert read_task_order(project) == ["a", "b", "b"]
    assert is_alive(agent_pid) is False
    assert project.git("ls-files", "begun") == "begun"


def test_stop_pauses_run(project):
    args = prepare_run(project, [build_task("a"), build_task("b")], "touch $T; [ $T = b ] || orchestrator stop")

    assert project.run_cli(*args).exit_code == 4
    assert read_task_order(project) == ["a"]
    assert project.run_cli(*args).exit_code == 0
    assert read_task_order(project) == ["a", "b"]


def test_metadata_sets_limits_and_passes_notes_to_dependents(project):
    project.configure("checks: {made: test -e b}")
    tasks = [
        build_task("a", metadata={"outputKey": "schema", "timeoutMs": 90_000}),
        build_task("b", dependencies=["a"], check="made", metadata={"custom": {"words": 100}, "maxRetries": 6}),
    ]

    project.run_cli(*prepare_run(project, tasks, """touch $T; echo '{"notes": "use table x"}' > $RESULT"""))

    for part in ('Notes "schema"', "use table x", '{"words": 100}', "iteration 1 of 7", "test -e b"):
        assert part in project.read_prompt(1)
    assert project.read_state("p.a").definition.timeout == 90


def test_undelivered_work_stays_on_reported_plan_branch(project):
    args = prepare_run(project, [build_task("a")], "touch $T", "--check", "test -e mine")
    assert project.run_cli(*args).exit_code == 3
    assert project.git("ls-files", "a") == ""

    project.commit({"mine": ""})
    project.write({"a": "in the way"})
    result = project.run_cli(*args)
    assert result.exit_code == 0
    assert result.json["branch"] == "orchestrator/plan-p"
    assert project.read("a") == "in the way"

    project.write({"a": None})
    assert project.run_cli(*args).json["branch"] is None
    assert read_task_order(project) == ["a"]


def test_approval_is_consumed_by_only_one_task(project):
    project.commit(SUITE)
    project.run_cli("ratchet", "approve", TESTS, "--reason", "once")
    other_weakening = build_replace_command(TESTS, "== 0", "< 1")
    script = f"{build_barrier_script(2)}; touch $T; if [ $T = a ]; then {WEAKEN_TEST}; else {other_weakening}; fi"

    assert (
        project.run_cli(*prepare_run(project, [build_task("a"), build_task("b")], script, "--jobs", "2")).exit_code == 0
    )

    assert ("!= 0" in project.read(TESTS)) != ("< 1" in project.read(TESTS))
    assert project.read("plan/ratchet-audit-log.md").count("| once |") == 1


def test_clone_preserves_escalated_and_finished_tasks(project):
    args = prepare_run(
        project, [build_task("a"), build_task("b")], "[ $T = b ] || touch $T", "--cap", "1", "--check", "test -e b"
    )
    assert project.run_cli(*args).json["branch"] == "orchestrator/plan-p"
    clone = project.clone()

    result = clone.run_cli("plan", "run", "--json")

    assert result.exit_code == 3
    assert get_statuses(result) == {"a": "done", "b": "escalated"}
    assert read_task_order(project) == ["a", "b"]
    assert [record["iteration"] for record in clone.run_cli("log", "p.b", "--json").json] == [0, 1]


def test_task_finished_by_second_loop_is_done_in_clone(project):
    args = prepare_run(project, [build_task("a")], '[ ! -e "$OUT/go" ] || touch $T', "--cap", "1")
    assert project.run_cli(*args).exit_code == 3
    project.run_cli("close", "p.a")
    (project.external_directory / "go").touch()
    assert project.run_cli(*args).exit_code == 0

    assert "Every task is done already" in project.clone().run_cli("plan", "run").text


def test_status_succeeds_while_worktrees_are_added_and_removed(project):
    runner = project.start(*prepare_run(project, [build_task(f"t{n}") for n in range(12)], "touch $T", "--jobs", "4"))

    status_results = set()
    while runner.poll() is None:
        result = project.run_cli("status")
        status_results.add((result.exit_code, result.stderr))

    assert status_results == {(0, "")}
    assert runner.returncode == 0


def test_task_that_edits_plan_file_stops_with_tamper(project):
    result = project.run_cli(
        *prepare_run(project, [build_task("a")], "touch $T; echo 'tasks: []' > plan/current/plan.yml")
    )
    assert result.exit_code == 3
    assert result.json["stop_rule"] == "tamper"


def test_binary_conflict_preserves_merged_work(project):
    script = f"{build_barrier_script(2)}; touch $T; [ $N != 1 ] || printf '\\0%s' $T > binary"

    assert (
        project.run_cli(*prepare_run(project, [build_task("a"), build_task("b")], script, "--jobs", "2")).exit_code == 0
    )

    assert project.read("binary") != f"\0{read_task_order(project)[2]}"


def test_closed_task_restarts_in_new_loop(project):
    script = "[ $ORCHESTRATOR_LOOP = p.a ] || touch $T $ORCHESTRATOR_LOOP"
    args = prepare_run(project, [build_task("a")], script, "--check", "true")

    assert project.run_cli(*args).exit_code == 3
    assert project.run_cli("close", "p.a").exit_code == 0
    assert project.run_cli(*args).exit_code == 0


def test_checklist_with_new_title_runs_as_new_plan(project):
    args = prepare_run(project, [build_task("a")], "touch $T $ORCHESTRATOR_LOOP", "--check", "true")
    assert project.run_cli(*args).exit_code == 0

    for title in ("Login", "Billing"):
        project.write({"todo.md": f"# {title}\n\n- [ ] Test\n"})
        assert project.run_cli(*args, "todo.md").exit_code == 0

    assert read_task_order(project).count("test") == 2
