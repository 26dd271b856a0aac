"""Glob matching with the semantics of `.gitignore`."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_DOUBLE_STAR_PREFIX_PATTERN = re.compile(r"(?<![^/])\*\*(?=[^/*])")


def matches_any(path: str, patterns: Iterable[str]) -> bool:
    """Return whether `path` matches `patterns`. The last matching pattern decides, and a leading `!` negates it."""
    is_match = False
    for pattern in patterns:
        if _match_pattern(path, pattern.removeprefix("!")):
            is_match = not pattern.startswith("!")
    return is_match


def is_valid_pattern(pattern: str) -> bool:
    return _compile_pattern(pattern.removeprefix("!")) is not None


@lru_cache(maxsize=8192)  # Each iteration matches the same few paths many times.
def _match_pattern(path: str, pattern: str) -> bool:
    """Match one `pattern`. One equal to `path`, such as `pages/[id].ts`, always matches, even if it is invalid."""
    if path == pattern.lstrip("/"):
        return True
    spec = _compile_pattern(pattern)
    return spec is not None and spec.match_file(path)


@cache
def _compile_pattern(pattern: str) -> "GitIgnoreSpec | None":
    from pathspec import GitIgnoreSpec  # Imported lazily: a hook may have no pattern to match.

    try:
        return GitIgnoreSpec.from_lines([_normalize_pattern(pattern)])
    except (ValueError, re.error):
        return None


def _normalize_pattern(pattern: str) -> str:
    """Rewrite `./src` to `/src` and `src/**.py` to `src/**/*.py`, and escape a leading `#` or `!`."""
    if pattern.startswith("./"):
        pattern = pattern.removeprefix(".")
    if pattern.startswith(("#", "!")):
        pattern = "\\" + pattern
    return _DOUBLE_STAR_PREFIX_PATTERN.sub("**/*", pattern)
