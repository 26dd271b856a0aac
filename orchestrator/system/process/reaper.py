"""Finding and terminating the descendants of a child process.

A process belongs to a child if it is in the child's session, has the child's marker environment variable, or descends
from such a process. An orphan that has left the session and cleared its environment is indistinguishable from an
unrelated process, and is not terminated.
"""

import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

GRACE_SECONDS = 3.0


def find_process_tree(
    pids: Iterable[int], *, session: int | None, is_marked: Callable[[dict[str, str]], bool]
) -> set[psutil.Process]:
    """Return the live `pids` in `session` or with an environment that satisfies `is_marked`, and their descendants."""
    processes: set[psutil.Process] = set()
    for pid in set(pids) - {os.getpid()}:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if (os.getsid(pid) == session or is_marked(process.environ())) and _is_alive(process):
                processes.update([process, *process.children(recursive=True)])
    return processes


def terminate_processes(find_processes: Callable[[], set[psutil.Process]]) -> int:
    """Send SIGTERM, then SIGKILL, until `find_processes` returns none, because a dying process can fork.

    Return the number of terminated processes.
    """
    terminated: set[psutil.Process] = set()
    signal_number = signal.SIGTERM
    for _ in range(10):
        processes = find_processes() | set(filter(_is_alive, terminated))
        if not processes:
            break
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(signal_number)
                process.send_signal(signal.SIGCONT)  # A stopped process cannot handle SIGTERM.
        wait_for_exit(processes, GRACE_SECONDS if signal_number == signal.SIGTERM else 0.5)
        terminated |= processes
        signal_number = signal.SIGKILL
    return len(terminated)


def wait_for_exit(processes: set[psutil.Process], timeout_seconds: float) -> None:
    """Wait until `processes` have exited, for at most `timeout_seconds`."""
    # `psutil.wait_procs` would reap this process's child, and would wait in vain for another parent's zombie.
    deadline = time.monotonic() + timeout_seconds
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.005)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
