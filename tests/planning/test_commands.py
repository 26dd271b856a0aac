"""The `plan` commands that create, edit, validate and show a plan."""

import pytest

import orchestrator
from orchestrator import OrchestratorError, PlanReport, PlanRequest, PlanResult, diff

PLAN_PATH = "plan/current/plan.yml"
PLAYBOOK = """
initial: [code]
goals: [released]
operators:
  - {name: test, needs: [code], adds: [tested], check: pytest, duration: 5m}
  - {name: lint, needs: [code], adds: [linted], duration: 1m}
  - {name: review, needs: [code], adds: [tested], duration: 9m}
  - {name: tag, needs: [tested, linted], adds: [released]}
"""


@pytest.fixture
def planned_project(project):
    project.commit({"book.yml": PLAYBOOK})
    result = project.run_cli("plan", "new", "ship it", "--playbook", "book.yml", "--json")
    assert {task["name"] for task in result.json["tasks"]} == {"test", "lint", "tag"}
    assert project.git("status", "-s") == ""
    return project


def get_tasks(project):
    return {task["id"]: task for task in project.run_cli("plan", "show", "--json").json["tasks"]}


class RewritingPlanner:
    """A planner whose revision applies `transform_task` to every task."""

    def __init__(self, transform_task):
        self.transform_task = transform_task

    def revise(self, request, ctx):
        new_plan = request.plan.model_copy(update={"tasks": tuple(map(self.transform_task, request.plan.tasks))})
        return PlanResult(operations=tuple(diff(request.plan, new_plan)), report=PlanReport(planner="rewriter"))


def test_edits_are_committed_and_explained(planned_project):
    edits = ["add docs Document dependencies=tag", "group qa Quality", "move test --group qa", "set tag priority=0"]
    for edit in edits:
        assert planned_project.run_cli("plan", "edit", *edit.split()).exit_code == 0

    tasks = get_tasks(planned_project)
    assert tasks["test"]["group"] == "qa"
    assert tasks["tag"]["priority"] == "critical"
    assert planned_project.run_cli("plan", "validate").exit_code == 0
    explanation = planned_project.run_cli("plan", "explain", "tag").stdout
    assert "classical (planner) added it" in explanation
    assert "Test (person) set its priority" in explanation
    assert planned_project.git("status", "-s") == ""


@pytest.mark.parametrize(
    ("edit", "error_code"),
    [
        ("set test dependencies=tag", "cycle"),
        ("remove nothing", "unknown-task"),
        ("add x y colour=red", "invalid-value"),
    ],
)
def test_invalid_edit_does_not_modify_plan(planned_project, edit, error_code):
    original_text = planned_project.read(PLAN_PATH)

    result = planned_project.run_cli("plan", "edit", *edit.split())

    assert result.exit_code == 2
    assert f"({error_code})" in result.stderr
    assert planned_project.read(PLAN_PATH) == original_text


def test_manual_edit_is_locked_until_released(planned_project):
    planned_project.write({PLAN_PATH: planned_project.read(PLAN_PATH).replace("name: lint", "name: lint well")})
    renamer = RewritingPlanner(lambda task: task.model_copy(update={"name": task.name.upper()}))

    with pytest.raises(OrchestratorError, match="locked"):
        orchestrator.replan("shout", renamer, planned_project.root)
    assert planned_project.run_cli("plan", "explain", "lint", "--json").json["locked"] == ["name"]

    planned_project.run_cli("plan", "edit", "release", "lint")
    assert orchestrator.replan("shout", renamer, planned_project.root).by_id()["lint"].name == "LINT WELL"


def test_revision_requires_approval_to_drop_check(planned_project):
    result = planned_project.run_cli("plan", "revise", "--avoid", "test")
    assert result.exit_code == 1
    assert f"ratchet approve {PLAN_PATH}" in result.stderr
    assert "test" in get_tasks(planned_project)

    planned_project.run_cli("ratchet", "approve", PLAN_PATH, "--reason", "a review will do")

    assert planned_project.run_cli("plan", "revise", "--avoid", "test").exit_code == 0
    assert set(get_tasks(planned_project)) == {"review", "lint", "tag"}
    assert "a review will do | consumed" in planned_project.read("plan/ratchet-audit-log.md")


def test_planner_cannot_mark_task_done(planned_project):
    with pytest.raises(OrchestratorError, match="marked-done"):
        orchestrator.replan(
            "", RewritingPlanner(lambda task: task.model_copy(update={"done": True})), planned_project.root
        )


def test_python_api_stores_sequential_plan(project):
    plan = orchestrator.plan(PlanRequest(goal="fix the bug in the parser", parallel=False), repo=project.root)

    assert all(task.dependencies for task in plan.tasks[1:])
    assert list(get_tasks(project)) == [task.id for task in plan.tasks]


def test_python_api_raises_for_exceeded_timebox(project):
    with pytest.raises(OrchestratorError, match="timebox"):
        orchestrator.plan(PlanRequest(goal="fix the bug", timebox_ms=1), repo=project.root)


def test_unsolvable_playbook_exits_1_and_stores_no_plan(project):
    project.write({"book.yml": PLAYBOOK.replace("initial: [code]", "initial: []")})
    assert project.run_cli("plan", "new", "x", "--playbook", "book.yml").exit_code == 1
    assert project.run_cli("plan", "show").exit_code == 1


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ("- {id: a, name: A, dependencies: b}\n- {id: b, name: B, dependencies: a}", "a -> b -> a"),
        ("- {id: a, name: A}\n- {id: b, name: B, dependencies: [c]}", 'line 3: "b" depends on "c"'),
        ("- {id: a, name: A}\n- {id: a, name: B}", 'line 3: there are two tasks "a"'),
        ("- {id: a, name: A}\n- {id: b}", "line 3: `name` is required"),
        ("- {id: a, name: A}\n- {id: b, name: B}\nmetadata: {delivers: a}", 'line 3: "b" serves no goal'),
    ],
)
def test_validate_reports_line_and_cause(project, body, expected_message):
    project.write({PLAN_PATH: f"tasks:\n{body}\n"})

    result = project.run_cli("plan", "validate")

    assert result.exit_code == 1, result.text
    assert expected_message in result.stdout


def test_show_draws_a_tree_and_mermaid(project, snapshot):
    project.write({"todo.md": '# Tidy\n\n## First\n\n- [x] Sweep\n- [ ] Say "end"\n\n## Then\n\n- [ ] Rest\n'})
    assert project.run_cli("plan", "new", "--from", "todo.md").exit_code == 0
    assert project.run_cli("plan", "show").stdout + project.run_cli("plan", "show", "--mermaid").stdout == snapshot
