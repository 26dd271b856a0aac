"""Import of markdown checklists and Ralph's prd.json."""

import json

import pytest

from orchestrator.planning.plan.importers import import_plan
from orchestrator.planning.plan.validate import validate_plan
from orchestrator.system.errors import OrchestratorError

CHECKLIST = """\
# Launch the shop

## Back end
1. [x] Schema
2. [ ] Orders
   - paginate
   - sort by date
3. [ ] Payments
   - [ ] Cards
   - [ ] Refunds

## Notes
- nothing to do here

```
- [ ] an example
```

## Front end
- [ ] Café page
- [X] Logo
"""


@pytest.fixture
def import_text(tmp_path):
    def write_and_import(text, name="todo.md", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        plan = import_plan(tmp_path / name, name)
        assert validate_plan(plan) == []
        return plan

    return write_and_import


def get_dependency_graph(plan):
    return {task.id: list(task.dependencies) for task in plan.tasks}


def build_prd(*stories):
    return json.dumps({"description": "A shop", "branchName": "ralph/shop", "userStories": stories}, indent="\t")


def test_numbers_and_sections_are_sequential_and_bullets_parallel(import_text):
    assert get_dependency_graph(import_text(CHECKLIST)) == {
        "schema": [],
        "orders": [],
        "cards": ["orders"],
        "refunds": ["orders"],
        "cafe-page": ["cards", "refunds"],
        "logo": [],
    }


def test_checklist_provides_goal_groups_descriptions_and_status(import_text):
    plan = import_text(CHECKLIST)
    assert plan.goal == "Launch the shop"
    assert {group.id: group.parent for group in plan.groups} == {
        "back-end": None,
        "payments": "back-end",
        "front-end": None,
    }
    assert plan.by_id()["orders"].description == "- paginate\n- sort by date"
    assert [task.id for task in plan.tasks if task.done] == ["schema", "logo"]


def test_dependency_skips_finished_item(import_text):
    assert get_dependency_graph(import_text("1. [ ] a\n2. [x] b\n3. [ ] c\n"))["c"] == ["a"]


def test_surrounding_text_is_added_to_description(import_text):
    (task,) = import_text(
        "# Goal\nBe brief.\n- [x] Parent\n  - [ ] Child\n    - own\n  - use v2\n## Other\nNot this.\n"
    ).tasks
    assert task.name == "Child"
    assert not task.done
    assert task.description == ("- own\n\n- use v2\n\nBe brief.")


def test_nesting_beyond_max_group_depth_is_flattened(import_text):
    plan = import_text("".join(f"{'  ' * depth}- [ ] level {depth}\n" for depth in range(7)))
    assert len(plan.groups) == 4
    assert plan.tasks[0].group == "level-3"


def test_every_name_gets_unique_id(import_text):
    first_id, second_id, _ = get_dependency_graph(import_text("- [ ] Test\n- [ ] test\n- [ ] 测试\n"))
    assert first_id == "test"
    assert second_id == "test-2"


def test_link_is_not_parsed_as_checkbox(import_text):
    assert list(get_dependency_graph(import_text("- [ ] Test\n- [x](http://link)\n"))) == ["test"]


@pytest.mark.parametrize(
    "text",
    [
        CHECKLIST.replace("\n", "\r\n"),
        CHECKLIST.replace("- [", "-\xa0["),
        CHECKLIST.replace("- [", "-[").replace("[ ]", "[]"),
        f"\x1b[32m{CHECKLIST}\x1b[0m",
        f"---\ntitle: x\n---\n{CHECKLIST}",
    ],
)
def test_checklist_import_ignores_encoding_and_paste_artifacts(import_text, text):
    assert import_text(text, encoding="utf-16") == import_text(CHECKLIST)


def test_stories_are_ordered_by_priority(import_text):
    plan = import_text(
        build_prd(
            {"id": "US-3", "title": "Last 🎉", "priority": 10, "description": "Why.", "acceptanceCriteria": ["A", "B"]},
            {"id": "US-2", "title": "Done", "priority": "2", "passes": True},
            {"id": 1, "title": "First", "priority": 1, "notes": None},
            {"id": "US 1b", "title": "Beside it", "priority": 1},
        ),
        "prd.json",
    )
    assert get_dependency_graph(plan) == {"1": [], "us-1b": [], "US-2": [], "US-3": ["1", "us-1b"]}
    assert plan.goal == "A shop"
    assert plan.tasks[2].done
    assert plan.tasks[3].name == "Last 🎉"
    assert plan.tasks[3].description == "Why.\n\nAcceptance criteria:\n- A\n- B"


def test_stories_without_priority_keep_file_order(import_text):
    assert get_dependency_graph(
        import_text(build_prd({"id": "b", "title": "B"}, {"id": "a", "title": "A"}), "prd.json")
    ) == {
        "b": [],
        "a": ["b"],
    }


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        ("todo.md", "Just words.\n", "line 1: there is no checklist"),
        ("todo.md", "- [ ] a\n- [ ]\n", "line 2: this checkbox has no text"),
        ("prd.json", '{\n"userStories": [}', "line 2: this is not valid JSON"),
        ("prd.json", "[]", "line 1: there are no `userStories`"),
        ("prd.json", build_prd({"id": "a"}), "line 5: `title` is required"),
        ("prd.json", build_prd({"id": "a", "title": "A", "priority": "soon"}), "line 8: `priority` must be a number"),
        (
            "prd.json",
            build_prd({"id": "a", "title": "A"}, {"id": "A", "title": "B"}),
            'line 10: there are two stories "A"',
        ),
    ],
)
def test_invalid_file_reports_line_and_cause(import_text, name, text, error):
    with pytest.raises(OrchestratorError) as exc_info:
        import_text(text, name)
    assert exc_info.value.message.startswith(f"{name}, {error}")
