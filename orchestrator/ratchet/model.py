"""The result type of a comparison, and the size limit for parsing a file."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from orchestrator.checks.change import Change

# A `lowered` test requires less of the code. `changed` is any other edit that static analysis cannot prove harmless.
Severity = Literal["lowered", "changed"]

_MAX_FILE_MEBIBYTES = 1
MAX_FILE_BYTES = _MAX_FILE_MEBIBYTES * 1024 * 1024
_MAX_LINES_PER_FILE = 5


class Weakening(NamedTuple):
    """An edit that weakens a test, a criterion or a record.

    `path` is the file to restore or approve in order to resolve it. `detail` states what was removed, and where.
    """

    path: str
    kind: str
    detail: str
    severity: Severity = "lowered"
    test: str = ""  # The name of the enclosing test, if there is one.
    successors: tuple[str, ...] = ()  # If `test` was removed: the new tests in its file that appear to replace it.
    is_subject_removed: bool = False  # Whether the code under test was removed in the same change.


def filter_lowered(weakenings: Sequence[Weakening]) -> list[Weakening]:
    """Return the `weakenings` whose severity is `lowered`."""
    return [weakening for weakening in weakenings if weakening.severity == "lowered"]


def format_weakenings(weakenings: Sequence[Weakening]) -> list[str]:
    """Format one line for each weakening, with a limit per file, because a skipped suite weakens every test in it."""
    details_by_path: dict[str, list[str]] = {}
    for weakening in weakenings:
        details_by_path.setdefault(weakening.path, []).append(weakening.detail)
    lines = []
    for path, details in details_by_path.items():
        lines += [f"{path}: {detail}" for detail in details[:_MAX_LINES_PER_FILE]]
        if len(details) > _MAX_LINES_PER_FILE:
            lines.append(f"{path}: and {len(details) - _MAX_LINES_PER_FILE} more")
    return lines


def is_oversized(change: Change) -> bool:
    """Return whether either version in `change` is too large to parse."""
    return max(len(change.before or b""), len(change.after or b"")) > MAX_FILE_BYTES


def make_oversized_weakening(change: Change) -> Weakening:
    """Report an oversized `change` as a weakening, so that padding a file cannot hide an edit."""
    detail = f"it is over {_MAX_FILE_MEBIBYTES} MiB, too large to parse, so any change to it needs an approval"
    return Weakening(change.path, "unparseable", detail)
