"""Long tables of test cases. Many tests can share one, so it is packed into one statement until its rows are
compared.
"""

from collections.abc import Iterable, Sequence

from orchestrator.ratchet.suites.model import TestStatement
from orchestrator.ratchet.suites.statement_index import StatementIndex, StatementMatcher

_MAX_UNPACKED_ROWS = 20


def pack_rows(rows: tuple[TestStatement, ...], table_key: int) -> tuple[TestStatement, ...]:
    """Return `rows`, or one statement that contains them if there are more than `_MAX_UNPACKED_ROWS`."""
    if len(rows) <= _MAX_UNPACKED_ROWS:
        return rows
    return (rows[0]._replace(key=hash(("rows", table_key)), guards=(), rows=rows),)


def unpack_tables(statements: Iterable[TestStatement]) -> list[TestStatement]:
    """Replace each packed table in `statements` with its rows."""
    unpacked_statements = []
    for statement in statements:
        rows = [row._replace(role=statement.role, guards=statement.guards + row.guards) for row in statement.rows]
        unpacked_statements += rows or [statement]
    return unpacked_statements


class TableComparator:
    """Compares sets of packed tables, and caches the result for all tests that share them."""

    def __init__(self) -> None:
        self._indexes: dict[object, StatementIndex] = {}
        self._missing_rows: dict[object, list[TestStatement]] = {}

    def build_row_matcher(self, tables: Sequence[TestStatement]) -> StatementMatcher:
        return StatementMatcher(self._get_index(tables))

    def find_missing_rows(self, old: Sequence[TestStatement], new: Sequence[TestStatement]) -> list[TestStatement]:
        """Return the rows of the `old` tables that no row of the `new` tables covers."""
        key = tuple(_deduplicate_tables(old)), tuple(_deduplicate_tables(new))
        if key not in self._missing_rows:
            matcher = self.build_row_matcher(new)
            self._missing_rows[key] = [row for row in self._get_index(old).statements if not matcher.consume_match(row)]
        return self._missing_rows[key]

    def _get_index(self, tables: Sequence[TestStatement]) -> StatementIndex:
        unique_tables = _deduplicate_tables(tables)
        key = tuple(unique_tables)
        if key not in self._indexes:
            self._indexes[key] = StatementIndex(unpack_tables(unique_tables.values()))
        return self._indexes[key]


def _deduplicate_tables(tables: Sequence[TestStatement]) -> dict[object, TestStatement]:
    return {(table.role, table.key, table.line, *table.guard_keys): table for table in tables}
