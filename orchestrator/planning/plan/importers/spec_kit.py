"""Import of spec-kit's `tasks.md`: a checklist of numbered tasks, which run sequentially unless marked `[P]`."""

import re
from collections.abc import Collection, Iterator
from itertools import groupby

from orchestrator.planning.plan.importers.stages import link_stages
from orchestrator.planning.plan.model import Plan, Task
from orchestrator.system.errors import OrchestratorError

_TASK_NUMBER_PATTERN = re.compile(r"[*_`\[]*(T\d{3,}[a-z]?)\b[*_`\]:.]*\s*", re.I)
_PARALLEL_MARKER_PATTERN = re.compile(r"^((?:\[\w+\]\s*)*?)\[P\]\s*", re.I)
_ID_RANGE_PATTERN = re.compile(r"\b(T\d+[A-Z]?)(?:\s*(?:[-\u2013]|TO|THROUGH)\s*(T\d+[A-Z]?))?")
_DEPENDS_ON_PATTERN = re.compile(r"\bdepends on:?([^)]*)", re.I)


def is_spec_kit(checklist: Plan) -> bool:
    """Return whether more than half of the tasks in `checklist` start with a number such as `T001`."""
    numbered_count = sum(bool(_TASK_NUMBER_PATTERN.match(task.name)) for task in checklist.tasks)
    return 2 * numbered_count > len(checklist.tasks)


def convert_checklist(checklist: Plan, display_name: str) -> Plan:
    """Return `checklist` with spec-kit's task ids and order. Error messages refer to its file as `display_name`."""
    tasks = [_extract_task_number(task) for task in checklist.tasks]
    task_ids: set[str] = set()
    for task in tasks:
        if task.id in task_ids:
            raise OrchestratorError(f"{display_name} has two tasks {task.id}.", "renumber one.")
        task_ids.add(task.id)
    stages = ([_parse_annotations(task, task_ids) for task in stage] for stage in _split_into_stages(tasks))
    goal = re.sub(r"^Tasks:\s*", "", checklist.goal, flags=re.I)
    return checklist.model_copy(update={"goal": goal, "tasks": tuple(link_stages(stages))})


def _extract_task_number(task: Task) -> Task:
    """Move the leading number, if any, from the name of `task` to its id, and clear its dependencies."""
    task = task.model_copy(update={"dependencies": ()})
    match = _TASK_NUMBER_PATTERN.match(task.name)
    if match is None:
        return task
    return task.model_copy(update={"id": match[1].capitalize(), "name": task.name[match.end() :] or match[1]})


def _split_into_stages(tasks: list[Task]) -> Iterator[list[Task]]:
    """Yield consecutive `[P]` tasks under one heading as one stage, and every other task as a stage by itself."""

    def get_stage_key(task: Task) -> tuple[bool, str | None]:
        return bool(_PARALLEL_MARKER_PATTERN.match(task.name)), task.group

    for (is_parallel, _), consecutive_tasks in groupby(tasks, get_stage_key):
        if is_parallel:
            yield list(consecutive_tasks)
        else:
            yield from ([task] for task in consecutive_tasks)


def _parse_annotations(task: Task, task_ids: Collection[str]) -> Task:
    """Remove `[P]` from the name of `task`, and make it depend on the lower `task_ids` that follow "depends on"."""
    dependency_text = " ".join(_DEPENDS_ON_PATTERN.findall(task.name)).upper()
    referenced_ids = []
    for first_id, last_id in _ID_RANGE_PATTERN.findall(dependency_text):
        referenced_ids += [
            task_id for task_id in sorted(task_ids) if first_id <= task_id.upper() <= (last_id or first_id)
        ]
    dependencies = tuple(task_id for task_id in referenced_ids if task_id < task.id)
    name = _PARALLEL_MARKER_PATTERN.sub(r"\1", task.name) or task.id
    return task.model_copy(update={"name": name, "dependencies": dependencies})
