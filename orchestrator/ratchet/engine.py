"""The comparison that every entry point uses: a pure function from file contents to weakenings."""

import gc
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from orchestrator.checks import path_patterns as suite_paths
from orchestrator.checks.change import Change
from orchestrator.ratchet.model import Weakening, is_oversized, make_oversized_weakening
from orchestrator.state.layout import ARCHIVE_DIRECTORY, AUDIT_LOG_FILE, PLAN_DIRECTORY, is_managed_path, parse_loop_id
from orchestrator.system import globs


class RatchetPolicy(NamedTuple):
    """The settings that decide which files the ratchet guards."""

    allow_edit: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()  # Skipped while they contain conflict markers, which are reported separately.
    allow_archiving: bool = False  # Whether `plan/current/` may move to the archive. False while a loop is active.

    def is_guarded(self, path: str) -> bool:
        """Return whether a change to `path` can be a weakening."""
        return (
            is_append_only(path)
            or is_plan(path)
            or suite_paths.is_guarded(path)
            or globs.matches_any(path, self.protect)
        )

    def is_relevant(self, path: str) -> bool:
        """Return whether the comparison reads `path`.

        Besides the guarded files, a source file can explain a rename, and an archived file can explain a removal.
        """
        return (
            self.is_guarded(path)
            or suite_paths.is_source(path)
            or (self.allow_archiving and path.startswith(ARCHIVE_DIRECTORY))
        )


def is_plan(path: str) -> bool:
    return path.startswith(f"{PLAN_DIRECTORY}/") and path.lower().endswith(".md") and parse_loop_id(path) is None


def is_append_only(path: str) -> bool:
    return path == AUDIT_LOG_FILE or parse_loop_id(path) is not None


def has_conflict_markers(content: bytes | None) -> bool:
    return re.search(rb"(?m)^(<{7}|>{7}) ", content or b"") is not None


def find_weakenings(changes: Sequence[Change], policy: RatchetPolicy) -> list[Weakening]:
    """Return the weakenings of plans, tests, records and protected files in `changes` that `policy` does not allow."""
    changes = [change for change in changes if _is_modified(change) and not _is_unresolved_conflict(change, policy)]
    if policy.allow_archiving:
        changes = _resolve_archived_files(changes)
    with _disable_garbage_collection():
        weakenings = _compare_plans(changes) + _compare_tests(changes)
    weakenings = [weakening for weakening in weakenings if not globs.matches_any(weakening.path, policy.allow_edit)]
    for change in changes:
        if is_append_only(change.path):
            from orchestrator.ratchet import append_only

            weakenings += append_only.compare_records(change)
        elif globs.matches_any(change.path, policy.protect) and not is_managed_path(change.path):
            detail = f"the path is protected, and the file was {_describe_change_type(change)}"
            weakenings.append(Weakening(change.path, "protected", detail))
    return weakenings


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Disable the collector: almost all objects live until a comparison ends, and each collection rescans them."""
    previously_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if previously_enabled:
            gc.enable()


def _compare_plans(changes: Sequence[Change]) -> list[Weakening]:
    plans = [change for change in changes if is_plan(change.path)]
    oversized = [make_oversized_weakening(plan) for plan in plans if is_oversized(plan) and _can_remove_item(plan)]
    plans = [plan for plan in plans if not is_oversized(plan)]
    if not any(map(_can_remove_item, plans)):
        return oversized
    # The parsers are imported lazily, because a hook repeats every import on every call.
    from orchestrator.ratchet import criteria

    return oversized + criteria.compare_criteria(plans)


def _compare_tests(changes: Sequence[Change]) -> list[Weakening]:
    code_changes = [change for change in changes if not is_managed_path(change.path) and not is_plan(change.path)]
    if not any(suite_paths.is_guarded(change.path) for change in code_changes):
        return []
    from orchestrator.ratchet.suites.compare import compare_suites

    return compare_suites(code_changes)


def _is_modified(change: Change) -> bool:
    return _normalize_newlines(change.before) != _normalize_newlines(change.after)


def _is_unresolved_conflict(change: Change, policy: RatchetPolicy) -> bool:
    return change.path in policy.conflicts and has_conflict_markers(change.after)


def _describe_change_type(change: Change) -> str:
    if change.before is None:
        return "created"
    return "deleted" if change.after is None else "changed"


def _can_remove_item(change: Change) -> bool:
    """Return False for the most common edits, which need no parser: a new file and a checked checkbox."""
    before, after = _clear_checkboxes(change.before), _clear_checkboxes(change.after)
    return bool(before) and before != after


def _clear_checkboxes(content: bytes | None) -> bytes:
    return re.sub(rb"(?m)^([ \t]*[-*+] )\[[xX]\]", rb"\1[ ]", content or b"")


def _resolve_archived_files(changes: Sequence[Change]) -> list[Change]:
    """Use the archived content as the new version of each file that moved to the archive."""
    archived_contents = {
        f"{PLAN_DIRECTORY}/{change.path.split('/', 3)[-1]}": change.after
        for change in changes
        if change.path.startswith(f"{ARCHIVE_DIRECTORY}/") and change.before is None
    }
    return [
        change._replace(after=archived_contents.get(change.path)) if change.after is None else change
        for change in changes
    ]


def _normalize_newlines(content: bytes | None) -> bytes | None:
    return None if content is None else content.replace(b"\r\n", b"\n")
