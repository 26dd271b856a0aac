"""The progress of a plan: its current run, and the loop and status of each task."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from orchestrator.checks.findings import compute_fingerprint
from orchestrator.planning.plan.graph import sort_topologically
from orchestrator.planning.plan.model import Plan, Task
from orchestrator.state.definition import LoopContext
from orchestrator.state.model import LoopState
from orchestrator.state.records import ProofRecord, Record
from orchestrator.store.catalog import LoopCatalog, generate_numbered_ids
from orchestrator.store.locations import LoopEndStatus, find_loop_branch, get_end_status, list_loop_branches
from orchestrator.system.git.repo import Repo

RETIRED_REF_PREFIX = "refs/orchestrator/retired/"
TaskStatus = Literal["pending", "blocked", "active", "escalated", "done"]


@dataclass(frozen=True)
class TaskProgress:
    """The status of a task, with the id of its loop and, if that loop has started, its state."""

    loop_id: str
    status: TaskStatus
    state: LoopState | None = None

    @property
    def is_runnable(self) -> bool:
        return self.status in ("pending", "active")

    @property
    def proof(self) -> ProofRecord | None:
        return self.state.proof if self.state and self.status == "done" else None


def compute_task_digest(plan: Plan, task: Task) -> str:
    """Return a digest of the requirements of `task`. A task whose digest changes gets a new loop.

    The goal is included only if `plan` has the default id, because nothing else distinguishes two such plans.
    """
    goal = plan.goal if plan.id == Plan().id else ""
    return compute_fingerprint([json.dumps([task.name, task.description, task.check, goal])])


def build_task_context(plan: Plan, task: Task) -> LoopContext:
    """Return the context that associates a loop with `task`."""
    return LoopContext(
        task_id=task.id, task_digest=compute_task_digest(plan, task), task_dependencies=tuple(task.dependencies)
    )


def get_base_run_id(plan_id: str) -> str:
    """Return the id of the first run of the plan `plan_id`. Subsequent runs append a number to it."""
    return f"plan-{plan_id}"


def find_current_run(repo: Repo, plan_id: str) -> tuple[str, str]:
    """Return the id of the current run of the plan `plan_id`, and the revision that contains its merged tasks."""
    catalog = LoopCatalog(repo)
    for run_id in generate_numbered_ids(get_base_run_id(plan_id)):
        delivered_state = catalog.read_state(run_id)
        if delivered_state is not None and delivered_state.is_finished:
            continue
        branch = find_loop_branch(repo, run_id)
        if branch is None:
            return run_id, "HEAD"
        state = catalog.read_state(run_id, branch)
        if state is None or not (state.last_record.kind == "Closed" or get_end_status(repo, run_id, branch)):
            return run_id, branch
    raise AssertionError("unreachable: `generate_numbered_ids` is infinite")


def load_task_loops(repo: Repo, plan_id: str, revision: str) -> tuple[dict[str, LoopState], set[str]]:
    """Return the states of the task loops of `plan_id` by loop id, and the ids of the loops merged into `revision`."""
    catalog = LoopCatalog(repo)
    merged_states = catalog.read_states(revision, prefix=f"{plan_id}.")
    retired_refs = {
        ref.removeprefix(RETIRED_REF_PREFIX): ref for ref in repo.git.list_refs(f"{RETIRED_REF_PREFIX}{plan_id}.*")
    }
    unmerged_states = {}
    for loop_id, ref in (list_loop_branches(repo, f"{plan_id}.*") | retired_refs).items():
        if loop_id not in merged_states and (state := catalog.read_state(loop_id, ref)):
            unmerged_states[loop_id] = _close_abandoned_loop(state, get_end_status(repo, loop_id, ref))
    return unmerged_states | merged_states, set(merged_states)


def load_task_progress(repo: Repo, plan: Plan, revision: str | None = None) -> dict[str, TaskProgress]:
    """Return the progress of each task by id, as of `revision` or, by default, the current run of `plan`."""
    if not revision:
        _, revision = find_current_run(repo, plan.id)
    states, merged_loop_ids = load_task_loops(repo, plan.id, revision)
    tasks = plan.by_id()
    progress: dict[str, TaskProgress] = {}
    for task_id in sort_topologically(plan):
        task = tasks[task_id]
        loop_id = _resolve_loop_id(plan, task, tasks, states)
        state = states.get(loop_id)
        if task.done or (state and state.status == "done" and loop_id in merged_loop_ids):
            status: TaskStatus = "done"
        elif state:
            status = "escalated" if state.status == "escalated" else "active"
        elif any(progress[dependency].status in ("escalated", "blocked") for dependency in task.dependencies):
            status = "blocked"
        else:
            status = "pending"
        progress[task_id] = TaskProgress(loop_id, status, state)
    return progress


def get_escalated_loops(progress: Mapping[str, TaskProgress]) -> dict[str, LoopState]:
    """Return the loop state of each escalated task, by task id."""
    return {task_id: task.state for task_id, task in progress.items() if task.status == "escalated" and task.state}


def list_loops_awaiting_review(progress: Mapping[str, TaskProgress]) -> list[LoopState]:
    """Return the states of the task loops that are waiting for the user's review."""
    return [task.state for task in progress.values() if task.state and task.state.awaits_review]


def get_task_proofs(progress: Mapping[str, TaskProgress]) -> dict[str, ProofRecord | None]:
    """Return the proof of each task, by task id."""
    return {task_id: task.proof for task_id, task in progress.items()}


def _close_abandoned_loop(state: LoopState, run_end_status: LoopEndStatus | None) -> LoopState:
    """Return `state` as closed if its run has ended.

    The closed loop still reserves its id. An archived loop also loses its parent, so that no budget includes it.
    """
    closed_record = Record("Closed", "", decision="escalate")
    if run_end_status == "archived":
        return LoopState(replace(state.definition, parent=None)).apply_record(closed_record)
    if run_end_status and not state.is_finished:
        return state.apply_record(closed_record)
    return state


def _resolve_loop_id(plan: Plan, task: Task, tasks: Mapping[str, Task], states: Mapping[str, LoopState]) -> str:
    """Return the id of the existing loop of `task`, or else an unused id that cannot collide with another task's."""
    # Search for a completed loop first: a clone may lack the task's previous loops, or have stale copies of them.
    for loop_id, state in states.items():
        is_completed = state.definition.context.task_id == task.id and state.status == "done"
        if is_completed and _matches_task(state, plan, task):
            return loop_id
    for suffix in generate_numbered_ids(task.id):
        loop_id = f"{plan.id}.{suffix}"
        if loop_id in states:
            if _matches_task(states[loop_id], plan, task):
                return loop_id
        elif suffix == task.id or suffix not in tasks:
            return loop_id
    raise AssertionError("unreachable: `generate_numbered_ids` is infinite")


def _matches_task(state: LoopState, plan: Plan, task: Task) -> bool:
    """Return whether the loop with `state` belongs to the current version of `task`.

    An escalated task also gets a new loop when its loop is closed or its dependencies change.
    """
    if state.last_record.kind == "Closed":
        return False
    stored_context = state.definition.context
    expected_context = build_task_context(plan, task)
    if state.status == "escalated" and stored_context.task_dependencies != expected_context.task_dependencies:
        return False
    return (
        stored_context.task_id == expected_context.task_id
        and stored_context.task_digest == expected_context.task_digest
    )
