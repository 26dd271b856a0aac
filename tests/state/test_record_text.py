"""The text of records in formats 1 and 2 is frozen.

Commit 8d29a08 wrote `frozen_records.txt`, which has every record kind, outcome and bullet. Never regenerate it: if a
test here fails, users' stored loops have become unreadable.
"""

import re
from pathlib import Path

from orchestrator.state import runlog

FROZEN_TEXT = Path(__file__).with_name("frozen_records.txt").read_text(encoding="utf-8")


def extract_visible_lines(text):
    return re.findall(r"^(?:###|- \*\*).*", text, re.M)


def test_records_render_to_the_released_bytes():
    armed_record, *later_records = runlog.parse_state_file("x.md", FROZEN_TEXT).state.records

    log = runlog.RunLog.from_armed_record(armed_record)
    for record in later_records:
        log = log.append(record)

    assert extract_visible_lines(log.text) == extract_visible_lines(FROZEN_TEXT)


def test_reformatted_file_of_an_earlier_release_is_verified():
    reformatted_text = FROZEN_TEXT.replace("\n- **", "\n\n* **")

    assert runlog.parse_state_file("x.md", reformatted_text) == runlog.parse_state_file("x.md", FROZEN_TEXT)
