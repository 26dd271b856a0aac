"""Sanitizing and formatting of untrusted text for display and storage."""

import os
import re
from collections.abc import Callable
from typing import Any

_ESCAPE_SEQUENCE_PATTERN = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])")
_CONTROL_CHARACTER_PATTERN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def strip_control_characters(text: str) -> str:
    """Remove terminal escapes and control characters from `text`, except tabs and line breaks."""
    return _CONTROL_CHARACTER_PATTERN.sub("", _ESCAPE_SEQUENCE_PATTERN.sub("", text))


def encode_argument(text: str) -> bytes:
    """Encode `text` for a child process: in the locale's encoding, or in UTF-8 if that lacks one of its characters."""
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return text.encode(errors="surrogateescape")


def to_single_line(text: str, limit: int = 200) -> str:
    """Collapse `text` to one printable line of at most `limit` characters. Frozen: see `state/record_text.py`."""
    line = " ".join(strip_control_characters(text[: limit * 20]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def truncate_middle(text: str, limit: int) -> str:
    """Truncate the middle of `text` to fit `limit` characters. Keep more of the end, where programs report errors."""
    if len(text) <= limit:
        return text
    omission_marker = "\n[…]\n"
    head_length = limit // 4
    return text[:head_length] + omission_marker + text[-(limit - head_length - len(omission_marker)) :]


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`. Frozen: see `state/record_text.py`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count} {noun}es" if noun.endswith("s") else f"{count} {noun}s"


def make_slug(text: str, limit: int = 40) -> str:
    """Convert `text` to a name that is valid in a path and a git ref. Text with no Latin letters yields a digest."""
    import hashlib
    import unicodedata

    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = "-".join(re.findall(r"[a-z0-9]+", ascii_text.lower()))
    if len(name) > limit:
        name = name[: limit + 1].rpartition("-")[0] or name[:limit]
    return name or hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def map_strings(convert: Callable[[str], str], data: Any) -> Any:
    """Apply `convert` to every string value in the nested `data`."""
    if isinstance(data, dict):
        return {key: map_strings(convert, value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return type(data)(map_strings(convert, item) for item in data)
    return convert(data) if isinstance(data, str) else data
