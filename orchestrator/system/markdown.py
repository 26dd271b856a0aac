"""Quoting of untrusted text in Markdown. A forge links URLs, @names and #numbers everywhere except in code."""

import re

from orchestrator.system.text import strip_control_characters, to_single_line


def format_code_span(text: str, limit: int = 400) -> str:
    """Format `text` as inline code on one line of at most `limit` characters."""
    line = to_single_line(text, limit) or " "
    fence = "`" * (_count_longest_backtick_run(line) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def format_code_block(text: str) -> str:
    """Format `text` as a fenced block. A leading slash is indented, because GitLab could run it as a command."""
    fence = "`" * max(3, _count_longest_backtick_run(text) + 1)
    lines = (f" {line}" if line.startswith("/") else line for line in strip_control_characters(text).splitlines())
    return "\n".join([f"{fence}text", *lines, fence])


def _count_longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
