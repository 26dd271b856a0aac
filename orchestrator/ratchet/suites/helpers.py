"""The effects of calling a helper function, as far as the changed files define it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from orchestrator.ratchet.suites.model import Role, TestStatement, Unit

_ASSERTION_HELPER_NAME = (
    r"(?i)_?(assert|check|verify|expect|ensure|must|should)|.*(behave|(mixin|tests|suite|contract)$)"
)

_Effect: TypeAlias = Literal["asserts", "skips", "swallows"]


class HelperIndex:
    """Analyzes each helper at most once, when it or one of its callers is first queried."""

    def __init__(self, units: Iterable[Unit]) -> None:
        self._units: dict[str, list[Unit]] = defaultdict(list)
        self._groups_with_tests: set[str] = set()
        self._analyzed: set[str] = set()
        self._callers: dict[str, set[str]] = defaultdict(set)
        self._effects: dict[str, set[_Effect]] = defaultdict(set)
        for unit in units:
            if unit.kind == "test":
                self._groups_with_tests.update(unit.names[1:-1])
            elif unit.kind == "helper":
                self._units[unit.name].append(unit)

    def __contains__(self, name: str) -> bool:
        return name in self._units

    def is_asserting(self, name: str) -> bool:
        """Return whether the name or the body of the helper `name` indicates that it asserts."""
        if name in self._groups_with_tests or re.match(_ASSERTION_HELPER_NAME, name):
            return True
        return "asserts" in self._get_effects(name)

    def can_fail(self, name: str) -> bool:
        """Return whether a call to `name` can fail. If its body is available, its name alone is not sufficient."""
        if name not in self._units:
            return self.is_asserting(name)
        callees = {statement.callee for unit in self._units[name] for statement in unit.statements if statement.callee}
        return "asserts" in self._get_effects(name) or any(map(self.is_asserting, callees - {name}))

    def can_skip(self, name: str) -> bool:
        return "skips" in self._get_effects(name)

    def can_swallow(self, name: str) -> bool:
        return "swallows" in self._get_effects(name)

    def _get_effects(self, name: str) -> set[_Effect]:
        pending = [name]
        while pending:
            helper = pending.pop()
            if helper not in self._analyzed:
                pending += self._analyze_helper(helper)
        return self._effects[name]

    def _analyze_helper(self, name: str) -> set[str]:
        """Record the effects of the helper `name`, and return the names that it calls."""
        self._analyzed.add(name)
        statements = [statement for unit in self._units.get(name, ()) for statement in unit.statements]
        effects = {effect for statement in statements for effect in _get_direct_effects(statement)}
        callees = {statement.callee for statement in statements}
        for callee in callees:
            self._callers[callee].add(name)
            effects |= self._effects[callee]
        self._propagate_effects(name, effects)
        return callees

    def _propagate_effects(self, name: str, effects: set[_Effect]) -> None:
        pending = [name]
        while pending:
            helper = pending.pop()
            if not effects <= self._effects[helper]:
                self._effects[helper] |= effects
                pending += self._callers[helper]


def _get_direct_effects(statement: TestStatement) -> Iterator[_Effect]:
    if statement.role in (Role.ASSERTION, Role.FAILURE):
        yield "asserts"
    if statement.role is Role.SKIP:
        yield "skips"
    if any(guard.kind == "failure-swallowed" for guard in statement.guards):
        yield "swallows"
