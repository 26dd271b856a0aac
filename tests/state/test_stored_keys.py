"""Fields are stored under explicit keys, and format 2 tolerates unknown ones."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Annotated

import pytest

from orchestrator.state import codec, runlog
from orchestrator.state.definition import LoopContext, LoopDefinition, LoopType
from orchestrator.state.records import Record
from orchestrator.state.runlog import RunLog, UnreadableStateError
from orchestrator.system.stored_keys import NOT_STORED, Key
from tests.support.records import build_armed_record, build_iteration_record

FUTURE_RECORD = {"kind": "Armed", "time": "t", "mood": "calm", "definition": {"id": "x", "colour": {"hue": 3}}}
RELEASED_EXTRA = {
    "name": "lint",
    "follows": "fix-1",
    "answers": "k1 k2",
    "task": "a",
    "digest": "d",
    "after": "",
    "of": "pipeline",
    "cap given": "yes",
    "feature": "f",
    "brief": "b",
    "round": "0",
    "maker": "m",
    "loop": "p1",
    "rejections": "2",
    "again": "0",
}


def build_state_file(version, record):
    text = f"### Armed (t)\n\n- **Action:** armed\n\n<!-- {json.dumps({**record, 'previous': 'start'})} -->\n\n"
    chain = hashlib.sha256(text.encode()).hexdigest()[:32]
    return f"---\nstatus: active\nformat: {version}\nchain: {chain}\n---\n\n## Run Log\n\n{text}## Escalation Context\n"


def test_field_without_a_key_is_an_error():
    @dataclass
    class Example:
        count: int = 0

    with pytest.raises(TypeError, match=r"Example\.count has no stored key"):
        codec.serialize(Example())
    with pytest.raises(TypeError, match=r"Example\.count has no stored key"):
        codec.deserialize(Example, {}, version=2)


def test_duplicate_key_is_an_error():
    @dataclass
    class Example:
        first: Annotated[int, Key("count")] = 0
        second: Annotated[int, Key("count")] = 0

    with pytest.raises(TypeError, match='two fields with the key "count"'):
        codec.serialize(Example())


def test_field_marked_not_stored_is_omitted():
    @dataclass
    class Example:
        cache: Annotated[int, NOT_STORED]

    assert codec.serialize(Example(1)) == {}


def test_renamed_field_preserves_released_key():
    record = Record("Note", "t", backup_refs=("ref",))

    assert codec.serialize(record) == {"kind": "Note", "time": "t", "saved": ["ref"]}


def test_loop_type_and_context_round_trip_under_their_released_keys():
    data = {"id": "x", "kind": "task", "extra": {**RELEASED_EXTRA, "future": "value"}}

    definition = codec.deserialize(LoopDefinition, data, version=1)

    assert definition.loop_type is LoopType.TASK
    assert definition.context.finding_keys == ("k1", "k2")
    assert definition.context.task_dependencies == ()
    assert definition.context.reversal_round == 0
    assert definition.context.has_explicit_cap is True
    assert definition.context.unknown_fields == {"future": "value"}
    assert codec.serialize(definition) == data


def test_context_omits_unset_keys_even_with_defaults():
    definition = LoopDefinition("x", context=LoopContext(task_id="a"))

    assert codec.serialize(definition, include_defaults=True)["extra"] == {"task": "a"}


def test_file_stays_in_format_1_until_a_record_requires_format_2():
    log = RunLog.from_armed_record(build_armed_record(LoopDefinition("x")))
    extended_log = log.append(build_iteration_record("a", decision="escalate", stop_rule="a-new-rule"))

    assert log.format_version == 1
    assert extended_log.format_version == 2
    assert extended_log.append(Record("Closed", "t")).format_version == 2
    assert extended_log.text.startswith(log.text)


def test_key_added_in_format_2_raises_the_format():
    assert RunLog.from_armed_record(build_armed_record(LoopDefinition("x", sandbox=True))).format_version == 2


def test_format_1_rejects_unknown_key():
    with pytest.raises(UnreadableStateError, match="unknown field"):
        runlog.parse_state_file("x.md", build_state_file(1, FUTURE_RECORD))


def test_format_2_retains_unknown_keys_through_an_amendment():
    log = runlog.parse_state_file("x.md", build_state_file(2, FUTURE_RECORD))

    amended_log = log.append(Record("Extended", "t", definition=replace(log.state.definition, cap=9)))

    assert '"mood": "calm"' in amended_log.text
    assert '"definition": {"id": "x", "cap": 9, "colour": {"hue": 3}}' in amended_log.text
    assert amended_log.format_version == 2
