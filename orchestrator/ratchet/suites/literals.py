"""Extraction of string and number literals in canonical form.

Both 14 and "14" become `14`, because JSON keys are strings.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from tree_sitter import Node

from orchestrator.ratchet.suites import syntax

Values: TypeAlias = tuple[str, ...]

QUOTED_STRING = r""""(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'"""
_STRING = rf"""\"\"\".*?\"\"\"|'''.*?'''|\#".{{0,2000}}?"\#|`[^`]*+`|{QUOTED_STRING}"""
_NUMBER = r"(?<![\w)\]])-?\d\w*+(?:\.\d\w*+)?(?:(?<=[eE])[+-]\d+)?"
_TOKEN = rf"(?s)(?P<prefix>\b[rbfuRBFU]{{1,2}})?(?P<string>{_STRING})|(?P<number>{_NUMBER})|(?P<name>\w+)|\\."
_COMMENT = {"python": r"|\#[^\n]*", None: ""}
_SLASH_COMMENT = r"|//[^\n]*|/\*.{0,2000}?\*/"

_NON_VARIABLE_NAME = (
    r"true|false|nil|null|undefined|new|as|const|map|string|byte|rune|bool|any|(u?int|float)\d*|[A-Z][a-z]\w*"
)
# Nested nodes share their text, so without a limit a deep tree would take quadratic time.
_MAX_EXPRESSION_BYTES = 2000


class Row(NamedTuple):
    """The constant `outputs` that code returns for constant `inputs`. `outputs` is empty for a boolean."""

    line: int
    inputs: Values
    outputs: Values


def extract_literals(text: str, language: str | None = None) -> list[str]:
    return [_normalize_literal(token) for token in _iter_tokens(text, language) if token["string"] or token["number"]]


def extract_data_values(data: str) -> list[str]:
    """Return the values in the text of a data file, where strings may be unquoted."""
    cells: list[str] = []
    for cell in re.findall(
        rf"""{QUOTED_STRING}|(?:\\.|[^\s"',:;|=\[\]{{}}()])(?:\\.|[^\t\n",:;|=\[\]{{}}()])*+""", data
    ):
        cell = cell.strip().removeprefix("- ")
        is_literal = re.fullmatch(f"{QUOTED_STRING}|{_NUMBER}", cell)
        cells += extract_literals(cell) if is_literal else [cell]
    return cells


def get_short_text(node: Node | None) -> str:
    """Return the source of `node`, or an empty string if it is longer than `_MAX_EXPRESSION_BYTES`."""
    return syntax.get_text(node) if node and node.end_byte - node.start_byte <= _MAX_EXPRESSION_BYTES else ""


def parse_constant(text: str, language: str) -> Values | None:
    """Return the literals in the expression `text`, or None if it has a variable.

    `true` and `[]` are constants with no literals.
    """
    values = []
    for token in _iter_tokens(text, language):
        if _is_variable(token):
            return None
        if token["string"] or token["number"]:
            values.append(_normalize_literal(token))
    return tuple(values) if text else None


def is_number(value: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?(e[+-]\d+)?", value))


def is_edge_case(value: str) -> bool:
    """Return whether legitimate code often treats `value` as a special case."""
    if is_number(value):
        return value in ("0", "1", "2", "-1")
    return len(value) <= 1 or not any(character.isalnum() for character in value)


def _iter_tokens(text: str, language: str | None) -> Iterator[re.Match[str]]:
    return re.finditer(_TOKEN + _COMMENT.get(language, _SLASH_COMMENT), text)


def _is_variable(token: re.Match[str]) -> bool:
    if string := token["string"]:
        is_formatted = "f" in (token["prefix"] or "").lower()
        if is_formatted:
            return "{" in string
        return string.startswith("`") and "${" in string
    if not token["name"] or re.fullmatch(_NON_VARIABLE_NAME, token["name"]):
        return False
    is_member = token.string.endswith((".", "::"), 0, token.start())
    is_callee_or_key = re.match(r"[(!{:]|=(?!=)", token.string[token.end() : token.end() + 2])
    return not is_member and not is_callee_or_key


def _normalize_literal(token: re.Match[str]) -> str:
    if token["number"]:
        return _normalize_number(token["number"])
    string = token["string"].strip("#")
    quote_length = 3 if string.startswith(('"""', "'''")) else 1
    body = string[quote_length:-quote_length]
    return body if "r" in (token["prefix"] or "").lower() else syntax.unescape_string(body)


def _normalize_number(source: str) -> str:
    digits = re.sub(r"_|n$|[iu](8|16|32|64|128|size)$", "", source.lower())
    try:
        if re.fullmatch(r"-?(\d+|0[xob]\w+)", digits):
            return str(int(digits, 0))
        return repr(float(re.sub(r"f(32|64)$", "", digits))).removesuffix(".0")
    except ValueError:
        return source
