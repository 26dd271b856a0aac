"""Suspend a git command while it writes.

Such a command lasts milliseconds, so a kill at a random time rarely hits one.
"""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

GIT_COMMAND_SECONDS = 0.003
_TIMEOUT_SECONDS = 1.0
_WRITING_SUBCOMMANDS = {
    b"add",
    b"commit",
    b"checkout-index",
    b"read-tree",
    b"reset",
    b"update-index",
    b"update-ref",
    b"worktree",
}


def freeze_next_git(runner: "subprocess.Popen[str]", delay: float) -> None:
    """Suspend the next writing git command of `runner`, with its children, `delay` seconds after it is detected.

    This reads Linux's /proc, because psutil is too slow.
    """
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while runner.poll() is None and time.monotonic() < deadline:
        if git_pid := _find_writing_git(runner.pid):
            time.sleep(delay)
            with suppress(ProcessLookupError):
                os.killpg(git_pid, signal.SIGSTOP)
            return


def _find_writing_git(runner_pid: int) -> int | None:
    with suppress(OSError):
        for thread in Path(f"/proc/{runner_pid}/task").iterdir():
            for child in (thread / "children").read_text().split():
                program, *arguments = Path(f"/proc/{child}/cmdline").read_bytes().split(b"\0")
                if program == b"git" and _WRITING_SUBCOMMANDS.intersection(arguments):
                    return int(child)
    return None
