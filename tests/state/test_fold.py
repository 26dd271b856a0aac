"""A state is a fold over its records."""

import pytest

from orchestrator.state.budget import Budget, ResourceUsage
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.model import LoopState
from orchestrator.state.records import CallRecord, Record
from tests.support.records import PASSING, build_armed_record, build_iteration_record

LOOP = LoopDefinition("x", check=("true",))
ESCALATED = build_iteration_record("start", call=CallRecord("failed"), decision="escalate", stop_rule="cap")
PAUSED = Record("Paused", "t", call=CallRecord("quota"))
RESUMED = Record("Resumed", "t", charges_next_call=True)


def build_extension(**changes):
    return Record("Extended", "t", reason="try this", definition=LoopDefinition("x", **{"check": ("true",), **changes}))


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([], {"status": "active", "iteration": 1, "has_open_call": True}),
        ([build_iteration_record("a")], {"iteration": 1, "has_open_call": False}),
        ([build_iteration_record("a", charges_next_call=True)], {"iteration": 2, "has_open_call": True}),
        ([PAUSED], {"iteration": 1, "has_open_call": False, "has_prepaid_call": True}),
        ([PAUSED, RESUMED], {"iteration": 1, "has_open_call": True, "has_prepaid_call": False}),
        ([build_iteration_record("a"), RESUMED], {"iteration": 2, "has_open_call": True}),
        ([build_iteration_record("start"), build_iteration_record("start")], {"stall_count": 2}),
        ([build_iteration_record("start"), build_iteration_record("a")], {"stall_count": 0}),
        ([build_iteration_record("start"), build_iteration_record(observation=None)], {"stall_count": 1}),
        (
            [
                build_iteration_record("a", call=CallRecord("failed")),
                build_iteration_record("b", call=CallRecord("interrupted")),
            ],
            {"failure_count": 1},
        ),
        ([build_iteration_record("a", call=CallRecord("timeout")), build_iteration_record("b")], {"failure_count": 0}),
        (
            [
                build_iteration_record("a", usage=ResourceUsage(1, None, 2)),
                build_iteration_record("b", usage=ResourceUsage(None, 7, 3)),
            ],
            {"usage": ResourceUsage(1, 7, 5)},
        ),
        (
            [
                build_iteration_record("a", usage=ResourceUsage(1, 9)),
                build_iteration_record("b", usage=ResourceUsage(2, 3)),
            ],
            {"max_call_usage": ResourceUsage(2, 9)},
        ),
        (
            [build_iteration_record("a", usage=ResourceUsage(5), call=CallRecord(is_usage_estimated=True))],
            {"max_call_usage": ResourceUsage()},
        ),
        ([build_iteration_record(observation=PASSING, decision="done")], {"status": "done", "is_finished": True}),
        ([ESCALATED], {"status": "escalated", "stop_rule": "cap", "is_finished": False}),
        ([ESCALATED, Record("Closed", "t", decision="escalate")], {"stop_rule": "cap", "is_finished": True}),
        (
            [ESCALATED, build_extension(cap=8)],
            {"status": "active", "stall_count": 0, "failure_count": 0, "guidance": ("try this",)},
        ),
        ([build_extension(cap=8)], {"encoded_tests": "packed"}),
        ([build_extension(check=("other",))], {"encoded_tests": None}),
        (
            [Record("Note", "t", annotations={"a": "1", "b": "1"}), Record("Note", "t", annotations={"b": "2"})],
            {"annotations": {"a": "1", "b": "2"}},
        ),
    ],
)
def test_state_is_derived_from_records(records, expected):
    state = LoopState.from_records([build_armed_record(LOOP, encoded_tests="packed"), *records])

    assert {name: getattr(state, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("budget", "usage", "in_flight_count", "max_call_usage", "expected"),
    [
        (Budget(10), ResourceUsage(9.9), 0, ResourceUsage(5), True),
        (Budget(10), ResourceUsage(), 1, ResourceUsage(), False),
        (Budget(10), ResourceUsage(4), 2, ResourceUsage(2), True),
        (Budget(10), ResourceUsage(4), 3, ResourceUsage(2), False),
        (Budget(10, 100), ResourceUsage(1, 90), 1, ResourceUsage(1, 10), False),
        (Budget(seconds=1), ResourceUsage(), 50, ResourceUsage(), True),
    ],
)
def test_budget_reserves_max_usage_for_each_call_in_flight(budget, usage, in_flight_count, max_call_usage, expected):
    assert budget.has_capacity(usage, in_flight_count, max_call_usage) is expected
