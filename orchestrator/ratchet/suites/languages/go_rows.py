"""Normalization of Go test tables, by adding the field names that positional rows omit."""

from bisect import bisect_left
from collections import defaultdict

from tree_sitter import Node

from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.syntax import get_children, get_field, get_text


def add_field_names(content: bytes) -> bytes:
    """Add field names to the rows in `content`, preserving line numbers.

    Rows of a type that another file declares are not changed.
    """
    source = content.decode(errors="replace")
    nodes = list(syntax.iter_descendants(syntax.parse_source("go", source)))
    specs = defaultdict(list)
    for node in nodes:
        if node.type == "type_spec":
            specs[get_text(get_field(node, "name"))].append(node)
    insertions = []
    for node in nodes:
        if node.type == "composite_literal":
            insertions += _find_insertions(node, specs)
    data, chunks, copied_offset = source.encode(), [], 0
    for offset, name in sorted(insertions):
        chunks += [data[copied_offset:offset], f"{name}: ".encode()]
        copied_offset = offset
    return b"".join(chunks) + data[copied_offset:]


def _find_insertions(table: Node, specs: dict[str, list[Node]]) -> list[tuple[int, str]]:
    """Return the byte offset and the field name of each positional cell in `table`."""
    type_node = get_field(table, "type")
    names = _get_field_names(get_field(type_node, "element") or get_field(type_node, "value"), specs)
    if not names:
        return []
    insertions = []
    for element in get_children(get_field(table, "body")):
        row = syntax.unwrap_node(get_children(element)[-1], "literal_element")
        cells = get_children(row) if row and row.type == "literal_value" else []
        if len(cells) == len(names) and all(cell.type == "literal_element" for cell in cells):
            insertions += [(cell.start_byte, name) for cell, name in zip(cells, names, strict=True)]
    return insertions


def _get_field_names(type_node: Node | None, specs: dict[str, list[Node]]) -> list[str]:
    type_node = syntax.unwrap_node(type_node, "pointer_type")
    if type_node and type_node.type == "type_identifier":
        matching_specs = specs.get(get_text(type_node), [])
        preceding_count = bisect_left(matching_specs, type_node.start_byte, key=lambda spec: spec.start_byte)
        # Use the nearest preceding declaration. If there is none, the index -1 selects the last one.
        type_node = get_field(matching_specs[preceding_count - 1], "type") if matching_specs else None
    if not type_node or type_node.type != "struct_type":
        return []
    declarations = get_children(syntax.get_first_child(type_node))
    return [
        get_text(name)
        for declaration in declarations
        for name in declaration.children_by_field_name("name")
        if name.is_named
    ]
