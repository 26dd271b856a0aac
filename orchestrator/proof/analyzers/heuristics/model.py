"""The input and output types of the heuristic search."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from orchestrator.checks.change import Change


class HeuristicInput(NamedTuple):
    """All changes since the start of a loop, and access to the current version of the repository."""

    changes: Sequence[Change]
    paths: Collection[str]  # The path of every file in the repository.
    read_file: Callable[[str], bytes | None]
    check_text: str = ""  # The text of the check's commands, and of the scripts and configuration that it runs.


class HeuristicWarning(NamedTuple):
    """A location in the source that a heuristic flagged."""

    path: str
    line: int
    kind: str
    detail: str  # A predicate that follows the location, as in "calc.py:3 mocks other code".

    def __str__(self) -> str:
        return f"{self.path}:{self.line} {self.detail}"
