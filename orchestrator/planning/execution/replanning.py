"""Implement `plan run --replan N`: ask the planner to revise the plan after a task escalates."""

from dataclasses import dataclass

from orchestrator.config.settings import Config, Settings
from orchestrator.planning.plan.progress import TaskProgress
from orchestrator.planning.plan.store import PlanStore
from orchestrator.planning.planners.context import RecordingContext, build_planner_definition
from orchestrator.planning.planners.decisions import DecisionKey
from orchestrator.planning.planners.inputs import add_project_inputs
from orchestrator.planning.planners.protocol import PlanRequest
from orchestrator.planning.planners.registry import choose_revision_planner, create_planner
from orchestrator.planning.planners.requests import PlannerClient
from orchestrator.runtime.parent_loop import ParentLoop
from orchestrator.runtime.session import LoopSession
from orchestrator.state.budget import ResourceUsage
from orchestrator.store.events import Notice
from orchestrator.system.errors import EscalatedError

_FEEDBACK = "Change the tasks that escalated so that the goal can be reached."
# The parent loop's records store these keys.
_REPLAN_COUNT_KEY = "replans"
_MAX_REPLANS_KEY = "replans allowed"


@dataclass(frozen=True)
class Replanner:
    """The `ReplanFunction` that calls the plan's planner."""

    config: Config
    max_replans: int | None  # The total for the run. None keeps the limit that the run last stored.

    def __call__(self, session: LoopSession, parent_loop: ParentLoop, progress: dict[str, TaskProgress]) -> bool:
        """Request one revision, and return whether the plan changed. Like an iteration, it is charged in advance."""
        repo = session.repo
        annotations = parent_loop.state.annotations
        max_replans = int(annotations.get(_MAX_REPLANS_KEY, 0)) if self.max_replans is None else self.max_replans
        replan_number = int(annotations.get(_REPLAN_COUNT_KEY, 0)) + 1
        if replan_number > max_replans:
            return False
        plan = PlanStore(repo).read_history().plan
        planner = create_planner(choose_revision_planner(plan, self.config), repo.root, self.config)
        client = PlannerClient(repo, planner, self._create_context(session, parent_loop))
        parent_loop.reopen()
        annotations = {_REPLAN_COUNT_KEY: str(replan_number), _MAX_REPLANS_KEY: str(max_replans)}
        parent_loop.commit_note(f"replan {replan_number} of {max_replans}", annotations)
        session.emit(Notice(f"Replanning the escalated tasks ({replan_number} of {max_replans})."))

        request = add_project_inputs(PlanRequest(feedback=_FEEDBACK), repo, self.config)
        try:
            proposal = client.request_revision(request, progress)
        except EscalatedError as error:
            session.emit(Notice(error.message))
            return False
        for finding in proposal.findings:
            session.emit(Notice(f"{finding.message} ({finding.code})"))
        return proposal.plan not in (None, plan)

    def _create_context(self, session: LoopSession, parent_loop: ParentLoop) -> RecordingContext:
        def record_usage(usage: ResourceUsage) -> None:
            parent_loop.commit_note("asked the planner", usage=usage)

        key = DecisionKey.from_environment(self.config.planner.key_env)
        definition = build_planner_definition(parent_loop.definition, self.config, Settings())
        session = session.configure_environment(definition, self.config)
        return RecordingContext(session, definition, parent_loop.budget, record_usage, key)
