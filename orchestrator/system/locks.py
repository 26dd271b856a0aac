"""The lock that allows one runner per work tree. The kernel releases it when its holder dies."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from orchestrator.system.errors import OrchestratorError


class LockHolder(NamedTuple):
    """The process that holds the lock, as recorded in the lock file."""

    loop_id: str
    pid: int
    start_time: str


@contextmanager
def hold_lock(directory: Path, loop_id: str) -> Iterator[None]:
    """Hold the lock in `directory` for `loop_id`. Raise an error that names the holder if it is taken."""
    directory.mkdir(parents=True, exist_ok=True)
    # Python opens files close-on-exec, so no child inherits the lock.
    with (directory / "lock").open("a+") as file:
        # `get_lock_holder` takes a shared lock for an instant, so retry briefly.
        deadline = time.monotonic() + 0.2
        while not try_lock(file, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                owner = _read_holder(file)
                raise OrchestratorError(
                    "another run is using this work tree "
                    f'(loop "{owner.loop_id}", process {owner.pid}, started {owner.start_time}).',
                    "watch it with `orchestrator status`, or pause it with `orchestrator stop` and try again. "
                    "A new loop can run concurrently with `--worktree`.",
                )
            time.sleep(0.01)
        get_stop_file(directory).unlink(missing_ok=True)
        file.truncate(0)
        json.dump({"loop": loop_id, "pid": os.getpid(), "started": time.strftime("%H:%M")}, file)
        file.flush()
        yield


def get_lock_holder(directory: Path) -> LockHolder | None:
    """Return the holder of the lock in `directory`, or None if it is free."""
    try:
        with (directory / "lock").open() as file:
            return None if try_lock(file, fcntl.LOCK_SH) else _read_holder(file)
    except FileNotFoundError:
        return None


def get_stop_file(directory: Path) -> Path:
    """Return the path of the file whose existence asks the lock holder to pause."""
    return directory / "stop"


def try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _read_holder(file: IO[str]) -> LockHolder:
    file.seek(0)
    try:
        data = json.load(file)
        return LockHolder(data["loop"], data["pid"], data["started"])
    except (ValueError, TypeError, KeyError):
        return LockHolder("unknown", 0, "just now")
