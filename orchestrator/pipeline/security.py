"""Parse a security report: validate its sections, and find its open critical findings."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from orchestrator.checks.findings import Finding
from orchestrator.pipeline import artifacts
from orchestrator.system.text import to_single_line

_CRITICAL_SEVERITY = re.compile(
    r"\b(severity|risk|rating|level)( is)?\W*critical\b|[(\[]critical\b|\bcritical[ -]severity\b"
    r"|(^|[.,;:—-] )(\w+-?\d+\W+)?critical\s*([:.,;(—-]|$)",
    re.I | re.M,
)
_SEVERITY_ONLY_LINE = re.compile(r"^\W*(severity|risk|rating)\W*critical\b[^:]*$", re.I)
_CRITICAL_HEADING = re.compile(r"\W*critical( (severity|findings?|issues?|risks?))*\W*", re.I)
_NO_FINDINGS = re.compile(
    r"\A\W*((none|n/a)\b(?! of)|(no|0)( \w+){0,2}? (critical|findings?|issues?|risks?|vulnerabilit\w+)\b)"
    r"|\bcritical\W*(0|none)\b",
    re.I,
)
_FIXED_VERBS = r"(mended|fixed|resolved|mitigated|remediated|patched|closed|addressed)"
_FIXED_STATUS = re.compile(rf"\b({_FIXED_VERBS}|not present|false positive)\b", re.I)
_OPEN_STATUS = re.compile(
    rf"\b(not|never|partly|partially|be|until|un)\b[\w ]{{0,12}}?\b{_FIXED_VERBS}"
    rf"|\b{_FIXED_VERBS}\W*(no|false)\s*($|[.;])"
    r"|\b(status\W*|still |remains |left )open\b",
    re.I | re.M,
)


def validate_security_report(path: str, text: str) -> list[Finding]:
    """Return a finding for each required section that `text` lacks.

    Planifest's reports are accepted too. They have a "Threat Model" section, and list findings there and in a summary.
    """
    titles = [title for title, body in artifacts.parse_sections(text).items() if body]
    title_patterns = {"Threats": "threat", "Findings": "finding|summary"}
    return [
        Finding(f'{path} has no "{name}" section with text in it')
        for name, pattern in title_patterns.items()
        if not any(re.search(pattern, title) for title in titles)
    ]


def find_open_critical_findings(report: str) -> list[str]:
    """Return a one-line summary of each critical finding that `report` does not mark as fixed."""
    findings = []
    for entry in _split_entries(report):
        is_critical = _CRITICAL_SEVERITY.search(entry) and not _NO_FINDINGS.search(entry)
        is_open = _OPEN_STATUS.search(entry) or not _FIXED_STATUS.search(entry)
        if is_critical and is_open:
            findings.append(to_single_line(entry, 200))
    return findings


def _split_entries(report: str) -> Iterator[str]:
    """Yield each candidate finding: a table row, list item or paragraph, or a section that has a single severity."""
    for heading, parts in _split_sections(report):
        severity_line_count = sum(bool(_SEVERITY_ONLY_LINE.match(part)) for part in parts)
        if _CRITICAL_HEADING.fullmatch(heading):
            yield from (f"{part}\nSeverity: critical" for part in parts)
        elif _CRITICAL_SEVERITY.search(heading) or severity_line_count == 1:
            yield "\n".join([heading, *parts])
        else:
            yield from parts


def _split_sections(report: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each heading in `report` with the rows, items and paragraphs that precede the next heading."""
    heading = ""
    parts: list[str] = []
    for block in SyntaxTreeNode(MarkdownIt("commonmark").enable("table").parse(report)).children:
        if block.type == "heading":
            yield heading, parts
            heading = _extract_text(block)
            parts = []
        else:
            parts += _split_block(block)
    yield heading, parts


def _split_block(block: SyntaxTreeNode) -> list[str]:
    """Return the text of each row or item in `block`. A table row becomes one `column: cell` line per cell."""
    if block.type == "table":
        header, *rows = ([_extract_text(cell) for cell in row.children] for row in block.walk() if row.type == "tr")
        return ["\n".join(f"{title}: {cell}" for title, cell in zip(header, row, strict=False)) for row in rows]
    if block.type.endswith("_list"):
        return [_extract_text(item) for item in block.children]
    return [_extract_text(block)]


def _extract_text(node: SyntaxTreeNode) -> str:
    return "\n".join(re.sub(r"[*`]", "", child.content) for child in node.walk() if child.type == "inline")
