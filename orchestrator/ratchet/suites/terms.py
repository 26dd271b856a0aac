"""The intermediate representation that every language is lowered to.

A front end lowers one node at a time and leaves its children as syntax nodes. It therefore never recurses, and the
body of an unchanged test is never visited.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from tree_sitter import Node

from orchestrator.ratchet.suites.model import Role

Syntax: TypeAlias = "Node | Term | None"
SyntaxList: TypeAlias = Sequence[Syntax]


class Name(NamedTuple):
    text: str


class Literal(NamedTuple):
    """A literal in canonical form, independent of its source notation."""

    text: str


class Member(NamedTuple):
    owner: Syntax
    name: str


class Call(NamedTuple):
    callee: Syntax
    arguments: SyntaxList


class Pair(NamedTuple):
    """A keyword argument or a field."""

    key: str
    value: Syntax


class Table(NamedTuple):
    tag: str
    rows: SyntaxList


class Other(NamedTuple):
    """Any other construct. It is only compared for equality."""

    tag: str
    parts: SyntaxList = ()


class Block(NamedTuple):
    statements: SyntaxList
    is_scoped: bool = True


class Bind(NamedTuple):
    """An assignment. With `is_declaration`, the name is local to the enclosing block."""

    target: Syntax
    value: Syntax
    is_declaration: bool = False


class External(NamedTuple):
    """A value known only by its dotted name: an import or a fixture."""

    name: str
    is_module: bool = False


class Branch(NamedTuple):
    condition: Syntax
    then: Syntax
    otherwise: Syntax = None


class Loop(NamedTuple):
    target: Syntax
    iterable: Syntax
    body: Syntax


class Try(NamedTuple):
    body: Syntax
    handlers: SyntaxList
    final_blocks: SyntaxList = ()


class With(NamedTuple):
    context: Syntax
    target: Syntax
    body: Syntax


class Exit(NamedTuple):
    """A jump. `target` is what it exits: "function", "loop" or "block", or "nothing" for a yield."""

    target: str
    value: Syntax = None


class Signal(NamedTuple):
    """Syntax that has a `role` by itself, such as `assert` or `#[ignore]`.

    A WRAPPER applies `subject` as a mark. `display_text` is set if the enclosing statement's source does not show the
    signal.
    """

    role: Role
    subject: Syntax = None
    display_text: str = ""


class Function(NamedTuple):
    """A function definition.

    `kind` is "test", "helper", "implicit" for setup that the runner calls, or "hook" if any change to it matters.
    """

    name: str
    parameters: SyntaxList
    body: Syntax
    marks: SyntaxList = ()
    kind: str = "helper"


class Group(NamedTuple):
    """A class, a `describe` or a module. Its marks apply to every test in it."""

    name: str
    body: Syntax
    marks: SyntaxList = ()
    is_collected: bool = True


Expression: TypeAlias = Name | Literal | Member | Call | Pair | Table | Other | External
Term: TypeAlias = Expression | Block | Bind | Branch | Loop | Try | With | Exit | Signal | Function | Group


class Language(NamedTuple):
    """The front end for one language.

    `call_roles` pairs a pattern for a resolved dotted name with the role of calling it, and `mark_roles` with the
    role of applying it to a test. `select_arguments` drops the arguments that are only messages, and returns only the
    table for a parametrizing mark. `get_discovery_rank` ranks a path by how reliably the runner collects it.
    """

    lower_root: Callable[[Node, str], Term]
    lower_node: Callable[[Node], Syntax]
    call_roles: Sequence[tuple[str, Role]]
    mark_roles: Sequence[tuple[str, Role]]
    select_arguments: Callable[[str, SyntaxList], SyntaxList]
    get_discovery_rank: Callable[[str], int]
    redefinition_shadows: bool = False
