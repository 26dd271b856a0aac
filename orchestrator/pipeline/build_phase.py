"""P3: create one task per requirement, and run the tasks as a plan."""

from dataclasses import replace
from pathlib import PurePosixPath

from orchestrator.pipeline import artifacts
from orchestrator.pipeline.artifacts import ADRS, DESIGN, REQUIREMENTS, Documents, filter_documents
from orchestrator.pipeline.dependencies import parse_dependencies
from orchestrator.pipeline.feature import Feature, PipelineStopped
from orchestrator.pipeline.task_carryover import CarryoverStrategy
from orchestrator.planning.execution.coordinator import Coordinator
from orchestrator.planning.plan.diff import diff
from orchestrator.planning.plan.graph import collect_dependency_closure
from orchestrator.planning.plan.history import Author, History
from orchestrator.planning.plan.model import Plan, Task
from orchestrator.planning.plan.progress import get_escalated_loops
from orchestrator.planning.plan.store import PlanStore, append_entry
from orchestrator.state.definition import LoopDefinition, LoopType
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import make_slug, truncate_middle
from orchestrator.workspace.lifecycle import format_merge_command

_MAX_DOCUMENT_LENGTH = 8000


def run_build_phase(feature: Feature, jobs: int) -> None:
    """Run the tasks of `feature`, `jobs` at a time. Raise `PipelineStopped` unless all are done and merged."""
    repo = feature.session.repo
    definition = feature.pipeline.definition
    plan = _synchronize_plan(repo, definition.context.feature_id or "", definition.goal)
    feature.check_limits()

    def build_task_definition() -> LoopDefinition:
        return replace(feature.build_base_definition(), phase="P3", hidden_check=None)

    options = feature.build_child_options(LoopType.PLAN, CarryoverStrategy)
    # There is no final check, because P4 runs the project's check on the merged code and fixes any failure.
    coordinator = Coordinator(repo, options, feature.get_listener, jobs, runs_final_check=False, holds_lock=True)
    outcome = coordinator.run_plan(plan, build_task_definition)
    feature.session.reload_state()
    if outcome is None:
        return
    if outcome.state.status != "done":
        feature.check_limits()
        if outcome.pause_reason:
            raise PipelineStopped(outcome.pause_reason)
        # A blocked loop takes precedence, because it may have filed a defect report.
        escalated_loops = get_escalated_loops(outcome.tasks).values()
        stopped_loop = min(escalated_loops, key=lambda state: state.stop_rule != "blocked", default=outcome.state)
        raise PipelineStopped(loop=stopped_loop)
    if branch := outcome.undelivered_branch:
        raise PipelineStopped(f"the code is on the branch {branch}; merge it with {format_merge_command(repo, branch)}")


def _synchronize_plan(repo: Repo, plan_id: str, goal: str) -> Plan:
    """Add a task for each new requirement to the stored plan, and update the descriptions of existing tasks.

    A task whose requirement was changed by a reversal gets a new description, so it runs again. All other fields, and
    descriptions that the user locked, are preserved.
    """
    store = PlanStore(repo)
    history = store.commit_manual_edits() if store.exists else History()
    if history.plan.id != plan_id:
        history = History()
    tasks = dict(history.plan.by_id())
    for task in _build_tasks(artifacts.read_documents(repo.root)):
        is_locked = bool({(task.id, "*"), (task.id, "description")} & history.locks)
        if task.id not in tasks:
            tasks[task.id] = task
        elif not is_locked and _strip_versions(tasks[task.id].description) != _strip_versions(task.description):
            tasks[task.id] = tasks[task.id].model_copy(update={"description": task.description})
    target = history.plan.model_copy(update={"id": plan_id, "goal": goal, "tasks": tuple(tasks.values())})
    if operations := diff(history.plan, target):
        author = Author(kind="planner", name="requirements")
        history = append_entry(history, operations, author, "plan the requirements")
        store.save_history(history)
    return history.plan


def _strip_versions(description: str) -> list[str]:
    """Return the lines of `description` without version front matter.

    A reversal increments the version of every document in its cascade, even of one that the rework does not change.
    """
    return [line for line in description.split("\n") if line != "---" and not line.startswith("version:")]


def _build_tasks(documents: Documents) -> list[Task]:
    requirements = filter_documents(documents, REQUIREMENTS)
    if not requirements:
        raise OrchestratorError(
            f"there is nothing to build: no file matches {REQUIREMENTS}.", "write the requirements, or start from P1."
        )
    task_ids = {path: make_slug(PurePosixPath(path).stem) for path in requirements}
    tasks: list[Task] = []
    for path, text in requirements.items():
        task_id = task_ids[path]
        dependency_ids = parse_dependencies(text)
        candidates = [
            task_ids[other] for other in requirements if artifacts.extract_filename_ids(other) & dependency_ids
        ]
        # Requirements often list each other as dependencies. Drop the edge that would close a cycle.
        partial_plan = Plan(tasks=(*tasks, Task(id=task_id, name=path)))
        dependencies = tuple(
            candidate
            for candidate in candidates
            if task_id not in collect_dependency_closure(partial_plan, [candidate])
        )
        name = artifacts.parse_title(text) or task_id
        description = _build_description(path, documents)
        tasks.append(Task(id=task_id, name=name, description=description, dependencies=dependencies))
    return tasks


def _build_description(requirement_path: str, documents: Documents) -> str:
    """Return a task description that quotes the requirement, and each ADR that it cites or that cites it."""
    cited_ids = artifacts.extract_ids(documents[requirement_path])
    requirement_ids = artifacts.extract_filename_ids(requirement_path)
    adr_paths = [
        path
        for path, text in filter_documents(documents, ADRS).items()
        if artifacts.extract_filename_ids(path) & cited_ids or artifacts.extract_ids(text) & requirement_ids
    ]
    # This text is stored in the plan. Rewording it makes finished tasks run again.
    parts = [f"Build this requirement, with its tests. {DESIGN} has the design."]
    for path in (requirement_path, *adr_paths):
        parts.append(f"{path}:\n{truncate_middle(documents[path], _MAX_DOCUMENT_LENGTH)}")
    return "\n\n".join(parts)
