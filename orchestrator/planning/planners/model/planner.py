"""The model planner's entry point. One request, including all of its attempts, is recorded as one decision."""

import time
from pathlib import Path

from orchestrator.agents.structured import InvalidReplyError
from orchestrator.config.planning import PlannerSettings
from orchestrator.planning.plan.validate import PlanFinding
from orchestrator.planning.planners.model.binding import (
    compute_summary_class,
    get_summary_omission_reason,
)
from orchestrator.planning.planners.model.draft import build_reply_schema
from orchestrator.planning.planners.model.fencing import truncate_text
from orchestrator.planning.planners.model.outcome import (
    AttemptRecord,
    DraftOutcome,
    build_result,
)
from orchestrator.planning.planners.model.parsing import ParsedReply, parse_draft
from orchestrator.planning.planners.model.prompts import PromptBuilder
from orchestrator.planning.planners.model.streaming import TaskPreview
from orchestrator.planning.planners.protocol import Answer, PlanContext, PlanRequest, PlanResult, Scope
from orchestrator.system.templates import Templates
from orchestrator.system.text import strip_control_characters, to_single_line

MAX_SUMMARY_CHARS = 600
MAX_ERROR_CHARS = 2000


class ModelPlanner:
    """A planner that requests a draft from a model, and retries with the error message if the draft is invalid."""

    reach = ("model", "*")

    def __init__(self, root: Path, settings: PlannerSettings) -> None:
        self._templates = Templates(root)
        self._settings = settings

    def compose(self, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        """Return the operations that build a plan for `request.goal`."""
        return self._decide_plan("compose", request, ctx)

    def revise(self, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        """Return the operations that revise `request.plan`."""
        return self._decide_plan("revise", request, ctx)

    def _decide_plan(self, kind: str, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        settings = self._settings
        prompts = PromptBuilder(request, self._templates, settings.system_prompt)
        max_attempts = 1 if request.drift else (request.max_iterations or settings.attempts)
        inputs = {
            **prompts.build_decision_inputs(),
            "options": [settings.temperature, settings.max_tokens, max_attempts],
        }
        decision = ctx.decide(
            kind,
            inputs,
            lambda scope: self._request_draft(prompts, max_attempts, scope, ctx).model_dump(mode="json"),
        )
        return build_result(decision, request)

    def _request_draft(self, prompts: PromptBuilder, max_attempts: int, scope: Scope, ctx: PlanContext) -> DraftOutcome:
        """Call the model until its draft is valid, or until `max_attempts` or the request's timeout is reached.

        An exception from `scope.ask`, such as an exhausted budget, propagates, so it is neither retried nor recorded.
        """
        request = prompts.request
        prompt = prompts.render_user_message()
        start_time = time.monotonic()
        remaining_ms = request.timeout_ms
        attempts: list[AttemptRecord] = []
        while len(attempts) < max_attempts:
            if attempts:
                if remaining_ms is not None and remaining_ms <= 0:
                    break
                ctx.show_task(None)
            answer = scope.ask(
                prompts.render_system_prompt(),
                prompt,
                schema=build_reply_schema(request, is_retry=bool(attempts)),
                temperature=self._settings.temperature,
                max_tokens=self._settings.max_tokens,
                timeout_ms=remaining_ms,
                on_text=TaskPreview(request, ctx).consume_chunk,
            )
            parsed = _parse_answer(answer, request)
            failure = parsed if isinstance(parsed, PlanFinding) else None
            attempt = AttemptRecord(model=answer.model, cost_usd=answer.cost_usd, tokens=answer.tokens, failure=failure)
            attempts.append(attempt)
            if isinstance(parsed, ParsedReply):
                return _build_successful_outcome(parsed, request, tuple(attempts))
            prompt = prompts.render_user_message(answer.text, parsed.message)
            if request.timeout_ms is not None:
                remaining_ms = request.timeout_ms - round((time.monotonic() - start_time) * 1000)
        return DraftOutcome(attempts=tuple(attempts))


def _parse_answer(answer: Answer, request: PlanRequest) -> ParsedReply | PlanFinding:
    if answer.error:
        return PlanFinding("model-error", to_single_line(answer.error, MAX_ERROR_CHARS))
    try:
        return parse_draft(answer.text, request)
    except InvalidReplyError as error:
        return PlanFinding("model-output-invalid", truncate_text(strip_control_characters(str(error)), MAX_ERROR_CHARS))


def _build_successful_outcome(
    reply: ParsedReply, request: PlanRequest, attempts: tuple[AttemptRecord, ...]
) -> DraftOutcome:
    # A summary that cannot be classified is also omitted from the decision record.
    if reason := get_summary_omission_reason(request, reply.plan):
        return DraftOutcome(attempts=attempts, operations=reply.operations, withheld=reason)
    return DraftOutcome(
        attempts=attempts,
        operations=reply.operations,
        summary=to_single_line(reply.summary, MAX_SUMMARY_CHARS) or None,
        summary_class=compute_summary_class(request, reply.plan),
    )
