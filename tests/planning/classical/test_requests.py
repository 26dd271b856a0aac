"""How the classical planner applies the tools, timebox, locks and feedback of a request."""

import pytest

from orchestrator.planning.plan.model import Plan, Task
from orchestrator.planning.plan.operations import ALL_FIELDS
from orchestrator.system.errors import OrchestratorError
from tests.planning.classical.support import (
    compose_plan,
    make_method,
    make_operator,
    make_playbook,
    revise_plan,
    update_task,
)

BUILD_PLAYBOOK = make_playbook(
    make_operator("prepare", "raw", "ready", "raw", duration="1m"),
    make_operator("build", "ready", "built", duration="1h", tools=["docker"]),
    make_operator("left", "ready", "l", duration="10m"),
    make_operator("right", "ready", "r", duration="10m"),
    make_operator("join", "l r", "built", duration="10m"),
    make_operator("ship", "built", "done", duration="1m"),
    initial="raw",
)
METHODS = [
    make_method("all", "prepare make ship", "raw"),
    make_method("make", "build"),
    make_method("make", "left right join"),
]
DIRECT_STEPS = ["prepare", "build", "ship"]
ALTERNATIVE_STEPS = ["prepare", "left", "right", "join", "ship"]
MINUTE_MS = 60_000


@pytest.fixture(
    params=[BUILD_PLAYBOOK, {**BUILD_PLAYBOOK, "methods": METHODS, "root": "all"}], ids=["flat", "hierarchical"]
)
def playbook(request):
    return request.param


def test_operator_with_unavailable_tool_is_excluded(tmp_path, playbook):
    assert compose_plan(tmp_path, playbook, tools=("docker",)).plan.by_id()["build"].metadata.toolIds == ("docker",)
    assert compose_plan(tmp_path, playbook, tools=()).names == ALTERNATIVE_STEPS


def test_timebox_selects_more_steps_if_they_are_faster(tmp_path, playbook):
    assert compose_plan(tmp_path, playbook, timebox_ms=62 * MINUTE_MS).names == DIRECT_STEPS
    result = compose_plan(tmp_path, playbook, timebox_ms=61 * MINUTE_MS)
    assert result.names == ALTERNATIVE_STEPS
    assert result.report.attempts == 2
    assert compose_plan(tmp_path, playbook, timebox_ms=61 * MINUTE_MS, max_iterations=1).codes == ["limit-reached"]


def test_infeasible_timebox_reports_no_plan(tmp_path, playbook):
    (finding,) = compose_plan(tmp_path, playbook, timebox_ms=21 * MINUTE_MS).findings
    assert finding.code == "no-plan"
    assert "takes at least 22m" in finding.message


def test_sequential_request_gives_linear_plan(tmp_path):
    result = compose_plan(tmp_path, BUILD_PLAYBOOK, tools=(), parallel=False)
    assert list(result.graph.values()) == [[], *([name] for name in ALTERNATIVE_STEPS[:-1])]
    assert result.plan.metadata.estimatedTotalDurationMs == 32 * MINUTE_MS


def test_previous_plans_break_ties_and_supply_durations(tmp_path):
    previous_plan = Plan(tasks=(Task(id="b", name="b", estimated_duration_ms=5000, done=True),))
    plan = compose_plan(
        tmp_path,
        make_playbook(make_operator("a", "", "done"), make_operator("b", "", "done")),
        previous_plans=(previous_plan,),
    ).plan
    assert [(task.name, task.estimated_duration_ms) for task in plan.tasks] == [("b", 5000)]
    assert plan.metadata.signals["finished_before"]
    assert plan.metadata.confidence == 3 / 5


def test_plan_keeps_id_and_copies_context_to_tasks(tmp_path):
    plan = compose_plan(tmp_path, BUILD_PLAYBOOK, plan=Plan(id="mine"), context={"audience": "ops"}).plan
    assert plan.id == "mine"
    assert plan.goal == "ship it"
    assert plan.tasks[0].metadata.custom == {"audience": "ops"}


@pytest.mark.parametrize("option", [{"heuristic": "clever"}, {"algorithm": "clever"}, {"context": {"facts": "clever"}}])
def test_unknown_option_value_error_lists_choices(tmp_path, option):
    with pytest.raises(OrchestratorError, match='"clever"') as exc_info:
        compose_plan(tmp_path, BUILD_PLAYBOOK, **option)
    assert exc_info.value.hint.startswith("choose from")


def test_revision_avoids_failed_task_and_skips_finished_task(tmp_path, playbook):
    result = revise_plan(tmp_path, compose_plan(tmp_path, playbook).plan, done=["prepare"], failed=("build",))
    assert result.names == ALTERNATIVE_STEPS
    assert result.graph["left"] == ["prepare"]
    assert result.graph["ship"] == ["join"]
    assert result.codes == []


def test_revision_without_new_input_does_not_modify_plan(tmp_path, playbook):
    plan = compose_plan(tmp_path, playbook).plan
    assert revise_plan(tmp_path, plan).plan == plan


def test_operator_stays_avoided_until_allowed(tmp_path):
    plan = revise_plan(tmp_path, compose_plan(tmp_path, BUILD_PLAYBOOK).plan, adaptations=("avoid:build",)).plan
    (finding,) = revise_plan(tmp_path, plan, failed=("join",)).findings
    assert finding.code == "no-plan"
    assert '"build" failed or is to be avoided' in finding.message
    assert revise_plan(tmp_path, plan, adaptations=("allow:build",)).names == DIRECT_STEPS


def test_revision_preserves_user_locked_fields(tmp_path):
    plan = update_task(compose_plan(tmp_path, BUILD_PLAYBOOK).plan, "ship", name="Ship to staging", priority="low")
    plan = plan.model_copy(update={"tasks": (*plan.tasks, Task(id="mine", name="Announce", dependencies=("ship",)))})
    result = revise_plan(
        tmp_path, plan, locks=[("ship", "name"), ("ship", "priority"), ("mine", ALL_FIELDS)], failed=("build",)
    )
    assert result.names == [*ALTERNATIVE_STEPS[:-1], "Ship to staging", "Announce"]
    assert result.plan.by_id()["ship"].priority == "low"
    assert result.graph["ship"] == ["join"]


def test_lock_that_conflicts_with_revision_is_reported(tmp_path):
    result = revise_plan(
        tmp_path, compose_plan(tmp_path, BUILD_PLAYBOOK).plan, locks=[("ship", "dependencies")], failed=("build",)
    )
    assert result.codes == ["locked-dependencies", "kept-by-lock"]


def test_unusable_feedback_and_adaptations_produce_warnings(tmp_path):
    plan = compose_plan(tmp_path, BUILD_PLAYBOOK).plan
    result = revise_plan(tmp_path, plan, feedback="be quick", adaptations=("add-retry", "avoid:biuld"))
    assert result.codes == ["feedback-ignored", "adaptation-ignored", "adaptation-ignored"]
    assert 'did you mean "build"?' in result.findings[2].message
