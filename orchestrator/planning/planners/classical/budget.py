"""The time and memory limits of a search, and the error for a search that finds no plan."""

import time
from collections.abc import Callable
from typing import Literal

from orchestrator.system.units import format_duration

MAX_STATES = 2_000_000  # This many states use a few hundred megabytes.
_CANCELLATION_CHECK_INTERVAL = 256  # Measured in calls to `check_deadline`.


class SearchError(Exception):
    """A search found no plan. Only the code `no-plan` proves that none exists."""

    def __init__(self, code: Literal["no-plan", "out-of-time", "limit-reached"], message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class SearchBudget:
    """The deadline and state count that all searches for one request share."""

    def __init__(self, timeout_ms: int, check_cancelled: Callable[[], None]) -> None:
        self._timeout_seconds = timeout_ms / 1000
        self._deadline = time.monotonic() + self._timeout_seconds
        self._check_cancelled = check_cancelled
        self._check_count = 0
        self.state_count = 0

    def check_deadline(self) -> None:
        """Raise SearchError if the deadline has passed, and periodically check for cancellation."""
        if self._check_count % _CANCELLATION_CHECK_INTERVAL == 0:
            self._check_cancelled()
        self._check_count += 1
        if time.monotonic() >= self._deadline:
            seconds = self._timeout_seconds
            timeout = format_duration(seconds) if seconds >= 1 else f"{seconds * 1000:g}ms"
            raise SearchError("out-of-time", f"the search timed out after {timeout}; a plan may still exist")

    def count_state(self) -> None:
        """Count one stored state. Raise SearchError if MAX_STATES or the deadline is exceeded."""
        self.check_deadline()
        self.state_count += 1
        if self.state_count > MAX_STATES:
            message = f"the search reached its limit of {MAX_STATES:,} states; a plan may still exist"
            raise SearchError("limit-reached", message)
