"""Parsing with tree-sitter, and accessors for its nodes. No function recurses, so tree depth is unlimited."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType

import tree_sitter
from tree_sitter import Node

from orchestrator.ratchet.suites.terms import Literal, Other
from orchestrator.system.cancellation_points import poll_cancellation

_PUNCTUATION = frozenset(["(", ")", "[", "]", "{", "}", ",", ";", "\n", "\x00"])
_ESCAPE = r"(?s)\\(x[0-9a-fA-F]{2}|u\{[0-9a-fA-F]+\}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)"
_ESCAPED_CHARACTERS = {"n": "\n", "t": "\t", "r": "\r", "\n": "", "'": "'", '"': '"', "`": "`", "\\": "\\"}


@lru_cache(maxsize=256)
def parse_source(language: str, source: str) -> Node:
    poll_cancellation()
    return tree_sitter.Parser(_load_grammar(language)).parse(source.encode(errors="replace")).root_node


def parse_fragment(language: str, source: str, row: int) -> Node:
    """Parse `source`, numbering its lines as if `row` lines preceded it."""
    data = source.encode(errors="replace")
    source_range = tree_sitter.Range((row, 0), (row + data.count(b"\n") + 1, 0), 0, len(data))
    return tree_sitter.Parser(_load_grammar(language), included_ranges=[source_range]).parse(data).root_node


@cache
def _load_grammar(language: str) -> tree_sitter.Language:
    if language in ("typescript", "tsx"):
        grammar = getattr(_import_grammar_module("tree_sitter_typescript"), f"language_{language}")
    else:
        grammar = _import_grammar_module(f"tree_sitter_{language}").language
    return tree_sitter.Language(grammar())


def _import_grammar_module(package: str) -> ModuleType:
    """Import only the extension module of the grammar `package`.

    The package itself imports `importlib.resources`, which would take a fifth of a hook's run time.
    """
    package_spec = PathFinder.find_spec(package)
    if not package_spec:
        return import_module(package)
    spec = PathFinder.find_spec(f"{package}._binding", package_spec.submodule_search_locations)
    if not spec or not spec.loader:
        return import_module(package)
    module = spec.loader.create_module(spec)
    if not module:
        return import_module(package)
    spec.loader.exec_module(module)
    return module


def get_text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def get_line(node: Node) -> int:
    """Return the 1-based line on which `node` starts."""
    return node.start_point[0] + 1


def get_field(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def get_children(node: Node | None) -> list[Node]:
    """Return the named children of `node`, excluding comments."""
    if not node:
        return []
    return [child for child in node.named_children if not child.is_extra or child.is_error]


def get_first_child(node: Node | None) -> Node | None:
    return next(iter(get_children(node)), None)


def unwrap_node(node: Node | None, *wrapper_types: str) -> Node | None:
    """Descend from `node` through nodes of `wrapper_types` that have exactly one child."""
    while node and node.type in wrapper_types:
        children = get_children(node)
        if len(children) != 1:
            break
        node = children[0]
    return node


def iter_descendants(node: Node) -> Iterator[Node]:
    """Yield `node` and its descendants in source order, excluding comments."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(child for child in reversed(node.children) if not child.is_extra or child.is_error)


def join_tokens(node: Node | None) -> str:
    """Return the source of `node` without its formatting, brackets or separators."""
    if not node:
        return ""
    leaf_texts = (get_text(leaf) for leaf in iter_descendants(node) if not leaf.child_count)
    return " ".join(leaf.replace("'", '"') for leaf in leaf_texts if leaf not in _PUNCTUATION)


def find_error_line(node: Node) -> int | None:
    if not node.has_error:
        return None
    while not node.is_error:
        error_child = next((child for child in node.children if child.has_error), None)
        if not error_child:
            break
        node = error_child
    return get_line(node)


def lower_generic(node: Node) -> Other:
    """Lower `node` to a term that consists of its type, its operators and its operands."""
    if not node.child_count:
        return Other(get_text(node))
    operators = [child.type for child in node.children if not child.is_named and child.type not in _PUNCTUATION]
    return Other(" ".join([node.type, *operators]), get_children(node))


def make_string_literal(value: str) -> Literal:
    return Literal(f'"{value}')


def get_string_value(term: object) -> str | None:
    """Return the value of `term` if it is a string literal."""
    return term.text[1:] if isinstance(term, Literal) and term.text.startswith('"') else None


def unescape_string(body: str) -> str:
    return re.sub(_ESCAPE, _decode_escape, body) if "\\" in body else body


def _decode_escape(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) > 1:
        code_point = int(code[1:].strip("{}"), 16)
        return chr(min(code_point, 0x10FFFF))
    return _ESCAPED_CHARACTERS.get(code, f"\\{code}")


def lower_number(node: Node, *, integers_are_floats: bool = False) -> Literal:
    """Lower the numeric literal `node` to a canonical form, so that `0xFA` equals `250`."""
    source = get_text(node).lower().replace("_", "")
    digits = source.rstrip("jni")
    suffix = source[len(digits) :]
    is_integer = digits.isdigit() or digits[:2] in ("0x", "0o", "0b")
    try:
        value = int(digits, 0) if is_integer else float(digits)
    except ValueError:
        return Literal(source)
    if isinstance(value, float) and integers_are_floats and value.is_integer():
        value = int(value)
    canonical = hex(value) if isinstance(value, int) else repr(value)
    return Literal(canonical + suffix)
