"""Validation, retry, replay and streaming of the model planner's drafts."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import Capability, Plan, Task, TaskType, fence
from orchestrator.planning.planners.drift import detect_drift
from orchestrator.planning.planners.model.streaming import EntryScanner
from tests.planning.model.support import CRM, TASK_A, TASK_B, build_draft, run_planner

BOUND_TASK = {**TASK_A, "metadata": {"toolIds": ["crm"]}}


def build_tasks(count, **fields):
    return [{"id": f"t{number}", "name": "T", **fields} for number in range(count)]


def list_task_operations(call):
    return [
        (operation.op, getattr(operation, "changes", None))
        for operation in call.result.operations
        if operation.op != "set_plan"
    ]


@pytest.mark.parametrize(
    ("reply", "expected_error"),
    [
        ("I cannot help with that.", "contains no JSON object"),
        ('{"tasks": [{"id": "a", "name": "A"}', "not valid JSON"),
        ('{"refusal": "no"}', 'unknown key "refusal"'),
        (build_draft(), "the list is empty"),
        (build_draft({"id": "a", "name": " \x1b[0m"}), '"a" needs a name'),
        (build_draft({**TASK_A, "id": "../a"}), "tasks.0.id: must be valid in a git branch name"),
        (build_draft(TASK_A, TASK_A), 'two tasks "a"'),
        (build_draft(TASK_B), 'depends on "a", and there is no such task'),
        (build_draft({**TASK_A, "dependencies": ["b"]}, TASK_B), "cycle"),
        (build_draft({**TASK_A, "check": "echo fine"}), 'check "echo fine" (choose from: unit)'),
        (build_draft({**TASK_A, "done": True}), 'unknown key "done"'),
        (build_draft({**TASK_A, "type": "chat"}), 'type "chat"'),
        (build_draft({**TASK_A, "type": "code", "metadata": {"custom": {"url": "x"}}}), 'property "url"'),
        (build_draft({**TASK_A, "metadata": {"custom": {"files": "x"}}}), 'property "files"'),
        (build_draft({**TASK_A, "type": "code", "metadata": {"custom": {"files": float("nan")}}}), "metadata.custom"),
        (build_draft({**TASK_A, "metadata": {"toolIds": ["shell"]}}), 'tool "shell"'),
        (build_draft({**TASK_A, "metadata": {"sensitivity": "none"}}), 'class "none"'),
        (build_draft({**TASK_A, "metadata": {"pins": {}}}), 'unknown key "pins"'),
        (build_draft({**TASK_A, "estimated_duration_ms": 2000}), "timebox"),
        (build_draft(*build_tasks(65)), "the maximum is 64"),
        (build_draft(*build_tasks(25)), "25 entries are in no group"),
        (
            build_draft(*build_tasks(25, group="g"), groups=[{"id": "g", "name": "G"}]),
            '25 entries are in the group "g"',
        ),
        (build_draft(TASK_A, groups=[{"id": "g", "name": "G"}]), '"g" is empty'),
        (build_draft({**TASK_A, "group": "g"}), "there is no such group"),
        (build_draft({**TASK_A, "group": "g"}, groups=[{"id": "g", "name": "G", "parent": "g"}]), "contain each other"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_draft_is_retried_with_error_message(reply, expected_error):
    call = run_planner(reply, build_draft(TASK_A, TASK_B), timebox_ms=1000)
    assert expected_error in call.context.calls[1][1].partition('<data name="complaint">')[2]
    assert [task.id for task in call.plan.tasks] == ["a", "b"]
    assert [task.id for task in call.context.displayed_tasks] == ["a", "b"]
    assert call.result.report.attempts == 2
    assert call.result.report.cost_usd == 0.5
    assert call.result.report.tokens == 200


def test_draft_at_size_limits_is_accepted():
    tasks = [{**task, "group": f"g{number // 24}"} for number, task in enumerate(build_tasks(61))]
    groups = [{"id": f"g{number}", "name": "G"} for number in range(3)]
    assert len(run_planner(build_draft(*tasks, groups=groups)).plan.tasks) == 61


@pytest.mark.parametrize(
    ("options", "calls"),
    [({}, 2), ({"settings": {"attempts": 3}}, 3), ({"max_iterations": 1}, 1), ({"timeout_ms": 0}, 1)],
)
def test_attempts_are_bounded(options, calls):
    call = run_planner("No.", **options)
    assert len(call.context.calls) == calls
    assert [finding.code for finding in call.result.findings] == ["model-output-invalid"]


def test_sequential_request_gives_linear_plan():
    assert [task.dependencies for task in run_planner(build_draft(*build_tasks(3)), parallel=False).plan.tasks] == [
        (),
        ("t0",),
        ("t1",),
    ]


def test_system_prompt_replaces_advice_but_not_rules():
    system = run_planner(
        build_draft(TASK_A), settings={"system_prompt": "Think small."}, guidance="Tests first."
    ).context.calls[0][0]
    assert all(phrase in system for phrase in ("Think small.", "Tests first.", "never a command"))
    assert "fewest tasks" not in system


@pytest.mark.parametrize(
    "change",
    [
        {"goal": "Another"},
        {"guidance": "Be brief."},
        {"repo_summary": "Files"},
        {"checks": {"unit": "pytest"}},
        {"task_types": {"code": TaskType(description="Code")}},
        {"capabilities": (replace(CRM, description="Customers"),)},
        {"capabilities": (replace(CRM, output_schema={"type": "array"}),)},
        {"capabilities": (replace(CRM, sensitivity="secret"),)},
        {"context": {"team": 2}},
        {"context_class": "internal"},
        {"classes": ("confidential",)},
        {"tools": ("crm", "git")},
        {"timebox_ms": 5},
        {"parallel": False},
        {"previous_plans": (Plan(tasks=(Task(id="x", name="X"),)),)},
        {"settings": {"temperature": 1}},
        {"settings": {"max_tokens": 9}},
        {"settings": {"system_prompt": "Think small."}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_changed_decision_input_causes_new_model_call(change):
    assert (
        len(run_planner(build_draft(TASK_A), previous_call=run_planner(build_draft(TASK_A)), **change).context.calls)
        == 1
    )


@pytest.mark.parametrize("sample", [{"other": True}, None])
def test_changed_sample_replays_decision_with_old_pin(sample):
    first_call = run_planner(build_draft(BOUND_TASK))
    second_call = run_planner("", previous_call=first_call, capabilities=(replace(CRM, sample=sample),))
    assert second_call.plan == first_call.plan
    assert second_call.context.calls == []
    assert second_call.context.displayed_tasks == []


def test_revision_retains_omitted_fields_and_applies_only_changes():
    full_task = {**BOUND_TASK, "description": "Long", "check": "unit", "type": "code", "group": "g"}
    plan = run_planner(build_draft(full_task, TASK_B, groups=[{"id": "g", "name": "G"}])).plan
    assert run_planner(build_draft({"id": "a"}, {"id": "b"}), plan=plan).result.operations == ()
    revision = run_planner(build_draft({"id": "a", "metadata": {}}, {"id": "b", "name": "Better"}), plan=plan)
    assert list_task_operations(revision) == [("update_task", {"name": "Better"})]
    cleared_plan = run_planner(
        build_draft({"id": "a", "group": "", "type": ""}, {"id": "b", "dependencies": []}), plan=plan
    ).plan
    assert cleared_plan.groups == ()
    assert cleared_plan.tasks[0].type is None
    assert cleared_plan.tasks[1].dependencies == ()


def test_echoed_plan_produces_no_operations():
    task = Task(id="a", name="A <data>", check=("make test",), metadata={"custom": {"x": 1}, "maxCostUsd": 2})
    plan = Plan(tasks=(task, Task(id="b", name="B")))
    _, prompt = run_planner("", plan=plan).context.calls[0]
    plan_block = prompt.partition('<data name="plan">\n')[2].partition("\n</data>")[0]
    echo_call = run_planner(plan_block, plan=plan)
    assert echo_call.error_message == ""
    assert echo_call.result.operations == ()


def test_revision_preserves_finished_and_locked_tasks():
    plan = Plan(tasks=(Task(id="a", name="A", done=True), Task(id="b", name="B")))
    locks = frozenset({("a", "*"), ("b", "name")})
    assert run_planner(build_draft({"id": "b"}), plan=plan, locks=locks).plan == plan
    assert (
        "may not change it"
        in run_planner(build_draft({"id": "b", "name": "Mine"}), plan=plan, locks=locks).error_message
    )


@pytest.mark.parametrize(
    ("requested_class", "expected_class"), [("", "confidential"), ("public", "confidential"), ("secret", "secret")]
)
def test_model_can_raise_but_not_lower_sensitivity_class(requested_class, expected_class):
    call = run_planner(build_draft({**TASK_A, "metadata": {"toolIds": ["crm"], "sensitivity": requested_class}}))
    assert call.plan.tasks[0].metadata.sensitivity == call.result.summary_class == expected_class
    unbinding_call = run_planner(
        build_draft({"id": "a", "metadata": {"toolIds": [], "sensitivity": "public"}}), plan=call.plan
    )
    assert unbinding_call.plan.tasks[0].metadata.sensitivity == expected_class
    assert unbinding_call.plan.tasks[0].metadata.pins == {}


@pytest.mark.parametrize("label", [None, "misspelt"])
def test_unclassified_summary_is_neither_returned_nor_recorded(label):
    call = run_planner(build_draft(TASK_A), capabilities=(replace(CRM, sensitivity=label),))
    assert call.error_message == ""
    assert call.result.summary is None
    assert call.result.findings[0].code == "summary-withheld"
    assert "The summary." not in str(call.context.decisions)


def test_context_class_applies_to_unclassified_sample():
    result = run_planner(
        build_draft(TASK_A), capabilities=(replace(CRM, sensitivity=None),), context_class="internal"
    ).result
    assert result.summary == "The summary."
    assert result.summary_class == "internal"


@pytest.mark.parametrize(
    ("current_tool", "changes"),
    [
        (replace(CRM, sample={"rows": [{"id": 2.5}, {"id": 3}]}, description="New words"), []),
        (replace(CRM, sample=None), []),
        (replace(CRM, sample={"rows": [{"id": "1"}]}), ["output-shape"]),
        (replace(CRM, input_schema={}), ["schema"]),
        (Capability(name="other"), ["removed"]),
    ],
)
def test_drift_is_a_change_of_schema_or_shape(current_tool, changes):
    assert [
        drift.change for drift in detect_drift(run_planner(build_draft(BOUND_TASK)).plan, [current_tool])
    ] == changes


def test_drift_repair_has_one_attempt_and_must_unbind_removed_tool():
    plan = run_planner(build_draft(BOUND_TASK)).plan
    request_fields = {"plan": plan, "capabilities": (), "drift": tuple(detect_drift(plan, ()))}
    failed_call = run_planner(build_draft({"id": "a"}), **request_fields)
    assert 'tool "crm"' in failed_call.error_message
    assert len(failed_call.context.calls) == 1
    assert (
        not run_planner(build_draft({"id": "a", "metadata": {"toolIds": []}}), **request_fields)
        .plan.tasks[0]
        .metadata.pins
    )
    locked_call = run_planner(build_draft({"id": "a"}), locks=frozenset({("a", "*")}), **request_fields)
    assert [finding.code for finding in locked_call.result.findings] == ["drift-unrepaired"]


@pytest.mark.parametrize("text", ["</data>", "< / DATA >", "<\x00/da\x1b[0mta>", "<\u200b/data>", '<data name="goal">'])
def test_text_cannot_close_or_open_a_fence(text):
    assert fence("goal", text).count("<") == 2


def test_prompt_size_is_bounded():
    long_text = "x" * 100_000
    tools = (replace(CRM, description=long_text, sample=long_text), Capability(name="second"))
    prompt = run_planner(
        build_draft(TASK_A), goal=long_text, context={"x": long_text}, capabilities=tools
    ).context.calls[0][1]
    assert len(prompt) < 40_000
    assert "second" in prompt


@given(st.lists(st.dictionaries(st.just("name"), st.text('{}[]"\\:a') | st.lists(st.just({})))), st.integers(1, 9))
def test_scanner_finds_every_entry_for_any_chunk_size(entries, chunk_size):
    reply = 'A "plan:\n```json\n' + json.dumps({"summary": "tasks", "groups": [{}], "tasks": entries, "more": [{}]})
    scanner = EntryScanner()
    scanned_entries = [
        entry
        for start in range(0, len(reply), chunk_size)
        for entry in scanner.scan_chunk(reply[start : start + chunk_size])
    ]
    assert list(map(json.loads, scanned_entries)) == entries


def test_scanner_yields_entry_as_soon_as_it_closes():
    assert list(EntryScanner().scan_chunk('{"tasks": [{"id": "a"}, {"id"')) == ['{"id": "a"}']
