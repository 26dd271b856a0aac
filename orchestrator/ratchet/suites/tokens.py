"""Extraction of names and literals from code with regular expressions, in one pass and without a parser."""

import re
from collections import Counter
from functools import lru_cache

from orchestrator.ratchet.suites.literals import QUOTED_STRING, extract_literals

_FUNCTION_CALL = r"(?:(?<![\w.])|(?=assert))(?=([\w$#!]+)\()"
_FUNCTION_DEFINITION = r"\b(?:def|fn|func|function)\s+([\w$]+)"
_CALLEE = r"(?<![\w$])[A-Za-z_$][\w$]*+(?=!?\()"
_EXTERNAL_NAME = r"(?<![\w$])(?:(?<=[.:])[\w$]++|[\w$]++(?=[(.!:{<]|=(?!=))|[A-Z]\w*+)"
# Keywords and test framework names, which do not identify the code under test.
_RESERVED_NAME = (
    r"assert\w*|expect\w*|require|should|to(?:[A-Z]\w*)?|self|this|t|it|test|Test\w+|test_\w+|pytest|approx|raises"
    r"|not|in|is|or|and|if|for|with|def|fn|func|function|async|await|return|const|let|var|new|any|anything|isinstance"
    r"|[Tt]rue|[Ff]alse|None|null|nil|undefined|ok|\w*[Ee]qual|eql|be|have|Errorf?|Fatalf?|Run|len|abs|rel|delta"
    r"|Not(?:Nil|Empty|Zero)|[Cc]ontains|includes|is_some|is_ok|startswith"
)


@lru_cache(maxsize=4)
def find_called_functions(text: str) -> frozenset[str]:
    """Return the functions that `text` calls, and the methods whose name starts with `assert`."""
    return frozenset(re.findall(_FUNCTION_CALL, text))


@lru_cache(maxsize=4)
def count_definitions(text: str) -> Counter[str]:
    """Count the definitions of each function name in `text`, at any nesting depth."""
    return Counter(re.findall(_FUNCTION_DEFINITION, text))


def strip_strings(text: str) -> str:
    return re.sub(QUOTED_STRING, '""', text)


def count_literals(text: str, language: str | None = None) -> Counter[str]:
    return Counter(extract_literals(text, language))


def find_identifiers(text: str) -> set[str]:
    """Return the names in `text`, excluding those of the language and the test framework."""
    return _exclude_reserved(re.findall(r"(?<![\w$])[A-Za-z_$][\w$]*", strip_strings(text)))


def find_callees(text: str) -> set[str]:
    """Return the functions and methods that `text` calls, excluding those of the test framework."""
    return _exclude_reserved(re.findall(_CALLEE, strip_strings(text)))


def find_external_names(text: str) -> set[str]:
    """Return the names that appear to be defined outside `text`, excluding its local variables."""
    return _exclude_reserved(re.findall(_EXTERNAL_NAME, text))


def find_variables(text: str) -> set[str]:
    return _exclude_reserved(re.findall(r"(?<![\w$.])[a-z_$][\w$]*+(?![(!])", strip_strings(text)))


def split_title(title: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", title)} - {"test", "should", "it"}


def find_literal_calls(text: str) -> set[str]:
    """Return the calls in `text` that have a literal argument, such as `gross(100)`, without whitespace."""
    calls = re.findall(r"(?<![\w$])([\w$]++)\(([^()\n]{1,200})\)", text)
    return {
        f"{name}({''.join(arguments.split())})"
        for name, arguments in calls
        if _exclude_reserved([name]) and extract_literals(arguments)
    }


def _exclude_reserved(names: list[str]) -> set[str]:
    return {name for name in set(names) if not re.fullmatch(_RESERVED_NAME, name)}
