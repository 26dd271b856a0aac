"""Run a plan's ready tasks concurrently, each in a separate worktree."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from orchestrator.config.settings import Settings
from orchestrator.planning.execution.integration import IntegrationBranch, TaskIntegration
from orchestrator.planning.execution.tasks import build_task_definition
from orchestrator.planning.plan.graph import compute_path_durations_ms
from orchestrator.planning.plan.model import PRIORITIES, Plan, Task
from orchestrator.planning.plan.progress import TaskProgress
from orchestrator.runtime.launcher import LoopOptions, run_loop
from orchestrator.runtime.parent_loop import ParentLoop
from orchestrator.runtime.pool import LoopPool
from orchestrator.state.definition import LoopDefinition, LoopType
from orchestrator.state.model import LoopState
from orchestrator.store.events import Listener, Notice
from orchestrator.system.errors import OrchestratorError, SignalInterrupt
from orchestrator.system.git.repo import Repo
from orchestrator.workspace.lifecycle import open_loop_worktree, remove_worktree_safely


@dataclass
class Scheduler:
    """Starts each task when its dependencies are done, with at most `max_concurrency` loops at a time."""

    branch: IntegrationBranch
    parent_loop: ParentLoop
    options: LoopOptions  # Each task's options are derived from these.
    create_task_listener: Callable[[str], Listener]
    max_concurrency: int
    # By task id: the error that prevented the task from starting or continuing.
    task_errors: dict[str, OrchestratorError] = field(default_factory=dict)

    def run_tasks(self, plan: Plan, progress: dict[str, TaskProgress]) -> None:
        """Run the tasks of `plan` until none is ready, and mark each finished one as done in `progress`."""
        waiting_tasks = _sort_runnable_tasks(plan, progress)
        named_checks = self.options.config.checks
        task_ids: dict[str, str] = {}  # By loop id.
        with LoopPool(self.parent_loop.budget, self.max_concurrency) as pool:
            while True:
                ready_tasks = [task for task in waiting_tasks if _are_dependencies_done(task, progress)]
                for task in ready_tasks[: pool.capacity]:
                    waiting_tasks.remove(task)
                    definition = build_task_definition(self.parent_loop.definition, plan, task, progress, named_checks)
                    task_ids[definition.id] = task.id
                    pool.start_loop(definition.id, partial(self._run_task, task, definition))
                if pool.is_idle:
                    return
                for loop_id, state in pool.collect_finished():
                    if state is not None and state.status == "done":
                        task_id = task_ids[loop_id]
                        progress[task_id] = replace(progress[task_id], status="done", state=state)

    def _run_task(self, task: Task, definition: LoopDefinition) -> LoopState | None:
        self.task_errors.pop(task.id, None)
        options = replace(
            self.options,
            tracks_check_outputs=True,
            emit=self.create_task_listener(task.id),
            loop_type=LoopType.TASK,
            cli_settings=Settings(),
            policy_factories=(*self.options.policy_factories, lambda _: TaskIntegration(self.branch)),
            shared_budget=self.parent_loop.budget,
        )
        try:
            with Repo.discover(self.branch.repo.root) as repo:  # A `Repo` is not thread-safe.
                with open_loop_worktree(repo, definition.id, options.emit) as worktree:
                    state = run_loop(options, worktree, definition.id, lambda: definition)
                if state is not None and state.status == "done":
                    remove_worktree_safely(repo, definition.id, worktree.root, options.emit)
            return state
        except SignalInterrupt:
            return None
        except OrchestratorError as error:
            self.task_errors[task.id] = error
            options.emit(Notice(f"Error: {error.message}"))
            return None


def _are_dependencies_done(task: Task, progress: dict[str, TaskProgress]) -> bool:
    return all(progress[task_id].status == "done" for task_id in task.dependencies)


def _sort_runnable_tasks(plan: Plan, progress: dict[str, TaskProgress]) -> list[Task]:
    """Order the runnable tasks: active ones first, then by priority, then by the longest remaining path."""
    path_durations = compute_path_durations_ms(plan)

    def get_sort_key(task: Task) -> tuple[bool, int, int]:
        return progress[task.id].status != "active", PRIORITIES.index(task.priority), -path_durations[task.id]

    return sorted((task for task in plan.tasks if progress[task.id].is_runnable), key=get_sort_key)
