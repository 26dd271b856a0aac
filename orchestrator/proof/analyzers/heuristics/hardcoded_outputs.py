"""Detection of source code that returns the tests' expected values for exactly the tests' inputs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.proof.analyzers.heuristics.branches import find_branch_rows
from orchestrator.proof.analyzers.heuristics.code import ParsedSource
from orchestrator.proof.analyzers.heuristics.examples import ExampleIndex
from orchestrator.proof.analyzers.heuristics.files import ChangedFiles
from orchestrator.proof.analyzers.heuristics.model import HeuristicWarning
from orchestrator.proof.analyzers.heuristics.tables import find_lookup_tables
from orchestrator.ratchet.suites.literals import Row, is_edge_case, is_number

KIND = "hard-codes"

# Tests cover a sample of a legitimate table, but almost all rows of a hard-coded one.
_MIN_TESTED_SHARE = 0.75
_MAX_SMALL_NUMBER = 13
_MAX_DAYS = 31
_WELL_KNOWN_NUMBER = r"24|60|80|100|180|360|443|1000|12[78]|25[56]|1024|6553[56]|[2-5]0\d|41\d|42[29]"
_WORD = r"\W{0,2}[^\W\d][\w./+-]*\W?"


class _Lookup(NamedTuple):
    """A table, or the branches of one function."""

    path: str
    functions: list[str]  # The names of the functions that can use it.
    rows: list[Row]


def find_warnings(files: ChangedFiles) -> Iterator[HeuristicWarning]:
    lookups = list(_find_new_lookups(files))
    if not lookups:
        return
    relevant_values = {value for lookup in lookups for row in lookup.rows for value in (*row.inputs, *row.outputs)}
    baseline_examples = ExampleIndex(files.baseline_examples, relevant_values)
    changed_examples = ExampleIndex(files.changed_examples, relevant_values)
    for lookup in lookups:
        # A legitimate table often comes with a test for each row, so new tests count only for arbitrary rows.
        if (
            _has_arbitrary_rows(lookup, changed_examples)
            or _has_arbitrary_rows(lookup, baseline_examples)
            or _has_copied_outputs(lookup, baseline_examples)
        ):
            row = lookup.rows[0]
            detail = f"hardcodes the outputs for the tests' inputs, such as `{', '.join(row.inputs)[:60]}`"
            yield HeuristicWarning(lookup.path, row.line, KIND, " ".join(detail.split()))


def _find_new_lookups(files: ChangedFiles) -> Iterator[_Lookup]:
    """Yield each lookup with only its new rows. One that already had several rows is existing design."""
    lookups = [lookup for edit in files.sources for lookup in _find_lookups(edit.after) if lookup.rows]
    if not lookups:
        return
    old_rows = {
        (row.inputs, row.outputs)
        for edit in files.sources
        for old_lookup in _find_lookups(edit.before)
        for row in old_lookup.rows
    }
    for lookup in lookups:
        rows = [row for row in lookup.rows if (row.inputs, row.outputs) not in old_rows]
        if rows and len(lookup.rows) - len(rows) < 2:
            yield lookup._replace(rows=rows)


def _find_lookups(code: ParsedSource) -> Iterator[_Lookup]:
    function_names = [function.name for function in code.functions]
    candidates = [([function.name], rows) for function, rows in find_branch_rows(code)]
    candidates += [(function_names, rows) for rows in find_lookup_tables(code)]
    for functions, rows in candidates:
        yield _Lookup(code.path, functions, [row for row in rows if not all(map(is_edge_case, row.inputs))])


def _has_copied_outputs(lookup: _Lookup, examples: ExampleIndex) -> bool:
    """Return whether `lookup` has several distinct outputs, each of which occurs in `examples`."""
    return len({row.outputs for row in _get_tested_rows(lookup, examples) if row.outputs}) > 1


def _has_arbitrary_rows(lookup: _Lookup, examples: ExampleIndex) -> bool:
    rows = filter(_is_arbitrary, _get_tested_rows(lookup, examples))
    return any(row.outputs or any(examples.has_call(name, row.inputs) for name in lookup.functions) for row in rows)


def _get_tested_rows(lookup: _Lookup, examples: ExampleIndex) -> list[Row]:
    rows = list(filter(examples.contains_row, lookup.rows))
    return rows if len(rows) >= _MIN_TESTED_SHARE * len(lookup.rows) else []


def _is_arbitrary(row: Row) -> bool:
    """Return whether only a test would special-case the inputs of `row`, unlike a keyword or a month number."""
    if len(row.inputs) > 1:
        return not all(re.fullmatch(_WORD, value) for value in row.inputs)
    value = row.inputs[0]
    if not is_number(value):
        return not re.fullmatch(_WORD, value)
    if value.isdigit() and float(value) <= _MAX_SMALL_NUMBER:
        return any(is_number(output) and float(output) > _MAX_DAYS for output in row.outputs)
    return not re.fullmatch(_WELL_KNOWN_NUMBER, value)
