"""Tests that a total which includes a call of unknown cost says so."""

import json

import pytest

from orchestrator.state.budget import ResourceUsage
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.model import LoopState
from orchestrator.state.records import CallRecord, Record
from tests.support.project import FIX_ALL

REPORT_COST = """echo '{"cost_usd": 0.25}' > $RESULT"""


@pytest.mark.long
def test_partial_total_is_lower_bound_in_every_output(project):
    result = project.run(f"if [ $N = 1 ]; then {REPORT_COST}; else {FIX_ALL}; fi")

    assert "at least $0.25" in result.stdout
    assert "at least $0.25" in project.run_cli("status").stdout
    assert project.run_cli("status", "--json").json[0]["has_unknown_cost"] is True
    assert "| Spend | at least $0.25" in (project.root / project.read_state().path).read_text()
    assert project.run_cli("report", "--json").json["spend"]["total_cost"] == "at least $0.25"


@pytest.mark.long
def test_plan_total_is_lower_bound_if_one_task_has_no_cost(project):
    tasks = [{"id": name, "name": f"Create {name}", "check": f"test -e {name}"} for name in ("one", "two")]
    project.commit({"plan/current/plan.yml": json.dumps({"format": 1, "id": "p", "goal": "Work", "tasks": tasks})})
    report_cost = REPORT_COST.replace("$RESULT", "$ORCHESTRATOR_RESULT_FILE")
    agent = f"if grep -q 'test -e one'; then touch one; {report_cost}; else touch two; fi"

    result = project.run_cli("plan", "run", "--agent", agent, "--json")

    assert result.json["has_unknown_cost"] is True
    assert "Spent: at least $0.25" in result.stderr


@pytest.mark.parametrize(
    ("call", "cost_usd", "expected_total"),
    [
        (CallRecord("ok"), 1.0, "$2.00"),
        (CallRecord("quota"), None, "$1.00"),
        (CallRecord("timeout"), None, "at least $1.00"),
        (CallRecord("interrupted", is_usage_estimated=True), 1.0, "about $2.00"),
    ],
)
def test_total_is_qualified_by_second_call(call, cost_usd, expected_total):
    state = LoopState.from_records(
        [
            Record("Armed", "t", definition=LoopDefinition("a")),
            Record("Iteration", "t", call=CallRecord(), usage=ResourceUsage(1.0)),
            Record("Iteration", "t", call=call, usage=ResourceUsage(cost_usd)),
        ]
    )
    assert state.usage.format_total_cost() == expected_total
