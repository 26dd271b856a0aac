"""Create and revise the repository's plan."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from orchestrator.config.settings import Settings, load_config
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.progress import load_task_progress
from orchestrator.planning.plan.store import PlanStore
from orchestrator.planning.plan.validate import filter_errors
from orchestrator.planning.planners.context import RecordingContext
from orchestrator.planning.planners.inputs import add_project_inputs
from orchestrator.planning.planners.protocol import Decision, Planner, PlanRequest, Scope
from orchestrator.planning.planners.registry import create_planner
from orchestrator.planning.planners.requests import PlannerClient, Proposal
from orchestrator.planning.planners.standalone import open_standalone_context
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.process.cancellation import Cancellation


def plan(request: PlanRequest | str, planner: Planner | str = "classical", repo: str | os.PathLike[str] = ".") -> Plan:
    """Create and commit a plan for `request`, which may be a goal, as `orchestrator plan new` does."""
    if isinstance(request, str):
        request = PlanRequest(goal=request)
    return _call_planner(request, planner, repo, PlannerClient.request_plan)


def replan(
    request: PlanRequest | str, planner: Planner | str = "classical", repo: str | os.PathLike[str] = "."
) -> Plan:
    """Revise and commit the plan for `request`, which may be feedback text.

    Unlike `orchestrator plan revise`, this uses `planner` and not the planner that created the plan.
    """
    if isinstance(request, str):
        request = PlanRequest(feedback=request)
    return _call_planner(request, planner, repo, _request_revision)


def plan_decision_id(request: PlanRequest | str, repo: str | os.PathLike[str] = ".") -> str:
    """Return the id under which `plan(request, "model")` records its decision, without calling a model."""
    if isinstance(request, str):
        request = PlanRequest(goal=request)
    with Repo.discover(Path(repo).resolve()) as repository:
        config = load_config(repository.root)
        with open_standalone_context(
            repository, config, Settings(), lambda _: None, Cancellation(), request.goal
        ) as context:
            planner = create_planner("model", repository.root, config)
            client = PlannerClient(repository, planner, _DryRunContext(**vars(context)))
            try:
                client.request_plan(add_project_inputs(request, repository, config))
            except _DecisionReachedError as error:
                return str(error)
    raise OrchestratorError("this request would not reach the model.", "call `orchestrator.plan` to see the reason.")


class _DecisionReachedError(Exception):
    """Aborts a dry run. The message is the decision id."""


class _DryRunContext(RecordingContext):
    """A context that aborts at the planner's decision. It still makes the preceding choice of a variant."""

    def decide(self, kind: str, inputs: Any, decider: Callable[[Scope], Any]) -> Decision:
        if kind == "variant":
            return super().decide(kind, inputs, decider)
        raise _DecisionReachedError(self.compute_decision_id(kind, inputs))


def _request_revision(client: PlannerClient, request: PlanRequest) -> Proposal:
    current_plan = PlanStore(client.repo).read_history().plan
    return client.request_revision(request, load_task_progress(client.repo, current_plan))


def _call_planner(
    request: PlanRequest,
    planner: Planner | str,
    directory: str | os.PathLike[str],
    send_request: Callable[[PlannerClient, PlanRequest], Proposal],
) -> Plan:
    with Repo.discover(Path(directory).resolve()) as repo:
        config = load_config(repo.root)
        if isinstance(planner, str):
            planner = create_planner(planner, repo.root, config)
        goal = PlanStore(repo).read_history().plan.goal if send_request is _request_revision else request.goal
        with open_standalone_context(repo, config, Settings(), lambda _: None, Cancellation(), goal) as context:
            proposal = send_request(PlannerClient(repo, planner, context), add_project_inputs(request, repo, config))
    if proposal.plan is None:
        problems = "; ".join(f"{finding.message} ({finding.code})" for finding in filter_errors(proposal.findings))
        raise OrchestratorError(f"{problems}.", "the plan is unchanged: change the request, and try again.")
    return proposal.plan
