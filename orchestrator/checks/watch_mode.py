"""Detect a check that runs in watch mode: it has finished, and waits for files to change."""

import re
from pathlib import Path

from orchestrator.system.process.suspension import get_active_time

QUIET_SECONDS = 8.0  # A test of a file watcher may print the same message, and then continue.
_TAIL_BYTES = 1000
_WATCH_MESSAGE = re.compile(r"(watching|waiting) for (file )?changes|watch usage|\[finished running", re.I)
_HINTS_BY_PATTERN = {
    r"Watch Usage": "add `--watchAll=false`",
    r"(PASS|FAIL).* for file changes": "use `vitest run`, or add `--watch=false`",
    r"": "remove its `--watch` option",
}


class WatchModeError(Exception):
    """The check is in watch mode. The message says how to disable that."""


class WatchModeDetector:
    """Polls the output that a running check appends to `log`."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._start_offset = self._size = log.stat().st_size if log.exists() else 0
        self._quiet_since = get_active_time()

    def check_log(self) -> None:
        """Raise `WatchModeError` if the log has stopped growing for `QUIET_SECONDS`, and ends with a watch-mode
        message.
        """
        if get_active_time() - self._quiet_since < QUIET_SECONDS / 2 or not self._log.exists():
            return
        size = self._log.stat().st_size
        self._quiet_since = get_active_time()
        if size != self._size:
            self._size = size
            self._quiet_since += QUIET_SECONDS / 2
            return
        with self._log.open("rb") as log:
            log.seek(max(self._start_offset, size - _TAIL_BYTES))
            tail = "\n".join(log.read().decode(errors="replace").strip().split("\n")[-10:])
        if _WATCH_MESSAGE.search(tail):
            raise WatchModeError(next(hint for pattern, hint in _HINTS_BY_PATTERN.items() if re.search(pattern, tail)))
