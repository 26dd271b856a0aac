"""Selection and validation of playbooks."""

from pathlib import Path

import pytest
import yaml

from orchestrator.planning.planners.classical.library import PROJECT_PLAYBOOK_DIRECTORY
from orchestrator.planning.planners.classical.planner import ALGORITHMS
from orchestrator.system.errors import OrchestratorError
from tests.planning.classical.support import compose_plan, make_operator, make_playbook, revise_plan

VALID_PLAYBOOK = "initial: [code]\ngoals: [done]\noperators:\n  - {name: tag, adds: done}\n"


@pytest.mark.parametrize(
    ("goal", "name"),
    [
        ("Fix the add button", "bug-fix"),
        ("The app CRASHES on start", "bug-fix"),
        ("Add a prefix option", "feature"),
        ("Simplifying the parser", "refactoring"),
        ("Update our dependencies", "dependency-upgrade"),
    ],
)
def test_goal_selects_builtin_playbook(tmp_path, goal, name):
    plan = compose_plan(tmp_path, goal=goal).plan
    assert plan.metadata.context == {"playbook": name, "algorithm": "hierarchical"}
    assert all(goal in task.description for task in plan.tasks)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("name", ["bug-fix", "feature", "refactoring", "dependency-upgrade"])
def test_builtin_playbook_has_alternative_to_longest_step(tmp_path, name, algorithm):
    plan = compose_plan(tmp_path, Path(name), algorithm).plan
    longest_task = max(plan.tasks, key=lambda task: task.estimated_duration_ms)
    result = revise_plan(tmp_path, plan, failed=(longest_task.id,))
    assert not result.findings
    assert len(result.names) == len(plan.tasks) + 1


def test_project_playbook_takes_precedence_and_is_used_by_revision(tmp_path):
    (tmp_path / PROJECT_PLAYBOOK_DIRECTORY).mkdir(parents=True)
    (tmp_path / PROJECT_PLAYBOOK_DIRECTORY / "ui.yml").write_text(
        yaml.safe_dump(make_playbook(make_operator("mine", "", "done"), match="button"))
    )
    plan = compose_plan(tmp_path, goal="Fix the button").plan
    assert plan.metadata.context["playbook"] == f"{PROJECT_PLAYBOOK_DIRECTORY}/ui.yml"
    assert revise_plan(tmp_path, plan).names == ["mine"]


def test_unknown_playbook_error_lists_choices(tmp_path):
    with pytest.raises(OrchestratorError, match="no playbook") as exc_info:
        compose_plan(tmp_path, playbook=Path("nowhere.yml"))
    assert "bug-fix, dependency-upgrade" in exc_info.value.hint


def test_unmatched_goal_uses_general_playbook(tmp_path):
    assert compose_plan(tmp_path, goal="Paint the address").names == ["do-the-work", "review-the-work"]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (VALID_PLAYBOOK + "  - {name: tag}\n", 'line 5: the operator "tag" is given twice, first on line 4'),
        (VALID_PLAYBOOK + "  - {name: x, need: y}\n", 'line 5: unknown key "need"'),
        (VALID_PLAYBOOK + "  - {name: x, duration: soon}\n", "line 5: `duration` must be a duration"),
        (VALID_PLAYBOOK + "methods:\n  - task: all\n    steps: [tga]\n", 'line 7: the step "tga" is neither'),
        (VALID_PLAYBOOK + "methods:\n  - {task: tag}\n", 'line 6: "tag" names both'),
        (VALID_PLAYBOOK + "root: all\n", 'line 5: the root "all"'),
        (VALID_PLAYBOOK + "format: 2\n", "line 5: `format` is not supported"),
        (VALID_PLAYBOOK.replace("[done]", "[]"), "line 2: `goals` is empty"),
        ("", "line 1: `initial` is required"),
    ],
)
def test_invalid_playbook_reports_file_line_and_cause(tmp_path, text, error):
    with pytest.raises(OrchestratorError) as exc_info:
        compose_plan(tmp_path, text)
    assert exc_info.value.message.startswith(f"book.yml, {error}")
