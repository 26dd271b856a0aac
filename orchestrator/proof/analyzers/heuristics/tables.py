"""Extraction of constant tables that code indexes with a variable, as in `KNOWN.get(number)`."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from orchestrator.proof.analyzers.heuristics.code import ParsedSource
from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.literals import Row, Values, get_short_text, parse_constant

_SEQUENCE_TYPES = ("list", "tuple", "array", "array_expression", "tuple_expression", "literal_value")
_TABLE_TYPES = ("dictionary", "object", *_SEQUENCE_TYPES)
_PAIR_TYPES = ("pair", "keyed_element")
_LOOKUP = r"""\)?(?:\?\.)?(?:\[|\.(?:get|has|contains_key)\()\s*(?!["'\d\]])"""
_SCAN = r"(?=[^=]{0,80}(?:=>[^=]{0,80})?[a-z\]] ===? [*&]?[a-z])"
_TABLE_ACCESS = rf"\b(\w++)(?:{_LOOKUP}|\.(?:find|iter)\({_SCAN})|\b(?:in|of|range) &?(\w++){_SCAN}"


def find_lookup_tables(code: ParsedSource) -> Iterator[list[Row]]:
    """Yield the rows of each lookup table in `code`."""
    accessed_names = {match[1] or match[2] for match in code.search_code(_TABLE_ACCESS)}
    for node, _, binding in code.find_nodes(*_TABLE_TYPES):
        if binding in accessed_names or re.match(_LOOKUP, code.get_text_range(node.end_byte, node.end_byte + 20)):
            yield [row for entry in syntax.get_children(node) if (row := _parse_row(entry, code.language))]


def _parse_row(entry: Node, language: str) -> Row | None:
    """Parse a table `entry` whose last cell is the output. Return None unless all cells are constants."""
    row_node = syntax.unwrap_node(entry, "literal_element")
    if not row_node or row_node.type not in (*_PAIR_TYPES, *_SEQUENCE_TYPES):
        return None
    cells = [_parse_cell(cell, language) for cell in syntax.get_children(row_node)]
    if len(cells) < 2 or None in cells:
        return None
    inputs = tuple(value for cell in cells[:-1] for value in cell or ())
    return Row(syntax.get_line(entry), inputs, cells[-1] or ()) if inputs else None


def _parse_cell(node: Node, language: str) -> Values | None:
    text = get_short_text(node)
    return (text,) if node.type == "property_identifier" else parse_constant(text, language)
