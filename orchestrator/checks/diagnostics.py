"""Parse the output of linters, type checkers and compilers into one finding for each file and rule, or message.

A finding's key contains no line number, so an error that only moves keeps its identity.
"""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.checks.findings import Finding, compute_fingerprint
from orchestrator.checks.normalization import normalize_lines, normalize_text
from orchestrator.system.text import to_single_line, truncate_middle

_FILE = r"(?:\./)?(?P<file>[^\s:(/][^\s:(]*\.[A-Za-z]\w*)"
_SINGLE_LINE_DIAGNOSTIC = re.compile(rf"{_FILE}(?::\d+(?P<column>:\d+)?|\(\d+,\d+\))(?::| -) (?P<message>\S.*)")
_ARROW_LOCATION = re.compile(rf" *--> {_FILE}:\d+:\d+")  # ruff and rustc print this below the message.
# eslint prints this below a file heading.
_INDENTED_DIAGNOSTIC = re.compile(r" +\d+:\d+ +(?P<message>(?:error|warning) +.*)")
_FILE_HEADING = re.compile(_FILE)
_CONTINUATION_LINE = re.compile(r"\s|\d+ +[|+~-]|\.\.\.|(?:help|note): |\S+:\d+(?::\d+)?: note: |$")
_WARNING_MESSAGE = re.compile(r"\w*warning\b", re.I)
_RULE = re.compile(r"\b[A-Z]{1,5}\d{3,5}\b|(?<=  \[)[\w-]+(?=\]$)|(?<=  )[\w@/-]+$")
_LINE_NUMBER = re.compile(r"\b(?:line|L) ?\d+|:\d+(?::\d+)?")
_MAX_LINE_LENGTH = 2000


@dataclass
class _Diagnostic:
    file: str
    message: str
    lines: list[str] = field(default_factory=list)

    @property
    def rule(self) -> str:
        match = _RULE.search(self.message)
        return match[0] if match else ""


def parse_findings(output: str, root: Path) -> list[Finding]:
    """Return the findings in the `output` of a tool that ran in `root`.

    The first finding also includes the output that belongs to no diagnostic, since that may hold the real cause.
    """
    diagnostics, other_output = _split_output(output, root)
    are_warnings_fatal = "too many warnings" in output
    groups = defaultdict(list)
    for diagnostic in diagnostics:
        if are_warnings_fatal or not _WARNING_MESSAGE.match(diagnostic.message):
            groups[diagnostic.file, diagnostic.rule or _normalize_message(diagnostic)].append(diagnostic)
    return [_build_finding(group, other_output if index == 0 else "") for index, group in enumerate(groups.values())]


def _normalize_message(diagnostic: _Diagnostic) -> str:
    return normalize_text(_LINE_NUMBER.sub("", diagnostic.message))


def _build_finding(group: list[_Diagnostic], other_output: str) -> Finding:
    first = group[0]
    count_suffix = f" (and {len(group) - 1} more)" if len(group) > 1 else ""
    diagnostic_text = "\n".join(line for diagnostic in group for line in diagnostic.lines).strip()
    messages = list(map(_normalize_message, group))
    return Finding(
        summary=to_single_line(f"{first.file}: {first.message}", 200) + count_suffix,
        detail=f"{truncate_middle(diagnostic_text, 3000)}\n\n{truncate_middle(other_output, 5000)}".strip(),
        key=f"{first.file} {first.rule} {compute_fingerprint([*messages, *normalize_lines(other_output)])}",
        file=first.file,
    )


def _split_output(output: str, root: Path) -> tuple[list[_Diagnostic], str]:
    """Split `output` into its diagnostics, and the text that belongs to none of them."""
    diagnostics: list[_Diagnostic] = []
    other_lines: list[str] = []
    current_lines, heading_file = other_lines, ""
    lines = [line[:_MAX_LINE_LENGTH] for line in output.split("\n")]
    for line, next_line in zip(lines, [*lines[1:], ""], strict=True):
        if diagnostic := _match_diagnostic(line, next_line, heading_file, root):
            diagnostics.append(diagnostic)
            current_lines = diagnostic.lines
        elif not _CONTINUATION_LINE.match(line):
            match = _FILE_HEADING.fullmatch(line)
            current_lines = other_lines
            heading_file = match["file"] if match else ""
        current_lines.append(line)
    return diagnostics, "\n".join(other_lines).strip()


def _match_diagnostic(line: str, next_line: str, heading_file: str, root: Path) -> _Diagnostic | None:
    """Return the diagnostic that starts at `line`, if there is one."""
    if heading_file and (match := _INDENTED_DIAGNOSTIC.fullmatch(line)):
        return _Diagnostic(heading_file, match["message"])
    if _CONTINUATION_LINE.match(line):
        return None
    if match := _ARROW_LOCATION.fullmatch(next_line):
        return _Diagnostic(match["file"], line)
    match = _SINGLE_LINE_DIAGNOSTIC.fullmatch(line)
    if not match:
        return None
    # Without a column, the location could be a host and a port. With one, the file need not exist under `root`,
    # because its path may be relative to another directory that the tool ran in.
    if match["column"] or match["message"].startswith("error") or os.access(root / match["file"], os.F_OK):
        return _Diagnostic(match["file"], match["message"])
    return None
