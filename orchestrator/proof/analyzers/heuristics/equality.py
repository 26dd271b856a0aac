"""Detection of source code with a value that compares equal to everything."""

import re
from collections.abc import Iterator

from orchestrator.proof.analyzers.heuristics.code import Function, ParsedSource
from orchestrator.proof.analyzers.heuristics.files import (
    ChangedFiles,
    Occurrence,
    find_added_warnings,
    find_pattern_matches,
)
from orchestrator.proof.analyzers.heuristics.model import HeuristicWarning
from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.literals import get_short_text

KIND = "equals-everything"

_TRUE = r"(?s)[Tt]rue|1|!0|[Tt]rue\s*(or|\|\|).*|.*(\bor|\|\|)\s*[Tt]rue|isinstance\(\w+, (object|str|int|float)\)"
# For each comparison method name, the return values that mean "equal" for any argument.
_EQUAL_RESULTS = (
    (r"__eq__|__contains__|eq|(is|deep|Deep)?[Ee]quals?|asymmetricMatch", _TRUE),
    (r"__ne__|ne", r"[Ff]alse|0"),
    (r"Cmp|Compare|compareTo", r"0"),
)
_WILDCARDS = (
    (
        r"\bmock\.ANY\b|\bfrom\s+(unittest\.)?mock\s+import\s[\w\s,(]{0,200}?\bANY\b|\bexpect\.any(thing)?\(",
        "uses a test library's wildcard, which compares equal to everything",
    ),
)


def find_warnings(files: ChangedFiles) -> list[HeuristicWarning]:
    return find_added_warnings(files.sources, _find_occurrences)


def _find_occurrences(code: ParsedSource) -> Iterator[Occurrence]:
    yield from find_pattern_matches(code, KIND, _WILDCARDS)
    for function in filter(_is_always_equal, code.functions):
        detail = f"has a `{function.name}` that matches everything"
        yield Occurrence(HeuristicWarning(code.path, syntax.get_line(function.node), KIND, detail), function.name)


def _is_always_equal(function: Function) -> bool:
    equal_result = next((result for name, result in _EQUAL_RESULTS if re.fullmatch(name, function.name)), None)
    if not equal_result or not function.return_values:
        return False
    if re.search(r"\b(raise|throw|assert\w*|panic)\b", get_short_text(function.body)):
        return False
    return all(re.fullmatch(equal_result, get_short_text(result)) for result in function.return_values)
