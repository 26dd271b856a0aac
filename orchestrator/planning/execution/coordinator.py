"""Implement `plan run`: merge the tasks into an integration branch, then fast-forward the user's branch to it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile

from orchestrator.loop.protocols import StepContext
from orchestrator.planning.execution.delivery import fast_forward_user_branch, remove_delivered_worktrees
from orchestrator.planning.execution.integration import IntegrationBranch
from orchestrator.planning.execution.merging import merge_commits
from orchestrator.planning.execution.scheduler import Scheduler
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.progress import (
    TaskProgress,
    find_current_run,
    get_base_run_id,
    get_escalated_loops,
    get_task_proofs,
    list_loops_awaiting_review,
    load_task_loops,
    load_task_progress,
)
from orchestrator.planning.plan.store import PlanStore
from orchestrator.planning.planners.scores import build_score_entries
from orchestrator.runtime.check_strategy import OutputTrackingStrategy
from orchestrator.runtime.definition import find_differing_keys
from orchestrator.runtime.launcher import LoopOptions, prepare_session, require_matching_definition
from orchestrator.runtime.notification import send_notification
from orchestrator.runtime.parent_loop import ParentLoop
from orchestrator.runtime.session import LoopSession, open_session
from orchestrator.state.definition import LoopDefinition, LoopType
from orchestrator.state.model import LoopState
from orchestrator.store.catalog import LoopCatalog, generate_numbered_ids
from orchestrator.store.escalation import AWAITING_REVIEW_REASON, build_escalation
from orchestrator.store.events import Listener, LoopFinished
from orchestrator.store.locations import find_loop_branch, get_branch_prefix, get_local_ref_prefix
from orchestrator.store.worktrees import list_managed_worktrees
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.workspace.lifecycle import (
    advance_worktree,
    clean_up_worktrees,
    open_loop_worktree,
    remove_worktree_safely,
)

# Revises the plan on the integration branch, given the progress by task id. Returns whether the plan changed.
ReplanFunction = Callable[[LoopSession, ParentLoop, dict[str, TaskProgress]], bool]


@dataclass(frozen=True)
class PlanOutcome:
    """The result of one invocation of `Coordinator.run_plan`."""

    state: LoopState  # The state of the plan's parent loop.
    plan: Plan
    tasks: dict[str, TaskProgress]
    pause_reason: str = ""
    is_deliverable: bool = False  # The merged tasks pass the project's check.
    undelivered_branch: str | None = None  # The integration branch, if the user's branch was not fast-forwarded to it.


@dataclass(frozen=True)
class Coordinator:
    """Runs a plan as a parent loop, with at most `max_concurrency` task loops at a time."""

    repo: Repo
    options: LoopOptions
    create_task_listener: Callable[[str], Listener]  # Takes a task id.
    max_concurrency: int = 1
    replan: ReplanFunction | None = None
    runs_final_check: bool = True
    holds_lock: bool = False  # The caller already holds the lock of the user's worktree.

    def run_plan(self, plan: Plan, create_definition: Callable[[], LoopDefinition]) -> PlanOutcome | None:
        """Start or resume the run of `plan`. Return None if every task is already done and delivered.

        `create_definition` is called only for a new run.
        """
        repo = self.repo
        emit = self.options.emit
        clean_up_worktrees(repo, emit)
        remove_delivered_worktrees(repo, plan.id, emit)
        run_id, revision = find_current_run(repo, plan.id)
        if revision == "HEAD" and _are_all_tasks_done(repo, plan) and not self._has_new_check(plan.id, run_id):
            return None
        definition = self._load_armed_definition(run_id, revision)
        if definition is None:
            definition = replace(create_definition(), id=run_id, loop_type=LoopType.PLAN, worktree=True)
        user_branch_ref = repo.get_branch_ref()

        with (
            open_loop_worktree(repo, run_id, emit) as worktree,
            open_session(worktree, run_id, emit, self.options.cancellation) as session,
        ):
            session = prepare_session(self.options, session, definition)
            parent_loop = ParentLoop(session, definition, self.options.shared_budget)
            initial_record_count = len(parent_loop.state.records)
            outcome = self._run_tasks(session, parent_loop, plan.id)
            if len(outcome.state.records) > initial_record_count or outcome.pause_reason:
                send_notification(repo, LoopFinished(outcome.state, outcome.pause_reason), emit)

        if outcome.is_deliverable and fast_forward_user_branch(
            repo, run_id, user_branch_ref, emit, holds_lock=self.holds_lock
        ):
            remove_delivered_worktrees(repo, plan.id, emit)
            return outcome
        return replace(outcome, undelivered_branch=get_branch_prefix(repo) + run_id)

    def _has_new_check(self, plan_id: str, run_id: str) -> bool:
        """Return whether the command line gives a check that differs from that of the run before `run_id`."""
        run_ids = generate_numbered_ids(get_base_run_id(plan_id))
        previous_ids = list(takewhile(lambda candidate: candidate != run_id, run_ids))
        previous_state = LoopCatalog(self.repo).read_state(previous_ids[-1]) if previous_ids else None
        if previous_state is None:
            return False
        differing_keys = find_differing_keys(previous_state.definition, self.options.cli_settings)
        return not {"check", "hidden_check"}.isdisjoint(differing_keys)

    def _load_armed_definition(self, run_id: str, revision: str) -> LoopDefinition | None:
        state = LoopCatalog(self.repo).read_state(run_id, revision)
        if state is None:
            return None
        if state.definition.parent and self.options.shared_budget is None:
            raise OrchestratorError(
                "this plan is part of a pipeline, and uses the pipeline's budget.", "run `orchestrator pipeline run`."
            )
        require_matching_definition(self.options, state)
        return state.definition

    def _run_tasks(self, session: LoopSession, parent_loop: ParentLoop, plan_id: str) -> PlanOutcome:
        """Alternate between running the ready tasks and replanning, until neither makes progress."""
        repo = session.repo
        self._update_integration_branch(session, plan_id)
        task_states, _ = load_task_loops(repo, plan_id, "HEAD")
        parent_loop.load_child_usage(task_states.values())
        scheduler = Scheduler(
            IntegrationBranch(repo), parent_loop, self.options, self.create_task_listener, self.max_concurrency
        )
        while True:
            plan = PlanStore(repo).read_history().plan
            progress = load_task_progress(repo, plan, "HEAD")
            if parent_loop.state.status == "done":
                return PlanOutcome(parent_loop.state, plan, progress, is_deliverable=True)
            if not parent_loop.budget.exhaustion_reason and any(task.is_runnable for task in progress.values()):
                parent_loop.reopen()
                scheduler.run_tasks(plan, progress)
                progress = load_task_progress(repo, plan, "HEAD")
            if not self._try_replan(session, parent_loop, progress):
                return self._record_outcome(session, parent_loop, plan, progress, scheduler.task_errors)

    def _try_replan(self, session: LoopSession, parent_loop: ParentLoop, progress: dict[str, TaskProgress]) -> bool:
        budget = parent_loop.budget
        if not get_escalated_loops(progress) or budget.exhaustion_reason or budget.is_pause_requested():
            return False
        return self.replan is not None and self.replan(session, parent_loop, progress)

    def _update_integration_branch(self, session: LoopSession, plan_id: str) -> None:
        """Merge the tasks that passed before a kill, then the user's commits, and remove merged tasks' worktrees."""
        repo = session.repo
        states, merged_ids = load_task_loops(repo, plan_id, "HEAD")
        unmerged_ids = [
            loop_id for loop_id, state in states.items() if state.status == "done" and loop_id not in merged_ids
        ]
        revisions = [*(find_loop_branch(repo, loop_id) for loop_id in unmerged_ids), self.repo.get_head()]
        for revision in filter(None, revisions):
            _merge_into_integration_branch(session, repo.resolve_commit(revision))
        for loop_id, root in list(list_managed_worktrees(repo)):
            is_done = loop_id in merged_ids or loop_id in unmerged_ids
            if is_done and repo.is_ancestor(get_local_ref_prefix(repo) + loop_id, "HEAD"):
                remove_worktree_safely(repo, loop_id, root, session.emit)
        session.reload_state()

    def _record_outcome(
        self,
        session: LoopSession,
        parent_loop: ParentLoop,
        plan: Plan,
        progress: dict[str, TaskProgress],
        task_errors: dict[str, OrchestratorError],
    ) -> PlanOutcome:
        """Record that the run escalated, paused or is done. The reasons are stored, and other modules match them."""
        session.supervisor.cancellation.raise_if_cancelled()
        annotations = build_score_entries(session.repo, progress)
        budget = parent_loop.budget
        can_continue = any(task.is_runnable for task in progress.values()) and not list_loops_awaiting_review(progress)
        if can_continue and (exhaustion_reason := budget.exhaustion_reason):
            parent_loop.escalate("budget", exhaustion_reason, annotations=annotations)
            return PlanOutcome(parent_loop.state, plan, progress)
        is_stopped = can_continue and budget.is_pause_requested()
        if pause_reason := _get_pause_reason(progress, task_errors, is_stopped=is_stopped):
            parent_loop.commit_note(f"paused: {pause_reason}")
            return PlanOutcome(parent_loop.state, plan, progress, pause_reason=pause_reason)

        check_failures = self._run_final_check(session, parent_loop)
        if escalated_states := list(get_escalated_loops(progress).values()):
            first_state = escalated_states[0]
            reason = f"{first_state.definition.id} escalated"  # The report parses this text.
            findings = [f"{state.definition.id}: {build_escalation(state).finding}" for state in escalated_states]
            parent_loop.escalate(first_state.stop_rule or "blocked", reason, findings, annotations)
        elif check_failures:
            reason = "every task is done, and the project's check fails on the merged result"
            parent_loop.escalate("blocked", reason, check_failures, annotations)
        else:
            parent_loop.reopen()
            reason = "every task is done"
            if parent_loop.definition.check and self.runs_final_check:
                reason += ", and the project's check passes"
            parent_loop.mark_done(reason, get_task_proofs(progress), annotations)
        return PlanOutcome(parent_loop.state, plan, progress, is_deliverable=not check_failures)

    def _run_final_check(self, session: LoopSession, parent_loop: ParentLoop) -> list[str]:
        """Run the project's check on the integration branch, and return the summaries of its findings."""
        if not self.runs_final_check:
            return []
        session.workspace.take_snapshot()
        strategy = OutputTrackingStrategy(self.options.create_strategy(session), session.repo)
        observation = strategy.observe(StepContext(parent_loop.state))
        return [finding.summary for finding in observation.findings]


def _are_all_tasks_done(repo: Repo, plan: Plan) -> bool:
    return all(task.status == "done" for task in load_task_progress(repo, plan, "HEAD").values())


def _merge_into_integration_branch(session: LoopSession, commit: str) -> None:
    repo = session.repo
    run_id = session.state_file.loop_id
    message = f"loop({run_id}): merge {commit[:8]}"
    merge_commit, conflicts = merge_commits(repo, repo.resolve_commit("HEAD"), commit, message)
    if conflicts:
        raise OrchestratorError(
            f"your branch and the plan's merged tasks conflict in {', '.join(conflicts[:5])}.",
            f"run `git merge {get_branch_prefix(repo)}{run_id}`, resolve the conflicts, and repeat this command.",
        )
    advance_worktree(repo, merge_commit, session.emit)


def _get_pause_reason(
    progress: dict[str, TaskProgress], task_errors: dict[str, OrchestratorError], *, is_stopped: bool
) -> str:
    """Return why the run must pause, or an empty string."""
    if task_errors:
        return "; ".join(f"{task_id}: {error.message} Hint: {error.hint}" for task_id, error in task_errors.items())
    if list_loops_awaiting_review(progress):
        return AWAITING_REVIEW_REASON
    if any(task.state and task.state.has_prepaid_call for task in progress.values()):
        return "a quota did not reset"
    return "stopped on request" if is_stopped else ""
