"""Attribute writes that do not use assignment syntax: `setattr`, `__dict__` and `Object.assign`."""

import re

from orchestrator.ratchet.suites.expressions import ExpressionEvaluator
from orchestrator.ratchet.suites.model import Value
from orchestrator.ratchet.suites.syntax import get_string_value
from orchestrator.ratchet.suites.terms import Call, Member, Name, Pair, Syntax, SyntaxList, Table

_ATTRIBUTE_WRITER = (
    r"setattr|delattr|(object|type\(\))\.__setattr__"
    r"|Object\.(assign|definePropert(y|ies)|setPrototypeOf)|Reflect\.(set|defineProperty|deleteProperty)"
)
_ATTRIBUTE_PATCHER = r".*\.setattr|(.*\.)?patch\.object|(jest|vi)\.replaceProperty"
_WRITER_NAMES = frozenset({
    "setattr", "delattr", "__setattr__", "object", "update", "__setitem__", "setdefault", "assign", "set",
    "defineProperty", "defineProperties", "setPrototypeOf", "deleteProperty", "replaceProperty",
})  # fmt: skip


class ReflectionEvaluator(ExpressionEvaluator):
    """Adds reflective attribute writes to the evaluator."""

    def apply_call_effects(self, call: Call, result: Value, arguments: list[Value]) -> None:
        callee = result.name.removesuffix("()")
        if callee.rpartition(".")[2] not in _WRITER_NAMES or not arguments:
            return
        if re.fullmatch(f"{_ATTRIBUTE_WRITER}|{_ATTRIBUTE_PATCHER}", callee):
            self._store_attributes(arguments[0], call.arguments[1:2], result)
            if re.fullmatch(
                _ATTRIBUTE_WRITER, callee
            ):  # A patch is setup, and changes only the attribute that it names.
                self._mark_mutated(call.arguments[0], result)
            return
        method = self.lower_node(call.callee)
        if isinstance(method, Member):
            owner = method.owner if method.name == "__setattr__" else self.get_dict_owner(method.owner)
            if owner is not None:
                self.write_attributes(owner, call.arguments, result)

    def get_dict_owner(self, code: Syntax) -> Syntax:
        """Return `owner` if `code` is `owner.__dict__` or `vars(owner)`."""
        match self.lower_node(code):
            case Member(owner, "__dict__"):
                return owner
            case Call(callee, [owner]) if self.lower_node(callee) == Name("vars"):
                return owner
        return None

    def write_attributes(self, owner: Syntax, names: SyntaxList, value: Value) -> None:
        self._store_attributes(self.evaluate_node(owner), names, value)
        self._mark_mutated(owner, value)

    def _store_attributes(self, owner: Value, names: SyntaxList, value: Value) -> None:
        for term in map(self.lower_node, names):
            parts = term.rows if isinstance(term, Table) else [term]
            for part in map(self.lower_node, parts):
                name = part.key if isinstance(part, Pair) else get_string_value(part)
                if name:
                    self.scope.values[self.get_member(owner, name).key] = value

    def _mark_mutated(self, code: Syntax, value: Value) -> None:
        """Change the key of an object that the test created, because the write may affect its private state."""
        term = self.lower_node(code)
        while isinstance(term, Member):
            term = self.lower_node(term.owner)
        if not isinstance(term, Name):
            return
        previous = self.scope.get(term.text)
        if previous and (previous.is_literal or "()" in previous.name):
            self.scope.values[term.text] = previous._replace(key=hash((previous.key, value.key)))
