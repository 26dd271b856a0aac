"""Pairing of old tests with their new versions, without comparing every pair."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain

from orchestrator.ratchet.suites.model import Role, TestStatement, Unit
from orchestrator.ratchet.suites.regressions import RegressionFinder

# With hundreds of similar edited tests, a search can exhaust the budget. Its test is then reported as removed.
_INITIAL_ATTEMPT_BUDGET = 1000
_ATTEMPTS_PER_SEARCH = 1

_PACKED_TABLE_KEY = "a long table"  # A packed table can contain any row.


class _UnitIndex:
    """An ordered index of units by key, built on first use."""

    def __init__(self, units: Iterable[Unit], get_keys: Callable[[Unit], Iterable[object]]) -> None:
        self._unpaired = units
        self._get_keys = get_keys
        self._buckets_by_unit: dict[Unit, list[OrderedDict[Unit, None]]] = defaultdict(list)

    def __getitem__(self, key: object) -> OrderedDict[Unit, None]:
        return self._by_key[key]

    def remove_unit(self, unit: Unit) -> None:
        for bucket in self._buckets_by_unit.pop(unit, ()):
            bucket.pop(unit, None)

    @cached_property
    def _by_key(self) -> dict[object, OrderedDict[Unit, None]]:
        buckets: dict[object, OrderedDict[Unit, None]] = defaultdict(OrderedDict)
        for unit in self._unpaired:
            for key in self._get_keys(unit):
                buckets[key][unit] = None
                self._buckets_by_unit[unit].append(buckets[key])
        return buckets


class CandidatePool:
    """The unpaired new units. Each can be paired once, with an old unit for which `is_preserved` is true."""

    def __init__(self, units: list[Unit], finder: RegressionFinder, is_preserved: Callable[[Unit, Unit], bool]) -> None:
        self._unpaired = OrderedDict.fromkeys(units)
        self._finder = finder
        self._is_preserved = is_preserved
        self._attempt_budget = _INITIAL_ATTEMPT_BUDGET
        self._by_fingerprint = _UnitIndex(self._unpaired, lambda unit: [unit.fingerprint])
        self._by_requirements = _UnitIndex(self._unpaired, lambda unit: [finder.get_requirements(unit)])
        self._by_statement = _UnitIndex(self._unpaired, lambda unit: map(_get_statement_key, unit.statements))

    def pop_match(self, old: Unit) -> Unit | None:
        """Remove and return a unit that preserves `old`, or return None if the search finds none."""
        if len(self._unpaired) <= 1:
            return self.pop_match_unindexed(old)
        for candidates in self._iter_candidate_groups(old):
            if new := self._pop_first_match(old, candidates):
                return new
        return None

    def pop_match_unindexed(self, old: Unit) -> Unit | None:
        """Search the entire pool. Use this if `old` has a syntax error, so that its statements are unreliable."""
        return self._pop_first_match(old, self._unpaired)

    def _iter_candidate_groups(self, old: Unit) -> Iterator[Iterable[Unit]]:
        """Yield groups of candidates for `old`, most probable first."""
        yield self._by_fingerprint[old.fingerprint]  # Finding an unchanged copy evaluates no body.
        yield self._by_requirements[self._finder.get_requirements(old)]
        yield self._find_by_rarest_statement(old)

    def _find_by_rarest_statement(self, old: Unit) -> Iterable[Unit]:
        """Return the units that have the rarest required statement of `old`, as its new version must."""
        bucket_lists = [
            self._get_buckets(statement)
            for statement in self._finder.filter_required(old.statements)
            if not statement.rows
        ]
        if not bucket_lists:
            return self._unpaired
        return chain(*min(bucket_lists, key=lambda buckets: sum(map(len, buckets))))

    def _get_buckets(self, statement: TestStatement) -> list[OrderedDict[Unit, None]]:
        bucket = self._by_statement[_get_statement_key(statement)]
        return (
            [bucket, self._by_statement[_PACKED_TABLE_KEY]]
            if statement.role in (Role.CASE, Role.RETURN_VALUE)
            else [bucket]
        )

    def _pop_first_match(self, old: Unit, candidates: Iterable[Unit]) -> Unit | None:
        self._attempt_budget += _ATTEMPTS_PER_SEARCH
        for new in candidates:
            if self._is_preserved(old, new):
                self._remove_unit(new)
                return new
            self._attempt_budget -= 1
            if self._attempt_budget <= 0:
                break
        return None

    def _remove_unit(self, unit: Unit) -> None:
        del self._unpaired[unit]
        for index in (self._by_fingerprint, self._by_requirements, self._by_statement):
            index.remove_unit(unit)


def _get_statement_key(statement: TestStatement) -> object:
    return _PACKED_TABLE_KEY if statement.rows else (statement.role, statement.key)
