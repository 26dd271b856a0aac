"""Import of Task Master's `tasks.json`. A task with subtasks becomes a group, and its subtasks become tasks."""

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.config.schema import Text, TextList, validate_document
from orchestrator.config.yaml_file import YamlDocument
from orchestrator.planning.plan.importers.json_files import LenientModel
from orchestrator.planning.plan.model import PRIORITIES, Group, Plan, Task
from orchestrator.system.text import make_slug

_DONE_STATUSES = ("done", "completed")
_EXCLUDED_STATUSES = ("cancelled", "deferred")


class _Item(LenientModel):
    """The fields that tasks and subtasks share."""

    id: Text
    title: Text
    description: str = ""
    details: str = ""
    testStrategy: str = ""
    status: str = "pending"
    priority: str = "medium"
    dependencies: TextList = ()

    @property
    def name(self) -> str:
        return " ".join(self.title.split())

    @property
    def is_included(self) -> bool:
        return self.status.lower() not in _EXCLUDED_STATUSES

    @property
    def full_description(self) -> str:
        parts = [self.description, self.details]
        if self.testStrategy:
            parts.append(f"How to test it: {self.testStrategy}")
        return "\n\n".join(part.strip() for part in parts if part.strip())


class _Task(_Item):
    subtasks: tuple[_Item, ...] = ()


class _Metadata(LenientModel):
    description: str = ""


class _Tag(LenientModel):
    tasks: tuple[_Task, ...]
    metadata: _Metadata = _Metadata()


def list_tags(value: Any) -> list[str]:
    """Return the tags in the parsed file `value` that have tasks. A file that predates tags has the single tag ""."""
    if not isinstance(value, dict) or "userStories" in value:
        return []
    sections = {"": value, **value}
    task_lists = {tag: section.get("tasks") for tag, section in sections.items() if isinstance(section, dict)}
    return [tag for tag, tasks in task_lists.items() if isinstance(tasks, list) and any(map(_is_titled_task, tasks))]


def _is_titled_task(task: object) -> bool:
    return isinstance(task, dict) and "title" in task and "name" not in task


def import_tasks(document: YamlDocument) -> Plan:
    """Convert the `master` tag of `document`, or its only tag, to a plan. Omit cancelled and deferred tasks."""
    document = _select_tag(document)
    tag = validate_document(_Tag, document)
    leaf_ids = _map_leaf_ids(tag, document)
    tasks: list[Task] = []
    for index, task in enumerate(tag.tasks):
        if task.is_included:
            tasks += _convert_task(task, leaf_ids, document, index)
    used_group_ids = {task.group for task in tasks}
    groups = tuple(
        Group(id=_make_task_id(task.id), name=task.name)
        for task in tag.tasks
        if task.is_included and _make_task_id(task.id) in used_group_ids
    )
    return Plan(goal=tag.metadata.description.strip(), tasks=tuple(tasks), groups=groups)


def _select_tag(document: YamlDocument) -> YamlDocument:
    tags = list_tags(document.value)
    if len(tags) > 1 and "master" not in tags:
        raise document.build_error([], f"there are several tags, {', '.join(tags)}", "copy one tag to a separate file.")
    tag = "master" if "master" in tags else tags[0]
    if not tag:
        return document
    lines = {path[1:]: line for path, line in document.line_numbers.items() if path[:1] == (tag,)}
    return YamlDocument(document.name, document.value[tag], lines)


def _map_leaf_ids(tag: _Tag, document: YamlDocument) -> dict[str, list[str]]:
    """Map each Task Master id, such as `3` or `3.1`, to the ids of the plan tasks that a dependency on it means."""
    leaf_ids: dict[str, list[str]] = {}
    for index, task in enumerate(tag.tasks):
        if task.id in leaf_ids:
            raise document.build_error(["tasks", index, "id"], f'there are two tasks "{task.id}"', "renumber one.")
        for subtask in task.subtasks:
            source_id = f"{task.id}.{subtask.id}"
            leaf_ids[source_id] = [_make_task_id(source_id)] if task.is_included and subtask.is_included else []
        task_leaf_ids = [leaf_id for subtask in task.subtasks for leaf_id in leaf_ids[f"{task.id}.{subtask.id}"]]
        if task.is_included and not task_leaf_ids:
            task_leaf_ids = [_make_task_id(task.id)]
        leaf_ids[task.id] = task_leaf_ids
    # The dependents of an excluded task inherit its dependencies.
    for task in tag.tasks:
        if not task.is_included:
            leaf_ids[task.id] = [leaf_id for source_id in task.dependencies for leaf_id in leaf_ids.get(source_id, ())]
    return leaf_ids


def _convert_task(task: _Task, leaf_ids: Mapping[str, list[str]], document: YamlDocument, index: int) -> Iterator[Task]:
    """Yield one plan task for each included subtask of `task`, or one for `task` itself if there is none."""

    def build_task(source_id: str, item: _Item, source_dependencies: list[str], **fields: Any) -> Task:
        if unknown_ids := [dependency for dependency in source_dependencies if dependency not in leaf_ids]:
            message = f'the task {source_id} depends on "{unknown_ids[0]}", and there is no such task'
            raise document.build_error(["tasks", index, "dependencies"], message, "correct or remove the dependency.")
        is_done = item.status.lower() in _DONE_STATUSES or task.status.lower() in _DONE_STATUSES
        dependency_ids = [leaf_id for dependency in source_dependencies for leaf_id in leaf_ids[dependency]]
        dependencies = () if is_done else tuple(dict.fromkeys(dependency_ids))
        fields["priority"] = task.priority.lower() if task.priority.lower() in PRIORITIES else "medium"
        return Task(id=_make_task_id(source_id), name=item.name, dependencies=dependencies, done=is_done, **fields)

    def qualify_dependency(dependency: str) -> str:
        # In a subtask, an unqualified number refers to a sibling if one has that number.
        sibling_id = f"{task.id}.{dependency}"
        return sibling_id if sibling_id in leaf_ids else dependency

    subtasks = [subtask for subtask in task.subtasks if subtask.is_included]
    if not subtasks:
        yield build_task(task.id, task, list(task.dependencies), description=task.full_description)
    for subtask in subtasks:
        parts = [subtask.full_description, "This is part of a larger task.", task.name, task.full_description]
        yield build_task(
            f"{task.id}.{subtask.id}",
            subtask,
            [*task.dependencies, *map(qualify_dependency, subtask.dependencies)],
            description="\n\n".join(parts).strip(),
            group=_make_task_id(task.id),
        )


def _make_task_id(source_id: str) -> str:
    return f"task-{make_slug(source_id)}"
