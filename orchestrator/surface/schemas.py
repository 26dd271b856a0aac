"""The two input schemas of a tool: the complete one that validates calls, and the size-limited one for the model."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from orchestrator.surface.model import Argument, Schema, split_words
from orchestrator.system.text import to_single_line

MAX_SCHEMA_SIZE = 8000
_MAX_ENUM_LENGTH = 30
_BRIEF_DESCRIPTION_CHARS = 62
# A brief schema omits these keywords. The server still enforces them, and its error message names them.
_VALIDATION_ONLY_KEYWORDS = ("pattern", "minLength", "maxLength")


class _DetailLevel(NamedTuple):
    """The maximum nesting depth of a schema and the maximum length of its descriptions."""

    depth: int
    description_length: int


_FULL_DETAIL_LEVEL = _DetailLevel(6, 2000)
_BRIEF_DETAIL_LEVELS = (
    _DetailLevel(6, _BRIEF_DESCRIPTION_CHARS),
    _DetailLevel(3, _BRIEF_DESCRIPTION_CHARS),
    _DetailLevel(2, _BRIEF_DESCRIPTION_CHARS),
    _DetailLevel(1, _BRIEF_DESCRIPTION_CHARS),
    _DetailLevel(1, 0),
    _DetailLevel(0, 0),
)


def measure_json_size(value: object) -> int:
    """Return the length of `value` as compact JSON."""
    return len(json.dumps(value, separators=(",", ":")))


def extract_first_sentence(text: str, limit: int) -> str:
    """Return the first sentence of `text` in at most `limit` characters, without markdown or HTML markup."""
    unlinked_text = re.sub(r"!?\[([^\]]*)\]\([^)]*\)", r"\1", text[:2000])
    stripped_text = re.sub(r"<[^>\n]+>|[*`]", "", unlinked_text)
    sentence = re.split(r"(?<!e\.g\.)(?<!i\.e\.)(?<=[.!?])\s|\n\n", stripped_text.strip())[0]
    return textwrap.shorten(to_single_line(sentence, 2000), limit, placeholder="...")


def build_validation_schema(arguments: Sequence[Argument], definitions: Mapping[str, Schema]) -> Schema:
    """Return the complete schema of `arguments`, with `definitions` as its `$defs`."""
    properties = {argument.name: argument.schema for argument in arguments}
    return {**_build_object_schema(arguments, properties), "additionalProperties": False, "$defs": dict(definitions)}


def build_display_schema(arguments: Sequence[Argument], definitions: Mapping[str, Schema], *, brief: bool) -> Schema:
    """Return the most detailed schema of `arguments` that fits MAX_SCHEMA_SIZE, with `definitions` inlined.

    `brief` shortens each description to one sentence. An argument is omitted only if the names alone do not fit.
    """
    levels = _BRIEF_DETAIL_LEVELS if brief else (_FULL_DETAIL_LEVEL, *_BRIEF_DETAIL_LEVELS)
    for level in levels:
        properties = {
            argument.name: _build_property(argument, definitions, level, brief=brief) for argument in arguments
        }
        schema = _build_object_schema(arguments, properties)
        if measure_json_size(schema) <= MAX_SCHEMA_SIZE:
            return schema
    required_properties: Schema = {argument.name: {} for argument in arguments if argument.required}
    return {
        "type": "object",
        "properties": dict(list(required_properties.items())[:100]),
        "description": "It takes more arguments than this schema lists.",  # Pins cover this text.
    }


def _build_property(
    argument: Argument, definitions: Mapping[str, Schema], level: _DetailLevel, *, brief: bool
) -> Schema:
    schema: Schema = {}
    if level.depth:
        schema = _SchemaInliner(definitions, level.description_length).expand_schema(argument.schema, level.depth)
        schema.pop("description", None)
    if brief and _has_redundant_description(argument):
        return schema
    return schema | _build_description(argument.description, level.description_length)


def _has_redundant_description(argument: Argument) -> bool:
    """Return whether a path argument's description repeats its name, as "The SID of the Account" does `AccountSid`."""
    if argument.location != "path":
        return False
    sentence = extract_first_sentence(argument.description, _BRIEF_DESCRIPTION_CHARS)
    return set(split_words(argument.name)) <= set(split_words(sentence))


def _build_object_schema(arguments: Sequence[Argument], properties: Mapping[str, Schema]) -> Schema:
    required_names = [argument.name for argument in arguments if argument.required]
    schema: Schema = {"type": "object", "properties": properties}
    if required_names:
        schema["required"] = required_names
    return schema


def _build_description(text: str, max_length: int) -> Schema:
    if not text or not max_length:
        return {}
    if max_length > _BRIEF_DESCRIPTION_CHARS:
        return {"description": to_single_line(text, max_length)}
    return {"description": extract_first_sentence(text, max_length)}


class _SchemaInliner:
    """An expander of `$ref`s. It limits the node count, because shared definitions can expand to millions of nodes."""

    def __init__(self, definitions: Mapping[str, Schema], description_length: int) -> None:
        self._definitions = definitions
        self._description_length = description_length
        self._remaining_nodes = MAX_SCHEMA_SIZE // 10

    def expand_schema(self, schema: Schema, depth: int) -> Schema:
        """Return `schema` with each reference replaced by its definition, truncated to `depth` levels."""
        if "$ref" in schema:
            schema = self._definitions[schema["$ref"].rpartition("/")[2]]
        self._remaining_nodes -= 1
        if depth <= 0 or self._remaining_nodes < 0:
            return {"type": schema["type"]} if "type" in schema else {}

        result: Schema = {}
        for key, value in schema.items():
            if key == "description":
                result |= _build_description(value, self._description_length)
            elif key in ("items", "not", "additionalProperties") and isinstance(value, dict):
                result[key] = self.expand_schema(value, depth - 1)
            elif key == "properties":
                if depth > 1:
                    result[key] = {name: self.expand_schema(subschema, depth - 1) for name, subschema in value.items()}
            elif key in ("allOf", "anyOf"):
                if depth > 1:
                    result[key] = [self.expand_schema(subschema, depth - 1) for subschema in value]
            elif not self._is_validation_only(key, value):
                result[key] = value
        return result

    def _is_validation_only(self, key: str, value: Any) -> bool:
        if self._description_length > _BRIEF_DESCRIPTION_CHARS:
            return False
        return key in _VALIDATION_ONLY_KEYWORDS or (key == "enum" and len(value) > _MAX_ENUM_LENGTH)
