"""Import of the `prd.json` of a Ralph loop."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from orchestrator.config.schema import Text, TextList, validate_document
from orchestrator.config.yaml_file import YamlDocument
from orchestrator.planning.plan.importers.json_files import LenientModel
from orchestrator.planning.plan.importers.stages import link_stages
from orchestrator.planning.plan.model import Plan, Task
from orchestrator.planning.plan.naming import IdAllocator
from orchestrator.state.layout import LOOP_ID_PATTERN


class _Story(LenientModel):
    """One entry of `userStories`."""

    id: Text
    title: Text
    description: str = ""
    acceptanceCriteria: TextList = ()
    priority: float | None = None
    passes: bool = False
    notes: str = ""
    dependsOn: TextList = ()

    def to_task(self, task_ids: Mapping[str, str]) -> Task:
        """Convert the story to a task. `task_ids` maps each lowercase story id to a task id."""
        dependencies = tuple(dict.fromkeys(task_ids[story_id.lower()] for story_id in self.dependsOn))
        return Task(
            id=task_ids[self.id.lower()],
            name=" ".join(self.title.split()),
            description=self._build_description(),
            dependencies=dependencies,
            done=self.passes,
        )

    def _build_description(self) -> str:
        parts = [self.description]
        if self.acceptanceCriteria:
            criteria = "".join(f"\n- {criterion}" for criterion in self.acceptanceCriteria)
            parts.append(f"Acceptance criteria:{criteria}")
        if self.notes:
            parts.append(f"Notes: {self.notes}")
        return "\n\n".join(part.strip() for part in parts if part.strip())


class _Prd(LenientModel):
    project: str = ""
    description: str = ""
    userStories: tuple[_Story, ...]


def import_prd(document: YamlDocument) -> Plan:
    """Convert `document` to a plan in which stories run in ascending order of `priority`.

    Ralph runs them in that order, so a story may rely on its predecessors without declaring them in `dependsOn`.
    """
    if not isinstance(document.value, dict) or not document.value.get("userStories"):
        hint = 'a prd.json looks like {"userStories": [{"id": "US-1", "title": "..."}]}.'
        raise document.build_error(["userStories"], "there are no `userStories`", hint)
    prd = validate_document(_Prd, document)
    _validate_story_ids(prd.userStories, document)
    task_ids = _assign_task_ids([story.id for story in prd.userStories])
    stages = _hoist_dependencies(_group_by_priority(prd.userStories))
    tasks = link_stages([story.to_task(task_ids) for story in stage] for stage in stages)
    return Plan(goal=(prd.description or prd.project).strip(), tasks=tuple(tasks))


def _validate_story_ids(stories: Sequence[_Story], document: YamlDocument) -> None:
    """Raise OrchestratorError for a duplicate id or an unknown dependency. Ids are case-insensitive."""
    lowercase_ids = set()
    for index, story in enumerate(stories):
        if story.id.lower() in lowercase_ids:
            raise document.build_error(
                ["userStories", index, "id"], f'there are two stories "{story.id}"', "rename one."
            )
        lowercase_ids.add(story.id.lower())

    for index, story in enumerate(stories):
        if unknown_ids := [story_id for story_id in story.dependsOn if story_id.lower() not in lowercase_ids]:
            message = f'the story "{story.id}" depends on "{unknown_ids[0]}", and there is no such story'
            raise document.build_error(
                ["userStories", index, "dependsOn"], message, "correct or remove the dependency."
            )


def _assign_task_ids(story_ids: Sequence[str]) -> dict[str, str]:
    """Map each of `story_ids`, in lowercase, to a task id. A story id that is a valid loop id is unchanged."""
    allocator = IdAllocator(filter(LOOP_ID_PATTERN.fullmatch, map(str.lower, story_ids)))
    return {
        story_id.lower(): story_id if LOOP_ID_PATTERN.fullmatch(story_id) else allocator.allocate_id(story_id)
        for story_id in story_ids
    }


def _hoist_dependencies(stages: Sequence[Sequence[_Story]]) -> list[list[_Story]]:
    """Move each dependency that is in a later stage than its dependent into the stage of that dependent."""
    unassigned = {story.id.lower(): story for stage in stages for story in stage}
    new_stages = []
    for stage in stages:
        new_stage = [unassigned.pop(story.id.lower()) for story in stage if story.id.lower() in unassigned]
        for story in new_stage:  # The list grows during iteration, which covers transitive dependencies.
            new_stage += [unassigned.pop(key) for key in map(str.lower, story.dependsOn) if key in unassigned]
        new_stages.append(new_stage)
    return new_stages


def _group_by_priority(stories: Sequence[_Story]) -> list[list[_Story]]:
    """Return one stage for each priority, followed by one stage for each story that has no priority."""
    ranked_stories = sorted((story for story in stories if story.priority is not None), key=attrgetter("priority"))
    unranked_stages = [[story] for story in stories if story.priority is None]
    return [list(stage) for _, stage in groupby(ranked_stories, attrgetter("priority"))] + unranked_stages
