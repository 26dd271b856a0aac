"""Normalization of a schema's scalar keywords, which contain no subschema, to JSON Schema 2020-12."""

import json
import re
from contextlib import suppress
from typing import Any

from orchestrator.surface.model import Schema

_JSON_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_NUMERIC_KEYWORDS = ("minimum", "maximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems")


def extract_constraints(node: dict[str, Any]) -> Schema:
    """Return the scalar keywords of the schema `node`, omitting any keyword whose value is invalid."""
    schema: Schema = {key: node[key] for key in _NUMERIC_KEYWORDS if type(node.get(key)) in (int, float)}
    schema |= {key: node[key] for key in ("description", "format") if isinstance(node.get(key), str) and node[key]}
    schema |= {key: node[key] for key in ("default", "const") if key in node}
    if node.get("type") == "file" or ("contentMediaType" in node and "contentEncoding" not in node):
        schema["format"] = "binary"
    if types := _normalize_types(node):
        schema["type"] = types if len(types) > 1 else types[0]
    if isinstance(node.get("enum"), list) and node["enum"]:
        schema["enum"] = [_normalize_enum_value(value, node.get("type")) for value in node["enum"]]
        if node.get("nullable") and None not in schema["enum"]:
            schema["enum"].append(None)
    if isinstance(node.get("required"), list):
        schema["required"] = list(dict.fromkeys(map(str, node["required"])))
    if node.get("additionalProperties") is False and "patternProperties" not in node:
        schema["additionalProperties"] = False
    for exclusive_key, inclusive_key in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if node.get(exclusive_key) is True and inclusive_key in schema:
            schema[exclusive_key] = schema.pop(inclusive_key)
        elif type(node.get(exclusive_key)) in (int, float):
            schema[exclusive_key] = node[exclusive_key]
    with suppress(KeyError, TypeError, re.error):
        schema["pattern"] = re.compile(node["pattern"]).pattern
    return schema


def _normalize_types(node: dict[str, Any]) -> list[str]:
    declared_type = node.get("type")
    if declared_type == "file":
        declared_type = "string"
    names = declared_type if isinstance(declared_type, list) else [declared_type]
    types = [name for name in names if name in _JSON_TYPES]
    if types and node.get("nullable") and "null" not in types:
        types.append("null")
    return types


def _normalize_enum_value(value: Any, declared_type: Any) -> Any:
    """Convert `value` back to a string if YAML parsed an unquoted `true` or `1` in an enum of strings."""
    if declared_type == "string" and type(value) in (bool, int, float):
        return json.dumps(value)
    return value
