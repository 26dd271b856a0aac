"""Helpers that apply edits to a sample file and compare the two versions."""

from orchestrator.checks.change import Change
from orchestrator.ratchet.suites.compare import compare_suites


def apply_edits(text: str, *replacements: str) -> str:
    """Apply `replacements`, a flat sequence of old and new strings, to `text`. An empty old string appends."""
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text, old
        text = text.replace(old, new) if old else text + new
    return text


def make_change(path: str, before: str | None, after: str | None) -> Change:
    return Change(path, None if before is None else before.encode(), None if after is None else after.encode())


def find_kinds(*changes: Change) -> set[str]:
    return {weakening.kind for weakening in compare_suites(changes)}


def find_kinds_after_edit(path: str, text: str, *replacements: str) -> set[str]:
    """Return the kinds of weakening that applying `replacements` to `text` at `path` causes."""
    return find_kinds(make_change(path, text, apply_edits(text, *replacements)))
