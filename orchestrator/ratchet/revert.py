"""Partial revert of a file: a pure function that reverts only the hunks that weaken it."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from orchestrator.checks import path_patterns
from orchestrator.ratchet.model import MAX_FILE_BYTES
from orchestrator.ratchet.suites import tokens
from orchestrator.ratchet.suites.languages.import_lists import parse_imports
from orchestrator.ratchet.suites.outline import parse_suite
from orchestrator.system.files import decode_text

_MAX_ATTEMPTS = 60  # Hunks that the bisection has not accepted by then are reverted.
_PREFIX_LINE = rb"\s*($|#|//|@|/?\*)"  # A blank line, comment or attribute belongs to the definition below it.


class _Line(NamedTuple):
    owner: tuple[str, ...]  # The qualified name of the enclosing test or helper, if there is one.
    text: bytes


class _Hunk(NamedTuple):
    """Old and new lines that never span two tests. Unchanged text is a hunk whose sides are equal."""

    old: Sequence[_Line]
    new: Sequence[_Line]


def revert_weakening_hunks(
    path: str,
    old: bytes | None,
    new: bytes | None,
    is_acceptable: Callable[[bytes], bool],
    excluded_tests: Collection[str] = (),
) -> bytes | None:
    """Apply to `old` as many hunks of `new` as `is_acceptable` allows, without adding any of `excluded_tests`."""
    if not old or not new or b"\0" in old + new or max(len(old), len(new)) > MAX_FILE_BYTES:
        return old
    all_hunks = _diff_definitions(_split_lines(path, old), _split_lines(path, new))
    hunks = [hunk for hunk in all_hunks if not _is_addition_of(hunk, excluded_tests)]
    edit_indexes = [index for index, hunk in enumerate(hunks) if hunk.old != hunk.new]
    edit_indexes.sort(key=lambda index: _rank_hunk(hunks[index]))
    applied_indexes: set[int] = set()
    pending_batches = _bisect_batch(edit_indexes)
    for _ in range(_MAX_ATTEMPTS):
        if not pending_batches:
            break
        batch = pending_batches.pop()
        if batch and is_acceptable(_join_hunks(hunks, applied_indexes.union(batch))):
            applied_indexes.update(batch)
        elif len(batch) > 1:
            pending_batches += _bisect_batch(batch)
    return _restore_dependencies(path, old, hunks, applied_indexes, is_acceptable)


def _is_addition_of(hunk: _Hunk, test_names: Collection[str]) -> bool:
    return not hunk.old and any(name in test_names for name in hunk.new[0].owner[-1:])


def _rank_hunk(hunk: _Hunk) -> int:
    """Order additions, then replacements, then removals, because an addition can compensate for a removal."""
    return bool(hunk.old) + (not hunk.new)


def _bisect_batch(batch: list[int]) -> list[list[int]]:
    """Split `batch` in two. The first half is last, so that a stack pops it first."""
    middle = len(batch) // 2
    return [batch[middle:], batch[:middle]]


def _join_hunks(hunks: Sequence[_Hunk], applied_indexes: set[int]) -> bytes:
    sides = (hunk.new if index in applied_indexes else hunk.old for index, hunk in enumerate(hunks))
    return b"".join(line.text for lines in sides for line in lines)


def _restore_dependencies(
    path: str, old: bytes, hunks: list[_Hunk], applied_indexes: set[int], is_acceptable: Callable[[bytes], bool]
) -> bytes:
    """Join `hunks`, and restore the imports and helpers that were removed together with a restored test."""
    content = _join_hunks(hunks, applied_indexes)
    reverted_hunks = (hunk for index, hunk in enumerate(hunks) if index not in applied_indexes)
    restored_code = b"".join(line.text for hunk in reverted_hunks for line in hunk.old)
    removed_names = _get_bound_names(path, old) - _get_bound_names(path, content)
    missing_names = removed_names & tokens.find_identifiers(decode_text(restored_code))
    for index in sorted(applied_indexes):
        hunk = hunks[index]
        removed_code = decode_text(b"".join(line.text for line in hunk.old))
        owner = hunk.old[0].owner if hunk.old else ()
        if missing_names.isdisjoint(owner[-1:] or re.findall(r"[\w$]+", removed_code)):
            continue
        can_keep_both = path.endswith(".py") and not owner  # Only Python allows a name to be imported twice.
        hunks[index] = _Hunk(hunk.old, [*hunk.old, *hunk.new] if can_keep_both else hunk.old)
    completed_content = _join_hunks(hunks, applied_indexes)
    if completed_content == content or is_acceptable(completed_content):
        return completed_content
    return content


def _get_bound_names(path: str, content: bytes) -> set[str]:
    function_names = {line.owner[-1] for line in _split_lines(path, content) if line.owner}
    return function_names | {imported.name for imported in parse_imports(path, decode_text(content))}


def _split_lines(path: str, content: bytes) -> list[_Line]:
    texts = re.findall(rb"[^\n]*\n", content if content.endswith(b"\n") else content + b"\n")
    owners: list[tuple[str, ...]] = [()] * len(texts)
    units = parse_suite(path, decode_text(content), {}, {}).units if path_patterns.get_language(path) else []
    for unit in units:
        if unit.kind == "group":
            continue
        first, last = unit.node.start_point[0], min(unit.node.end_point[0], len(texts) - 1)
        while 0 < first <= len(texts) and not owners[first - 1] and re.match(_PREFIX_LINE, texts[first - 1]):
            first -= 1
        owners[first : last + 1] = [unit.names[1:]] * (last + 1 - first)
    return list(map(_Line, owners, texts))


def _diff_definitions(old: list[_Line], new: list[_Line]) -> Iterator[_Hunk]:
    """Match the tests in `old` and `new` by name, and then diff the lines of each pair."""
    old_blocks, new_blocks = _group_by_owner(old), _group_by_owner(new)
    matcher = SequenceMatcher(None, [block[0].owner for block in old_blocks], [block[0].owner for block in new_blocks])
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old_range, new_range = old_blocks[old_start:old_end], new_blocks[new_start:new_end]
        if tag == "equal":
            for old_block, new_block in zip(old_range, new_range, strict=True):
                yield from _diff_lines(old_block, new_block)
        else:
            yield from (_Hunk(block, []) for block in old_range)
            yield from (_Hunk([], block) for block in new_range)


def _group_by_owner(lines: list[_Line]) -> list[list[_Line]]:
    return [list(block) for _, block in groupby(lines, lambda line: line.owner)]


def _diff_lines(old: list[_Line], new: list[_Line]) -> Iterator[_Hunk]:
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        yield _Hunk(old[old_start:old_end], new[new_start:new_end])
