"""The search algorithms of the classical planner, and their limits."""

from pathlib import Path

import pytest

from orchestrator.planning.planners.classical import budget
from orchestrator.planning.planners.classical.planner import ClassicalPlanner
from orchestrator.planning.planners.protocol import PlanRequest
from orchestrator.system.errors import OrchestratorError
from tests.planning.classical.support import FLAT_ALGORITHMS, compose_plan, make_method, make_operator, make_playbook

RELEASE_PLAYBOOK = make_playbook(
    make_operator("test", "code", "tested", duration="5m", check="pytest", priority="high", description="Test {goal}."),
    make_operator("lint", "code", "linted", duration="1m"),
    make_operator("tag", "tested linted", "done", duration="30s"),
    make_operator("idle", "code", "rested"),
    initial="code",
)
# Any two of the three goals can hold together, so only an exhaustive search proves that all three cannot.
TWO_OF_THREE = make_playbook(
    make_operator("ab", "", "a b", "c"),
    make_operator("bc", "", "b c", "a"),
    make_operator("ac", "", "a c", "b"),
    goals="a b c",
)


@pytest.mark.parametrize("algorithm", FLAT_ALGORITHMS)
def test_independent_steps_are_parallel(tmp_path, algorithm):
    result = compose_plan(tmp_path, RELEASE_PLAYBOOK, algorithm)
    assert {name: sorted(dependencies) for name, dependencies in result.graph.items()} == {
        "test": [],
        "lint": [],
        "tag": ["lint", "test"],
    }
    metadata = result.plan.metadata
    assert metadata.plannerType == "classical"
    assert metadata.estimatedTotalDurationMs == 330_000
    assert metadata.delivers == ("tag",)
    assert metadata.context == {"playbook": "book.yml", "algorithm": algorithm}
    task = result.plan.by_id()["test"]
    assert task.check == ("pytest",)
    assert task.priority == "high"
    assert task.description == "Test ship it."


def test_step_that_removes_fact_depends_on_its_consumers(tmp_path):
    playbook = make_playbook(
        make_operator("drop", "", "dropped", "old"),
        make_operator("copy", "old", "copied"),
        initial="old",
        goals="dropped copied",
    )
    assert compose_plan(tmp_path, playbook).graph == {"copy": [], "drop": ["copy"]}


def test_fact_that_is_removed_and_added_acts_as_mutex(tmp_path):
    playbook = make_playbook(
        make_operator("one", "db", "a db", "db"), make_operator("two", "db", "b db", "db"), initial="db", goals="a b"
    )
    assert compose_plan(tmp_path, playbook).graph == {"one": [], "two": ["one"]}


@pytest.mark.parametrize("algorithm", FLAT_ALGORITHMS)
def test_independent_steps_do_not_cause_state_explosion(tmp_path, algorithm):
    playbook = make_playbook(
        *(make_operator(f"op{n}", "", f"g{n}") for n in range(40)), goals=" ".join(f"g{n}" for n in range(40))
    )
    result = compose_plan(tmp_path, playbook, algorithm)
    assert len(result.names) == 40
    assert result.report.details["states"] < 1000


@pytest.mark.parametrize(
    ("playbook", "cause"),
    [
        (
            make_playbook(make_operator("tag", "signed", "done")),
            '"done" is unreachable, as no operator adds "signed", which "tag" needs',
        ),
        (
            make_playbook(make_operator("a", "x", "done"), make_operator("b", "done", "x")),
            'the operator that adds it needs "b" first',
        ),
        (
            make_playbook(
                make_operator("a", "x", "p", "x"), make_operator("b", "x", "q", "x"), initial="x", goals="p q"
            ),
            '"p" and "q" can never hold',
        ),
        (TWO_OF_THREE, 'no order of the operators reaches "a" and "b" and "c"'),
    ],
)
def test_no_plan_finding_reports_cause(tmp_path, playbook, cause):
    (finding,) = compose_plan(tmp_path, playbook).findings
    assert finding.code == "no-plan"
    assert finding.severity == "error"
    assert cause in finding.message


def test_means_ends_failure_reports_limit_reached(tmp_path):
    assert compose_plan(tmp_path, TWO_OF_THREE, "means-ends").codes == ["limit-reached"]


def test_timeout_reports_out_of_time(tmp_path):
    assert compose_plan(tmp_path, RELEASE_PLAYBOOK, timeout_ms=0).codes == ["out-of-time"]


def test_state_limit_reports_limit_reached(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "MAX_STATES", 1)
    assert compose_plan(tmp_path, RELEASE_PLAYBOOK).codes == ["limit-reached"]


def test_cancellation_stops_search(tmp_path):
    class CancelledContext:
        def check_cancelled(self):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        ClassicalPlanner(tmp_path, Path("feature")).compose(PlanRequest(goal="x"), CancelledContext())


def test_satisfied_goals_need_no_tasks(tmp_path):
    assert compose_plan(tmp_path, make_playbook(initial="done")).codes == ["nothing-to-do"]


def test_method_is_selected_by_preconditions(tmp_path):
    methods = [make_method("go", "fly", needs="rich"), make_method("go", "walk")]
    playbook = make_playbook(
        make_operator("fly", "", "done"), make_operator("walk", "", "done"), methods=methods, root="go"
    )
    assert compose_plan(tmp_path, playbook).names == ["walk"]
    assert compose_plan(tmp_path, playbook, context={"facts": "rich"}).names == ["fly"]


def test_decomposition_backtracks_after_subsequent_step_fails(tmp_path):
    operators = (
        make_operator("hack", "", "built", "clean"),
        make_operator("craft", "", "built"),
        make_operator("ship", "built clean", "done"),
    )
    methods = [make_method("all", "build ship"), make_method("build", "hack"), make_method("build", "craft")]
    assert compose_plan(tmp_path, make_playbook(*operators, initial="clean", methods=methods, root="all")).names == [
        "craft",
        "ship",
    ]


def test_steps_depend_on_suppliers_of_method_preconditions(tmp_path):
    methods = [make_method("all", "approve work"), make_method("work", "one two", needs="approved")]
    playbook = make_playbook(
        make_operator("approve", "", "approved"),
        make_operator("one"),
        make_operator("two", "", "done"),
        methods=methods,
        root="all",
    )
    assert compose_plan(tmp_path, playbook).graph == {"approve": [], "one": ["approve"], "two": ["approve"]}


def test_left_recursive_method_is_supported(tmp_path):
    methods = [make_method("all", "all second"), make_method("all", "first")]
    playbook = make_playbook(
        make_operator("first", "", "x"), make_operator("second", "x", "done"), methods=methods, root="all"
    )
    assert compose_plan(tmp_path, playbook).names == ["first", "second"]


def test_infinite_recursion_reports_limit_reached(tmp_path):
    operators = make_operator("first", "", "x"), make_operator("second", "x", "done")
    playbook = make_playbook(*operators, methods=[make_method("t", "t first")], root="t")
    assert compose_plan(tmp_path, playbook).codes == ["limit-reached"]


def test_failed_decomposition_reports_no_plan(tmp_path):
    operators = make_operator("first", "", "x"), make_operator("second", "x", "done")
    playbook = make_playbook(*operators, methods=[make_method("t", "second first")], root="t")
    (finding,) = compose_plan(tmp_path, playbook).findings
    assert finding.code == "no-plan"
    assert '"second" lacks "x"' in finding.message


def test_hierarchical_algorithm_requires_root(tmp_path):
    with pytest.raises(OrchestratorError, match="has no `root`"):
        compose_plan(tmp_path, RELEASE_PLAYBOOK, "hierarchical")
