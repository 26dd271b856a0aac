"""Binding of values to names: assignments, patterns, parameters, and the marks that parametrize a test."""

from tree_sitter import Node

from orchestrator.ratchet.suites.expressions import get_last_name, match_roles
from orchestrator.ratchet.suites.model import UNCONDITIONAL_KEY, Role, Value
from orchestrator.ratchet.suites.reflection import ReflectionEvaluator
from orchestrator.ratchet.suites.terms import Bind, Member, Name, Other, Pair, Signal, Syntax, SyntaxList, Table


class BindingEvaluator(ReflectionEvaluator):
    """Adds name binding and marks to the evaluator."""

    def bind_pattern(self, target: Syntax, value: Value, *, is_declaration: bool) -> int:
        """Bind the names in the pattern `target` to `value`. Return a key for the pattern that excludes its names."""
        shape: list[object] = []
        pending = [(target, value)]
        while pending:
            target, value = pending.pop()
            match self.lower_node(target):
                case Name(name):
                    self.scope.values[name] = value if value.name else value._replace(name=name)
                    if is_declaration:
                        self.scope.declared.add(name)
                case Pair(key, subpattern):
                    pending.append((subpattern, self.get_member(value, key)))
                case Table(tag, rows):
                    shape.append(tag)
                    pending += [(row, self._destructure_value(value, row, index)) for index, row in enumerate(rows)]
                case Bind(subpattern, default):
                    key_with_default = hash((value.key, self.evaluate_node(default).key))
                    pending.append((subpattern, Value(key_with_default, value.name)))
                case Member() | Other() as location if not is_declaration:
                    shape.append(self._store_value(location, value))
                case Other(tag, parts):
                    shape.append(tag)
                    for index, part in enumerate(parts):
                        pending.append((part, Value(hash((value.key, tag, index)))))
                case constant:
                    shape.append(self.evaluate_node(constant).key)
        return hash(tuple(shape))

    def bind_parameters(self, parameters: SyntaxList) -> None:
        for index, parameter in enumerate(parameters):
            key = hash(("parameter", len(self.guards), index))
            self.bind_pattern(parameter, Value(key), is_declaration=True)

    def apply_marks(self, marks: SyntaxList) -> None:
        """Emit the cases, skips and wrappers that the decorators or attributes in `marks` imply."""
        outer_node = self.current_node
        for mark in marks:
            self.current_node = mark if isinstance(mark, Node) else outer_node
            term = self.lower_node(mark)
            parts = term.rows if isinstance(term, Table) else [term]
            for part in parts:
                value = self.evaluate_node(part)
                if not isinstance(part, Signal):
                    self._apply_mark(value)
        self.current_node = outer_node

    def add_cases(self, table: Value) -> None:
        self.statements += [row._replace(guards=self.guards + row.guards) for row in table.rows or ()]

    def _apply_mark(self, value: Value) -> None:
        mark_roles = match_roles(self.context.language.mark_roles, value.name)
        if Role.CASE in mark_roles:
            self.add_cases(value)
            if value.rows == ():
                self.emit_statement(Role.SKIP, UNCONDITIONAL_KEY)
        if Role.SKIP in mark_roles:
            self.emit_skip(value)
        if Role.FOCUS in mark_roles:
            self.emit_statement(Role.FOCUS, UNCONDITIONAL_KEY)
        if not mark_roles:
            name = get_last_name(value.name)
            self.emit_statement(Role.WRAPPER, hash(name), name)

    def _destructure_value(self, value: Value, pattern: Syntax, index: int) -> Value:
        if isinstance(self.lower_node(pattern), Pair):
            return value
        return Value(hash((value.key, index)))

    def _store_value(self, location: Member | Other, value: Value) -> int:
        """Assign `value` to `location` and return its key.

        A write into a table changes the key of the entire table. A write to any other object changes only `location`.
        """
        if isinstance(location, Member):
            root = location.owner
            subscripts: SyntaxList = ()
            key = self.get_member(self.evaluate_node(root), location.name).key
        else:
            root = location.parts[0] if location.parts else None
            subscripts = location.parts[1:]
            parts = [self.evaluate_node(part) for part in location.parts]
            key = self.combine_values(location.tag, parts).key
        self.scope.values[key] = value
        dict_owner = self.get_dict_owner(location) or self.get_dict_owner(root)
        if dict_owner:
            self.write_attributes(dict_owner, subscripts, value)
        if name := self._get_root_name(root):
            previous = self.scope.get(name)
            if previous and previous.is_literal:
                self.scope.values[name] = Value(hash((previous.key, key, value.key)), is_literal=True)
        return key

    def _get_root_name(self, code: Syntax) -> str | None:
        while True:
            match self.lower_node(code):
                case Name(name):
                    return name
                case Member(owner=code) | Other(parts=[code, *_]):
                    continue
            return None
