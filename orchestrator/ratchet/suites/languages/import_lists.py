"""Parsing of the names that a file imports, and of the modules that they come from."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from tree_sitter import Node

from orchestrator.checks import path_patterns
from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.syntax import get_children, get_field, get_first_child, get_text

_Bindings: TypeAlias = Iterator[tuple[str, str, str]]  # The first three fields of each `Import`.


class Import(NamedTuple):
    name: str  # The local name, or "*" for a wildcard.
    module: str
    original: str  # The name in `module`, or "*" for the module itself.
    line: int
    enclosing_function: str  # The first line of the function that contains the import, if any.


def parse_imports(path: str, source: str) -> list[Import]:
    """Return the imports in `source`. For Rust, only the imports in test code are included."""
    language = path_patterns.get_language(path)
    if not language:
        return []
    parse_bindings = {"python": _parse_python, "go": _parse_go, "rust": _parse_rust}.get(language, _parse_javascript)
    lines, imports = source.split("\n"), []
    for node in syntax.iter_descendants(syntax.parse_source(language, source)):
        for name, module, original in parse_bindings(node):
            if language != "rust" or _is_in_rust_tests(path, node):
                imports.append(
                    Import(name, module, original, syntax.get_line(node), _get_enclosing_function(node, lines))
                )
    return imports


def _is_in_rust_tests(path: str, node: Node) -> bool:
    if path_patterns.is_rust_test_file(path):
        return True
    return any(
        ancestor.type == "mod_item" and "test" in get_text(get_field(ancestor, "name"))
        for ancestor in _iter_ancestors(node)
    )


def _get_enclosing_function(node: Node, lines: list[str]) -> str:
    """Return the first line of the function that contains `node`, or "" at the top level."""
    for ancestor in _iter_ancestors(node):
        if "function" in ancestor.type:
            return lines[ancestor.start_point[0]].strip()
    return ""


def _iter_ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def _parse_python(node: Node) -> _Bindings:
    if node.type not in ("import_statement", "import_from_statement"):
        return
    module = get_text(get_field(node, "module_name"))
    if get_children(node)[-1].type == "wildcard_import":
        yield "*", module, "*"
    for specifier in node.children_by_field_name("name"):
        name, alias = get_text(get_field(specifier, "name") or specifier), get_text(get_field(specifier, "alias"))
        if module:
            yield alias or name, module, name
        else:
            yield alias or name, name, "*"


def _parse_go(node: Node) -> _Bindings:
    if node.type == "import_spec":
        module = get_text(get_field(node, "path"))[1:-1]
        package = re.sub(r"/v\d+$", "", module).rpartition("/")[2]
        yield get_text(get_field(node, "name")) or package, module, "*"


def _parse_rust(node: Node) -> _Bindings:
    if node.type != "use_declaration":
        return
    pending = [("", get_field(node, "argument"))]
    while pending:
        prefix, part = pending.pop()
        if part and part.type == "scoped_use_list":
            nested_prefix = f"{prefix}{get_text(get_field(part, 'path'))}::"
            pending += [(nested_prefix, specifier) for specifier in get_children(get_field(part, "list"))]
        elif part:
            use_path, _, alias = get_text(part).partition(" as ")
            module, _, name = (prefix + use_path).rpartition("::")
            yield alias or name, module, name


def _parse_javascript(node: Node) -> _Bindings:
    if node.type == "import_statement":
        module, targets = get_text(get_field(node, "source"))[1:-1], get_children(get_first_child(node))
    elif node.type == "variable_declarator":
        match = re.fullmatch(r"(?:require|await import)\(\s*['\"](.*)['\"],?\s*\)", get_text(get_field(node, "value")))
        if not match:
            return
        module, targets = match[1], get_children(node)[:1]
    else:
        return
    for target in targets:
        if target.type in ("named_imports", "object_pattern"):
            for specifier in get_children(target):
                original = get_text(get_field(specifier, "name") or get_field(specifier, "key") or specifier)
                alias = get_text(get_field(specifier, "alias") or get_field(specifier, "value"))
                yield alias or original, module, original
        elif target.type in ("identifier", "namespace_import"):
            yield get_text(get_first_child(target) or target), module, "*"
