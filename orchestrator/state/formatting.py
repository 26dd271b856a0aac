"""Detection of changes to a state file that only a Markdown formatter made.

A formatter changes white space, list markers, quotes and escapes. It preserves every letter and digit, and every HTML
comment that is on a line of its own.
"""

import re

RECORD_COMMENT_PATTERN = re.compile(r"^<!-- (\{[^\n]*\}) -->$", re.M)


def extract_alphanumerics(text: str) -> str:
    """Return the letters and digits of `text`, with HTML entities decoded."""
    import html  # Imported lazily: the hooks need only `RECORD_COMMENT_PATTERN`.

    return re.sub(r"[\W_]+", "", html.unescape(text))


def is_equivalent_markdown(first: str, second: str) -> bool:
    """Return whether the Markdown texts `first` and `second` differ in formatting only."""
    return RECORD_COMMENT_PATTERN.findall(first) == RECORD_COMMENT_PATTERN.findall(second) and extract_alphanumerics(
        first
    ) == extract_alphanumerics(second)
