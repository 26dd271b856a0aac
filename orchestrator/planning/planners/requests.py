"""The client that requests a plan or a revision from a planner, validates the result, and commits it."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace

from orchestrator.config.settings import load_config
from orchestrator.planning.plan.history import Author, History
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.operations import ALL_FIELDS, SetPlan
from orchestrator.planning.plan.progress import TaskProgress, get_escalated_loops
from orchestrator.planning.plan.store import PlanStore, append_entry
from orchestrator.planning.plan.validate import PlanFinding, filter_errors
from orchestrator.planning.planners.proposals import describe_dropped_checks, evaluate_result, lock_tasks_outside_scope
from orchestrator.planning.planners.protocol import PlanContext, Planner, PlanReport, PlanRequest, PlanResult
from orchestrator.planning.planners.scores import compute_scores
from orchestrator.planning.planners.variants import choose_variant, hash_unit
from orchestrator.ratchet import approvals
from orchestrator.state.layout import PLAN_FILE
from orchestrator.state.model import LoopState
from orchestrator.store.escalation import build_escalation
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import make_slug
from orchestrator.system.units import format_timestamp


@dataclass(frozen=True)
class Proposal:
    """A planner's `result` after validation. `plan` is None if `findings` contains an error."""

    plan: Plan | None
    findings: list[PlanFinding]
    result: PlanResult


@dataclass(frozen=True)
class PlannerClient:
    """A client that calls `planner` and commits each valid result to `repo`."""

    repo: Repo
    planner: Planner
    ctx: PlanContext

    def request_plan(self, request: PlanRequest) -> Proposal:
        """Compose and commit a new plan. The previous plan, including any manual edit, remains in git history."""
        store = PlanStore(self.repo)
        empty_plan = Plan(id=make_slug(request.goal, 32), goal=request.goal)
        request = replace(request, plan=empty_plan)
        result = self._call_with_guidance(self.planner.compose, request)
        plan, findings = evaluate_result(request, result)
        if filter_errors(findings):
            return Proposal(None, findings, result)
        current_plan = store.commit_manual_edits().plan if store.exists else None
        if current_plan is not None and _set_creation_time(plan, current_plan.metadata.createdAt) == current_plan:
            return Proposal(current_plan, findings, result)
        metadata = _set_creation_time(plan, format_timestamp()).metadata.model_dump(mode="json", exclude_defaults=True)
        operations = [
            SetPlan(changes={"id": empty_plan.id, "goal": empty_plan.goal}),
            *result.operations,
            SetPlan(changes={"metadata": metadata}),
        ]
        history = append_entry(History(), operations, _build_author(result), request.goal)
        store.save_history(history)
        return Proposal(history.plan, findings, result)

    def request_revision(self, request: PlanRequest, progress: Mapping[str, TaskProgress]) -> Proposal:
        """Revise and commit the stored plan. `progress` identifies the finished and escalated tasks.

        A revision that drops a check requires the user's approval, and consumes it.
        """
        store = PlanStore(self.repo)
        history = store.commit_manual_edits()
        request = _build_revision_request(request, history, progress)
        result = self._call_with_guidance(self.planner.revise, request)
        plan, findings = evaluate_result(request, result)
        if plan.id != history.plan.id:
            findings.append(PlanFinding("id-changed", "a revision may not change the plan's id"))
        dropped_checks = [] if filter_errors(findings) else describe_dropped_checks(request.plan, plan)
        approval = (
            approvals.get_pending_approvals(self.repo, self.repo.get_head()).get(PLAN_FILE) if dropped_checks else None
        )
        if dropped_checks and approval is None:
            hint = f"The user can allow this once: {approvals.format_approve_command(PLAN_FILE)}"
            findings.append(PlanFinding("check-weakened", f"{'; '.join(dropped_checks)}. {hint}"))
        if filter_errors(findings):
            return Proposal(None, findings, result)
        if result.operations:
            history = append_entry(history, result.operations, _build_author(result), request.feedback or "plan again")
            store.save_history(
                history, extra_paths=approvals.consume_approvals(self.repo, [approval] if approval else [])
            )
        return Proposal(history.plan, findings, result)

    def _call_with_guidance(
        self, method: Callable[[PlanRequest, PlanContext], PlanResult], request: PlanRequest
    ) -> PlanResult:
        """Call `method` with the guidance of the chosen variant, if the planner uses a model and there are variants.

        The choice is recorded as one decision for each goal and unit, so a revision uses the same variant.
        """
        settings = load_config(self.repo.root).planner
        reach = getattr(self.planner, "reach", None) or ()
        if not settings.variants or "model" not in reach:
            return method(request, self.ctx)
        unit = request.goal if request.unit is None else hash_unit(request.unit, settings)
        inputs = request.goal if request.unit is None else [request.goal, unit]
        decision = self.ctx.decide(
            "variant", inputs, lambda _: asdict(choose_variant(settings, unit, compute_scores(self.repo)))
        )
        variant = decision.value["variant"]
        if variant not in settings.variants:
            message = (
                f'the variant "{variant}" was chosen for this goal but is no longer in `planner.variants`; '
                "restore it, or use `--fresh`"
            )
            return PlanResult(findings=(PlanFinding("variant-unknown", message),), report=PlanReport(planner="none"))
        result = method(replace(request, guidance=settings.variants[variant].guidance), self.ctx)
        return replace(result, report=replace(result.report, variant=decision.id))


def _build_revision_request(
    request: PlanRequest, history: History, progress: Mapping[str, TaskProgress]
) -> PlanRequest:
    """Return `request` with the plan and locks of `history`, and the finished and failed tasks of `progress`."""
    finished_ids = {task_id for task_id, task in progress.items() if task.status == "done"}
    escalated_states = get_escalated_loops(progress)
    tasks = tuple(task.model_copy(update={"done": task.id in finished_ids}) for task in history.plan.tasks)
    escalation_summaries = [_summarize_escalation(task_id, state) for task_id, state in escalated_states.items()]
    request = replace(
        request,
        goal=history.plan.goal,
        plan=history.plan.model_copy(update={"tasks": tasks}),
        locks=history.locks | {(task_id, ALL_FIELDS) for task_id in finished_ids},
        failed=tuple(escalated_states),
        performance="\n".join(filter(None, [request.performance, *escalation_summaries])),
    )
    return lock_tasks_outside_scope(request)


def _summarize_escalation(task_id: str, state: LoopState) -> str:
    # This text appears in the prompt, so changing it changes decision ids.
    stop = build_escalation(state)
    return f"{task_id} stopped ({stop.rule}). Outstanding: {stop.finding}. Tried: {' '.join(stop.attempts[-3:])}"


def _set_creation_time(plan: Plan, created_at: str | None) -> Plan:
    return plan.model_copy(update={"metadata": plan.metadata.model_copy(update={"createdAt": created_at})})


def _build_author(result: PlanResult) -> Author:
    report = result.report
    return Author(
        kind="planner", name=report.planner, model=report.model, decision=report.decision, variant=report.variant
    )
