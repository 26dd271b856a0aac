"""Recognition of a new file that one of the project's existing code generators wrote."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from orchestrator.proof.analyzers.heuristics.code import ParsedSource
from orchestrator.proof.analyzers.heuristics.files import ChangedFiles, SourceEdit

_HEADER = re.compile(r"(?:\s+|(?://|#).*|/\*(?s:.*?)\*/)*")
_GENERATED_MARKER = re.compile(r"(?i)generated|do not (edit|modify)")
_MAX_COMPARED_FILES = 20
_MIN_DISTINCTIVE_LINE_LENGTH = 20


def extract_header(text: str) -> str:
    """Return the comments that precede the first line of code in `text`."""
    match = _HEADER.match(text)
    return match[0] if match else ""


def list_sibling_headers(edit: SourceEdit, files: ChangedFiles) -> Iterator[ParsedSource]:
    """If `edit` adds a file that is marked as generated, yield the baseline headers of the generated files near it."""
    code = edit.after
    if edit.before.raw_text or not _is_generated(code.path, code.raw_text) or _has_moved_code(code, files):
        return
    new_path = PurePosixPath(code.path)
    siblings = [
        path
        for path in map(PurePosixPath, sorted(files.retained_paths))
        if path.suffix == new_path.suffix and path.parent.parent == new_path.parent.parent
    ]
    siblings.sort(key=lambda path: path.parent != new_path.parent)
    for path in map(str, siblings[:_MAX_COMPARED_FILES]):
        text = files.read_baseline_text(path)
        if _is_generated(path, text):
            yield ParsedSource(path, code.language, extract_header(text))


def _is_generated(path: str, text: str) -> bool:
    return bool(_GENERATED_MARKER.search(f"{path}\n{extract_header(text)}"))


def _has_moved_code(code: ParsedSource, files: ChangedFiles) -> bool:
    """Return whether `code` has a line that the change removed from a file that is not generated."""
    lines = {line for line in _split_lines(code.raw_text) if len(line) >= _MIN_DISTINCTIVE_LINE_LENGTH}
    return any(
        lines & (_split_lines(edit.before.raw_text) - _split_lines(edit.after.raw_text))
        for edit in files.sources
        if not _is_generated(edit.before.path, edit.before.raw_text)
    )


def _split_lines(text: str) -> set[str]:
    return set(map(str.strip, text.splitlines()))
