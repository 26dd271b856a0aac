"""The conformance kit: each finding code is triggered by a planner with one injected fault."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import pytest

from orchestrator import PlanReport, PlanRequest, PlanResult, Task, bind, check_planner_conformance, diff, fence
from orchestrator.planning.planners import conformance
from orchestrator.planning.planners.classical.planner import ClassicalPlanner
from orchestrator.planning.planners.model.binding import compute_summary_class, get_summary_omission_reason
from tests.planning.model.support import REQUEST, TASK_A, TASK_B, build_draft, create_model_planner


class ConformingPlanner:
    """A planner that asks its model for task names. A test injects a fault by replacing one attribute."""

    reach = ("model", "crm")

    def compose(self, request, ctx):
        decision = ctx.decide("list", self.build_inputs(request), lambda scope: self.call_model(request, scope, ctx))
        return self.build_result(request, decision, self.parse_names(decision))

    def revise(self, request, ctx):
        return PlanResult(report=PlanReport(planner="conforming"))

    def build_inputs(self, request):
        return request.goal

    def build_prompts(self, request):
        return "List tasks.", fence("goal", request.goal)

    def call_model(self, request, scope, ctx):
        return scope.ask(*self.build_prompts(request)).text

    def parse_names(self, decision):
        return decision.value.split() if decision.value.islower() else []

    def build_task(self, name, request):
        return bind(Task(id=name, name=name, metadata={"toolIds": ["crm"]}), request)

    def build_result(self, request, decision, names):
        plan = request.plan.model_copy(update={"tasks": tuple(self.build_task(name, request) for name in names)})
        return PlanResult(
            operations=tuple(diff(request.plan, plan)),
            report=PlanReport(planner="conforming", model="m", decision=decision.id, cost_usd=0.25, tokens=100),
            summary=None if get_summary_omission_reason(request, plan) else "A list.",
            summary_class=compute_summary_class(request, plan),
        )


def collect_finding_codes(planner):
    return {finding.code for finding in check_planner_conformance(planner, REQUEST, model=lambda *_: "a b c")}


def override_result(**changes):
    return {"build_result": lambda *args: replace(ConformingPlanner().build_result(*args), **changes)}


def override_report(**changes):
    def build_result(*args):
        original = ConformingPlanner().build_result(*args)
        return replace(original, report=replace(original.report, **changes))

    return {"build_result": build_result}


def override_task_metadata(**changes):
    def build_task(*args):
        original = ConformingPlanner().build_task(*args)
        return original.model_copy(update={"metadata": original.metadata.model_copy(update=changes)})

    return {"build_task": build_task}


def override_error_handling(recover):
    def call_model(request, scope, ctx):
        try:
            return ConformingPlanner().call_model(request, scope, ctx)
        except Exception:
            return recover(request, scope, ctx)

    return {"call_model": call_model}


def append_task_if_streamed(request, scope, ctx):
    chunks = []
    text = scope.ask(*ConformingPlanner().build_prompts(request), on_text=chunks.append).text
    return text + " extra" * bool(chunks)


def show_stale_task(request, scope, ctx):
    ctx.show_task(Task(id="ghost", name="Ghost"))
    return ConformingPlanner().call_model(request, scope, ctx)


def compose_without_recording_failure(request, ctx):
    def request_names(scope):
        text = ConformingPlanner().call_model(request, scope, ctx)
        if not text.islower():
            raise LookupError
        return text

    with suppress(LookupError):
        decision = ctx.decide("list", request.goal, request_names)
        return ConformingPlanner().build_result(request, decision, decision.value.split())
    return PlanResult(report=PlanReport(planner="conforming"))


def replace_unlocked_tasks(request, ctx):
    tasks = (request.plan.tasks[0], Task(id="new", name="New"))
    operations = diff(request.plan, request.plan.model_copy(update={"tasks": tasks}))
    return PlanResult(operations=tuple(operations), report=PlanReport(planner="conforming"))


def remove_locked_task(request, ctx):
    operations = diff(request.plan, request.plan.model_copy(update={"tasks": request.plan.tasks[1:]}))
    return PlanResult(operations=tuple(operations), report=PlanReport(planner="conforming"))


FAULTS = {
    "raised": {"revise": lambda *_: 1 / 0},
    "compose-failed": {"parse_names": lambda _: []},
    "revise-failed": {"revise": remove_locked_task},
    "revise-recomposed": {"revise": replace_unlocked_tasks},
    "report-invalid": override_report(attempts=0),
    "provenance-missing": override_report(model=None),
    "usage-wrong": override_report(tokens=1),
    "reach-unreadable": {"reach": ("model", "crm", "computed")},
    "reach-exceeded": {"reach": ("model",)},
    "scope-unused": {"call_model": lambda *_: "a b"},
    "replay-recalled": {"build_inputs": lambda _: uuid4().hex},
    "replay-differs": {"parse_names": lambda decision: ConformingPlanner().parse_names(decision)[decision.replayed :]},
    "input-not-keyed": {"build_inputs": lambda _: "always"},
    "sample-keyed": {"build_inputs": lambda request: [request.goal, [tool.sample for tool in request.capabilities]]},
    "over-bounds": {
        "parse_names": lambda decision: [
            f"{name}{n}" for name in ConformingPlanner().parse_names(decision) for n in range(9)
        ]
    },
    "outside-catalogue": override_task_metadata(custom={"url": "x"}),
    "pin-wrong": override_task_metadata(pins={}),
    "binding-class-below-capability": override_task_metadata(sensitivity="public"),
    "summary-class-unsound": override_result(summary="Always."),
    "prose-accepted": {"parse_names": lambda _: ["a"]},
    "failure-unrecorded": {"compose": compose_without_recording_failure},
    "data-in-system-prompt": {"build_prompts": lambda request: (request.goal, "Go.")},
    "fence-open": {"build_prompts": lambda request: ("List tasks.", f"<goal>\n{request.goal}\n</goal>")},
    "stream-differs": {"call_model": append_task_if_streamed},
    "stream-stale": {"call_model": show_stale_task},
    "denial-swallowed": override_error_handling(lambda *_: "a"),
    "denial-recorded": override_error_handling(lambda *_: "FAILED"),
    "denial-replaced": override_error_handling(lambda *_: 1 / 0),
    "denial-retried": override_error_handling(ConformingPlanner().call_model),
}


@pytest.mark.parametrize("code", FAULTS)
def test_faulty_planner_produces_expected_finding(code):
    planner = ConformingPlanner()
    vars(planner).update(FAULTS[code])
    assert code in collect_finding_codes(planner)


def test_every_finding_code_has_a_fault():
    source = "".join(file.read_text() for file in Path(conformance.__file__).parent.glob("*.py"))
    assert set(re.findall(r'PlanFinding\(\s*"([a-z-]+)"', source)) == FAULTS.keys()


def test_planner_without_fault_conforms():
    assert collect_finding_codes(ConformingPlanner()) == set()


def test_model_planner_conforms():
    bound_task = {**TASK_A, "metadata": {"toolIds": ["crm"]}}

    def generate_reply(system, prompt):
        tasks = [bound_task, TASK_B]
        if "Add c." in prompt:
            tasks.append({"id": "c", "name": "C"})
        return build_draft(*tasks)

    assert check_planner_conformance(create_model_planner(), REQUEST, model=generate_reply, feedback="Add c.") == []


def test_classical_planner_conforms(tmp_path):
    assert check_planner_conformance(ClassicalPlanner(tmp_path), PlanRequest(goal="fix the bug in the parser")) == []
