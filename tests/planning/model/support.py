"""Sample requests and drafts, and a helper that runs the model planner with scripted replies."""

import json
from dataclasses import replace
from pathlib import Path

from orchestrator import Capability, Plan, PlanRequest, TaskType
from orchestrator.config.planning import PlannerSettings
from orchestrator.planning.planners.conformance.fake_context import FakeContext
from orchestrator.planning.planners.conformance.planner_call import call_planner
from orchestrator.planning.planners.model.planner import ModelPlanner

TASK_A = {"id": "a", "name": "A"}
TASK_B = {"id": "b", "name": "B", "dependencies": ["a"]}
CRM = Capability(name="crm", input_schema={"type": "object"}, sample={"rows": [{"id": 1}]}, sensitivity="confidential")
REQUEST = PlanRequest(
    goal="Limit the rate",
    plan=Plan(id="limit", goal="Limit the rate"),
    checks={"unit": "pytest -q"},
    task_types={"code": TaskType(properties=("files",))},
    capabilities=(CRM,),
)


def build_draft(*tasks, **fields):
    return json.dumps({"tasks": tasks, "summary": "The summary.", **fields})


def create_model_planner(**settings):
    return ModelPlanner(Path(__file__).parent, PlannerSettings(**settings))


def run_planner(*replies, settings=None, previous_call=None, **request_fields):
    """Call the model planner with a model that returns `replies` in order and then repeats the last one.

    The call is a revision if `request_fields` includes `plan`. It can replay the decisions of `previous_call`.
    """
    remaining_replies = list(replies)

    def get_next_reply(system, prompt):
        return remaining_replies.pop(0) if len(remaining_replies) > 1 else remaining_replies[0]

    context = FakeContext(get_next_reply, is_streaming=True)
    if previous_call:
        context.decisions = dict(previous_call.context.decisions)
    planner = create_model_planner(**(settings or {}))
    method = planner.revise if "plan" in request_fields else planner.compose
    return call_planner(method, replace(REQUEST, **request_fields), context)
