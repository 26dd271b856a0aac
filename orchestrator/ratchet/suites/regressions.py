"""Regressions between two versions of a test or helper."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from orchestrator.ratchet.suites.helpers import HelperIndex
from orchestrator.ratchet.suites.model import Guard, Role, TestStatement, Unit
from orchestrator.ratchet.suites.statement_index import StatementIndex, StatementMatcher, find_added_guard
from orchestrator.ratchet.suites.tables import TableComparator
from orchestrator.system.cancellation_points import poll_cancellation

_MAX_REPORTED_ROWS = 20  # The limit for one test's packed tables.
_KIND_IF_REMOVED = {
    Role.ASSERTION: "assertion-lost",
    Role.FAILURE: "assertion-lost",
    Role.CALL: "assertion-lost",
    Role.CASE: "case-lost",
    Role.RETURN_VALUE: "value-changed",
    Role.STEP: "step-lost",
}
_KIND_IF_ADDED = {
    Role.SKIP: "skip-added",
    Role.NOT_EXECUTED: "skip-added",
    Role.SWALLOW: "failure-swallowed",
    Role.FOCUS: "only-added",
    Role.HOOK: "hook-added",
}
_GUARD_PHRASES = {
    "assertion-guarded": "now runs only under",
    "early-exit": "now comes after",
    "failure-swallowed": "can no longer fail, inside",
    "exception-supplied": "can now be met by an exception from another statement, such as",
    "skip-added": "is now skipped by",
}


class Regression(NamedTuple):
    """One way in which the new version of a unit is weaker. `kind` is that of the resulting weakening."""

    kind: str
    detail: str
    statement: TestStatement | None = None  # The old statement, if one was removed or guarded.
    guard: Guard | None = None  # The guard that was added to that statement.


class RegressionFinder(NamedTuple):
    """Compares units, given the helpers of the old and the new version."""

    old_helpers: HelperIndex
    new_helpers: HelperIndex
    tables: TableComparator

    def find_regressions(self, old: Unit, new: Unit) -> list[Regression]:
        poll_cancellation()
        if old.kind == "test" and new.discovery_rank < old.discovery_rank:
            return [Regression("test-removed", f"the runner no longer collects it, as {new} in {new.path}")]
        if old.fingerprint == new.fingerprint:
            return []
        return self.find_added(StatementIndex(old.statements), new.statements) + self.find_removed(
            old.statements, StatementIndex(new.statements)
        )

    def get_requirements(self, old: Unit) -> object:
        """Return a hashable summary of all that decides `find_regressions` for `old`, without quoted text."""
        disabling_statements = [
            statement
            for statement in old.statements
            if statement.role in _KIND_IF_ADDED or statement.role is Role.RUN_BY_PLUGIN
        ]
        statements = tuple(
            (statement.role, statement.key, *statement.guard_keys)
            for statement in self.filter_required(old.statements) + disabling_statements
        )
        helpers = frozenset(statement.callee for statement in old.statements if statement.callee in self.new_helpers)
        return old.discovery_rank, statements, helpers

    def filter_required(self, statements: Sequence[TestStatement]) -> list[TestStatement]:
        """Return the `statements` whose removal is a regression."""
        return list(filter(self._is_required, statements))

    def find_removed(self, old: Sequence[TestStatement], new: StatementIndex) -> list[Regression]:
        """Report the required statements of `old` that no statement of `new` covers."""
        matcher = StatementMatcher(new)
        missing = [statement for statement in self.filter_required(old) if not matcher.consume_match(statement)]
        row_matcher = None
        if any(statement.role in (Role.CASE, Role.RETURN_VALUE) for statement in missing):
            missing, row_matcher = self._match_table_rows(missing, matcher)
        # A changed step also changes the assertions that depend on it, which are more informative.
        reported = [statement for statement in missing if statement.role is not Role.STEP] or missing
        return [_explain_removal(statement, matcher, row_matcher) for statement in reported]

    def _match_table_rows(
        self, missing: list[TestStatement], matcher: StatementMatcher
    ) -> tuple[list[TestStatement], StatementMatcher]:
        """Unpack the long tables. Return the statements that are still missing, and a matcher for the new rows."""
        old_tables, new_tables = [statement for statement in missing if statement.rows], matcher.get_unmatched_tables()
        row_matcher = self.tables.build_row_matcher(new_tables)
        other_statements = [
            statement for statement in missing if not statement.rows and not row_matcher.consume_match(statement)
        ]
        rows = (row for row in self.tables.find_missing_rows(old_tables, new_tables) if not matcher.consume_match(row))
        return [*islice(rows, _MAX_REPORTED_ROWS), *other_statements], row_matcher

    def find_added(self, old: StatementIndex, new: Sequence[TestStatement]) -> list[Regression]:
        """Report the statements of `new` that disable a test and are not in `old`."""
        if old.has_unconditional_skip:
            new = [statement for statement in new if statement.role is not Role.SKIP]
        regressions = []
        for statement in new:
            kind = None
            if statement.role in _KIND_IF_ADDED:
                kind = None if _is_preexisting(statement, old) else _KIND_IF_ADDED[statement.role]
            elif statement.callee and statement.callee not in old.callees:
                kind = self._classify_new_call(statement)
            if kind:
                regressions.append(Regression(kind, f"`{statement.text}` is new at line {statement.line}"))
        return regressions

    def _classify_new_call(self, statement: TestStatement) -> str | None:
        if self.new_helpers.can_skip(statement.callee):
            return "skip-added"
        if statement.role is Role.WRAPPER and self.new_helpers.can_swallow(statement.callee):
            return "failure-swallowed"
        return None

    def _is_required(self, statement: TestStatement) -> bool:
        if statement.role is Role.CALL:
            return bool(statement.callee) and self.old_helpers.is_asserting(statement.callee)
        return statement.role in _KIND_IF_REMOVED


def _is_preexisting(statement: TestStatement, old: StatementIndex) -> bool:
    # A skip may become narrower, but not wider.
    if old.find_covering_groups(statement):
        return True
    return (Role.RUN_BY_PLUGIN, statement.key) in old.by_key  # The configuration can enable the plugin without a mark.


def _explain_removal(
    statement: TestStatement, matcher: StatementMatcher, row_matcher: StatementMatcher | None
) -> Regression:
    equivalent = matcher.find_by_key(statement)
    if row_matcher and not equivalent:
        equivalent = row_matcher.find_by_key(statement)
    guard = find_added_guard(equivalent, statement) if equivalent else None
    if guard:
        detail = f"`{statement.text}` {_GUARD_PHRASES[guard.kind]} `{guard.text}` (line {guard.line})"
        return Regression(guard.kind, detail, statement, guard)
    is_complete_assertion = statement.role in (Role.ASSERTION, Role.FAILURE) and not statement.text.endswith("...")
    same_text = matcher.find_by_text(statement) if is_complete_assertion else None
    if same_text:
        return Regression(
            "value-changed", f"a value that `{statement.text}` depends on changed (line {same_text.line})", statement
        )
    return Regression(
        _KIND_IF_REMOVED[statement.role],
        f"`{statement.text}` (line {statement.line}) was removed or changed",
        statement,
    )
