"""Tests of the parsers for security reports, probe output, dependencies and verdicts."""

import json

import pytest

from orchestrator.agents.structured import InvalidReplyError
from orchestrator.pipeline import probes, security
from orchestrator.pipeline.dependencies import parse_dependencies
from orchestrator.pipeline.verdicts import parse_verdict

TABLE = "| Threat | Severity | Fixed |\n|-|-|-|\n| Injection | Critical | {} |\n"
SECTION = "### F1\n\n- **Severity:** Critical\n- **Status:** {}\n"


@pytest.mark.parametrize(
    ("report", "expected_count"),
    [
        ("- Injection. Severity: Critical. Not mended.", 1),
        ("- Injection. Severity: Critical. Mended.\n\nNo critical findings remain.", 0),
        ("- **Critical**: injection, to be fixed later", 1),
        ("- No authentication on the admin page. Severity: Critical.", 1),
        ("| No. | Threat | Severity |\n|-|-|-|\n| 1 | Injection | Critical |\n", 1),
        ("## Critical\n\nNo open issues.", 0),
        (TABLE.format("No"), 1),
        (TABLE.format("Yes"), 0),
        (SECTION.format("Open"), 1),
        (SECTION.format("Fixed"), 0),
        ("### SEC-001 (Critical) - injection\n\nIt is there.", 1),
        ("## Critical\n\nNone.\n\n## Low\n\n- The critical path is slow", 0),
        ("## Critical findings\n\n- Injection\n- Forgery, fixed", 1),
    ],
)
def test_open_critical_findings_are_counted(report, expected_count):
    assert len(security.find_open_critical_findings(report)) == expected_count


@pytest.mark.parametrize(
    ("output", "expected_text", "is_match"),
    [
        ("1\n", "1", True),
        ("got 1.", "1", True),
        ("10", "1", False),
        ("-1", "1", False),
        ("1.5", "1", False),
        ("invalid", "valid", False),
    ],
)
def test_probe_matches_only_whole_words(output, expected_text, is_match):
    assert probes._contains_whole_words(output, expected_text) == is_match


@pytest.mark.parametrize(
    ("text", "expected_ids"),
    [
        ("- REQ-001 (its parser)\n- REQ-003 must land first, or this does not work", {"REQ-1", "REQ-3"}),
        ("- None. REQ-002 depends on this one.", set()),
        ("Depends on REQ-001. Required by REQ-003.", {"REQ-1"}),
        ("- It does not depend on REQ-001\n- Blocks: REQ-004", set()),
    ],
)
def test_mentioned_id_is_not_a_dependency(text, expected_ids):
    assert parse_dependencies(f"# One\n\n## Dependencies\n\n{text}\n") == expected_ids


def build_approval(quote):
    item = {"rubric": "a", "holds": True, "file": "f", "quote": quote}
    return json.dumps({"verdict": "approve", "items": [item]})


def parse_outcome(reply):
    return parse_verdict(reply, {"a": ""}, lambda _: "**Source:** `US-001`").verdict


@pytest.mark.parametrize(
    "reply_template",
    ["**X**", "`X`", "**Verdict:** X", 'X\nSuch as: {"words": 3}', 'X\nI used: {"verdict": "approve", "items": []}'],
)
def test_verdict_is_parsed_regardless_of_markup(reply_template):
    assert parse_outcome(reply_template.replace("X", build_approval("Source: US-001"))) == "approve"


@pytest.mark.parametrize(
    "reply",
    [build_approval("Source: US-002"), build_approval("Source: US-001") + '\n{"verdict": "reject", "items": []}'],
)
def test_fabricated_quote_or_later_rejection_is_invalid(reply):
    with pytest.raises(InvalidReplyError):
        parse_outcome(reply)
