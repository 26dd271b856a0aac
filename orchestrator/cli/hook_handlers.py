"""The entry points of the hooks. They run on every write and commit, so they avoid click and import lazily."""

import os
import sys
from pathlib import Path

from orchestrator.ratchet.hooks import hook_socket

BLOCK_WRITE_EXIT_CODE = 2  # Agents allow the write on any other exit code.
BLOCK_COMMIT_EXIT_CODE = 1


def handle_pre_write() -> int:
    """Check the tool call on stdin, through the loop's runner if one responds, and return the exit code."""
    tool_call = sys.stdin.buffer.read()
    rejection_reason = hook_socket.query_runner(tool_call)
    if rejection_reason is None:
        from orchestrator.ratchet.hooks import rejections

        working_directory = rejections.get_working_directory(tool_call) or Path.cwd()
        rejection_reason = rejections.check_write(working_directory, tool_call)
    return _report_rejection(rejection_reason, BLOCK_WRITE_EXIT_CODE)


def handle_pre_commit() -> int:
    """Check the staged changes, unless orchestrator itself is committing, and return the exit code."""
    from orchestrator.ratchet.hooks import rejections
    from orchestrator.system.git.command import MANAGED_GIT_VARIABLE

    if os.environ.get(MANAGED_GIT_VARIABLE):
        return 0
    return _report_rejection(rejections.check_commit(Path.cwd()), BLOCK_COMMIT_EXIT_CODE)


def _report_rejection(reason: str, exit_code: int) -> int:
    """Print `reason` and return `exit_code`, or return 0 if `reason` is empty."""
    if not reason:
        return 0
    print(reason, file=sys.stderr)
    return exit_code
