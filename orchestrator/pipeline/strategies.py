"""The pipeline's two base loop strategies: writing documents, and reviewing work."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestrator.agents.protocol import Reply
from orchestrator.agents.structured import InvalidReplyError
from orchestrator.checks.findings import Finding, Observation
from orchestrator.loop.protocols import StepContext
from orchestrator.pipeline.verdicts import INVALID_REPLY_KEY, build_invalid_reply_finding, build_rubric_finding
from orchestrator.runtime.agent_client import AgentClient
from orchestrator.runtime.check_strategy import CheckStrategy
from orchestrator.runtime.session import LoopSession
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.view import build_definition_view
from orchestrator.store.events import CheckStarted
from orchestrator.system.errors import SuspendedError
from orchestrator.system.files import read_text

T = TypeVar("T")
NOT_REVIEWED = Finding("it has not been reviewed yet")  # State files store this summary.


@dataclass(frozen=True)
class DocumentStrategy:
    """Have the coding agent write documents, until `validate` returns no findings and the loop's checks pass."""

    session: LoopSession
    template: str
    validate: Callable[[Path], Iterable[Finding]]  # The argument is the root of the worktree.
    template_variables: Mapping[str, object] = field(default_factory=dict)

    def act(self, step: StepContext) -> Reply:
        return _call_coding_agent(self.session, step, self.template, self.template_variables)

    def observe(self, step: StepContext) -> Observation:
        observation = CheckStrategy(self.session).observe(step)
        return replace(observation, findings=(*self.validate(self.session.repo.root), *observation.findings))


@dataclass(frozen=True)
class ReviewerCall:
    observation: Observation  # This holds the call's usage, and a finding if the reply is missing or invalid.
    model: str


@dataclass(frozen=True)
class ReviewStrategy:
    """The base class for strategies whose observation is a paid reviewer call.

    The reviewer is called only inside an iteration, because an iteration is charged before it starts. The first
    iteration only reviews. In each later one, the coding agent addresses the findings and the review runs again.
    """

    session: LoopSession

    def run_review(self, step: StepContext) -> Observation:
        raise NotImplementedError

    def act(self, step: StepContext) -> Reply:
        if all(finding == NOT_REVIEWED or finding.identity == INVALID_REPLY_KEY for finding in step.findings):
            return Reply("idle")
        return _call_coding_agent(self.session, step, "answer-review.md.j2", {})

    def observe(self, step: StepContext) -> Observation:
        observation = CheckStrategy(self.session).observe(step)
        if observation.findings:
            return observation
        if step.state.has_open_call:
            return replace(self.run_review(step), tests=observation.tests, results=observation.results)
        summaries = step.state.observation.findings
        previous_findings = [build_rubric_finding(summary) for summary in summaries if summary != NOT_REVIEWED.summary]
        return replace(observation, findings=tuple(previous_findings) or (NOT_REVIEWED,))

    def call_reviewer(
        self,
        step: StepContext,
        template: str,
        schema: type[BaseModel],
        parse: Callable[[str], T],
        **template_variables: Any,
    ) -> tuple[T | None, ReviewerCall]:
        """Call the reviewer read-only, and return `parse` of its reply, or None if the reply is missing or invalid.

        The call has no conversation history. Its prompt contains files, and never the coding agent's output.
        """
        definition = step.state.definition
        session = self.session
        agent_name = definition.reviewer or definition.agent or ""
        model = None if definition.reviewer else definition.model
        parse_errors = (finding.summary for finding in step.findings if finding.identity == INVALID_REPLY_KEY)
        json_schema = schema.model_json_schema()
        prompt = session.templates.render(
            template, complaint=next(parse_errors, None), schema=json_schema, **template_variables
        )
        session.emit(CheckStarted("the reviewer"))
        client = AgentClient(session, step.state)
        request = client.build_request(prompt, model=model, role="reviewer")
        reply, usage = client.call_read_only(agent_name, replace(request, schema=json_schema, on_text=lambda _: None))
        session.supervisor.cancellation.raise_if_cancelled()

        observation = Observation(usage=ResourceUsage(usage.cost_usd, usage.tokens), is_billed=True)
        error_message = session.secrets.sanitize_text(reply.error or reply.outcome)
        if reply.outcome == "quota" and not definition.report_only:
            raise SuspendedError(f"the reviewer's quota did not reset: {error_message}", "try again later.")
        if reply.outcome == "unavailable":
            observation = replace(observation, halt=("agent-error", f"the reviewer cannot run: {error_message}"))
        reviewer_model = reply.model or agent_name
        try:
            if reply.outcome != "ok":
                raise InvalidReplyError(f"the call failed ({error_message})")
            return parse(reply.text), ReviewerCall(observation, reviewer_model)
        except InvalidReplyError as error:
            observation = replace(observation, findings=(build_invalid_reply_finding(error),))
            return None, ReviewerCall(observation, reviewer_model)

    def read_cited_file(self, path: str) -> str | None:
        """Return the text at `path`, which a model supplied, or None if it is not a file inside the worktree."""
        repo = self.session.repo
        if "\0" in path or not repo.get_relative_path(repo.root / path):
            return None
        return read_text(repo.root / path)


def _call_coding_agent(
    session: LoopSession, step: StepContext, template: str, template_variables: Mapping[str, object]
) -> Reply:
    """Run a turn whose goal is the rendered `template`. The definition's goal, if set, is a rejection reason."""
    definition = step.state.definition
    goal = session.templates.render(template, loop=build_definition_view(definition), **template_variables)
    if definition.goal:
        goal += f"\nThe user rejected a previous version. Make the change that they requested:\n\n{definition.goal}"
    state = replace(step.state, definition=replace(definition, goal=goal))
    return CheckStrategy(session).act(replace(step, state=state))
