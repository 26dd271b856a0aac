"""Messages keep their stored keys, whatever their fields are named."""

import json
from dataclasses import fields, is_dataclass
from typing import get_type_hints

import pytest

from orchestrator.fleet import messages
from orchestrator.fleet.converter import DATA_CONVERTER
from tests.formats.fleet import decode_payloads
from tests.formats.snapshots import RELEASES

MESSAGE_TYPES = [value for value in vars(messages).values() if is_dataclass(value)]

# A stored payload does not name its type, so identify it by keys that only that type has.
TYPES_BY_KEYS = {
    ("repo", "loop"): messages.Job,
    ("status", "held"): messages.LoopStatus,
    ("reason", "close"): messages.Amendment,
    ("workflow", "cost_usd"): messages.UsageReport,
    ("budget", "costliest"): messages.BudgetState,
    ("workflow", "wants_a_call"): messages.UsageReportV1,
    ("budget", "dearest"): messages.BudgetStateV1,
}


def assert_contains(actual, expected):
    """Assert that `actual` has every nested value of `expected`. It may have more keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    else:
        assert actual == expected


@pytest.mark.parametrize("message_type", MESSAGE_TYPES)
def test_every_field_declares_wire_key(message_type):
    hints = get_type_hints(message_type, include_extras=True)

    assert [field.name for field in fields(message_type) if not hasattr(hints[field.name], "__metadata__")] == []


@pytest.mark.parametrize(("keys", "message_type"), TYPES_BY_KEYS.items())
def test_stored_payloads_round_trip(keys, message_type):
    histories = [json.loads(file.read_text()) for release in RELEASES for file in release.glob("histories/*.json")]
    payloads = [data for data in decode_payloads(histories) if isinstance(data, dict) and data.keys() >= set(keys)]
    assert payloads
    converter = DATA_CONVERTER.payload_converter

    for data in payloads:
        (message,) = converter.from_payloads(converter.to_payloads([data]), [message_type])
        (payload,) = converter.to_payloads([message])

        assert_contains(json.loads(payload.data), data)
