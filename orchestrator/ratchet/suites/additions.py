"""The test code that a change added. A removed test or assertion may have been rewritten as part of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from orchestrator.checks import path_patterns
from orchestrator.ratchet.suites import syntax, tokens
from orchestrator.ratchet.suites.assertion_strength import is_tautology
from orchestrator.ratchet.suites.model import Role, Suite, TestStatement, Unit
from orchestrator.ratchet.suites.regressions import RegressionFinder

_MAX_STATEMENT_BYTES = 4000
_MAX_ADDED_ROWS = 20  # The limit for one test's packed tables, equal to the limit on reported rows.
_MAX_CANDIDATES_PER_FEATURE = 50
_DISABLING_GUARD_KINDS = ("failure-swallowed", "skip-added")


def get_statement_text(statement: TestStatement) -> str:
    """Return the source of `statement`. For a Go failure this is the condition, without the report."""
    if (
        statement.node is None
        or statement.role is Role.FAILURE
        or statement.node.end_byte - statement.node.start_byte > _MAX_STATEMENT_BYTES
    ):
        return statement.text
    text = syntax.get_text(statement.node)
    return text.partition(":\n")[0] if text.startswith("with ") else text


class AddedCodeIndex:
    """An index of the assertions, cases, calls and literals that were added to the tests."""

    def __init__(
        self,
        before: Mapping[str, Suite],
        after: Mapping[str, Suite],
        origins: Mapping[Unit, Unit | None],
        finder: RegressionFinder,
        removed_code: Iterable[tuple[str, str]],
    ) -> None:
        """Index the code that the suites in `after` add to those in `before`.

        `origins` maps each new test and helper to its old version. `removed_code` pairs a path with code removed from
        it.
        """
        self._before, self._after = before, after
        self._origins = origins
        self._finder = finder
        self._removed_code = removed_code
        self._added_by_unit: dict[Unit, list[TestStatement]] = {}

    def get_added_statements(self, new: Unit) -> list[TestStatement]:
        """Return the assertions and cases that were added to `new` and can fail."""
        if new not in self._added_by_unit:
            self._added_by_unit[new] = self._diff_statements(new) if _is_executed(new, self._origins.get(new)) else []
        return self._added_by_unit[new]

    def has_equivalent(self, statement: TestStatement) -> bool:
        """Return whether a statement with the key or the text of `statement` was added to any test."""
        return (statement.role, statement.key) in self._added_keys or _get_compact_text(statement) in self._added_texts

    def is_covered(self, code: str, path: str, title: str = "") -> bool:
        """Return whether an extended test calls the functions in `code` with the same arguments or most of its
        values.
        """
        callees = tokens.find_callees(code) - {title}
        if not self._extended_units or (callees and callees.isdisjoint(self._callees)):
            return False
        values = set(tokens.count_literals(code, path_patterns.get_language(path))) - {title}
        if not values:
            return 2 * len(callees & self._callees) > len(callees)
        retained_count = sum(value in self._added_literals for value in values)
        return 2 * retained_count > len(values) or not tokens.find_literal_calls(code).isdisjoint(self._calls)

    def find_successors(self, old: Unit) -> tuple[str, ...]:
        """Return the new tests in the file of `old` that share a callee and a similar title, arguments or values."""
        old_features = _TestFeatures.from_unit(old)
        features = (*old_features.title, *old_features.calls, *old_features.values)
        candidates = chain.from_iterable(
            self._new_tests_by_feature.get((old.path, feature), [])[:_MAX_CANDIDATES_PER_FEATURE]
            for feature in features
        )
        return tuple(new.name for new in dict.fromkeys(candidates) if old_features.is_replaced_by(new))

    @cached_property
    def _new_tests_by_feature(self) -> dict[tuple[str, str], list["_TestFeatures"]]:
        """The new tests, indexed by path and by each of their title words, calls and values."""
        tests_by_feature = defaultdict(list)
        for new in (
            _TestFeatures.from_unit(unit)
            for unit in self._extended_units
            if unit.kind == "test" and self._origins[unit] is None
        ):
            for feature in (*new.title, *new.calls, *new.values):
                tests_by_feature[new.path, feature].append(new)
        return tests_by_feature

    def _diff_statements(self, new: Unit) -> list[TestStatement]:
        old = self._origins.get(new)
        if old and old.fingerprint == new.fingerprint:
            return []
        old_statements = old.statements if old else []
        old_counts = Counter((statement.role, statement.key) for statement in old_statements)
        added = []
        for statement in new.statements:
            old_counts[statement.role, statement.key] -= 1
            if old_counts[statement.role, statement.key] < 0 and not statement.rows:
                added.append(statement)
        new_tables = [statement for statement in new.statements if statement.rows]
        old_tables = [statement for statement in old_statements if statement.rows]
        added += self._finder.tables.find_missing_rows(new_tables, old_tables)[:_MAX_ADDED_ROWS]
        return list(filter(self._can_fail, added))

    def _can_fail(self, statement: TestStatement) -> bool:
        if any(
            guard.kind in _DISABLING_GUARD_KINDS and "raises" not in guard.text.lower() for guard in statement.guards
        ):
            return False
        if statement.role is Role.ASSERTION:
            return not is_tautology(get_statement_text(statement))
        if statement.role in (Role.STEP, Role.CALL):
            return bool(statement.callee) and self._finder.new_helpers.can_fail(statement.callee)
        return statement.role in (Role.FAILURE, Role.CASE, Role.RETURN_VALUE)

    @cached_property
    def _extended_units(self) -> list[Unit]:
        return [
            new for new, old in self._origins.items() if self.get_added_statements(new) or _is_new_with_steps(new, old)
        ]

    @cached_property
    def _added_keys(self) -> set[tuple[Role, int]]:
        return {
            (statement.role, statement.key)
            for unit in self._extended_units
            for statement in self.get_added_statements(unit)
        }

    @cached_property
    def _added_texts(self) -> set[str]:
        """The added statements that contain a literal. A line such as `assert ok` is too common to identify one."""
        statements = (statement for unit in self._extended_units for statement in self.get_added_statements(unit))
        return {
            _get_compact_text(statement)
            for statement in statements
            if any(len(value) > 2 for value in tokens.count_literals(get_statement_text(statement)))
        }

    @cached_property
    def _callees(self) -> set[str]:
        return {name for unit in self._extended_units for name in tokens.find_callees(syntax.get_text(unit.node))}

    @cached_property
    def _calls(self) -> set[str]:
        calls: set[str] = set()
        for unit in self._extended_units:
            old = self._origins[unit]
            calls |= tokens.find_literal_calls(syntax.get_text(unit.node)) - tokens.find_literal_calls(
                syntax.get_text(old.node if old else None)
            )
        return calls

    @cached_property
    def _added_literals(self) -> Counter[str]:
        """The literals in the new tests, minus those in the retained code. Tables outside any test are included."""
        unexecuted_units = [new for new, old in self._origins.items() if old is None and not _is_executed(new, old)]
        current_counts = _count_literals((path, suite.text) for path, suite in self._after.items())
        current_counts -= _count_literals((unit.path, syntax.get_text(unit.node)) for unit in unexecuted_units)
        retained_counts = _count_literals((path, suite.text) for path, suite in self._before.items()) - _count_literals(
            self._removed_code
        )
        return current_counts - retained_counts


class _TestFeatures(NamedTuple):
    path: str
    name: str
    title: frozenset[str]
    callees: frozenset[str]
    calls: frozenset[str]
    values: frozenset[str]

    @classmethod
    def from_unit(cls, test: Unit) -> "_TestFeatures":
        code = syntax.get_text(test.node)
        values = set(tokens.count_literals(code, path_patterns.get_language(test.path))) - {test.name}
        feature_sets = (
            tokens.split_title(test.name),
            tokens.find_callees(code),
            tokens.find_literal_calls(code),
            values,
        )
        return cls(test.path, test.name, *map(frozenset, feature_sets))

    def is_replaced_by(self, new: "_TestFeatures") -> bool:
        shared_word_count = len(self.title & new.title)
        has_similar_title = (
            shared_word_count > 1
            and 2 * shared_word_count > min(len(self.title), len(new.title))
            and 2 * shared_word_count >= len(self.title)
        )
        has_similar_values = bool(self.calls & new.calls) or 2 * len(self.values & new.values) > len(self.values)
        return bool(self.callees & new.callees) and (has_similar_title or has_similar_values)


def _is_executed(new: Unit, old: Unit | None) -> bool:
    """Return whether the runner executes `new`. Skips are considered only if it has no `old` version."""
    disabling_roles = (Role.SKIP, Role.NOT_EXECUTED)
    is_collected = new.kind != "test" or new.discovery_rank > 0
    if old is None:
        return is_collected and not any(not statement.guards for statement in new.filter_statements(*disabling_roles))
    return is_collected


def _is_new_with_steps(new: Unit, old: Unit | None) -> bool:
    """Return whether `new` is a new test with steps, which may assert through a helper in an unchanged file."""
    return old is None and _is_executed(new, old) and bool(new.filter_statements(Role.STEP))


def _get_compact_text(statement: TestStatement) -> str:
    return "".join(get_statement_text(statement).split())


def _count_literals(fragments: Iterable[tuple[str, str]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for path, code in fragments:
        counts.update(tokens.count_literals(code, path_patterns.get_language(path)))
    return counts
