"""Property tests that compare the planner with a brute-force search over random playbooks."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.planning.classical.support import (
    FLAT_ALGORITHMS,
    compose_plan,
    make_method,
    make_operator,
    make_playbook,
    revise_plan,
)

FACTS = "abcdefgh"


def generate_facts(min_count, max_count):
    return st.sets(st.sampled_from(FACTS), min_size=min_count, max_size=max_count).map(
        lambda facts: " ".join(sorted(facts))
    )


def apply_operator(state, operator):
    return frozenset(state - set(operator["removes"]) | set(operator["adds"]))


@st.composite
def generate_playbook(draw):
    """Draw a playbook whose only method is a random walk. The goals are its final state and at most one more fact."""
    effects = draw(
        st.lists(st.tuples(generate_facts(0, 2), generate_facts(1, 2), generate_facts(0, 2)), min_size=4, max_size=10)
    )
    operators = [make_operator(f"op{index}", *parts) for index, parts in enumerate(effects)]
    initial = draw(generate_facts(1, 2))
    state, walk = frozenset(initial.split()), []
    for operator in draw(st.lists(st.sampled_from(operators), min_size=8, max_size=12)):
        if state.issuperset(operator["needs"]):
            state = apply_operator(state, operator)
            walk.append(operator["name"])
    goals = " ".join([*sorted(state), draw(generate_facts(0, 1))])
    return make_playbook(
        *operators, initial=initial, goals=goals, root="all", methods=[make_method("all", " ".join(walk))]
    )


def plan_in_temporary_directory(playbook, algorithm, **fields):
    with TemporaryDirectory() as directory:
        return compose_plan(Path(directory), playbook, algorithm, **fields)


def find_shortest_length(playbook):
    layer, visited_states, length = {frozenset(playbook["initial"])}, set(), 0
    while layer:
        if any(state.issuperset(playbook["goals"]) for state in layer):
            return length
        visited_states |= layer
        operators = playbook["operators"]
        layer = {
            apply_operator(state, operator)
            for state in layer
            for operator in operators
            if state.issuperset(operator["needs"])
        } - visited_states
        length += 1
    return None


def assert_all_orders_are_valid(playbook, plan, finished_tasks=()):
    operators = {operator["name"]: operator for operator in playbook["operators"]}
    start = frozenset(playbook["initial"])
    for task in finished_tasks:
        start = apply_operator(start, operators[task.name])
    layer = {(frozenset(task.id for task in finished_tasks), start)}
    for _ in plan.tasks[len(finished_tasks) :]:
        next_layer = set()
        for completed_ids, state in layer:
            for task in plan.tasks:
                if task.id not in completed_ids and completed_ids.issuperset(task.dependencies):
                    assert state.issuperset(operators[task.name]["needs"])
                    next_layer.add((completed_ids | {task.id}, apply_operator(state, operators[task.name])))
        layer = next_layer
    ((_, final_state),) = layer
    assert final_state.issuperset(playbook["goals"])


@given(generate_playbook(), st.sampled_from([*FLAT_ALGORITHMS, "hierarchical"]))
@pytest.mark.long
def test_every_topological_order_is_valid(playbook, algorithm):
    result = plan_in_temporary_directory(playbook, algorithm)
    if result.plan.metadata.plannerType:
        assert_all_orders_are_valid(playbook, result.plan)


@given(generate_playbook(), st.sampled_from(FLAT_ALGORITHMS[:2]), st.sampled_from(["landmarks", "max", "blind"]))
@pytest.mark.long
def test_chaining_finds_shortest_plan_or_proves_none_exists(playbook, algorithm, heuristic):
    result = plan_in_temporary_directory(playbook, algorithm, heuristic=heuristic)
    assert find_shortest_length(playbook) == (None if "no-plan" in result.codes else len(result.names))


@settings(max_examples=50)
@given(generate_playbook())
def test_means_ends_never_reports_no_plan_for_solvable_playbook(playbook):
    assert (
        "no-plan" not in plan_in_temporary_directory(playbook, "means-ends").codes
        or find_shortest_length(playbook) is None
    )


@settings(max_examples=50)
@given(generate_playbook(), st.sampled_from([*FLAT_ALGORITHMS, "hierarchical"]), st.integers(0, 3), st.integers(0, 9))
def test_every_order_of_revised_plan_is_valid_after_finished_tasks(playbook, algorithm, finished_count, avoided):
    with TemporaryDirectory() as directory:
        plan = compose_plan(Path(directory), playbook, algorithm).plan
        if not plan.tasks:
            return
        finished = plan.tasks[:finished_count]
        result = revise_plan(Path(directory), plan, [task.id for task in finished], adaptations=(f"avoid:op{avoided}",))
    if all(finding.severity == "warning" for finding in result.findings):
        assert_all_orders_are_valid(playbook, result.plan, finished)
        assert all(task.done or task.name != f"op{avoided}" for task in result.plan.tasks)
