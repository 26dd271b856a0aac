"""The prompts of the model planner: the rules in the system prompt, and all other input fenced in the user message.

A decision id is a digest of the prompts. Changing a template, a block label or a key here invalidates every recorded
decision. Projects can override the templates, so the names of their variables are public.
"""

from dataclasses import asdict, dataclass
from typing import Any

from orchestrator.planning.plan.model import MAX_GROUP_DEPTH, Plan, Task
from orchestrator.planning.plan.operations import ALL_FIELDS
from orchestrator.planning.planners.drift import compute_pin, describe_drift, hash_schemas
from orchestrator.planning.planners.model.draft import (
    MAX_ENTRIES,
    MAX_MEMBERS,
    DraftMetadata,
    build_reply_schema,
)
from orchestrator.planning.planners.model.fencing import MAX_BLOCK_CHARS, fence, to_text, truncate_text
from orchestrator.planning.planners.protocol import Capability, PlanRequest
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.templates import Templates
from orchestrator.system.text import to_single_line

MAX_GUIDANCE_CHARS = 400
MAX_PLAN_CHARS = 64_000
MAX_TOOL_CHARS = 2000  # This limit prevents one tool from filling the block that all tools share.


@dataclass(frozen=True)
class PromptBuilder:
    """A renderer of the prompts and decision inputs for `request`."""

    request: PlanRequest
    templates: Templates
    system_prompt: str | None  # If set, it replaces the default advice in the system prompt, but not the rules.

    def render_system_prompt(self) -> str:
        """Return the system prompt, which contains no untrusted text."""
        return self.templates.render(
            "planner-system.j2",
            advice=self.system_prompt,
            guidance=to_single_line(self.request.guidance, MAX_GUIDANCE_CHARS),
            revising=bool(self.request.plan.tasks),
            parallel=self.request.parallel,
            has_tools=bool(self.request.capabilities or self.request.tools),
            most_entries=MAX_ENTRIES,
            most_members=MAX_MEMBERS,
            deepest_group=MAX_GROUP_DEPTH,
        )

    def render_user_message(self, last_reply: str = "", error: str = "") -> str:
        """Return the user message. In a retry, it includes `last_reply` and the `error` that rejected it."""
        samples = (
            f"{tool.name}: {truncate_text(to_text(tool.sample), MAX_TOOL_CHARS)}"
            for tool in self.request.capabilities
            if tool.sample is not None
        )
        retry_blocks = {"your-last-reply": last_reply, "complaint": error}
        return self._render_blocks({"tool-samples": "\n".join(samples), **self._collect_blocks(), **retry_blocks})

    def build_decision_inputs(self) -> dict[str, Any]:
        """Return every input that affects the prompts or the parsing of the reply, except the tool samples."""
        request = self.request
        drifted_tools = {drift.tool for drift in request.drift}
        tools = []
        for tool in request.capabilities:
            # A drift repair pins the new output shape, so the shape of a drifted tool is also an input.
            digest = compute_pin(tool) if tool.name in drifted_tools else hash_schemas(tool)
            tools.append([to_text(_describe_tool(tool)), digest])
        return {
            "system": self.render_system_prompt(),
            "prompts": [self._render_blocks(self._collect_blocks()), self._render_blocks({"complaint": "any"})],
            "uncut": to_text(self._collect_blocks()),
            "schema": build_reply_schema(request),
            "plan": request.plan.model_dump(mode="json", include={"tasks", "groups"}),
            "locks": sorted(request.locks),
            "context_class": request.context_class,
            "tools": tools,
        }

    def _render_blocks(self, contents: dict[str, object]) -> str:
        blocks = {}
        for label, content in contents.items():
            if content:
                limit = MAX_PLAN_CHARS if label == "plan" else MAX_BLOCK_CHARS
                blocks[label] = fence(label, content, limit)
        return self.templates.render("planner-request.j2", blocks=blocks)

    def _collect_blocks(self) -> dict[str, object]:
        """Return the content of each block of the user message, by label."""
        request = self.request
        undescribed_tools = sorted(set(request.tools or ()) - {tool.name for tool in request.capabilities})
        tools = [_describe_tool(tool) for tool in request.capabilities]
        tools += [{"name": name} for name in undescribed_tools]
        return {
            "repository": request.repo_summary,
            "checks": dict(request.checks),
            "task-types": {name: asdict(task_type) for name, task_type in request.task_types.items()},
            "tools": "\n".join(truncate_text(to_text(tool), MAX_TOOL_CHARS) for tool in tools),
            "sensitivity-classes": request.classes if tools else (),
            "earlier-plans": [_list_task_names(plan) for plan in request.previous_plans],
            "context": dict(request.context),
            "timebox-ms": request.timebox_ms,
            "goal": request.goal,
            "plan": _serialize_editable_plan(request.plan),
            "finished": [task.id for task in request.plan.tasks if task.done],
            "locked": [_format_lock(item_id, field) for item_id, field in sorted(request.locks)],
            "failed": request.failed,
            "performance": request.performance,
            "drift": "\n".join(map(describe_drift, request.drift)),
            "adaptations": request.adaptations,
            "feedback": request.feedback,
        }


def _describe_tool(tool: Capability) -> dict[str, Any]:
    fields = ("name", "description", "effect", "sensitivity", "input_schema", "output_schema")
    values = {field: getattr(tool, field) for field in fields}
    return {field: value for field, value in values.items() if value}


def _format_lock(item_id: str, field: str) -> str:
    return item_id if field == ALL_FIELDS else f"{item_id}.{field}"


def _list_task_names(plan: Plan) -> list[str]:
    return [f"{task.name} (finished)" if task.done else task.name for task in plan.tasks]


def _serialize_editable_plan(plan: Plan) -> str:
    """Return `plan` as JSON in at most MAX_PLAN_CHARS, omitting descriptions and metadata if necessary.

    The text is never truncated: a task that is absent from the reply is removed, whereas an absent field is retained.
    """
    if not plan.tasks:
        return ""
    groups = [group.model_dump(exclude_defaults=True) for group in plan.groups]
    for excluded_fields in ({"done"}, {"done", "description", "metadata"}):
        tasks = [_dump_task(task, excluded_fields) for task in plan.tasks]
        text = to_text({"tasks": tasks, "groups": groups})
        if len(text) <= MAX_PLAN_CHARS:
            return text
    raise OrchestratorError("the plan is too large to show to a model.", "change it with `orchestrator plan edit`.")


def _dump_task(task: Task, excluded_fields: set[str]) -> dict[str, Any]:
    fields: dict[str, Any] = dict.fromkeys(Task.model_fields, True) | {"metadata": set(DraftMetadata.model_fields)}
    return task.model_dump(mode="json", include=fields, exclude=excluded_fields, exclude_defaults=True)
