"""The context in which a planner runs. It commits each decision and charges each model call to a budget."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.agents.protocol import Reply
from orchestrator.config.settings import Config, Settings, format_commit_message
from orchestrator.planning.plan.model import Task
from orchestrator.planning.planners.decisions import DecisionKey, read_decision, serialize_decision
from orchestrator.planning.planners.protocol import Answer, Decision, Scope
from orchestrator.runtime.agent_client import AgentClient
from orchestrator.runtime.definition import resolve_agents
from orchestrator.runtime.pool import SharedBudget
from orchestrator.runtime.session import LoopSession
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.cost_estimation import list_unreported_keys
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.layout import get_decision_path
from orchestrator.state.model import LoopState
from orchestrator.store.redaction import redact_paths_in_data
from orchestrator.system.errors import EscalatedError, OrchestratorError, SuspendedError
from orchestrator.system.text import make_slug


def build_planner_definition(definition: LoopDefinition, config: Config, cli_settings: Settings) -> LoopDefinition:
    """Return `definition` with the planner's agent. `cli_settings` takes precedence over `config`.

    If `planner.agent` is used, it does not inherit the coding agent's model or arguments.
    """
    if config.planner.agent and not cli_settings.agent:
        agent_args = cli_settings.agent_arg or ()
        definition = replace(definition, agent=config.planner.agent, model=cli_settings.model, agent_arg=agent_args)
    return resolve_agents(definition, config)


@dataclass
class RecordingContext:
    """An implementation of both `PlanContext` and `Scope` that stores decisions in the repository."""

    session: LoopSession
    definition: LoopDefinition
    budget: SharedBudget
    record_usage: Callable[[ResourceUsage], None]  # Charges one model call to `budget`.
    key: DecisionKey = DecisionKey()
    fresh: bool = False  # The `--fresh` flag: run the decider even if a decision is recorded.
    on_task: Callable[[Task | None], None] = lambda _: None
    spend: ResourceUsage = ResourceUsage()
    _unmetered_reason: str | None = None

    def decide(self, kind: str, inputs: Any, decider: Callable[[Scope], Any]) -> Decision:
        """Return the recorded decision for `kind` and `inputs`, or call `decider` and commit its redacted value."""
        repo = self.session.repo
        decision_id = self.compute_decision_id(kind, inputs)
        path = get_decision_path(decision_id)
        if not self.fresh and (record := read_decision(repo, path)):
            return Decision(id=decision_id, value=record["value"], replayed=True)
        value = json.loads(self.session.secrets.mask_text(json.dumps(decider(self))))
        value = redact_paths_in_data(value, repo)
        self.check_cancelled()
        repo.write_file(path, serialize_decision(decision_id, value, self.key)[path])
        repo.commit_paths(format_commit_message(repo.root, f"plan: decide {decision_id}"), [path], new_paths=[path])
        return Decision(id=decision_id, value=value, replayed=False)

    def compute_decision_id(self, kind: str, inputs: Any) -> str:
        """Return the id under which the decision for `kind`, `inputs` and the current model is recorded."""
        return f"{make_slug(kind)}-{self.key.compute_digest([kind, inputs, self._get_model_identity()])}"

    def check_cancelled(self) -> None:
        """Raise if the session has been cancelled."""
        self.session.supervisor.cancellation.raise_if_cancelled()

    def show_task(self, task: Task | None) -> None:
        """Pass `task` to `on_task`, with secrets redacted from its id and name."""
        if task is not None:
            redact = self.session.secrets.sanitize_text
            task = task.model_copy(update={"id": redact(task.id), "name": redact(task.name)})
        self.on_task(task)

    def ask(
        self,
        system: str,
        prompt: str,
        *,
        schema: Mapping[str, Any] | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        timeout_ms: int | None = None,
        on_text: Callable[[str], None] | None = None,
    ) -> Answer:
        """Call the planner's agent in read-only mode and charge the call. See `Scope.ask`."""
        definition = self.definition
        if definition.agent is None:
            raise OrchestratorError("the planner requires a model, and none is set.", "name one with `--agent`.")
        if rejection_reason := self.budget.exhaustion_reason or self._unmetered_reason:
            raise EscalatedError(
                f"the planner's call was not made: {rejection_reason}.", "raise the budget, or give the model a price."
            )
        calls = AgentClient(self.session, LoopState(definition))
        request = calls.build_request(prompt, model=definition.model, role="planner")
        request = replace(
            request,
            system=system,
            schema=schema,
            temperature=temperature,
            max_output_tokens=max_tokens,
            timeout=min(request.timeout, timeout_ms / 1000) if timeout_ms else request.timeout,
            budget_usd=self.budget.remaining_cost_usd,
            args=tuple(map(self.session.secrets.unmask_text, definition.agent_arg)),
            on_text=on_text,
        )
        reply, usage = calls.call_read_only(definition.agent, request)
        self.spend += usage
        self.record_usage(usage)
        self.check_cancelled()
        self._unmetered_reason = self.budget.limits.describe_unmetered_limit(list_unreported_keys(reply.outcome, usage))
        error = self._get_retryable_error(reply)
        return Answer(text=reply.text, error=error, model=reply.model, cost_usd=usage.cost_usd, tokens=usage.tokens)

    def _get_retryable_error(self, reply: Reply) -> str:
        """Return the error in `reply`, or "" if there is none. Raise if a retry cannot succeed."""
        error = self.session.secrets.sanitize_text(reply.error)
        if reply.outcome == "quota":
            raise SuspendedError(f"the planner's quota did not reset: {error}", "run the same command again later.")
        if reply.outcome == "unavailable":
            raise OrchestratorError(f"the planner's model cannot be reached: {error}.", "fix that, and try again.")
        if reply.blocked:
            return f"the agent is blocked: {self.session.secrets.sanitize_text(reply.blocked)}"
        if reply.outcome == "ok":
            return ""
        return error or "the model call timed out"

    def _get_model_identity(self) -> list[object]:
        """Return the agent settings that are part of a decision id, so that each model has separate decisions."""
        definition = self.definition
        profile = definition.agents.get(definition.agent or "")
        if profile is None:
            return [definition.agent, definition.model, definition.agent_arg]
        return [profile.use, profile.base_url, profile.args, definition.model or profile.model, definition.agent_arg]
