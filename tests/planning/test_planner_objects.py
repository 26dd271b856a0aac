"""The planner classes of the Python API, the scope of a revision, and the planning budget."""

import json

import pytest

import orchestrator
from orchestrator import ClassicalPlanner, LLMPlanner, PlanningAlgorithm, PlanValidator, TaskPriority
from orchestrator.planning.plan.operations import apply_operations

pytestmark = pytest.mark.usefixtures("project")


class FakeModel:
    """A text generator that replies with one task for each of `task_ids`, and records the temperature."""

    def __init__(self, *task_ids):
        self.task_ids = task_ids
        self.temperature = None

    def generate_text(self, prompt, temperature=None):
        self.temperature = temperature
        return json.dumps({"tasks": [{"id": task_id, "name": task_id.title()} for task_id in self.task_ids]})


GENERAL_GOAL = "Write a blog post about TypeScript 5.5"
CLASSICAL_PLANNER = ClassicalPlanner(algorithm=PlanningAlgorithm.HIERARCHICAL, max_iterations=10, timeout_ms=30_000)


def create_planner_agent(project, cost_usd):
    reply = json.dumps({"tasks": [{"id": "one", "name": "One"}]})
    return project.create_agent(f"echo '{{\"cost_usd\": {cost_usd}}}' > $RESULT; echo '{reply}'")


def test_classical_planner_accepts_any_goal(project):
    plan = CLASSICAL_PLANNER.plan(GENERAL_GOAL, context={"audience": "developers"})

    assert PlanValidator().validate(plan).valid
    assert plan.tasks[0].priority == TaskPriority.HIGH
    assert TaskPriority.HIGH.rank == 1
    assert "the general one is used" in project.run_cli("plan", "new", GENERAL_GOAL).text


def test_feedback_persists_in_description_of_named_task():
    plan = CLASSICAL_PLANNER.plan(GENERAL_GOAL, context={"audience": "developers"})

    revised_plan = CLASSICAL_PLANNER.replan(plan, "Review the work for tone. It is late.")
    revised_plan = CLASSICAL_PLANNER.replan(revised_plan, "Nothing else.")

    assert revised_plan.tasks[0] == plan.tasks[0]
    assert revised_plan.tasks[1].description.split("\n")[-1] == "Review the work for tone."


def test_llm_planner_works_with_and_without_repository(project):
    model = FakeModel("build", "ship")
    planner = LLMPlanner(model, temperature=0.3, allow_parallel_execution=False)

    unrecorded_plan = planner.plan("Set up CI", timebox_ms=10**7)
    recorded_plan = orchestrator.plan("Set up CI", planner, project.root)

    assert unrecorded_plan.tasks == recorded_plan.tasks
    assert unrecorded_plan.tasks[1].dependencies == ("build",)
    assert model.temperature == 0.3


def test_revision_cannot_change_tasks_outside_scope():
    plan = LLMPlanner(FakeModel("a", "b")).plan("Two things")

    assert list(LLMPlanner(FakeModel("a")).replan(plan, "Fewer", scope=("b",)).by_id()) == ["a"]
    with pytest.raises(orchestrator.OrchestratorError):
        LLMPlanner(FakeModel("b")).replan(plan, "Fewer", scope=("b",))


def test_concurrent_salted_revisions_can_both_be_applied():
    plan = LLMPlanner(FakeModel("a")).plan("One thing")
    revisions = [LLMPlanner(FakeModel("a", "docs"), order_salt=salt).replan(plan, "More") for salt in ("ann", "bo")]
    operations = [operation for revision in revisions for operation in orchestrator.diff(plan, revision)]

    merged_plan = apply_operations(plan, operations, frozenset())

    assert sorted(merged_plan.by_id()) == ["a", "docs-ann", "docs-bo"]


def test_revise_for_drift_skips_planner_without_drift():
    assert orchestrator.revise_for_drift(None, orchestrator.PlanRequest(), None).operations == ()


def test_plan_and_revisions_share_committed_budget(project):
    project.configure(f"max_cost: 1\nagent: {json.dumps(create_planner_agent(project, 0.6))}\n")
    expected_decision_id = orchestrator.plan_decision_id("Count", project.root)

    assert expected_decision_id in project.run_cli("plan", "new", "Count").stderr
    assert project.run_cli("plan", "revise", "shorter").exit_code == 0
    assert project.run_cli("plan", "revise", "clearer").exit_code == 3
    assert project.run_cli("report", "--json").json["spend"]["cost_usd"] == 1.2


def test_variant_is_chosen_per_unit_without_recording_unit(project, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_UNIT_KEY", "k" * 32)
    project.configure("planner: {variants: {a: {guidance: Few.}, b: {guidance: Many.}}}\n")

    def run_plan_new(unit):
        return project.run_cli("plan", "new", "Count", "--agent", create_planner_agent(project, 0), "--unit", unit)

    for unit in ("team-7", "team-8", "team-7"):
        assert run_plan_new(unit).exit_code == 0
    assert run_plan_new("ann@example.invalid").exit_code == 2
    assert len(list(project.root.glob("plan/current/decisions/variant-*"))) == 2
    assert "team-7" not in project.git("log", "-p")
