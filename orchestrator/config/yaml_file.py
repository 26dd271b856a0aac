"""Loading of user-written YAML, with line numbers and size limits.

PyYAML composes the node graph, and this module converts it to values in place of PyYAML's constructor. That is how it
rejects duplicate keys, and keeps `on`, `no` and `1.10` as the strings that the user typed.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer

from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_text

MAX_FILE_BYTES = 2 * 1024 * 1024
MAX_VALUES = 200_000
MAX_DEPTH = 100

KeyPath = tuple[str | int, ...]
_SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_DEPTH_PROBLEM = f"values nest deeper than the limit of {MAX_DEPTH}"
# Text pasted from a web page or a chat can have a code fence and non-breaking spaces.
_CODE_FENCE_PATTERN = re.compile(r"\A```\w*\n(.*\n)```\s*\Z", re.S)
_LINE_PREFIX_PATTERN = re.compile(r"^[ \xa0]*(?:-[ \xa0]+)?(?:[\w-]+\xa0*:[ \xa0]*)?", re.M)
_NUMBER_PATTERN = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d+(?:[eE][+-]\d\d?)?)?")
_NULL_LITERALS = ("", "~", "null", "Null", "NULL")


class PlainScalar(str):
    """An unquoted scalar, which may denote a number or a boolean."""

    __slots__ = ()


def infer_scalar_types(value: Any) -> Any:
    """Convert the plain scalars in `value` to their JSON types, for data that has no model."""
    if isinstance(value, PlainScalar):
        if value.lower() in ("true", "false") or _NUMBER_PATTERN.fullmatch(value):
            return json.loads(value.lower())
        return str(value)
    if isinstance(value, dict):
        return {key: infer_scalar_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [infer_scalar_types(item) for item in value]
    return value


@dataclass(frozen=True)
class YamlDocument:
    """The parsed `value` of the file `name`, with the line number of each key path."""

    name: str
    value: Any = None
    line_numbers: dict[KeyPath, int] = field(default_factory=dict)
    fallback: "YamlDocument | None" = None  # A file of lower precedence, which supplies the keys that this one lacks.

    def get_line_number(self, key_path: Sequence[str | int]) -> int:
        """Return the line number of the value at `key_path`, or of its nearest existing ancestor."""
        return self.line_numbers.get(self._find_existing_prefix(key_path), 1)

    def build_error(self, key_path: Sequence[str | int], problem: str, hint: str) -> OrchestratorError:
        return OrchestratorError(f"{self.name}, line {self.get_line_number(key_path)}: {problem}.", hint)

    def find_source(self, key_path: Sequence[str | int]) -> "YamlDocument":
        """Return the document that supplies `key_path`: `fallback` if it matches a longer prefix, else this one."""
        matched_depth = len(self._find_existing_prefix(key_path))
        if self.fallback and len(self.fallback._find_existing_prefix(key_path)) > matched_depth:
            return self.fallback
        return self

    def _find_existing_prefix(self, key_path: Sequence[str | int]) -> KeyPath:
        prefixes = (tuple(key_path[:depth]) for depth in range(len(key_path), 0, -1))
        return next((prefix for prefix in prefixes if prefix in self.line_numbers), ())


def read_bounded_text(file: Path, name: str) -> str | None:
    """Read `file`, or return None if it is missing. Raise an error about `name` if it exceeds `MAX_FILE_BYTES`."""
    if file.is_file() and file.stat().st_size > MAX_FILE_BYTES:
        raise OrchestratorError(f"{name} is larger than the limit of 2 MiB.", "is it the right file?")
    return read_text(file)


def read_yaml(file: Path, name: str) -> YamlDocument | None:
    """Parse `file`, or return None if it is missing. Error messages refer to it as `name`."""
    if file.is_dir():
        raise OrchestratorError(f"{name} is a directory.", "put a YAML file there, or remove it.")
    text = read_bounded_text(file, name)
    return None if text is None else parse_yaml(text, name)


def parse_yaml(text: str, name: str, max_values: int = MAX_VALUES) -> YamlDocument:
    """Parse `text` with every scalar as a string or None. The model that validates the document gives the types."""
    text = _CODE_FENCE_PATTERN.sub(r"\n\1", text)
    text = _LINE_PREFIX_PATTERN.sub(lambda match: match[0].replace("\xa0", " "), text)
    converter = _NodeConverter(name)
    composer_factory: Any = partial(_BoundedComposer, name=name, max_values=max_values)
    value = None
    try:
        for root_node in yaml.compose_all(text, Loader=composer_factory):
            document_value = converter.convert_node(root_node, ())
            if document_value is None:  # A stray `---` line starts an empty document, which is ignored.
                continue
            if value is not None:
                raise _build_error(name, root_node, "a second document starts here", "remove the `---` line.")
            value = document_value
    except yaml.YAMLError as error:
        raise _build_syntax_error(error, text, name) from error
    return YamlDocument(name, value, converter.lines)


class _AliasNode(yaml.Node):
    """An alias at its own position in the file. `value` is the anchored node."""


class _BoundedComposer(Composer):
    """PyYAML's composer over its fastest parser, with limits on the depth and on the size with aliases expanded.

    The limits apply during composition, because the composer is recursive and deep input would overflow the stack.
    """

    def __init__(self, text: str, name: str, max_values: int) -> None:
        super().__init__()
        parser = _SafeLoader(text)
        self.check_event, self.peek_event, self.get_event = parser.check_event, parser.peek_event, parser.get_event
        self.dispose = parser.dispose
        self._name = name
        self._max_values = max_values
        self._value_count = 0
        self._depth = 0
        self._anchor_sizes: dict[str, int] = {}  # An anchor is added once its node is complete, so none is recursive.

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchor_sizes or event.anchor not in self.anchors:
                problem = f"*{event.anchor} names no earlier anchor"
                raise _build_error(self._name, event, problem, "put the text in quotes.")
            self._enforce_limits(event, self._anchor_sizes[event.anchor])
            mark: Any = event.start_mark
            return _AliasNode("", super().compose_node(parent, index), mark, mark)

        initial_count = self._value_count
        is_key = isinstance(parent, yaml.MappingNode) and index is None
        self._enforce_limits(event, 0 if is_key else 1)
        # YAML allows an anchor to be redefined, but PyYAML's composer does not.
        self.anchors.pop(event.anchor, None)
        self._anchor_sizes.pop(event.anchor, None)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor:
            self._anchor_sizes[event.anchor] = max(1, self._value_count - initial_count)
        return node

    def _skip_tag_resolution(self, *_: object) -> None:
        """Do nothing: tags are unused, because every scalar is a string."""

    resolve = descend_resolver = ascend_resolver = _skip_tag_resolution

    def _enforce_limits(self, event: Any, added_count: int) -> None:
        self._value_count += added_count
        if self._value_count > self._max_values:
            problem = f"with its aliases expanded, the file exceeds the limit of {self._max_values:,} values"
            raise _build_error(self._name, event, problem, "use fewer aliases.")
        if self._depth > MAX_DEPTH:
            raise _build_error(self._name, event, _DEPTH_PROBLEM, "flatten them.")


class _NodeConverter:
    """Converts nodes to dicts, lists and strings, and records the line number of each key path in `lines`."""

    def __init__(self, name: str) -> None:
        self.lines: dict[KeyPath, int] = {}
        self._name = name
        self._collections: dict[yaml.Node, Any] = {}  # An alias shares the value of its anchor.

    def convert_node(self, node: yaml.Node, key_path: KeyPath) -> Any:
        if isinstance(node, _AliasNode):
            node = node.value
        if isinstance(node, yaml.ScalarNode):
            if node.style:  # The scalar is quoted or a block.
                return str(node.value)
            return None if node.value in _NULL_LITERALS else PlainScalar(node.value)
        if node not in self._collections:
            convert = self._convert_sequence if isinstance(node, yaml.SequenceNode) else self._convert_mapping
            self._collections[node] = convert(node, key_path)
        return self._collections[node]

    def _convert_sequence(self, node: yaml.Node, key_path: KeyPath) -> list[Any]:
        items = []
        for index, item_node in enumerate(node.value):
            item_path = (*key_path, index)
            self.lines[item_path] = _get_line_number(item_node)
            items.append(self.convert_node(item_node, item_path))
        return items

    def _convert_mapping(self, node: yaml.Node, key_path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise _build_error(self._name, key_node, "a key must be plain text", "put the text in quotes.")
            value_path = (*key_path, key_node.value)
            if key_node.value in mapping:
                problem = f'"{key_node.value}" is given twice, first on line {self.lines[value_path]}'
                raise _build_error(self._name, key_node, problem, "keep one of them.")
            self.lines[value_path] = _get_line_number(key_node)
            mapping[key_node.value] = self.convert_node(value_node, value_path)
        merge_value = mapping.pop("<<", None)
        base_mappings = merge_value if isinstance(merge_value, list) else [merge_value]
        for base_mapping in base_mappings:
            if isinstance(base_mapping, dict):
                mapping = {**base_mapping, **mapping}
        return mapping


def _build_syntax_error(error: yaml.YAMLError, text: str, name: str) -> OrchestratorError:
    mark = getattr(error, "problem_mark", None)
    line_number = mark.line + 1 if mark else 1
    context_lines = "\n".join(text.split("\n")[max(0, line_number - 2) : line_number])
    if re.search(r"^ *\t", context_lines, re.M):
        return OrchestratorError(f"{name}, line {line_number}: a tab is used to indent.", "YAML needs spaces.")
    problem = getattr(error, "problem", None) or " ".join(str(error).split())
    if "nesting depth" in problem:  # The parser reads ahead, and can reach its depth limit before `MAX_DEPTH` applies.
        return OrchestratorError(f"{name}, line {line_number}: {_DEPTH_PROBLEM}.", "flatten them.")
    return OrchestratorError(
        f"{name}, line {line_number}: this is not valid YAML ({problem}).",
        'check the indentation, and put quotes around text that contains ": " or starts with a symbol.',
    )


def _build_error(name: str, node_or_event: Any, problem: str, hint: str) -> OrchestratorError:
    return OrchestratorError(f"{name}, line {_get_line_number(node_or_event)}: {problem}.", hint)


def _get_line_number(node_or_event: Any) -> int:
    return int(node_or_event.start_mark.line) + 1
