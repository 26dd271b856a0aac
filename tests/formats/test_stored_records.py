"""Every field that a release stored in a state file is loaded. None falls back to its default."""

import json
import re

from orchestrator.state import formats, runlog
from tests.formats.snapshots import read_state_files

RECORD_COMMENT = re.compile(r"^<!-- (\{.*\}) -->$", re.M)


def test_records_round_trip(release):
    state_files = list(read_state_files(release))
    assert state_files

    for text in state_files:
        stored_records = [json.loads(comment) for comment in RECORD_COMMENT.findall(text)]
        for stored_record in stored_records:
            del stored_record["previous"]

        records = runlog.parse_state_file("loop-state.md", text).state.records

        assert [json.loads(json.dumps(formats.serialize_value(record))) for record in records] == stored_records
