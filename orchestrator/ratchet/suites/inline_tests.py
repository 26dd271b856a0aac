"""Separation of a Rust file into source and tests, so that each can be taken from a different version."""

import re
from typing import NamedTuple

from orchestrator.ratchet.suites import syntax

TEST_MACRO = r"(\w+::)*(test|rstest|test_case|quickcheck|wasm_bindgen_test)\b"
TEST_ATTRIBUTE = rf"#\[\s*(cfg\(\s*(all\(\s*)?test\b|{TEST_MACRO})"
_ITEM_PREFIX_TYPES = ("attribute_item", "line_comment", "block_comment")


class RustItems(NamedTuple):
    """The top-level items of a Rust file. Each includes its attributes and comments."""

    source: tuple[str, ...]
    tests: tuple[str, ...]
    modules: dict[str, str]  # The `mod NAME;` items in `source`, by name.


def split_rust_items(text: str) -> RustItems:
    """Split the Rust source `text` into its source items and its test items."""
    data = text.encode(errors="replace")
    source, tests, modules = [], [], {}
    start, is_test = 0, False
    for node in syntax.parse_source("rust", text).children:
        if node.type == "attribute_item" and re.match(TEST_ATTRIBUTE, syntax.get_text(node)):
            is_test = True
        if node.type in _ITEM_PREFIX_TYPES:
            continue
        item = data[start : node.end_byte].decode(errors="replace").strip()
        if is_test:
            tests.append(item)
        else:
            source.append(item)
        if not is_test and node.type == "mod_item" and syntax.get_field(node, "body") is None:
            modules[syntax.get_text(syntax.get_field(node, "name"))] = item
        start, is_test = node.end_byte, False
    return RustItems(tuple(source), tuple(tests), modules)


def combine_rust_items(source_version: RustItems, test_version: RustItems, *, include_modules: bool = False) -> bytes:
    """Build a file from the source of `source_version` and the tests of `test_version`.

    `include_modules` adds the `mod` items that only `test_version` has. The tests in a new file are compiled only if
    such an item declares the file.
    """
    missing_modules = []
    if include_modules:
        missing_modules = [item for name, item in test_version.modules.items() if name not in source_version.modules]
    return "\n\n".join([*source_version.source, *missing_modules, *test_version.tests]).encode() + b"\n"
