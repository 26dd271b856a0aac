import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.state import runlog
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.records import CallRecord, ObservationSummary, Record
from orchestrator.store.state_file import render_state_file
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text
from orchestrator.system.templates import Templates

TEMPLATES = Templates(Path("/nowhere"))
MARKUP_FRAGMENTS = [
    "\n### Iteration 9 (x)\n",
    "\n## Escalation Context\n",
    "\n## Run Log\n\n",
    "-->",
    "\n---\n",
    "\r",
    "\0",
]
TEXT = st.lists(st.sampled_from([*MARKUP_FRAGMENTS, "\udcff", "| Iteration | 7 | 8 |"]) | st.text(), max_size=5).map(
    "".join
)


def build_state_file(text="words"):
    definition = LoopDefinition("x", goal=text, check=(text,), agent=text)
    observation = ObservationSummary(1, (text,), "f")
    log = runlog.RunLog.from_armed_record(
        Record("Armed", "t0", charges_next_call=True, definition=definition, observation=observation)
    )
    log = log.append(
        Record(
            "Iteration",
            "t1",
            1,
            charges_next_call=True,
            call=CallRecord(message=text),
            observation=observation,
            changed_paths=(text,),
        )
    )
    log = log.append(
        Record(
            "Iteration",
            "t2",
            2,
            "escalate",
            "blocked",
            reason=text,
            call=CallRecord(blocked_reason=text),
            observation=observation,
        )
    )
    return log, decode_text(render_state_file(TEMPLATES, log))


@given(TEXT)
def test_arbitrary_text_round_trips_and_forms_no_markdown_block(text):
    log, file_text = build_state_file(text)

    assert runlog.parse_state_file("x.md", file_text) == log
    for prefix, expected_count in {"#": 6, r"\|": 10, "---": 2}.items():
        assert len(re.findall(f"^{prefix}", "\n".join(file_text.splitlines()), re.M)) == expected_count


@pytest.mark.parametrize(
    ("old", "new"),
    [("(t0)", "(t9)"), ("(t2)", "(t9)"), ('"escalated"', '"done"'), ("`2` of", "`1` of"), ("cap `3`", "cap `9`")],
)
def test_parser_detects_edit(old, new):
    with pytest.raises(runlog.AlteredStateError, match=r"x\.md, line \d+"):
        runlog.parse_state_file("x.md", build_state_file()[1].replace(old, new))


def test_status_is_in_the_first_500_characters():
    """Planifest's hook reads no further."""
    assert 'status: "escalated"' in build_state_file("long " * 500)[1][:500]


def test_parser_rejects_newer_format():
    with pytest.raises(OrchestratorError, match="has format 3"):
        runlog.parse_state_file("x.md", build_state_file()[1].replace("format: 1", "format: 3"))
