"""Find the doctest examples that a change removed or edited, and restore them in the new source."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.checks.change import Change
from orchestrator.ratchet.suites import syntax

_TEXT_SUFFIXES = (".md", ".rst", ".txt", ".doctest")
_PYTHON_EXAMPLE = re.compile(rb">>> .*(?:\n(?![ \t]*>>>)[ \t]*\S.*)*")
_RUST_EXAMPLE = re.compile(rb"```.*?```", re.S)
_RUST_COMMENT_TYPES = ("line_comment", "block_comment")


@dataclass(frozen=True)
class Docstring:
    """The documentation of the item `owner`, at `start:end` in `path`. The range is empty if the item has none."""

    path: str
    owner: str  # "" for the file itself.
    start: int
    end: int
    text: bytes
    separator: bytes = b""  # What must follow a docstring that is inserted at an empty range.

    @property
    def examples(self) -> list[list[bytes]]:
        """The tokens of each example, with its expected output."""
        pattern = _RUST_EXAMPLE if self.path.endswith(".rs") else _PYTHON_EXAMPLE
        return [example.split() for example in pattern.findall(self.text.removesuffix(b'"""').removesuffix(b"'''"))]


@dataclass(frozen=True)
class DoctestEdit:
    """A docstring whose `head` version does not start with the examples of its `base` version."""

    base: Docstring
    head: Docstring


def find_doctest_edits(changes: Sequence[Change]) -> list[DoctestEdit]:
    """Return the edits in `changes`. An item that left its file is matched by name in the other files."""
    base_docstrings = [
        docstring
        for change in changes
        if change.before and (b">>> " in change.before or b"```" in change.before)
        for docstring in _list_docstrings(change.path, change.before)
    ]
    if not any(docstring.examples for docstring in base_docstrings):
        return []
    unmatched_by_owner = defaultdict(list)
    for change in changes:
        for docstring in _list_docstrings(change.path, change.after):
            unmatched_by_owner[docstring.owner].append(docstring)

    edits = []
    for base in filter(lambda docstring: docstring.examples, base_docstrings):
        candidates = unmatched_by_owner[base.owner]
        in_same_file = [head for head in candidates if head.path == base.path]
        moved = [head for head in candidates if base.owner and head.path[-3:] == base.path[-3:]]
        matches = in_same_file or moved
        preserved = [head for head in matches if head.examples[: len(base.examples)] == base.examples]
        if matches:
            head = (preserved or matches)[0]
            candidates.remove(head)
            if not preserved:
                edits.append(DoctestEdit(base, head))
    return edits


def restore_docstrings(changes: Sequence[Change], edits: Sequence[DoctestEdit]) -> dict[str, bytes]:
    """Return the head content of each file in `edits`, with the base version of its edited docstrings."""
    head_contents = {change.path: change.after or b"" for change in changes}
    contents: dict[str, bytes] = {}
    for edit in sorted(edits, key=lambda edit: edit.head.start, reverse=True):
        head = edit.head
        content = contents.get(head.path, head_contents[head.path])
        contents[head.path] = content[: head.start] + edit.base.text + head.separator + content[head.end :]
    return contents


def _list_docstrings(path: str, content: bytes | None) -> Iterator[Docstring]:
    if path.endswith(_TEXT_SUFFIXES):
        yield Docstring(path, "", 0, len(content or b""), content or b"")
    elif content is not None and path.endswith(".py"):
        yield from _list_python_docstrings(path, content)
    elif content is not None and path.endswith(".rs"):
        yield from _list_rust_docstrings(path, content)


def _decode_preserving_offsets(content: bytes) -> str:
    """Replace each non-ASCII byte with one character, so that the parser's offsets apply to `content`."""
    return re.sub(rb"[\x80-\xff]", b"_", content.replace(b"\xef\xbb\xbf", b"\n\n\n")).decode()


def _list_python_docstrings(path: str, content: bytes) -> Iterator[Docstring]:
    root = syntax.parse_source("python", _decode_preserving_offsets(content))
    for node in syntax.iter_descendants(root):
        if node.type not in ("module", "function_definition", "class_definition"):
            continue
        owner = syntax.get_text(syntax.get_field(node, "name"))
        statement = syntax.get_first_child(syntax.get_field(node, "body") or node)
        if statement is None:
            continue
        start = statement.start_byte
        literal = syntax.unwrap_node(statement, "expression_statement")
        if literal and literal.type == "string":
            yield Docstring(path, owner, start, statement.end_byte, content[start : statement.end_byte])
        else:
            indent = content[content.rfind(b"\n", 0, start) + 1 : start]
            yield Docstring(path, owner, start, start, b"", b"; " if indent.strip() else b"\n" + indent)


def _list_rust_docstrings(path: str, content: bytes) -> Iterator[Docstring]:
    inner_comment = re.search(rb"(?:^//!.*\n)+", content, re.M)
    start, end = inner_comment.span() if inner_comment else (0, 0)
    yield Docstring(path, "", start, end, content[start:end])
    root = syntax.parse_source("rust", _decode_preserving_offsets(content))
    for node in syntax.iter_descendants(root):
        name = syntax.get_field(node, "name")
        if name is None or not node.type.endswith(("_item", "macro_definition")):
            continue
        first = node  # The range includes the item's attributes, which may alternate with its comments.
        while (previous := first.prev_sibling) and previous.type in (*_RUST_COMMENT_TYPES, "attribute_item"):
            if syntax.get_text(previous).startswith("//!"):
                break
            first = previous
        start, end = first.start_byte, node.start_byte
        yield Docstring(path, syntax.get_text(name), start, end, content[start:end])
