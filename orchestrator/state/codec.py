"""JSON serialization of frozen dataclasses, under the `Key` that each field declares.

A field at its default value is omitted, so defaults are part of the stored format and must not change.
"""

import types
import typing
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar

from orchestrator.system.stored_keys import Key

T = TypeVar("T")

# A dataclass with a field of this name retains there the keys that a later release stored, and writes them back.
UNKNOWN_FIELDS = "unknown_fields"


class StringMapping:
    """Base class of a dataclass that is stored as a JSON object of strings, in which every format allows any key."""


class StoredField(NamedTuple):
    name: str
    key: Key
    annotation: Any
    default: object


@cache
def get_stored_fields(cls: Any) -> dict[str, StoredField]:
    """Return the stored fields of the dataclass `cls` by key. Raise TypeError for a missing or duplicate key."""
    stored_fields: dict[str, StoredField] = {}
    for field in fields(cls):
        if field.name == UNKNOWN_FIELDS:
            continue
        key = next((item for item in getattr(field.type, "__metadata__", ()) if isinstance(item, Key)), None)
        if key is None:
            raise TypeError(f"{cls.__name__}.{field.name} has no stored key: annotate it with Key(...) or NOT_STORED")
        if key.name in stored_fields:
            raise TypeError(f'{cls.__name__} has two fields with the key "{key.name}"')
        if key.name is not None:
            default = field.default if field.default_factory is MISSING else field.default_factory()
            stored_fields[key.name] = StoredField(field.name, key, typing.get_args(field.type)[0], default)
    return stored_fields


def serialize(value: Any, *, include_defaults: bool = False) -> Any:
    """Convert `value` to JSON data. With `include_defaults`, fields at their default value are written too."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, StringMapping):
        return {key: _encode_string(item) for key, item in _serialize_fields(value, include_defaults=False).items()}
    if is_dataclass(value):
        return _serialize_fields(value, include_defaults)
    if isinstance(value, tuple | frozenset):
        return [serialize(item, include_defaults=include_defaults) for item in value]
    if isinstance(value, Mapping):
        return {key: serialize(item, include_defaults=include_defaults) for key, item in value.items()}
    return value


def deserialize(cls: type[T], data: object, version: int) -> T:
    """Build a `cls` from JSON `data` in format `version`. Raise ValueError if `data` does not match `cls`.

    An unknown key is an error in format 1, and is tolerated from format 2.
    """
    return typing.cast(T, _deserialize_value(cls, data, version))


def _serialize_fields(instance: Any, include_defaults: bool) -> dict[str, Any]:
    data = {}
    for key, field in get_stored_fields(instance.__class__).items():
        value = getattr(instance, field.name)
        if include_defaults or value != field.default:
            data[key] = serialize(value, include_defaults=include_defaults)
    return {**data, **getattr(instance, UNKNOWN_FIELDS, {})}


def _deserialize_value(annotation: Any, data: object, version: int) -> object:
    if type(data) is annotation or (annotation is float and type(data) is int):
        return data
    origin, arguments = _split_annotation(annotation)
    if origin in (types.UnionType, typing.Union):  # The only stored unions are `X | None`.
        return None if data is None else _deserialize_value(arguments[0], data, version)
    if origin is Literal and data in arguments:
        return data
    if origin in (tuple, frozenset) and isinstance(data, list):
        return origin(_deserialize_value(arguments[0], item, version) for item in data)
    if origin is Mapping and isinstance(data, dict):
        return {key: _deserialize_value(arguments[1], item, version) for key, item in data.items()}
    if is_dataclass(annotation) and isinstance(data, dict):
        return _deserialize_fields(annotation, data, version)
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return annotation(data)
    raise ValueError(f"unexpected value {data!r:.40}")


def _deserialize_fields(cls: Any, data: dict[str, object], version: int) -> object:
    stored_fields = get_stored_fields(cls)
    is_string_mapping = issubclass(cls, StringMapping)
    values: dict[str, object] = {}
    unknown_items = {}
    for key, item in data.items():
        field = stored_fields.get(key)
        if field is None or field.key.since > version:
            unknown_items[key] = item
        elif is_string_mapping:
            values[field.name] = _decode_string(field.annotation, item)
        else:
            values[field.name] = _deserialize_value(field.annotation, item, version)
    if unknown_items and version == 1 and not is_string_mapping:
        raise ValueError(f"unknown field: {min(unknown_items)}")
    if unknown_items and UNKNOWN_FIELDS in cls.__dataclass_fields__:
        values[UNKNOWN_FIELDS] = unknown_items
    try:
        return cls(**values)
    except TypeError as error:
        raise ValueError(f"missing field: {error}") from error


def _encode_string(value: object) -> str:
    if value is True:
        return "yes"
    return " ".join(value) if isinstance(value, list) else str(value)


def _decode_string(annotation: Any, text: object) -> object:
    """Invert `_encode_string` for a field of type `bool`, or of an optional `str`, `int` or `tuple[str, ...]`."""
    if not isinstance(text, str):
        raise ValueError(f"unexpected value {text!r:.40}")
    if annotation is bool:
        return bool(text)
    value_type = typing.get_args(annotation)[0]
    return tuple(text.split()) if typing.get_origin(value_type) is tuple else value_type(text)


@cache
def _split_annotation(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    return typing.get_origin(annotation), typing.get_args(annotation)
