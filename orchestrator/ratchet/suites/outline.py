"""Discovery of the tests and helpers in a file, and of what each inherits from its enclosing groups."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module

from tree_sitter import Node

from orchestrator.checks import path_patterns
from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.expressions import EMPTY_VALUE, Context
from orchestrator.ratchet.suites.interpreter import Interpreter
from orchestrator.ratchet.suites.model import Constant, Role, Suite, TestStatement, Unit, Value
from orchestrator.ratchet.suites.scope import Scope
from orchestrator.ratchet.suites.terms import Bind, Block, External, Function, Group, Language, Member, Name, Syntax

_INHERITED_ROLES = (Role.SKIP, Role.CASE)


def parse_suite(path: str, text: str, renames: Mapping[str, str], shared_constants: Mapping[str, Value]) -> Suite:
    """Parse the test file `text`. Names resolve through `renames`, and imports through `shared_constants`."""
    grammar = path_patterns.get_language(path)
    assert grammar
    root = _parse_with_fallback(grammar, text)
    module_name = "javascript" if grammar in ("typescript", "tsx") else grammar
    language: Language = import_module(f"orchestrator.ratchet.suites.languages.{module_name}").LANGUAGE
    builder = _OutlineBuilder(Context(language, renames, shared_constants), path, root)
    builder.run_statement(language.lower_root(root, path))
    return Suite(path, text, list(builder.units), builder.constants, syntax.find_error_line(root))


def _parse_with_fallback(grammar: str, text: str) -> Node:
    """Parse `text`, and retry for the valid JavaScript and TypeScript that `grammar` rejects."""
    root = syntax.parse_source(grammar, text)
    if not root.has_error or grammar not in ("javascript", "typescript", "tsx"):
        return root
    # Flow annotations parse as TypeScript. `[key: string]: T` parses as a subscript unless a semicolon precedes it.
    text_with_semicolons = re.sub(r"(?m)(?<=[^;,{\s])(?=\s*\n[^\S\n]*\[\w+: [^\]\n]+\]:)", ";", text)
    fallback = "tsx" if grammar == "javascript" else grammar
    fallback_root = syntax.parse_source(fallback, text_with_semicolons)
    return root if fallback_root.has_error else fallback_root


class _OutlineBuilder(Interpreter):
    """Executes the statements outside any named function, as an import of the file would."""

    def __init__(self, context: Context, path: str, root: Node) -> None:
        super().__init__(context, Scope(), root)
        self.units: dict[Unit, None] = {}
        self.constants: dict[str, Constant] = {}
        self._defined_names: set[tuple[str, ...]] = set()
        self._units_by_prefix: dict[tuple[str, ...], list[Unit]] = defaultdict(list)  # A unit and its descendants.
        self._path = path
        self._discovery_rank = context.language.get_discovery_rank(path)
        self._names: tuple[str, ...] = ()
        self._get_inherited: Callable[[], list[TestStatement]] = list  # The marks of the enclosing groups.

    def evaluate_group(self, group: Group) -> Value:
        saved_state = self.statements, self.scope, self._names, self._get_inherited, self._discovery_rank
        statements: list[TestStatement] = []
        self.statements = statements
        self.scope = Scope(self.scope)
        self._get_inherited = _make_inherited_getter(self._get_inherited, statements)
        self._names += (group.name,)
        if not group.is_collected:
            self._discovery_rank = 0
        unit = Unit(
            self._path,
            self._names,
            self.current_node,
            kind="group",
            discovery_rank=self._discovery_rank,
            compute_fingerprint=object,
            evaluate_body=lambda: statements,
        )
        self._add_unit(unit)
        self.apply_marks(group.marks)
        body = self.lower_node(group.body)
        if isinstance(body, Block):
            body = body._replace(is_scoped=False)
        self.run_statement(body)
        for name, value in list(self.scope.values.items()):
            if isinstance(name, str) and value.is_literal:
                attribute = self.get_member(self.evaluate_node(External("self")), name)
                self.scope.values[attribute.key] = value
        self.statements, self.scope, self._names, self._get_inherited, self._discovery_rank = saved_state
        return EMPTY_VALUE

    def evaluate_assignment(self, term: Bind) -> Value:
        target, source = self.lower_node(term.target), self.lower_node(term.value)
        name = _get_assigned_name(target)
        if name and isinstance(source, Function):
            return self.evaluate_function(source._replace(name=name))
        if isinstance(target, Name):
            self._drop_shadowed((*self._names, name))
        bound_value = super().evaluate_assignment(term)
        value = self.evaluate_node(target) if name else EMPTY_VALUE
        if name and value.is_literal and len(self._names) == 1:
            self.constants[self.apply_rename(name)] = Constant(value, syntax.get_line(self.current_node))
        return bound_value

    def evaluate_function(self, function: Function) -> Value:
        if not function.name:
            return super().evaluate_function(function)
        node, scope = self.current_node, self.scope
        name = function.name if function.kind == "test" else self.apply_rename(function.name)
        names = (*self._names, name)

        interpreter = Interpreter(self.context, Scope(scope), node)
        interpreter.guards, interpreter.exits = self.guards, self.exits
        interpreter.is_in_test = function.kind == "test"
        interpreter.apply_marks(function.marks)
        conditions = [guard.key for guard in self.guards] + [early_exit.guard.key for early_exit in self.exits]
        marks = list(interpreter.statements)
        get_inherited = self._get_inherited if interpreter.is_in_test else list

        def compute_fingerprint() -> object:
            source = syntax.get_text(node)
            mentioned_names = set(re.findall(r"[\w$]+", source))
            outer_statements = tuple(
                (statement.role, statement.key, *statement.guard_keys) for statement in marks + get_inherited()
            )
            return source, scope.get_fingerprint(mentioned_names), tuple(conditions), outer_statements

        def evaluate_body() -> list[TestStatement]:
            interpreter.bind_parameters(function.parameters)
            interpreter.run_statement(function.body)
            interpreter.guard_function_body()
            return interpreter.statements + get_inherited()

        unit = Unit(
            self._path,
            names,
            node,
            kind=function.kind,
            discovery_rank=self._discovery_rank,
            compute_fingerprint=compute_fingerprint,
            evaluate_body=evaluate_body,
        )
        self._add_unit(unit)
        if function.kind == "implicit":
            self.statements += unit.filter_statements(Role.SKIP, Role.HOOK)
            interpreter.scope.merge_into_parent(only_literals=True)
        elif function.kind == "helper":
            scope.values.pop(function.name, None)
        return EMPTY_VALUE

    def _add_unit(self, unit: Unit) -> None:
        if not self.guards:
            self._drop_shadowed(unit.names)
        self.units[unit] = None
        for depth in range(len(unit.names)):
            self._units_by_prefix[unit.names[: depth + 1]].append(unit)
        self._defined_names.add(unit.names)

    def _drop_shadowed(self, names: tuple[str, ...]) -> None:
        if self.context.language.redefinition_shadows and names in self._defined_names:
            for unit in self._units_by_prefix.pop(names, ()):
                self.units.pop(unit, None)


def _make_inherited_getter(
    get_outer: Callable[[], list[TestStatement]], statements: list[TestStatement]
) -> Callable[[], list[TestStatement]]:
    """Return a lazy getter, because a mark at the end of a group applies to the tests before it."""
    return cache(lambda: get_outer() + [statement for statement in statements if statement.role in _INHERITED_ROLES])


def _get_assigned_name(target: Syntax) -> str:
    match target:
        case Name(name) | Member(name=name):
            return name
    return ""
