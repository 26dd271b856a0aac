"""The language-independent model of a test file.

A file is a list of units, and a unit is a multiset of statements. Depending on its role, removing a statement is a
regression, or adding one is.
"""

from collections.abc import Callable
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node


class Role(Enum):
    """The effect of a statement on the outcome of a test."""

    ASSERTION = auto()
    FAILURE = auto()  # An assertion written as a condition and a failure report, as in Go.
    STEP = auto()  # A statement of a test that its assertions depend on.
    CASE = auto()  # A row of a parametrized or table-driven test.
    RETURN_VALUE = auto()  # The value that a helper returns.
    SKIP = auto()
    FOCUS = auto()
    HOOK = auto()  # Code that can change what the runner collects or reports.
    SWALLOW = auto()  # Code that catches a failure.
    NOT_EXECUTED = auto()  # A body that a call does not execute: a generator or a coroutine.
    RUN_BY_PLUGIN = auto()  # Such a body, with a mark that makes a plugin execute it.
    CALL = auto()  # Has the effects of the helper that it calls.
    WRAPPER = auto()  # A decorator or context manager, which has the effects of the helper that it names.
    NOISE = auto()  # Has no effect, such as logging.


class Guard(NamedTuple):
    """A construct that can disable a statement. `kind` is the weakening to report if a statement gains the guard."""

    key: int
    kind: str
    line: int
    text: str


class TestStatement(NamedTuple):
    """A statement that affects a test. Equal keys mean equivalent statements, within one process only."""

    role: Role
    key: int
    guards: tuple[Guard, ...]
    line: int
    text: str
    callee: str = ""
    rows: "tuple[TestStatement, ...]" = ()  # Set if the statement is a packed table.
    node: Node | None = None  # The syntax node of the statement or table row.

    @property
    def guard_keys(self) -> list[int]:
        return [guard.key for guard in self.guards]


# Each guard is copied to every statement that it covers. To bound that cost, consecutive guards beyond this count
# are merged into one, whose key depends on all of them.
MAX_DISTINCT_GUARDS = 32
UNCONDITIONAL_KEY = hash("always")  # The key of a skip that has no condition.


class Value(NamedTuple):
    """A symbolic value. `key` hashes how it was computed, and is independent of the variables that stored it."""

    key: int
    name: str = ""
    rows: "tuple[TestStatement, ...] | None" = None
    is_literal: bool = False
    is_skipped: bool = False


class Unit:
    """A test, a helper, or the statements of a file or group outside any function. The body is evaluated lazily."""

    def __init__(
        self,
        path: str,
        names: tuple[str, ...],
        node: Node,
        *,
        kind: str,
        discovery_rank: int,
        compute_fingerprint: Callable[[], object],
        evaluate_body: Callable[[], list[TestStatement]],
    ) -> None:
        self.path = path
        self.names = names
        self.name = names[-1] if names else ""
        self.node = node
        self.line = node.start_point[0] + 1
        self.kind = kind
        self.discovery_rank = discovery_rank
        self._compute_fingerprint = compute_fingerprint
        self._evaluate_body = evaluate_body

    @cached_property
    def fingerprint(self) -> object:
        """A hashable value. Units with equal fingerprints have equal statements."""
        return self._compute_fingerprint()

    @cached_property
    def statements(self) -> list[TestStatement]:
        return self._evaluate_body()

    def filter_statements(self, *roles: Role) -> list[TestStatement]:
        return [statement for statement in self.statements if statement.role in roles]

    def __str__(self) -> str:
        return " > ".join(filter(None, self.names)) or "the file"


class Constant(NamedTuple):
    value: Value
    line: int


class Suite(NamedTuple):
    """One parsed version of a test file. `error_line` is the line of its first syntax error, if any."""

    path: str
    text: str
    units: list[Unit]
    constants: dict[str, Constant]
    error_line: int | None
