"""Import of spec-kit's tasks.md, `dependsOn` in a prd.json, and Task Master's tasks.json."""

import json

import pytest

from orchestrator.planning.plan.files import read_plan
from orchestrator.system.errors import OrchestratorError

SPEC_KIT = """# Tasks: Parcels

## Phase 1: Setup

- [X] T001 Start the project
- [ ] T002 Add the schema
- [ ] T003 [P] Set up the linter

## Phase 2: Sending

- [ ] T004 [P] [US1] Write Parcel
- [ ] **T005** [US1] [P] Write Address
- [ ] T006 [P] Write Label (depends on T004)
- [ ] T007 Send
"""


def import_content(directory, name, content):
    (directory / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return read_plan(directory / name, name).require_valid_plan()


def get_pending_dependencies(plan):
    return {task.id: " ".join(task.dependencies) for task in plan.tasks if not task.done}


def build_item(number, *dependencies, **fields):
    return {"id": number, "title": f"Item {number}", "dependencies": dependencies, **fields}


def test_spec_kit_tasks_are_sequential_unless_marked_parallel(tmp_path):
    plan = import_content(tmp_path, "tasks.md", SPEC_KIT)

    assert get_pending_dependencies(plan) == {
        "T002": "",
        "T003": "T002",
        "T004": "T003",
        "T005": "T003",
        "T006": "T003 T004",
        "T007": "T004 T005 T006",
    }
    assert plan.goal == "Parcels"
    assert plan.by_id()["T005"].name == "[US1] Write Address"


def test_story_dependency_overrides_priority(tmp_path):
    stories = [build_item("A", priority=1, dependsOn=["c"]), build_item("B", priority=2), build_item("C", priority=3)]

    assert get_pending_dependencies(import_content(tmp_path, "prd.json", {"userStories": stories})) == {
        "A": "C",
        "C": "",
        "B": "A C",
    }


@pytest.mark.parametrize("wrap", [lambda tag: tag, lambda tag: {"other": {"tasks": [build_item(9)]}, "master": tag}])
def test_task_master_subtasks_become_tasks_of_group(tmp_path, wrap):
    tasks = [
        build_item(1, status="done"),
        build_item(
            2, 1, details="One table.", subtasks=[build_item(1), build_item(2, 1), build_item(3, status="cancelled")]
        ),
        build_item(3, 2, 4, priority="high"),
        build_item(4, status="deferred"),
        build_item(5, "2.1"),
    ]

    plan = import_content(tmp_path, "tasks.json", wrap({"tasks": tasks}))

    assert get_pending_dependencies(plan) == {
        "task-2-1": "task-1",
        "task-2-2": "task-1 task-2-1",
        "task-3": "task-2-1 task-2-2",
        "task-5": "task-2-1",
    }
    assert "One table." in plan.by_id()["task-2-2"].description
    assert plan.by_id()["task-3"].priority == "high"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tasks.md", "- [ ] T001 a\n- [ ] T001 b\n", "two tasks T001"),
        ("prd.json", {"userStories": [build_item("A", dependsOn=["Z"])]}, "no such story"),
        ("tasks.json", {"master": {"tasks": [build_item(1, 7)]}}, 'line 7: the task 1 depends on "7"'),
        ("tasks.json", {"a": {"tasks": [build_item(1)]}, "b": {"tasks": [build_item(1)]}}, "several tags, a, b"),
    ],
)
def test_invalid_file_reports_cause(tmp_path, name, content, cause):
    with pytest.raises(OrchestratorError, match=cause):
        import_content(tmp_path, name, content)
