"""A journal file for each running git command that may take a lock.

The file is git's standard input, so its `flock` lasts while either git or the runner is alive. An unlocked file
therefore proves that the command was aborted, and `stale_locks.py` cleans up after it.
"""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

JOURNAL_DIRECTORY = "git-commands"
_LOCKING_COMMANDS = (
    "add",
    "checkout",
    "commit",
    "read-tree",
    "reset",
    "update-index",
    "update-ref",
    "worktree",
    "write-tree",
)


def parse_locking_command(argv: Sequence[str]) -> str | None:
    """Return NAME from the command line `git -c KEY=VALUE... NAME ARGS...` if it may take a lock, else None."""
    name, *args = (argument for argument in argv[1:] if argument != "-c" and "=" not in argument)
    is_read_only = name == "worktree" and "list" in args[:1]
    return name if name in _LOCKING_COMMANDS and not is_read_only else None


@contextmanager
def journal_command(directory: Path, command: str, stdin: bytes) -> Iterator[int]:
    """Create and lock a journal file that contains `stdin`. Yield the descriptor to pass to git as its input."""
    directory.mkdir(parents=True, exist_ok=True)
    journal_file = directory / f"{os.getpid()}.{os.urandom(4).hex()}.{command}"
    with journal_file.open("w+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(stdin)
            file.seek(0)
            yield file.fileno()
        finally:
            journal_file.unlink(missing_ok=True)
