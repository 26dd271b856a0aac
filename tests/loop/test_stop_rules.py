"""Unit tests of the stop rules, which are pure functions of the records."""

from dataclasses import replace

import pytest

from orchestrator.loop.stop_rules import STOP_RULES, apply_stop_rules
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.model import LoopState
from orchestrator.state.records import CallRecord
from tests.support.records import PASSING, build_armed_record, build_failing_summary, build_iteration_record

FAILED_CALL = CallRecord("failed")


def evaluate_rules(previous_records, last_record, **limits):
    state = LoopState.from_records([build_armed_record(LoopDefinition("x", **{"cap": 9, **limits})), *previous_records])
    record = apply_stop_rules(state, last_record)
    return record.stop_rule or record.decision


@pytest.mark.parametrize(
    ("previous_records", "last_record", "limits", "expected"),
    [
        ([], build_iteration_record("a"), {}, "continue"),
        ([], build_iteration_record(observation=PASSING), {}, "done"),
        ([], build_iteration_record("a"), {"cap": 1}, "cap"),
        ([build_iteration_record("a", charges_next_call=True)], build_iteration_record("b"), {"cap": 2}, "cap"),
        ([], build_iteration_record("start"), {}, "continue"),
        ([build_iteration_record("start")], build_iteration_record("start"), {}, "no-progress"),
        (
            [build_iteration_record("a"), build_iteration_record("start")],
            build_iteration_record("a"),
            {},
            "no-progress",
        ),
        ([build_iteration_record("start"), build_iteration_record("a")], build_iteration_record("a"), {}, "continue"),
        ([], build_iteration_record("a", call=CallRecord(blocked_reason="a key")), {}, "blocked"),
        ([], build_iteration_record("a", call=CallRecord("unavailable")), {}, "agent-error"),
        (
            [build_iteration_record("a", call=FAILED_CALL)],
            build_iteration_record("b", call=FAILED_CALL),
            {},
            "continue",
        ),
        (
            [build_iteration_record(name, call=FAILED_CALL) for name in "ab"],
            build_iteration_record("c", call=CallRecord("timeout")),
            {},
            "agent-error",
        ),
        ([], build_iteration_record("a", usage=ResourceUsage(0.99)), {"max_cost": 1}, "continue"),
        (
            [build_iteration_record("a", usage=ResourceUsage(0.5))],
            build_iteration_record("b", usage=ResourceUsage(0.5)),
            {"max_cost": 1},
            "budget",
        ),
        ([], build_iteration_record("a", usage=ResourceUsage(tokens=10)), {"max_tokens": 10}, "budget"),
        ([], build_iteration_record("a", usage=ResourceUsage(seconds=61)), {"max_time": 60}, "budget"),
        ([], build_iteration_record("a", unreported_usage_keys=("cost_usd",)), {"max_cost": 1}, "budget"),
        ([], build_iteration_record("a", unreported_usage_keys=("tokens",)), {"max_cost": 1}, "continue"),
        ([], build_iteration_record("a"), {"report_only": True}, "done"),
        ([], build_iteration_record("a", stop_rule="blocked", reason="nothing to verify"), {}, "blocked"),
    ],
)
def test_rule_triggers_on_matching_records(previous_records, last_record, limits, expected):
    assert evaluate_rules(previous_records, last_record, **limits) == expected


@pytest.mark.parametrize(
    ("last_record", "expected"),
    [
        (build_iteration_record(observation=PASSING, tampered=("the agent rewrote history",)), "tamper"),
        (
            build_iteration_record(
                observation=PASSING, call=CallRecord(blocked_reason="a key"), usage=ResourceUsage(5)
            ),
            "done",
        ),
        (build_iteration_record(observation=None, usage=ResourceUsage(5)), "continue"),
        (
            build_iteration_record(
                "start", call=CallRecord("unavailable", blocked_reason="a key"), usage=ResourceUsage(5)
            ),
            "blocked",
        ),
        (build_iteration_record("start", call=CallRecord("unavailable"), usage=ResourceUsage(5)), "agent-error"),
        (build_iteration_record("start", usage=ResourceUsage(5)), "budget"),
        (build_iteration_record("start"), "no-progress"),
    ],
)
def test_precedence_is_tamper_then_pass_then_rule_order(last_record, expected):
    assert evaluate_rules([], last_record, cap=1, no_progress=1, max_cost=1) == expected


def test_non_final_pass_continues_beyond_cap():
    state = LoopState.from_records([build_armed_record(LoopDefinition("x", cap=1))])

    assert apply_stop_rules(state, build_iteration_record(observation=PASSING), is_final=False).decision == "continue"


def test_resume_applies_rules_to_call_interrupted_before_check():
    unobserved_record = build_iteration_record(
        observation=None, call=CallRecord(blocked_reason="a key"), charges_next_call=False
    )
    resumed_record = replace(build_iteration_record(observation=build_failing_summary("a")), kind="Resumed", call=None)

    assert evaluate_rules([unobserved_record], resumed_record) == "blocked"


def test_registered_custom_rule_is_applied(monkeypatch):
    monkeypatch.setitem(
        STOP_RULES, "too-wide", lambda state: "many files" if len(state.last_record.changed_paths) > 1 else None
    )

    assert evaluate_rules([], build_iteration_record("a", changed_paths=("one", "two"))) == "too-wide"
