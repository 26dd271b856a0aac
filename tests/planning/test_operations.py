"""Plan operations, `diff`, and round trips through the plan and history files."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.config.schema import validate_document
from orchestrator.config.yaml_file import parse_yaml
from orchestrator.planning.plan.diff import diff
from orchestrator.planning.plan.files import serialize_plan
from orchestrator.planning.plan.history import Author, Entry, History
from orchestrator.planning.plan.model import Group, Plan, Task
from orchestrator.planning.plan.operations import (
    ALL_FIELDS,
    AddTask,
    MoveTask,
    PutGroup,
    Rejection,
    RemoveGroup,
    RemoveTask,
    UpdateTask,
    apply_operation,
    apply_operations,
)

TEXT_STRATEGY = st.sampled_from(["x", "on", "1.10", "null", "a: b", "two\nlines\n", "\xa0é", " lead"]) | st.text(
    max_size=8
)


@st.composite
def generate_plan(draw):
    group_ids = draw(st.lists(st.sampled_from("WXYZ"), unique=True))
    groups = [
        Group(id=name, name=name, parent=draw(st.sampled_from([None, *group_ids[:index]])))
        for index, name in enumerate(group_ids)
    ]
    task_ids = draw(st.lists(st.sampled_from("abcdef"), unique=True))
    tasks = [
        Task(
            id=name,
            name=draw(st.sampled_from(["one", "two"])),
            description=draw(TEXT_STRATEGY),
            dependencies=draw(st.lists(st.sampled_from(task_ids[:index]), unique=True)) if index else (),
            check=draw(st.lists(st.sampled_from(["true", "make"]), max_size=2)),
            group=draw(st.sampled_from([None, *group_ids])),
            metadata={"custom": draw(st.dictionaries(st.just("k"), TEXT_STRATEGY | st.integers(0, 9) | st.booleans()))},
        )
        for index, name in enumerate(task_ids)
    ]
    return Plan(goal=draw(TEXT_STRATEGY), tasks=tasks, groups=groups)


def build_flat_plan(task_ids):
    return Plan(tasks=[Task(id=name, name=name) for name in task_ids])


@settings(max_examples=200)
@given(generate_plan(), generate_plan())
@pytest.mark.long
def test_diff_transforms_old_plan_into_new_plan(old, new):
    assert apply_operations(old, diff(old, new)) == new


@settings(max_examples=200)
@given(generate_plan(), generate_plan())
@pytest.mark.long
def test_history_file_reproduces_plan(old, new):
    author = Author(kind="person", name="p")
    entries = [
        Entry(format=1, time="t", author=author, operations=operations)
        for operations in (diff(Plan(), old), diff(old, new))
    ]
    assert History.parse("".join(entry.to_json_line() for entry in entries)).plan == new


@given(generate_plan())
@pytest.mark.long
def test_plan_round_trips_through_yaml(plan):
    assert validate_document(Plan, parse_yaml(serialize_plan(plan), "plan.yml")) == plan


@given(generate_plan(), generate_plan(), generate_plan())
@pytest.mark.long
def test_apply_operation_never_raises(plan, old, new):
    for operation in diff(old, new):
        assert isinstance(apply_operation(plan, operation), Plan | Rejection)


@given(st.permutations("abcdef"))
def test_reorder_uses_fewest_moves(order):
    subsequences = (subsequence for length in range(7) for subsequence in combinations(order, length))
    max_sorted_length = max(
        len(subsequence) for subsequence in subsequences if list(subsequence) == sorted(subsequence)
    )
    assert len(diff(build_flat_plan("abcdef"), build_flat_plan(order))) == 6 - max_sorted_length


def test_reorder_does_not_move_locked_task():
    locks = frozenset({("a", ALL_FIELDS)})
    assert apply_operations(
        build_flat_plan("abc"), diff(build_flat_plan("abc"), build_flat_plan("bca"), locks), locks
    ) == build_flat_plan("bca")


NESTED_PLAN = Plan(
    tasks=[Task(id="a", name="a", group="g0"), Task(id="b", name="b", dependencies=["c"]), Task(id="c", name="c")],
    groups=[Group(id=f"g{index}", name="g", parent=f"g{index - 1}" if index else None) for index in range(4)],
)


@pytest.mark.parametrize(
    ("operation", "code"),
    [
        (RemoveTask(id="z"), "unknown-task"),
        (MoveTask(id="c", after="c"), "unknown-task"),
        (MoveTask(id="c", group="z"), "unknown-group"),
        (AddTask(task=Task(id="a", name="a")), "duplicate-id"),
        (UpdateTask(id="c", changes={"priority": "soon"}), "invalid-value"),
        (UpdateTask(id="c", changes={"id": "d"}), "invalid-value"),
        (PutGroup(group=Group(id="g0", name="g", parent="g2")), "group-cycle"),
        (PutGroup(group=Group(id="g4", name="g", parent="g3")), "group-too-deep"),
        (RemoveGroup(id="g0"), "group-not-empty"),
        (UpdateTask(id="a", changes={"name": "x"}), "locked"),
        (RemoveTask(id="b"), "locked"),
        (RemoveTask(id="c"), "locked"),
    ],
)
def test_invalid_operation_is_rejected_with_code(operation, code):
    assert apply_operation(NESTED_PLAN, operation, frozenset({("a", ALL_FIELDS), ("b", "dependencies")})).code == code
