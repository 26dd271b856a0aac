"""Verification that state files and the audit log are only appended to."""

import re
from collections.abc import Iterator

from orchestrator.checks.change import Change
from orchestrator.ratchet.model import Weakening
from orchestrator.state import runlog
from orchestrator.state.layout import AUDIT_LOG_FILE
from orchestrator.state.summary import ITERATION_ROW_PATTERN, is_managed_state_file
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text

_RUN_LOG = re.compile(r"^### .*?(?=^(?:---\s*)?^## Escalation Context|\Z)", re.M | re.S)
_BUDGET_ROW = re.compile(r"^\|\s*Reversal budget remaining\s*\|\D*(\d+)", re.M | re.I)
_APPROACH_ROW = re.compile(r"^\|\s*Approach\s*\|\D*(\d+)", re.M | re.I)


def compare_records(change: Change) -> list[Weakening]:
    """Report the records that `change` edits or removes, and the counters that it resets."""
    old_text = decode_text(change.before or b"")
    if not old_text:
        return []
    if change.after is None:
        return [Weakening(change.path, "record-lost", "the file was deleted, with its records")]
    new_text = decode_text(change.after)
    if change.path == AUDIT_LOG_FILE:
        if new_text.startswith(old_text.rstrip("\n")):
            return []
        return [Weakening(change.path, "record-lost", "an entry was changed or removed")]
    if is_managed_state_file(old_text):
        violations = _check_managed_state(change.path, old_text, new_text)
    else:
        violations = _check_external_state(old_text, new_text)
    return [Weakening(change.path, kind, detail) for kind, detail in violations]


def _check_managed_state(path: str, old_text: str, new_text: str) -> Iterator[tuple[str, str]]:
    """Yield the kind and detail of each violation in a state file that the orchestrator wrote."""
    try:
        old_log = runlog.parse_state_file(path, old_text)
    except OrchestratorError:
        return  # A corrupt file may be repaired.
    try:
        if not runlog.parse_state_file(path, new_text).text.startswith(old_log.text):
            yield "record-lost", "a record was changed or removed"
    except OrchestratorError as error:
        yield "record-lost", error.message.removeprefix(f"{path}, ").rstrip(".")


def _check_external_state(old_text: str, new_text: str) -> Iterator[tuple[str, str]]:
    """Yield the kind and detail of each violation in a state file that a Planifest agent edits directly.

    Those agents restart the iteration count with each new approach.
    """
    if not _extract_records(new_text).startswith(_extract_records(old_text)):
        yield "record-lost", "a record was changed or removed"
    old_row, new_row = ITERATION_ROW_PATTERN.search(old_text), ITERATION_ROW_PATTERN.search(new_text)
    if old_row and not _has_increased(_APPROACH_ROW, old_text, new_text):
        if new_row is None or int(new_row[1]) < int(old_row[1]):
            yield "counter-lowered", f"the iteration count decreased from {old_row[1]}"
        elif int(new_row[2]) > int(old_row[2]):
            yield "counter-lowered", f"the cap increased from {old_row[2]} to {new_row[2]}"
    if _BUDGET_ROW.search(old_text) and _has_increased(_BUDGET_ROW, old_text, new_text):
        yield "counter-lowered", "the remaining reversal budget increased"


def _extract_records(text: str) -> str:
    match = _RUN_LOG.search(text)
    return " ".join(match[0].split()).rstrip("- ") if match else ""


def _has_increased(row_pattern: re.Pattern[str], old_text: str, new_text: str) -> bool:
    return _parse_counter(row_pattern, new_text) > _parse_counter(row_pattern, old_text)


def _parse_counter(row_pattern: re.Pattern[str], text: str) -> int:
    match = row_pattern.search(text)
    return int(match[1]) if match else 0
