"""Symbolic evaluation of an expression to a key that identifies its meaning.

A name evaluates to the key of its value. Renaming a local variable therefore changes no key, while changing an
expected value or rebinding its name changes the key of every assertion that reads it.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.model import UNCONDITIONAL_KEY, Guard, Role, TestStatement, Value
from orchestrator.ratchet.suites.scope import Scope
from orchestrator.ratchet.suites.tables import pack_rows
from orchestrator.ratchet.suites.terms import (
    Call,
    External,
    Language,
    Literal,
    Member,
    Name,
    Other,
    Pair,
    Syntax,
    Table,
    Term,
)

EMPTY_VALUE = Value(0, is_literal=True)
_MODULE_KEY = hash("module")

_MAX_DEPTH = 80  # Deeper code is compared by its tokens, to stay within the recursion limit.
_ROW_PRESERVING_CALLS = frozenset(
    {"enumerate", "items", "entries", "values", "list", "tuple", "sorted", "reversed", "freeze", "iter", "into_iter"}
)
_ROW_ADDING_CALLS = frozenset({"append", "extend", "insert", "add", "push", "unshift"})
_ROW_REMOVING_CALLS = frozenset(
    {"pop", "popitem", "remove", "discard", "clear", "update", "shift", "splice", "fill", "truncate", "retain", "drain"}
)
_UNCONDITIONAL_SKIP = r"(?i)(^|\.)(skip(f|now|test)?|x(it|test|describe))(\(\))?$"


class Context(NamedTuple):
    """The language of a file, and the renames and importable constants from the other changed files."""

    language: Language
    renames: Mapping[str, str]
    shared_constants: Mapping[str, Value]


class EarlyExit(NamedTuple):
    """A `return`, `break` or `raise`. It guards the statements after it, until the end of `target`."""

    target: str
    guard: Guard


class ThrowSite(NamedTuple):
    """A statement that can throw. `kind` is "step", "throw" or "check", and `depth` counts its enclosing guards."""

    kind: str
    depth: int
    guard: Guard


class ExpressionEvaluator:
    """Evaluates expressions, and appends the test statements that they imply to `statements`."""

    def __init__(self, context: Context, scope: Scope, node: Node) -> None:
        self.context = context
        self.scope = scope
        self.current_node = node  # The statement that is being evaluated.
        self.statements: list[TestStatement] = []
        self.guards: tuple[Guard, ...] = ()
        self.has_asserted = False  # Whether that statement has called an assertion.
        self.locals_read: dict[str, int] = {}
        self.exits: tuple[EarlyExit, ...] = ()
        self.enclosing_callee = ""  # The function whose arguments are being evaluated.
        self.throw_sites: list[ThrowSite] = []
        self._depth = 0

    def lower_node(self, code: Syntax) -> Term | None:
        while isinstance(code, Node):
            code = self.context.language.lower_node(code)
        return code

    def is_within_depth_limit(self) -> bool:
        return self._depth < _MAX_DEPTH

    def evaluate_node(self, code: Syntax) -> Value:
        if not self.is_within_depth_limit() and isinstance(code, Node):
            token_value = Value(hash(syntax.join_tokens(code)))
            self.emit_statement(Role.STEP, token_value.key)
            return token_value
        if self._depth > _MAX_DEPTH + 20:
            return EMPTY_VALUE  # One node can lower to deeply nested terms, such as a `with` of 100 items.
        self._depth += 1
        term = self.lower_node(code)
        value = EMPTY_VALUE if term is None else self.evaluate_term(term)
        self._depth -= 1
        return value

    def evaluate_term(self, term: Term) -> Value:
        match term:
            case Name(name):
                return self._resolve_name(name)
            case Literal(literal_text):
                return Value(hash(self._apply_renames_to_string(literal_text)), is_literal=True)
            case Member(owner, name):
                return self._apply_stored_value(self.get_member(self.evaluate_node(owner), name))
            case Call():
                return self._evaluate_call(term)
            case Pair(key, pair_value):
                value = self.evaluate_node(pair_value)
                return value._replace(key=hash((self.apply_rename(key), value.key)), name="")
            case Table(tag, rows):
                return self._evaluate_table(tag, rows)
            case External(name, is_module):
                return self._resolve_external(name, is_module)
            case Other(tag, parts):
                values = [self.evaluate_node(part) for part in parts]
                return self._apply_stored_value(self.combine_values(tag, values))
        raise AssertionError(term)

    def apply_call_effects(self, call: Call, result: Value, arguments: list[Value]) -> None:
        """Update the scope with the side effects of `call`. Subclasses implement this."""

    def emit_statement(self, role: Role, key: int, callee: str = "") -> None:
        guards = self.guards + tuple(early_exit.guard for early_exit in self.exits)
        self.statements.append(
            TestStatement(role, key, guards, *summarize_node(self.current_node), callee, node=self.current_node)
        )

    def emit_skip(self, value: Value) -> None:
        key = UNCONDITIONAL_KEY if re.search(_UNCONDITIONAL_SKIP, value.name) else value.key
        self.emit_statement(Role.SKIP, key)

    def apply_rename(self, name: str) -> str:
        return self.context.renames.get(name, name)

    def get_member(self, owner: Value, name: str) -> Value:
        """Evaluate `owner.name`. For a module `shop`, `shop.total` equals an imported `total`."""
        name = self.apply_rename(name)
        if owner.key == _MODULE_KEY:
            return self._resolve_external(f"{owner.name}.{name}", is_module=False)
        return Value(hash((owner.key, name)), f"{owner.name[-80:]}.{name}")

    @staticmethod
    def combine_values(tag: str, parts: Sequence[Value]) -> Value:
        key = hash((tag, *(part.key for part in parts)))
        if tag == "skipped":
            return parts[0]._replace(is_skipped=True)
        if tag.endswith(" +") and all(part.rows is not None for part in parts):
            rows = tuple(row for part in parts for row in part.rows or ())
            return Value(key, rows=rows)
        is_literal = bool(parts) and all(part.is_literal for part in parts)
        return Value(key, is_literal=is_literal)

    def _resolve_name(self, name: str) -> Value:
        value = self.scope.get(name)
        if value is None:
            return self._resolve_external(name, is_module=False)
        if value.name.endswith(")"):
            self.locals_read[name] = value.key
        return value

    def _resolve_external(self, name: str, is_module: bool) -> Value:
        if is_module:
            return Value(_MODULE_KEY, name)
        owner, dot, last = name.rpartition(".")
        last = self.apply_rename(last)
        return self.context.shared_constants.get(last) or Value(hash(("name", last)), owner + dot + last)

    def _apply_stored_value(self, location: Value) -> Value:
        stored_value = self.scope.get(location.key)
        return stored_value._replace(key=hash((location.key, stored_value.key))) if stored_value else location

    def _apply_renames_to_string(self, literal_text: str) -> str:
        """Apply the renames to a string that is a dotted name, such as the target of a mock."""
        if self.context.renames and re.fullmatch(r'"[\w.]+', literal_text):
            return '"' + ".".join(map(self.apply_rename, literal_text[1:].split(".")))
        return literal_text

    def _evaluate_table(self, tag: str, rows: Sequence[Syntax]) -> Value:
        values = [self.evaluate_node(row) for row in rows]
        cases = tuple(self._make_case(row, value) for row, value in zip(rows, values, strict=True))
        key = hash((tag, *((value.key, value.is_skipped) for value in values)))
        names = " ".join(value.name for value in values if value.name)
        return Value(key, names[:400], pack_rows(cases, key), is_literal=True)

    def _make_case(self, row: Syntax, value: Value) -> TestStatement:
        node = row if isinstance(row, Node) else self.current_node
        line, text = summarize_node(node)
        guards = (Guard(UNCONDITIONAL_KEY, "skip-added", line, text),) if value.is_skipped else ()
        return TestStatement(Role.CASE, value.key, guards, line, text, node=node)

    def _evaluate_call(self, call: Call) -> Value:
        target = self.lower_node(call.callee)
        receiver = target.owner if isinstance(target, Member) else None
        owner = self.evaluate_node(receiver)
        if isinstance(target, Member):
            callee = self._apply_stored_value(self.get_member(owner, target.name))
        else:
            callee = self.evaluate_node(call.callee)
        language = self.context.language
        function_name = get_last_name(callee.name)

        outer_callee, self.enclosing_callee = self.enclosing_callee, function_name
        selected_arguments = language.select_arguments(callee.name, call.arguments)
        arguments = [self.evaluate_node(argument) for argument in selected_arguments]
        self.enclosing_callee = outer_callee
        argument_keys = [argument.key for argument in arguments]
        value = Value(hash((callee.key, "call", *argument_keys)), f"{callee.name}()")

        if Role.CASE in match_roles(language.mark_roles, value.name):
            return Value(callee.key, value.name, self._extract_cases(arguments))
        for role in match_roles(language.call_roles, callee.name):
            self.has_asserted |= role is Role.ASSERTION
            if role is Role.SKIP:
                self.emit_skip(value)
        self.apply_call_effects(call, value, arguments)
        if function_name in _ROW_PRESERVING_CALLS:
            source = arguments[0] if arguments else owner
            return value._replace(rows=source.rows)
        if owner.rows is not None and (function_name in _ROW_ADDING_CALLS or function_name in _ROW_REMOVING_CALLS):
            rows = None
            if function_name in _ROW_ADDING_CALLS and arguments:
                rows = (*owner.rows, self._make_case(None, arguments[-1]))
            self._replace_table(receiver, Value(value.key, rows=rows, is_literal=True))
        return value

    def _extract_cases(self, arguments: list[Value]) -> tuple[TestStatement, ...] | None:
        """Return the cases of a mark such as `parametrize`. A table with unknown rows counts as one case."""
        if not arguments:
            return None
        table = arguments[0]
        return (self._make_case(None, table),) if table.rows is None else table.rows

    def _replace_table(self, receiver: Syntax, table: Value) -> None:
        name = self.lower_node(receiver)
        if isinstance(name, Name):
            self.scope.values[name.text] = table


def get_last_name(dotted: str) -> str:
    return dotted.replace("()", "").rpartition(".")[2]


@lru_cache(maxsize=4096)
def match_roles(patterns: Sequence[tuple[str, Role]], name: str) -> tuple[Role, ...]:
    """Return the role of each of `patterns` that matches the dotted `name`."""
    return tuple(role for pattern, role in patterns if re.search(pattern, name))


def summarize_node(node: Node) -> tuple[int, str]:
    """Return the line of `node`, and its source on one line of at most 70 characters."""
    prefix = (node.text or b"")[:400].decode(errors="ignore")
    summary = " ".join(prefix.split())
    if len(summary) > 70:
        summary = f"{summary[:67]}..."
    return syntax.get_line(node), summary
