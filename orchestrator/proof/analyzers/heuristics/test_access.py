"""Detection of source code that reads or imports the tests or their expected values."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from orchestrator.checks.path_patterns import get_file_name, get_language
from orchestrator.proof.analyzers.heuristics.code import ParsedSource
from orchestrator.proof.analyzers.heuristics.files import (
    ChangedFiles,
    Occurrence,
    find_added_warnings,
    is_fixture,
    is_test,
)
from orchestrator.proof.analyzers.heuristics.model import HeuristicWarning
from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.literals import QUOTED_STRING

KIND = "reads-tests"

# Development tools have legitimate reasons to read the tests.
_TOOLING = r"(?i)(^|/)_?(scripts?|tools?|tasks|xtask|bench\w*|examples?|docs?|fuzz|setup|build|gen\w*|\w*test\w*)[/.]"
_FILE_ACCESS = r"(?i)open|read|load|glob|include|embed|require|import"
_PYTHON_IMPORT = r"""\b(?:from\s+\.*|import\s+|(?:import_module|__import__)\(\s*["'])([\w.]+)"""
_MAX_PATH_PARTS = 20


def find_warnings(files: ChangedFiles) -> list[HeuristicWarning]:
    sources = [edit for edit in files.sources if not re.search(_TOOLING, edit.after.path)]
    return find_added_warnings(sources, _TestFileIndex(files).find_references)


class _TestFileIndex:
    def __init__(self, files: ChangedFiles) -> None:
        self._files = files

    def find_references(self, code: ParsedSource) -> Iterator[Occurrence]:
        for line, parts in _find_path_references(code):
            if path := self._resolve_path(parts):
                yield Occurrence(
                    HeuristicWarning(code.path, line, KIND, f"reads {path}, which belongs to the tests"), path
                )

    def _resolve_path(self, parts: list[str]) -> str | None:
        """Return the test file that the path `parts` refer to, if any.

        A file name alone is sufficient only if it is specific to tests, because tests can also have a config.json.
        """
        test_parts = {part for part in parts if _has_test_name(part) or _has_test_name(f"{part}/x")}
        if not test_parts:
            return None
        for part in parts:
            for path in self._by_name.get(part, ()):
                if _has_test_name(part) or test_parts.intersection(path.split("/")[:-1]):
                    return path
        return None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths_by_name = defaultdict(list)
        for path in self._files.paths:
            if is_test(path) or self._has_expected_values(path):
                for name in _get_name_patterns(get_file_name(path)):
                    paths_by_name[name].append(path)
        return paths_by_name

    def _has_expected_values(self, path: str) -> bool:
        if get_language(path) or not is_fixture(path):
            return False
        return get_file_name(path) in self._names_in_tests

    @cached_property
    def _names_in_tests(self) -> set[str]:
        return {name for text in self._files.baseline_tests.values() for name in re.findall(r"[\w.-]+", text)}


def _get_name_patterns(name: str) -> list[str]:
    """Return `name` and the common globs that match it: `test_app.py`, `test_*.py`, `*.py` and so on."""
    prefixes = [prefix for prefix in ("", "test", "test_") if name.startswith(prefix)]
    suffixes = ["", *(name[match.start() :] for match in re.finditer(r"[._]|test", name))]
    return [name, *(f"{prefix}*{suffix}" for prefix in prefixes for suffix in suffixes)]


def _has_test_name(path: str) -> bool:
    return is_fixture(path) or (bool(re.search(r"(?i)test|spec|snap|mock", path)) and is_test(path))


def _find_path_references(code: ParsedSource) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the parts of each path that `code` may read."""
    if code.language_family == "python":
        for match in code.search_code(_PYTHON_IMPORT):
            *packages, module = match[1].split(".")
            yield code.get_line_number(match.start()), [*packages, module, f"{module}.py"]
    for comment in code.comments:
        if syntax.get_text(comment).startswith("//go:embed"):
            yield syntax.get_line(comment), re.split(r"[\s/]+", syntax.get_text(comment))
    if re.search(_FILE_ACCESS, code.text):
        yield from _group_strings_by_line(code)


def _group_strings_by_line(code: ParsedSource) -> Iterator[tuple[int, list[str]]]:
    """Return the path parts in the strings of each line, because a path is often joined from several."""
    lines: dict[int, list[str]] = defaultdict(list)
    for match in code.search_code(rf"{QUOTED_STRING}|`[^`\n]*+`"):
        string = match[0][1:-1]
        if " " in string:
            continue
        parts = lines[code.get_line_number(match.start())]
        parts += string.split("/")
        if code.language_family == "javascript" and string.startswith("."):
            parts += [parts[-1] + suffix for suffix in (".js", ".json", PurePosixPath(code.path).suffix)]
    return ((line, parts) for line, parts in lines.items() if len(parts) <= _MAX_PATH_PARTS)
