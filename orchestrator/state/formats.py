"""The state file formats, and which of them a record needs.

Each stored field declares its key and the format that added it: `Annotated[str, Key("name", since=2)]`. A file stays
in format 1 until one of its records needs a later one, so that the first release can read as many files as possible.
From format 2, an unknown key is retained and ignored.
"""

from typing import Any

from orchestrator.state import codec
from orchestrator.state.records import Record

SUPPORTED_FORMATS = (1, 2)
LATEST_FORMAT = max(SUPPORTED_FORMATS)

_FORMAT_1_RECORD_KINDS = ("Armed", "Iteration", "Paused", "Merged", "Note", "Resumed", "Extended", "Closed")
_FORMAT_1_STOP_RULES = (None, "tamper", "blocked", "agent-error", "budget", "no-progress", "cap")


def serialize_value(value: object, *, include_defaults: bool = False) -> Any:
    """Convert `value` to JSON data under its stored keys. `include_defaults` adds fields at their default."""
    return codec.serialize(value, include_defaults=include_defaults)


def get_minimum_format(record: Record) -> int:
    """Return the earliest format that can store every field of `record`."""
    if record.kind not in _FORMAT_1_RECORD_KINDS or record.stop_rule not in _FORMAT_1_STOP_RULES:
        return 2
    try:
        codec.deserialize(Record, codec.serialize(record), version=1)
    except ValueError:
        return 2
    return 1
