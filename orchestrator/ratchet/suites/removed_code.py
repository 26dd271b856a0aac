"""The source code that a change removed. A test may be removed together with the code that it tests."""

import re
from collections.abc import Sequence
from functools import cached_property

from orchestrator.checks import path_patterns
from orchestrator.checks.change import Change
from orchestrator.ratchet.suites import tokens
from orchestrator.ratchet.suites.languages.import_lists import parse_imports
from orchestrator.ratchet.suites.renames import find_removed_names
from orchestrator.ratchet.suites.sources import SourceIndex
from orchestrator.system.files import decode_text

_MIN_STRING_LENGTH = 4


class RemovedCode:
    """The names, strings and files that `changes` remove from the non-test source."""

    def __init__(self, changes: Sequence[Change]) -> None:
        self._changes = [
            change
            for change in changes
            if path_patterns.is_source(change.path) and not path_patterns.is_test_or_support_file(change.path)
        ]
        self._deleted_imports_by_path: dict[str, set[str]] = {}

    def is_tested_by(self, code: str, path: str, file_text: str) -> bool:
        """Return whether `code`, which is part of `file_text` at `path`, refers to removed source."""
        if not self._changes:
            return False
        if path not in self._deleted_imports_by_path:
            self._deleted_imports_by_path[path] = self._find_deleted_imports(path, file_text)
        return not (
            self._removed_names.isdisjoint(tokens.find_external_names(code))
            and self._deleted_imports_by_path[path].isdisjoint(tokens.find_identifiers(code))
            and self._removed_strings.isdisjoint(tokens.count_literals(code, path_patterns.get_language(path)))
        )

    @cached_property
    def _removed_names(self) -> set[str]:
        return find_removed_names(self._changes)

    @cached_property
    def _removed_strings(self) -> set[str]:
        """Removed strings, such as an option name or an error message. Rust inline tests are excluded."""
        before: set[str] = set()
        after: set[str] = set()
        for path, old, new in self._changes:
            for literals, content in ((before, old), (after, new)):
                source = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{|#\[test\]", decode_text(content or b""))[0]
                literals.update(tokens.count_literals(source, path_patterns.get_language(path)))
        return {string for string in before - after if len(string) >= _MIN_STRING_LENGTH or string.isalpha()}

    @cached_property
    def _deleted_files(self) -> SourceIndex:
        return SourceIndex([change for change in self._changes if change.after is None])

    def _find_deleted_imports(self, path: str, text: str) -> set[str]:
        if not self._deleted_files.by_path:
            return set()
        return {
            imported.name
            for imported in parse_imports(path, text)
            if self._deleted_files.resolve_import(path, imported)
        }
