"""Handling of Ctrl-Z. Children run in separate sessions that the terminal cannot stop, so this module stops them."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

ProcessFinder = Callable[[], set[psutil.Process]]

_process_finders: list[ProcessFinder] = []
_suspensions: list[tuple[float, float]] = []  # The start and end time of each suspension.


def get_active_time() -> float:
    """Return `time.monotonic()` minus the time that this process has spent suspended."""
    now = time.monotonic()
    return now - sum(min(end, now) - start for start, end in _suspensions)


@contextmanager
def register_children(find_processes: ProcessFinder) -> Iterator[None]:
    """Suspend the processes that `find_processes` returns whenever this process is suspended in the block."""
    _process_finders.append(find_processes)
    try:
        yield
    finally:
        _process_finders.remove(find_processes)


def suspend_processes(*_: object) -> None:
    """Handle SIGTSTP: stop the children and this process, and return after `fg`."""
    start_time = time.monotonic()
    _suspensions.append((start_time, float("inf")))
    stopped: set[psutil.Process] = set()
    while running := _list_children() - stopped:  # A child can fork just before it stops.
        _send_signal(running, signal.SIGSTOP)
        stopped |= running
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, suspend_processes)
    _suspensions[-1] = (start_time, time.monotonic())
    _send_signal(stopped, signal.SIGCONT)


def _list_children() -> set[psutil.Process]:
    return {process for find_processes in list(_process_finders) for process in find_processes()}


def _send_signal(processes: set[psutil.Process], signal_number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(signal_number)
