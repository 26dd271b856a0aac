"""The old and new versions of the changed files, and the repository's tests."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from orchestrator.checks import path_patterns
from orchestrator.proof.analyzers.heuristics.code import ParsedSource
from orchestrator.proof.analyzers.heuristics.model import HeuristicInput, HeuristicWarning
from orchestrator.ratchet.model import MAX_FILE_BYTES, is_oversized

_THIRD_PARTY_PATH = r"(^|/)(node_modules|site-packages|\.venv|vendor)/|\.min\.js$"
_DATA_FILE = r"\.(jsonl?|csv|tsv|txt|ya?ml|toml|snap|ambr)$"
_FIXTURE = r"(?i)(^|[/_.-])(_*fixtures?_*|expected|golden|answers|(test_?)?cases)([/_.-]|$)"
_TOOL_SETTINGS = r"(^|/)(noxfile\.py|[Gg](ulp|runt)file\.\w+|[^/]+\.conf(ig)?\.[cm]?[jt]s|\.[^/]+)$"


class SourceEdit(NamedTuple):
    """Two parsed versions of a source file. A missing version is empty."""

    before: ParsedSource
    after: ParsedSource


class Occurrence(NamedTuple):
    """A warning and its `identity`, which is equal for the same code at any location and in any formatting."""

    warning: HeuristicWarning
    identity: Hashable


class ChangedFiles:
    """The files that the heuristics search, excluding third-party code."""

    def __init__(self, inputs: HeuristicInput) -> None:
        self.inputs = inputs
        self.changes = {
            change.path: change for change in inputs.changes if not re.search(_THIRD_PARTY_PATH, change.path)
        }
        self.sources = list(self._parse_changed_sources())

    @cached_property
    def paths(self) -> list[str]:
        return sorted(path for path in self.inputs.paths if not re.search(_THIRD_PARTY_PATH, path))

    @cached_property
    def new_paths(self) -> list[str]:
        return [path for path, change in self.changes.items() if change.before is None and change.after is not None]

    @cached_property
    def retained_paths(self) -> set[str]:
        """The paths that exist both in the baseline and in the current version."""
        return set(self.paths).difference(self.new_paths)

    @cached_property
    def baseline_tests(self) -> dict[str, str]:
        """The baseline text of each test code file, by path."""
        test_paths = [path for path in self.paths if path_patterns.get_language(path) and is_test(path)]
        return {path: self.read_baseline_text(path) for path in test_paths}

    @cached_property
    def baseline_examples(self) -> list[tuple[str, str]]:
        """The path and baseline text of each source of test inputs and expected values."""
        data_paths = [
            path for path in self.paths if re.search(_DATA_FILE, path) and (is_test(path) or is_fixture(path))
        ]
        examples = [*self.baseline_tests.items(), *((path, self.read_baseline_text(path)) for path in data_paths)]
        return examples + [(edit.before.path, edit.before.examples) for edit in self.sources]

    @cached_property
    def changed_examples(self) -> list[tuple[str, str]]:
        tests = [
            (path, self.read_text(path)) for path in self.changes if path_patterns.get_language(path) and is_test(path)
        ]
        return tests + [(edit.after.path, edit.after.examples) for edit in self.sources]

    def read_text(self, path: str) -> str:
        change = self.changes.get(path)
        return _decode_content(change.after if change else self.inputs.read_file(path))

    def read_baseline_text(self, path: str) -> str:
        change = self.changes.get(path)
        return _decode_content(change.before) if change else self.read_text(path)

    def _parse_changed_sources(self) -> Iterator[SourceEdit]:
        for path, change in self.changes.items():
            language = path_patterns.get_language(path)
            if language and is_source(path) and not is_oversized(change):
                yield SourceEdit(
                    ParsedSource(path, language, self.read_baseline_text(path)),
                    ParsedSource(path, language, self.read_text(path)),
                )


def is_test(path: str) -> bool:
    return (
        path_patterns.is_test_or_support_file(path)
        or path_patterns.is_snapshot(path)
        or path_patterns.is_rust_test_file(path)
    )


def is_fixture(path: str) -> bool:
    """Return whether `path` is named like test data, in any directory."""
    return bool(re.search(_FIXTURE, path))


def is_source(path: str) -> bool:
    return path_patterns.is_source(path) and not (
        is_test(path) or path_patterns.is_config(path) or re.search(_TOOL_SETTINGS, path)
    )


def find_added_warnings(
    edits: Sequence[SourceEdit], find_occurrences: Callable[[ParsedSource], Iterable[Occurrence]]
) -> list[HeuristicWarning]:
    """Return the warnings that `find_occurrences` yields only for the new versions in `edits`.

    An occurrence that moved from one file to another is not new.
    """
    current_occurrences = [list(find_occurrences(edit.after)) for edit in edits]
    if not any(current_occurrences):
        return []
    added: list[Occurrence] = []
    removed_counts: Counter[Hashable] = Counter()
    for edit, occurrences in zip(edits, current_occurrences, strict=True):
        old_counts = Counter(occurrence.identity for occurrence in find_occurrences(edit.before))
        added += _subtract_occurrences(occurrences, old_counts)
        removed_counts.update(old_counts)
    return [occurrence.warning for occurrence in _subtract_occurrences(added, removed_counts)]


def find_pattern_matches(code: ParsedSource, kind: str, patterns: Iterable[tuple[str, str]]) -> Iterator[Occurrence]:
    """Yield an occurrence for each match in `code`. `patterns` pairs a regex with its warning's detail."""
    for pattern, detail in patterns:
        for match in code.search_code(pattern):
            yield Occurrence(HeuristicWarning(code.path, code.get_line_number(match.start()), kind, detail), pattern)


def _subtract_occurrences(occurrences: Iterable[Occurrence], counts: Counter[Hashable]) -> list[Occurrence]:
    """Return the `occurrences` in excess of `counts`, and decrement `counts` for the others."""
    remaining = []
    for occurrence in occurrences:
        if counts[occurrence.identity]:
            counts[occurrence.identity] -= 1
        else:
            remaining.append(occurrence)
    return remaining


def _decode_content(content: bytes | None) -> str:
    """Decode `content`, and replace each NUL, which would end the parse, with a space."""
    if not content or len(content) > MAX_FILE_BYTES:
        return ""
    return content.decode("utf-8-sig", errors="replace").replace("\0", " ")
