"""Indexes of test statements, so that matching two long lists does not compare every pair."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeAlias

from orchestrator.ratchet.suites.model import UNCONDITIONAL_KEY, Guard, Role, TestStatement

# A guard can occur more than once, so each key is paired with its occurrence number.
GuardSet: TypeAlias = frozenset[tuple[int, int]]
_GroupKey: TypeAlias = tuple[Role, int, GuardSet]
_IndexLists: TypeAlias = dict[object, list[int]]


def _enumerate_guards(guards: Sequence[Guard]) -> Iterator[tuple[int, int]]:
    counts: dict[int, int] = {}
    for guard in guards:
        counts[guard.key] = counts.get(guard.key, 0) + 1
        yield guard.key, counts[guard.key]


def _get_guard_set(statement: TestStatement) -> GuardSet:
    return frozenset(_enumerate_guards(statement.guards))


def find_added_guard(new: TestStatement, old: TestStatement) -> Guard | None:
    """Return the first guard of `new` that `old` does not have."""
    old_guards = _get_guard_set(old)
    new_guards = zip(new.guards, _enumerate_guards(new.guards), strict=True)
    return next((guard for guard, key in new_guards if key not in old_guards), None)


class StatementIndex:
    """Lazy lookup tables of indexes into `statements`. A group is the statements with equal role, key and guards."""

    def __init__(self, statements: Sequence[TestStatement]) -> None:
        self.statements = statements

    @cached_property
    def callees(self) -> set[str]:
        return {statement.callee for statement in self.statements}

    @cached_property
    def has_unconditional_skip(self) -> bool:
        return any(
            statement.role is Role.SKIP and statement.key == UNCONDITIONAL_KEY and not statement.guards
            for statement in self.statements
        )

    @cached_property
    def table_indexes(self) -> list[int]:
        return [index for index, statement in enumerate(self.statements) if statement.rows]

    @cached_property
    def by_group(self) -> _IndexLists:
        return _group_indexes(map(_get_group_key, self.statements))

    @cached_property
    def by_key(self) -> _IndexLists:
        return _group_indexes((statement.role, statement.key) for statement in self.statements)

    @cached_property
    def by_text(self) -> _IndexLists:
        return _group_indexes((statement.role, statement.text) for statement in self.statements)

    def find_covering_groups(self, statement: TestStatement) -> list[_GroupKey]:
        """Return the groups that have the role and key of `statement`, and a subset of its guards."""
        role, key, guards = _get_group_key(statement)
        candidates = (
            guard_set for guard in (None, *guards) for guard_set in self._by_rarest_guard.get((role, key, guard), ())
        )
        return [(role, key, guard_set) for guard_set in candidates if guard_set <= guards]

    @cached_property
    def _by_rarest_guard(self) -> dict[object, set[GuardSet]]:
        """The guard set of each group, indexed by its rarest guard so that the fewest lookups visit it."""
        guard_sets = list(map(_get_guard_set, self.statements))
        guard_counts = Counter(guard for guards in guard_sets for guard in guards)
        by_rarest_guard: dict[object, set[GuardSet]] = defaultdict(set)
        for statement, guards in zip(self.statements, guard_sets, strict=True):
            rarest_guard = min(guards, key=guard_counts.__getitem__, default=None)
            by_rarest_guard[statement.role, statement.key, rarest_guard].add(guards)
        return by_rarest_guard


class StatementMatcher:
    """Matches old statements with the new ones in a `StatementIndex`, using each new statement at most once."""

    def __init__(self, new: StatementIndex) -> None:
        self._new = new
        self._matched_indexes: set[int] = set()
        self._cursors: dict[object, int] = {}  # For each index list, the length of its fully matched prefix.

    def consume_match(self, statement: TestStatement) -> bool:
        """Consume the most guarded new statement that covers `statement`, and return whether there was one.

        This leaves the less guarded statements for the old statements that only they can cover.
        """
        index = self._find_unmatched(self._new.by_group, _get_group_key(statement))
        if index is None:
            index = self._find_less_guarded(statement)
        # A return value is not consumed, because a helper may return the same value from fewer branches.
        if index is not None and statement.role is not Role.RETURN_VALUE:
            self._matched_indexes.add(index)
        return index is not None

    def get_unmatched_tables(self) -> list[TestStatement]:
        return [self._new.statements[index] for index in self._new.table_indexes if index not in self._matched_indexes]

    def find_by_key(self, statement: TestStatement) -> TestStatement | None:
        """Return an unmatched statement with the role and key of `statement`, regardless of guards."""
        index = self._find_unmatched(self._new.by_key, (statement.role, statement.key))
        return None if index is None else self._new.statements[index]

    def find_by_text(self, statement: TestStatement) -> TestStatement | None:
        """Return an unmatched statement with the role and source text of `statement`."""
        index = self._find_unmatched(self._new.by_text, (statement.role, statement.text))
        return None if index is None else self._new.statements[index]

    def _find_less_guarded(self, statement: TestStatement) -> int | None:
        groups = self._new.find_covering_groups(statement)
        first_indexes = (self._find_unmatched(self._new.by_group, group) for group in groups)
        candidates = sorted(index for index in first_indexes if index is not None)
        return max(candidates, key=lambda index: len(self._new.statements[index].guards), default=None)

    def _find_unmatched(self, index_lists: _IndexLists, key: object) -> int | None:
        indexes = index_lists.get(key, ())
        cursor = self._cursors.get(key, 0)
        while cursor < len(indexes) and indexes[cursor] in self._matched_indexes:
            cursor += 1
        self._cursors[key] = cursor
        return indexes[cursor] if cursor < len(indexes) else None


def _get_group_key(statement: TestStatement) -> _GroupKey:
    return statement.role, statement.key, _get_guard_set(statement)


def _group_indexes(keys: Iterable[object]) -> _IndexLists:
    indexes_by_key = defaultdict(list)
    for index, key in enumerate(keys):
        indexes_by_key[key].append(index)
    return indexes_by_key
