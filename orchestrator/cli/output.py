"""Terminal output. Results go to stdout and progress to stderr. With `--json`, stdout has only the JSON document."""

import os
from collections.abc import Sequence
from contextlib import suppress

import click

from orchestrator.system.text import strip_control_characters

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout.")


def _style_text(text: str, *, fg: str | None = None, bold: bool = False, dim: bool = False) -> str:
    """Add ANSI styles to `text` unless NO_COLOR is set. `print_line` strips them if its stream is not a terminal."""
    if not (fg or bold or dim) or os.environ.get("NO_COLOR"):
        return text
    return click.style(text, fg=fg, bold=bold or None, dim=dim or None)


def print_line(
    text: str = "", *, err: bool = False, fg: str | None = None, bold: bool = False, dim: bool = False, label: str = ""
) -> None:
    """Print `text` to stdout, or to stderr if `err` is set, with its terminal escapes removed.

    The style applies to `text`, and not to the `label` before it.
    """
    text = strip_control_characters(label) + _style_text(strip_control_characters(text), fg=fg, bold=bold, dim=dim)
    with suppress(OSError):  # A loop must keep running after its terminal or pipe is closed.
        try:
            click.echo(text, err=err)
        except UnicodeEncodeError:
            click.echo(text.encode("ascii", "backslashreplace").decode(), err=err)


def print_json(document: object) -> None:
    import json

    print_line(json.dumps(document, indent=2))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print `header` and `rows` in left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    header_line, *row_lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
    print_line(header_line, bold=True)
    print_line("\n".join(row_lines))
