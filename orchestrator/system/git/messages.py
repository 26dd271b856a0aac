"""Formatting of commit messages for commitlint's conventional rules."""

import re
import textwrap

_MAX_LINE_LENGTH = 100
_SUBJECT_PATTERN = re.compile(r"(?P<scope>\w+)(\((?P<id>[^)]*)\))?: (?P<summary>.*)")


def to_conventional_message(message: str) -> str:
    """Rewrite `loop(ID): armed` as `chore(loop): armed`. The id moves to the body, because it can fill a line."""
    subject, _, body = message.partition("\n\n")
    match = _SUBJECT_PATTERN.match(subject)
    assert match is not None
    summary = match["summary"][:1].lower() + match["summary"][1:]
    header = f"chore({match['scope']}): {summary}"[:_MAX_LINE_LENGTH].rstrip(". ")
    paragraphs = filter(None, (match["id"], body))
    return "\n\n".join([header, *map(_wrap_paragraph, paragraphs)])


def _wrap_paragraph(paragraph: str) -> str:
    return "\n".join(textwrap.fill(line, _MAX_LINE_LENGTH) for line in paragraph.split("\n"))
