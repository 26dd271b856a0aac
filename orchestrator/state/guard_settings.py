"""The part of a loop's state that the ratchet needs.

The hooks read it directly from the stored JSON, because building a `LoopState` would double the latency of every write.
"""

import json
from typing import Any, NamedTuple

from orchestrator.state.formatting import RECORD_COMMENT_PATTERN

_RUN_LOG_HEADING = "\n## Run Log\n"
_ESCALATION_HEADING = "\n## Escalation Context\n"


class GuardSettings(NamedTuple):
    id: str
    loop_type: str  # A `LoopType` value. The hooks do not import `definition.py`.
    allow_edit: tuple[str, ...]
    protect: tuple[str, ...]
    user_changes_commit: str
    user_guarded_paths: tuple[str, ...]
    merge_base: str
    conflicts: tuple[str, ...]
    updated_at: str


def parse_guard_settings(text: str) -> GuardSettings | None:
    """Parse the guard settings from a state file's `text`. Return None if it is not a readable managed state file."""
    try:
        return _build_guard_settings(_parse_raw_records(text))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _parse_raw_records(text: str) -> list[dict[str, Any]]:
    """Parse the record comments of the run log only: outside it, a project's template can quote arbitrary text."""
    run_log = text.partition(_RUN_LOG_HEADING)[2].partition(_ESCALATION_HEADING)[0]
    return [json.loads(comment) for comment in RECORD_COMMENT_PATTERN.findall(run_log)]


def _build_guard_settings(records: list[dict[str, Any]]) -> GuardSettings:
    armed_record = records[0]
    definition = [record["definition"] for record in records if "definition" in record][-1]
    merge_records = [record for record in records if record["kind"] == "Merged"]
    last_merge = merge_records[-1] if merge_records else {}
    return GuardSettings(
        id=definition["id"],
        loop_type=definition.get("kind", "run"),
        allow_edit=tuple(definition.get("allow_edit", ())),
        protect=tuple(definition.get("protect", ())),
        user_changes_commit=armed_record.get("borrowed", ""),
        user_guarded_paths=tuple(armed_record.get("borrowed_guarded", ())),
        merge_base=last_merge.get("base", ""),
        conflicts=tuple(last_merge.get("conflicts", ())),
        updated_at=records[-1]["time"],
    )
