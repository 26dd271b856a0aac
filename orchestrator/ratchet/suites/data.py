"""Comparison of files without a parser: snapshots, golden files, test data, and tests in unsupported languages."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from orchestrator.checks import path_patterns
from orchestrator.checks.change import Change
from orchestrator.ratchet.model import Weakening
from orchestrator.system.files import decode_text

# Jest and syrupy store many snapshots in one file, each under the name of its test.
_ENTRY = r"(?ms)^exports\[`(.*?)`\] = (.*?)`;$|^# name: (.*?)\n(.*?)^# ---$"
_CASE_LIST_SUFFIXES = ("json", "jsonl", "csv", "tsv", "yml", "yaml", "txt")
_THROUGH_LAST_ENTRY = r"(?ms).*(?:`;|^# ---)$"


def compare_data(changes: Sequence[Change]) -> Iterator[Weakening]:
    """Yield a weakening for each snapshot, line or value that `changes` edit or remove."""
    added_files = {
        (_get_suffix(path), _decode_for_comparison(after))
        for path, before, after in changes
        if before is None and after is not None
    }
    old_bodies = Counter(body for change in changes for _, body in _parse_snapshots(change.path, change.before))
    new_bodies = Counter(body for change in changes for _, body in _parse_snapshots(change.path, change.after))
    removed_bodies = old_bodies - new_bodies
    for path, before, after in changes:
        if before is None:
            continue
        old = _decode_for_comparison(before)
        new = None if after is None else _decode_for_comparison(after)
        is_moved = new is None and (_get_suffix(path), old) in added_files
        if old == new or is_moved:
            continue
        if entries := _parse_snapshots(path, before):
            for name in _find_changed_snapshots(entries, dict(_parse_snapshots(path, after)), removed_bodies):
                yield Weakening(path, "snapshot-changed", f"the snapshot `{name}` was removed or changed", "changed")
        elif path_patterns.is_snapshot(path):
            if new is None:
                yield Weakening(path, "snapshot-changed", "the expected output was deleted", "changed")
            elif not _is_same_json(path, old, new):
                yield Weakening(path, "snapshot-changed", "the expected output was changed", "changed")
        elif detail := _describe_removed_line(path, old, new):
            yield Weakening(path, "line-lost", detail, "lowered" if _is_pure_removal(path, old, new) else "changed")


def _is_pure_removal(path: str, old: str, new: str | None) -> bool:
    """Return whether a test file or a list of cases has lines removed and none added.

    A deleted fixture does not count: the test that reads it then fails, or has also changed.
    """
    if not path_patterns.has_test_name(path) and (new is None or _get_suffix(path) not in _CASE_LIST_SUFFIXES):
        return False
    old_lines, new_lines = ({line.strip(" \t,") for line in text.split("\n")} for text in (old, new or ""))
    return new_lines <= old_lines | {""}


def _find_changed_snapshots(
    old: list[tuple[str, str]], new: dict[str, str], removed_bodies: Counter[str]
) -> Iterator[str]:
    """Yield the names of changed snapshots. One may be renamed or moved if its body is preserved."""
    for name, body in old:
        if name in new:
            if new[name] != body:
                yield name
        elif removed_bodies[body]:
            yield name


def _is_same_json(path: str, old: str, new: str) -> bool:
    if not path.endswith(".json"):
        return False
    parsed = _parse_json(old)
    return parsed is not None and parsed == _parse_json(new)


def _decode_for_comparison(content: bytes) -> str:
    """Decode `content`. Binary content is decoded as Latin-1, which preserves every byte."""
    is_utf16 = content[:2] in (b"\xff\xfe", b"\xfe\xff")
    if b"\0" in content and not is_utf16:
        return content.decode("latin-1")
    return decode_text(content)


def _get_suffix(path: str) -> str:
    return path.rpartition(".")[2] if "." in path_patterns.get_file_name(path) else ""


def _parse_snapshots(path: str, content: bytes | None) -> list[tuple[str, str]]:
    if content is None or not path.endswith((".snap", ".ambr")):
        return []
    # Without this bound, each unterminated entry would scan to the end of the file.
    terminated = re.match(_THROUGH_LAST_ENTRY, decode_text(content))
    entries = []
    for jest_name, jest_body, syrupy_name, syrupy_body in re.findall(_ENTRY, terminated[0] if terminated else ""):
        name = " ".join((jest_name or syrupy_name).split())
        entries.append((name, jest_body or syrupy_body))
    return entries


def _describe_removed_line(path: str, old: str, new: str | None) -> str | None:
    if path.endswith(".json") and new is not None and _parse_json(old) is not None:
        return None if _contains_json(_parse_json(new), _parse_json(old)) else "a value was removed or changed"
    new_counts = Counter(line.strip() for line in (new or "").split("\n"))
    for line_number, line in enumerate(map(str.strip, old.split("\n")), 1):
        new_counts[line] -= 1
        if line and new_counts[line] < 0:
            if new is None:
                return "the file was deleted"
            quoted_line = f" `{line[:70]}`" if line.isprintable() else ""
            return f"line {line_number}{quoted_line} was removed or changed"
    return None


def _parse_json(text: str) -> object:
    import json

    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _contains_json(new: object, old: object, depth: int = 0) -> bool:
    """Return whether `new` equals `old`, apart from additions to a top-level or second-level collection."""
    if isinstance(old, dict) and isinstance(new, dict) and depth == 0:
        return all(key in new and _contains_json(new[key], value, 1) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return new[: len(old)] == old or _contains_rows(new, old)
    return new == old


def _contains_rows(new: list[object], old: list[object]) -> bool:
    import json

    serialized_rows = {json.dumps(row, sort_keys=True) for row in new}
    # Equal rows can serialize differently, such as 1 and 1.0.
    return all(json.dumps(row, sort_keys=True) in serialized_rows or row in new for row in old)
