"""One version of a source file, parsed once for all heuristics."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.inline_tests import TEST_ATTRIBUTE
from orchestrator.ratchet.suites.literals import get_short_text

_FUNCTION_TYPES = (
    "function_definition",
    "lambda",
    "function_declaration",
    "function_expression",
    "arrow_function",
    "method_definition",
    "generator_function_declaration",
    "method_declaration",
    "func_literal",
    "function_item",
    "closure_expression",
)
# For each node type that binds a value to a name, the field that contains the name.
_BINDING_NAME_FIELDS = {
    **dict.fromkeys(("assignment", "assignment_expression", "assignment_statement", "short_var_declaration"), "left"),
    **dict.fromkeys(
        ("variable_declarator", "var_spec", "const_item", "static_item", "public_field_definition"), "name"
    ),
    "field_definition": "property",
    "let_declaration": "pattern",
    "pair": "key",
}
_COMMENT_TYPES = ("comment", "line_comment", "block_comment")
_STRING_CONTENT_TYPES = (
    "string_content",
    "string_fragment",
    "regex_pattern",
    "interpreted_string_literal_content",
    "raw_string_literal_content",
)
_RETURN_TYPES = ("return_statement", "return_expression")


@dataclass(eq=False)
class Function:
    name: str
    node: Node
    return_values: list[Node | None] = field(default_factory=list)  # The expression of each return.

    @property
    def body(self) -> Node | None:
        return syntax.get_field(self.node, "body")


class NodeContext(NamedTuple):
    """A syntax node and its enclosing function."""

    node: Node
    function: Function | None
    binding: str  # The name that the enclosing expression is bound to.


class ParsedSource:
    """A source file. Inline tests, such as Rust's, are separated from the other code."""

    def __init__(self, path: str, language: str, raw_text: str) -> None:
        self.path = path
        self.language = language
        self.language_family = "javascript" if language in ("typescript", "tsx") else language
        self.raw_text = raw_text
        self.comments: list[Node] = []
        self.docstrings: list[Node] = []
        self.inline_tests: list[Node] = []
        self.functions: list[Function] = []
        self._nodes_by_type: dict[str, list[NodeContext]] = defaultdict(list)
        self._index_nodes(syntax.parse_source(language, raw_text))

    def find_nodes(self, *types: str) -> list[NodeContext]:
        """Return the nodes of the given `types`, in source order."""
        contexts = [context for node_type in types for context in self._nodes_by_type.get(node_type, ())]
        return sorted(contexts, key=lambda context: context.node.start_byte)

    @cached_property
    def text(self) -> str:
        """The source with comments, docstrings and inline tests replaced by spaces."""
        return self._mask_nodes([*self.comments, *self.docstrings, *self.inline_tests])

    @property
    def examples(self) -> str:
        """The inline tests and doctests."""
        doctests = [syntax.get_text(node).strip("rR\"'") for node in self.docstrings if ">>>" in syntax.get_text(node)]
        return "\n".join([*map(syntax.get_text, self.inline_tests), *doctests])

    def _mask_nodes(self, nodes: list[Node]) -> str:
        """Return the source with `nodes` replaced by spaces, which preserves all offsets and line numbers."""
        chunks = []
        copied_offset = 0
        for node in sorted(nodes, key=lambda node: node.start_byte):
            if node.start_byte >= copied_offset:
                chunks += [
                    self.get_text_range(copied_offset, node.start_byte),
                    re.sub(r"[^\n]", " ", syntax.get_text(node)),
                ]
                copied_offset = node.end_byte
        return "".join(chunks) + self.get_text_range(copied_offset, len(self._bytes))

    def get_text_range(self, start_byte: int, end_byte: int) -> str:
        return self._bytes[start_byte:end_byte].decode(errors="replace")

    def search_code(self, pattern: str) -> Iterator[re.Match[str]]:
        """Yield the matches of `pattern` that start in code and not inside a string."""
        for match in re.finditer(pattern, self.text):
            if not self._text_without_strings[match.start()].isspace():
                yield match

    def get_line_number(self, offset: int) -> int:
        return bisect_left(self._line_ends, offset) + 1

    @cached_property
    def _bytes(self) -> bytes:
        return self.raw_text.encode()

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.raw_text)]

    @cached_property
    def _text_without_strings(self) -> str:
        return self._mask_nodes([context.node for context in self.find_nodes(*_STRING_CONTENT_TYPES)])

    def _index_nodes(self, root: Node) -> None:
        pending = [NodeContext(root, None, "")]
        while pending:
            context = pending.pop()
            node, function, binding = context
            self._nodes_by_type[node.type].append(context)
            if node.type in _FUNCTION_TYPES:
                function = Function(
                    get_short_text(syntax.get_field(node, "name")) or binding, node, _get_implicit_return(node)
                )
                self.functions.append(function)
                binding = ""
            elif node.type in _BINDING_NAME_FIELDS:
                binding = get_last_name(get_short_text(syntax.get_field(node, _BINDING_NAME_FIELDS[node.type])))
            elif node.type in _RETURN_TYPES and function:
                function.return_values.append(syntax.get_first_child(node))
            pending += [NodeContext(child, function, binding) for child in reversed(self._filter_children(node))]

    def _filter_children(self, node: Node) -> list[Node]:
        """Return the children of `node` that are code, and record its comments, docstrings and inline tests."""
        code_nodes: list[Node] = []
        is_test = False
        for child in node.named_children:
            if child.type in _COMMENT_TYPES:
                self.comments.append(child)
            elif _is_docstring(child):
                self.docstrings.append(child)
            elif child.type == "attribute_item":
                is_test |= node.type != "block" and bool(re.match(TEST_ATTRIBUTE, get_short_text(child)))
                destination = self.inline_tests if is_test else code_nodes
                destination.append(child)
            else:
                destination = self.inline_tests if is_test or _is_vitest_block(child) else code_nodes
                destination.append(child)
                is_test = False
        return code_nodes


def get_last_name(text: str) -> str:
    names = re.findall(r"\w+", text)
    return names[-1] if names else ""


def get_statements(body: Node | None) -> list[Node]:
    if not body:
        return []
    if body.type not in ("block", "statement_block", "statement_list"):
        return [body]
    statements = [child for child in syntax.get_children(body) if not _is_docstring(child)]
    return syntax.get_children(statements[0]) if statements and statements[0].type == "statement_list" else statements


def _get_implicit_return(function: Node) -> list[Node | None]:
    body = syntax.get_field(function, "body")
    if function.type not in ("lambda", "arrow_function", "function_item", "closure_expression"):
        return []
    if not body or body.type == "statement_block":
        return []
    return [last for last in get_statements(body)[-1:] if not get_short_text(last).startswith("return")]


def _is_docstring(node: Node) -> bool:
    return node.type == "expression_statement" and [child.type for child in node.named_children] == ["string"]


def _is_vitest_block(node: Node) -> bool:
    if node.type != "if_statement" or get_short_text(syntax.get_field(node, "condition")) != "(import.meta.vitest)":
        return False
    return "expect(" in syntax.get_text(node)
