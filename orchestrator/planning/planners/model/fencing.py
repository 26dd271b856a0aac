"""Fences: the `<data>` tags that delimit all untrusted text in a prompt."""

import json
import re

from orchestrator.system.text import strip_control_characters

MAX_BLOCK_CHARS = 16_000
_TRUNCATION_MARKER = " [cut]"
_FENCE_TAG_PATTERN = re.compile(r"<(?=[^\w<]*data)", re.I)


def fence(label: str, content: object, limit: int = MAX_BLOCK_CHARS) -> str:
    """Return `content` in a `<data>` block, truncated to `limit` characters and unable to close or open a block.

    `content` is serialized as JSON unless it is a string. `label` is not escaped, so it must be trusted text.
    """
    # JSON decodes the escape as `<`, so a value that the model copies into its reply is unchanged.
    body = _FENCE_TAG_PATTERN.sub(r"\\u003c", strip_control_characters(to_text(content)))
    return f'<data name="{label}">\n{truncate_text(body, limit)}\n</data>'


def to_text(content: object) -> str:
    """Return `content` unchanged if it is a string, and otherwise as JSON."""
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, default=str)


def truncate_text(text: str, limit: int) -> str:
    """Return `text` in at most `limit` characters, ending with a marker if it was truncated."""
    if len(text) <= limit:
        return text
    return text[: limit - len(_TRUNCATION_MARKER)] + _TRUNCATION_MARKER
