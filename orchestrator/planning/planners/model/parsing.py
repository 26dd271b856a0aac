"""Conversion of a model's reply to operations, or to the error message that the retry sends to the model."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from orchestrator.agents.structured import InvalidReplyError, parse_reply
from orchestrator.planning.plan.diff import diff
from orchestrator.planning.plan.graph import collect_dependency_closure, sort_topologically
from orchestrator.planning.plan.model import Group, Plan, Task, list_group_chain
from orchestrator.planning.plan.operations import GROUP_FIELD, Operation, is_locked
from orchestrator.planning.plan.validate import filter_errors, validate_plan
from orchestrator.planning.planners.model.binding import bind
from orchestrator.planning.planners.model.draft import MAX_ENTRIES, Draft, DraftTask
from orchestrator.planning.planners.model.limits import (
    iter_catalog_errors,
    iter_size_errors,
)
from orchestrator.planning.planners.proposals import evaluate_result
from orchestrator.planning.planners.protocol import PlanReport, PlanRequest, PlanResult

MAX_REPORTED_ERRORS = 8


@dataclass(frozen=True)
class ParsedReply:
    """A valid reply: the new plan, the operations that produce it, and the model's summary."""

    plan: Plan
    operations: tuple[Operation, ...]
    summary: str


def parse_draft(text: str, request: PlanRequest) -> ParsedReply:
    """Parse the reply `text` and apply it to `request.plan`. Raise BadReplyError if the reply or plan is invalid."""
    draft = parse_reply(text, Draft)
    if not draft.tasks:
        raise InvalidReplyError("tasks: the list is empty")
    entry_count = len(draft.tasks) + len(draft.groups)
    if entry_count > MAX_ENTRIES + len(request.plan.tasks):
        raise InvalidReplyError(f"there are {entry_count} tasks and groups, and the maximum is {MAX_ENTRIES}")
    drafted_tasks = [build_task(draft_task, request) for draft_task in draft.tasks]
    tasks = _restore_finished_tasks(drafted_tasks, request.plan)
    plan = request.plan.model_copy(update={"tasks": tasks, "groups": _merge_groups(draft, tasks, request)})
    errors = [finding.message for finding in filter_errors(validate_plan(plan))]
    errors += iter_size_errors(plan, request.plan)
    _raise_for_errors(errors)
    if not request.parallel:
        plan = _make_sequential(plan, request)
    operations = tuple(diff(request.plan, plan, request.locks))
    _, findings = evaluate_result(request, PlanResult(operations=operations, report=PlanReport(planner="model")))
    _raise_for_errors(finding.message for finding in filter_errors(findings))
    return ParsedReply(plan, operations, draft.summary)


def build_task(draft_task: DraftTask, request: PlanRequest) -> Task:
    """Merge `draft_task` over the existing task with its id, if any. Raise BadReplyError if the result is invalid."""
    old_task = request.plan.by_id().get(draft_task.id)
    old_fields = old_task.model_dump() if old_task else {"metadata": {}}
    new_fields = draft_task.model_dump(exclude_unset=True)
    metadata = old_fields["metadata"] | _convert_empty_to_none(new_fields.pop("metadata", {}))
    fields = old_fields | _convert_empty_to_none(new_fields) | {"metadata": metadata}
    if not fields.get("name"):
        raise InvalidReplyError(f'"{draft_task.id}" needs a name')
    task = Task.model_validate(fields)
    _raise_for_errors(iter_catalog_errors(task, request))
    if is_locked(request.locks, task.id, "metadata"):
        return task
    return bind(task, request)


def _convert_empty_to_none(fields: dict[str, object]) -> dict[str, object]:
    return {name: None if value == "" else value for name, value in fields.items()}


def _restore_finished_tasks(tasks: list[Task], old_plan: Plan) -> tuple[Task, ...]:
    """Insert each finished task of `old_plan` that `tasks` omits. Models often omit them, and this avoids a retry."""
    drafted_ids = {task.id for task in tasks}
    for index, task in enumerate(old_plan.tasks):
        if task.done and task.id not in drafted_ids:
            tasks.insert(index, task)
    return tuple(tasks)


def _merge_groups(draft: Draft, tasks: tuple[Task, ...], request: PlanRequest) -> tuple[Group, ...]:
    """Return the groups of `draft`, and the old groups that still have a member or that the user has locked."""
    drafted_groups = [Group(**dict(group)) for group in draft.groups]
    all_groups = {group.id: group for group in (*request.plan.groups, *drafted_groups)}
    drafted_ids = {group.id for group in drafted_groups}
    locked_ids = {group_id for group_id, field in request.locks if field == GROUP_FIELD}
    used_ids = {task.group for task in tasks}
    required_ids: set[str] = set()
    for group_id in used_ids | drafted_ids | locked_ids:
        required_ids.update(list_group_chain(all_groups, group_id))
    retained_groups = [all_groups[group_id] for group_id in required_ids - drafted_ids]
    return tuple(sorted([*drafted_groups, *retained_groups], key=lambda group: group.id))


def _make_sequential(plan: Plan, request: PlanRequest) -> Plan:
    """Make each unfinished task depend on its predecessor in topological order, unless its dependencies are locked."""
    tasks = dict(plan.by_id())
    unfinished_ids = [task_id for task_id in sort_topologically(plan) if not tasks[task_id].done]
    for previous_id, task_id in pairwise(unfinished_ids):
        if previous_id not in collect_dependency_closure(plan, [task_id]) and not is_locked(
            request.locks, task_id, "dependencies"
        ):
            task = tasks[task_id]
            tasks[task_id] = task.model_copy(update={"dependencies": (*task.dependencies, previous_id)})
    return plan.model_copy(update={"tasks": tuple(tasks.values())})


def _raise_for_errors(errors: Iterable[str]) -> None:
    if messages := list(errors):
        raise InvalidReplyError("; ".join(messages[:MAX_REPORTED_ERRORS]))
