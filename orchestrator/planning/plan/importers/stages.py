"""Conversion of a sequence of stages, each a set of parallel tasks, to dependencies."""

from collections.abc import Iterable, Iterator

from orchestrator.planning.plan.model import Task


def get_unfinished_ids(tasks: Iterable[Task]) -> tuple[str, ...]:
    """Return the ids of the `tasks` that are not done.

    A finished task blocks nothing, so a dependency on it would not preserve the order of the tasks around it.
    """
    return tuple(task.id for task in tasks if not task.done)


def link_stages(stages: Iterable[Iterable[Task]]) -> Iterator[Task]:
    """Yield the tasks of `stages`, each depending on the previous stage in addition to its declared dependencies."""
    previous_ids: tuple[str, ...] = ()
    for stage in map(list, stages):
        for task in stage:
            dependencies = () if task.done else tuple(dict.fromkeys([*previous_ids, *task.dependencies]))
            yield task.model_copy(update={"dependencies": dependencies})
        previous_ids = get_unfinished_ids(stage) or previous_ids
