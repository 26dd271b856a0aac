"""Classify a failed call as temporary or permanent.

These functions must receive only a call's error, never its regular output, in which an agent may legitimately write
about rate limits.
"""

import re
from collections.abc import Iterable

from orchestrator.agents.known_errors import KNOWN_ERRORS, KnownError
from orchestrator.agents.reset_times import parse_retry_delay
from orchestrator.state.records import CallOutcome


def classify_api_error(error: str, status: int | None = None, quota_patterns: Iterable[str] = ()) -> CallOutcome:
    """Classify an `error` that an agent program or an SDK attributes to its API. `status` is the HTTP status code."""
    outcome = classify_command_output(error, quota_patterns)
    if outcome == "unavailable":
        return outcome
    if status in (401, 402, 403, 404):
        is_quota = _matches_any(error, *quota_patterns) or (outcome == "quota" and parse_retry_delay(error))
        return "quota" if is_quota else "unavailable"
    if outcome == "quota" or status in (408, 429) or (status or 0) >= 500:
        return "quota"
    return _find_outcome(error, KNOWN_ERRORS) if status is None else "failed"


def classify_command_output(text: str, quota_patterns: Iterable[str] = ()) -> CallOutcome:
    """Classify `text`, the last lines of a failed command. An error that states a reset time is always a quota."""
    if _matches_any(text, *quota_patterns):
        return "quota"
    outcome = _find_outcome(text, (known_error for known_error in KNOWN_ERRORS if not known_error.is_api_only))
    return "quota" if outcome == "unavailable" and parse_retry_delay(text) else outcome


def _find_outcome(text: str, known_errors: Iterable[KnownError]) -> CallOutcome:
    return next(
        (known_error.outcome for known_error in known_errors if _matches_any(text, known_error.pattern)), "failed"
    )


def _matches_any(text: str, *patterns: str) -> bool:
    return any(re.search(pattern, text, re.I | re.M) for pattern in patterns)
