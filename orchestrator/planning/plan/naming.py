"""Generation of task and group ids from names."""

from collections.abc import Iterable

from orchestrator.system.text import make_slug


class IdAllocator:
    """An allocator of ids that are valid in a git branch name and unique when case is ignored."""

    def __init__(self, used_ids: Iterable[str] = ()) -> None:
        self._used_ids = {used_id.lower() for used_id in used_ids}

    def allocate_id(self, name: str) -> str:
        """Reserve and return the slug of `name`, with a numeric suffix if the slug is already in use."""
        stem = make_slug(name)
        new_id = stem
        suffix = 1
        while new_id in self._used_ids:
            suffix += 1
            new_id = f"{stem}-{suffix}"
        self._used_ids.add(new_id)
        return new_id
