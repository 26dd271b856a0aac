"""The goal of a run, from the GOAL argument or from `--goal-file`."""

from typing import BinaryIO

import click

from orchestrator.runtime.definition import MAX_GOAL_LENGTH, build_goal_length_error
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text

_MAX_GOAL_BYTES = 4 * MAX_GOAL_LENGTH + 4  # Enough for any Unicode encoding, with a byte order mark.

goal_file_option = click.option(
    "--goal-file", type=click.File("rb"), metavar="PATH", help="Read the goal from a file, or `-` for standard input."
)


def read_goal(argument: str | None, file: BinaryIO | None) -> str | None:
    """Return the goal from `argument` or `file`, or None if neither gives one."""
    if file is None:
        return (argument or "").strip() or None
    if argument:
        raise OrchestratorError("both a GOAL and --goal-file were given.", "give only one of them.")
    content = file.read(_MAX_GOAL_BYTES + 1)
    if len(content) > _MAX_GOAL_BYTES:
        raise build_goal_length_error()
    goal = decode_text(content).strip()
    if not goal:
        raise OrchestratorError("the --goal-file is empty.", "write the goal in it.")
    if "\0" in goal:
        raise OrchestratorError("the --goal-file is not text.", "write the goal in it as plain text.")
    return goal
