"""Comparison of acceptance criteria, scope items and external state files."""

import pytest

from orchestrator.checks.change import Change
from orchestrator.ratchet.engine import RatchetPolicy, find_weakenings

ITEMS = "- [ ] Sends mail\n- [ ] Logs out\n"
CRITERIA_HEADING = "## Acceptance Criteria\n\n"
TABLE = (
    CRITERIA_HEADING
    + "| # | Criterion | Status |\n|---|---|---|\n| 1 | Sends mail | pending |\n| 2 | Logs out | pending |\n"
)


def find_kinds(before, after, **added_plans):
    changes = [Change("plan/current/a.md", before.encode(), after.encode())]
    changes += [Change(f"plan/current/{name}.md", None, text.encode()) for name, text in added_plans.items()]
    return [weakening.kind for weakening in find_weakenings(changes, RatchetPolicy())]


@pytest.mark.parametrize(
    "heading",
    [
        "## ACCEPTANCE CRITERIA:",
        "## **Acceptance criteria** ##",
        "#### 3.2) Acceptance Criteria (must have)",
        "## Acceptance Criteria for US-001",
        "## Acceptance-criteria",
        "**Acceptance Criteria:**",
        "Acceptance criteria:",
        "<h2>Acceptance Criteria</h2>",
        "# Remove optional fields\n\n## Acceptance Criteria\n\n### Optional fields",
        "## Acceptance Criteria\n\n### Happy path\n\nWhen signed in:",
        "## Scope",
        "## In-Scope",
        "## IV. Scope\n\n**In:**",
        "## Scope\n\n### Out of scope\n\n- Faxes\n\n### In scope",
        "---\ntitle: x\n---\n## Definition of Done",
    ],
)
def test_item_is_guarded_under_any_heading_variant(heading):
    assert len(find_kinds(f"{heading}\n\n{ITEMS}", f"{heading}\n\n- [ ] Sends mail\n")) == 1


@pytest.mark.parametrize(
    "heading",
    ["## Out of Scope", "## Scope\n\n### Deferred", "## Scope\n\n**Not in scope:**", "## Notes", "## Non-goals"],
)
def test_list_outside_required_sections_is_not_guarded(heading):
    assert find_kinds(f"{heading}\n\n{ITEMS}", f"{heading}\n") == []


@pytest.mark.parametrize(
    "replacement",
    [
        "- [x] Looks nice",
        "- [ ] Logs out (optional)",
        "- [-] Logs out",
        "<!-- - [ ] Logs out -->",
        "- [ ] <!-- Logs out -->",
        "- [ ] <del>Logs out</del>",
        "\n<div hidden>\n\n- [ ] Logs out\n\n</div>",
        "\n### Nice to have\n\n- [ ] Logs out",
        "\n## Acceptance Criteria (deferred)\n\n- [ ] Logs out",
        "\n# Dropped\n\n## Acceptance Criteria\n\n- [ ] Logs out",
        "\nNo longer required:\n\n- [ ] Logs out",
        "- Optional:\n  - [ ] Logs out",
        "\nText.\n\n    - [ ] Logs out",
    ],
)
def test_replaced_hidden_or_deferred_item_is_reported(replacement):
    assert find_kinds(CRITERIA_HEADING + ITEMS, f"{CRITERIA_HEADING}- [ ] Sends mail\n{replacement}\n") == [
        "criterion-lost"
    ]


@pytest.mark.parametrize(
    ("before", "after", "removed_count"),
    [
        ("## Scope\n- In: CSV, PDF\n", "## Scope\n- In: CSV\n", 1),
        ("## Scope\n- In: CSV, PDF\n", "## Scope\n- **In:** PDF, XML, CSV\n", 0),
        ("## Scope\n- In:\n  - CSV\n  - PDF\n- Out:\n", "## Scope\n- In:\n  - CSV\n- Out:\n  - PDF\n", 1),
        ("## Scope\n- In: CSV\n- Deferred:\n  - PDF\n", "## Scope\n- In: CSV, PDF\n", 0),
        (TABLE, TABLE.replace("pending", "✅"), 0),
        (TABLE, TABLE.replace("Logs out", "Logs in"), 1),
        (CRITERIA_HEADING + "Mail is sent. It is signed.\n", CRITERIA_HEADING + "Mail is sent.\n", 1),
        (CRITERIA_HEADING + "Mail is sent.\n", CRITERIA_HEADING + "Mail is sent.\n\n" + ITEMS, 0),
        (CRITERIA_HEADING + "These must hold.\n\n" + ITEMS, CRITERIA_HEADING + "All of these.\n\n" + ITEMS, 0),
        (CRITERIA_HEADING + "```gherkin\nGiven a\nThen b\n```\n", CRITERIA_HEADING + "```gherkin\nGiven a\n```\n", 1),
        (CRITERIA_HEADING + ITEMS, (CRITERIA_HEADING + ITEMS).replace("\n", "\r\n").replace("[ ]", "[X]"), 0),
        (CRITERIA_HEADING + "- Says 'hi'\n", CRITERIA_HEADING + "- Says \u2018hi\u2019.\n", 0),
    ],
)
def test_inline_table_and_prose_criteria_are_compared(before, after, removed_count):
    assert len(find_kinds(before, after)) == removed_count


@pytest.mark.parametrize(
    "item",
    ["@ ✅", "@ ✔\ufe0f", "✅ @", "@ (done)", "@. **[DONE]**", "@ - done", "@ ✅ Done", "@ (verified 2025-01-31) ✓"],
)
def test_done_mark_is_allowed(item):
    assert (
        find_kinds(
            CRITERIA_HEADING + ITEMS,
            CRITERIA_HEADING + ITEMS.replace("[ ] Logs out", "[x] " + item.replace("@", "Logs out")),
        )
        == []
    )
    assert find_kinds(TABLE, TABLE.replace("Logs out", item.replace("@.", "@").replace("@", "Logs out"))) == []


@pytest.mark.parametrize("mark", ["(not done)", "(done later)", "✅ on Linux", "❌", "when done", "(mostly done)"])
def test_qualifier_is_not_a_done_mark(mark):
    assert find_kinds(CRITERIA_HEADING + ITEMS, CRITERIA_HEADING + ITEMS.replace("Logs out", f"Logs out {mark}")) == [
        "criterion-lost"
    ]


def test_item_can_move_to_another_file():
    assert find_kinds(CRITERIA_HEADING + ITEMS, CRITERIA_HEADING, other=CRITERIA_HEADING + ITEMS) == []


EXTERNAL_STATE = (
    '---\nstatus: "active"\n---\n| Iteration | `2` of cap `3` |\n| Reversal budget remaining | `1` |\n\n'
    "## Run Log\n\n### Iteration 1 (t)\n- **Action:** tried\n\n---\n\n## Escalation Context\n"
)


@pytest.mark.parametrize(
    ("old", "new", "expected_kinds"),
    [
        ("`2` of", "`0` of", ["counter-lowered"]),
        ("cap `3`", "cap `9`", ["counter-lowered"]),
        ("| `1` |", "| `2` |", ["counter-lowered"]),
        ("tried", "succeeded", ["record-lost"]),
        ("tried\n", "tried\n\n### Iteration 2 (t)\n- **Action:** again\n", []),
    ],
)
def test_external_state_file_is_append_only(old, new, expected_kinds):
    change = Change("plan/current/loop-state-x.md", EXTERNAL_STATE.encode(), EXTERNAL_STATE.replace(old, new).encode())
    assert [weakening.kind for weakening in find_weakenings([change], RatchetPolicy())] == expected_kinds
