"""Read and parse a feature's documents in `plan/current/`, and the references between them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from markdown_it import MarkdownIt

from orchestrator.ratchet.criteria import parse_plan_items
from orchestrator.state.layout import PLAN_DIRECTORY
from orchestrator.system import globs
from orchestrator.system.files import read_text

BRIEF = f"{PLAN_DIRECTORY}/feature-brief.md"
DESIGN = f"{PLAN_DIRECTORY}/design.md"
SCOPE = f"{PLAN_DIRECTORY}/scope.md"
RISKS = f"{PLAN_DIRECTORY}/risk-register.md"
REQUIREMENTS = f"{PLAN_DIRECTORY}/requirements/*.md"
ADRS = f"{PLAN_DIRECTORY}/adr/*.md"
SECURITY_REPORT = f"{PLAN_DIRECTORY}/security-report.md"
DOCS_REPORT = f"{PLAN_DIRECTORY}/docs-report.md"
RECOMMENDATIONS = f"{PLAN_DIRECTORY}/recommendations.md"  # Planifest's P6 writes this instead of `DOCS_REPORT`.
DEFECT_REPORTS = f"{PLAN_DIRECTORY}/defect-reports"
REVISION_LOG = f"{PLAN_DIRECTORY}/revision-log.md"

Documents = Mapping[str, str]  # Maps a repository-relative path to the file's text.
_PARSER = MarkdownIt("commonmark").enable("table")
_ID = re.compile(r"\b(REQ|ADR|US|R)[- ]0*(\d+)\b", re.I)
# Matches a reference to another feature's ADR: `0000017 ADR-001`, `ADR-004 of feature 0000016`, or an archive path.
_EXTERNAL_REFERENCE = re.compile(
    r"(?:\b\d{4,}[\w-]*(?:['\u2019]s)?[ ,:(/]+|_archive/\S*)(?:ADR[- ]\d+(?:\W{1,3}|\W+and\W+)?)+"
    r"|ADR[- ]\d+\W+(?:(?:of|from|in) )?(?:feature )?\d{5,}",
    re.I,
)


@dataclass(frozen=True)
class Criterion:
    id: str
    text: str


def read_documents(root: Path) -> dict[str, str]:
    """Read the brief, design, scope, risk register, requirements and ADRs under `root`, in that order."""
    return {
        file.relative_to(root).as_posix(): read_text(file) or ""
        for pattern in (BRIEF, DESIGN, SCOPE, RISKS, REQUIREMENTS, ADRS)
        for file in sorted(root.glob(pattern))
    }


def filter_documents(documents: Documents, *patterns: str) -> dict[str, str]:
    """Return the `documents` whose path matches any of the glob `patterns`."""
    return {path: text for path, text in documents.items() if globs.matches_any(path, patterns)}


def extract_prose(markdown: str) -> str:
    """Return the text of `markdown` without code spans and code blocks, where an id is an example, not a reference."""
    lines = []
    for token in _PARSER.parse(markdown):
        if token.type == "inline":
            lines.append("".join(child.content if child.type == "text" else " " for child in token.children or ()))
    return "\n".join(lines)


def extract_ids(text: str) -> set[str]:
    """Return the ids in `text` that belong to this feature, normalized: `req-001` becomes `REQ-1`."""
    return {f"{kind.upper()}-{number}" for kind, number in _ID.findall(_EXTERNAL_REFERENCE.sub(" ", text))}


def extract_filename_ids(path: str) -> set[str]:
    """Return a set with the id that the file name of `path` starts with, or an empty set."""
    match = _ID.match(PurePosixPath(path).name)
    return extract_ids(match[0]) if match else set()


def parse_sections(markdown: str) -> dict[str, str]:
    """Map each heading in `markdown`, as lower-case words, to its body, including subsections."""
    tokens = _PARSER.parse(markdown)
    lines = markdown.split("\n")
    headings = [
        (token.tag, token.map, tokens[index + 1].content)
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    ]
    sections = {}
    for index, (level, line_range, title) in enumerate(headings):
        boundaries = (next_range[0] for next_level, next_range, _ in headings[index + 1 :] if next_level <= level)
        end = next(boundaries, len(lines))
        normalized_title = " ".join(re.findall(r"[^\W\d_]+", title.lower()))
        sections[normalized_title] = "\n".join(lines[line_range[1] : end]).strip()
    return sections


def parse_tables(markdown: str) -> list[list[list[str]]]:
    """Return each table in `markdown` as a list of rows of cell texts, header row first."""
    tables: list[list[list[str]]] = []
    in_cell = False
    for token in _PARSER.parse(markdown):
        if token.type == "table_open":
            tables.append([])
        elif token.type == "tr_open":
            tables[-1].append([])
        elif token.type == "inline" and in_cell:
            tables[-1][-1].append(token.content.strip("*`_ "))
        in_cell = token.type in ("th_open", "td_open")
    return tables


def parse_risk_sections(register: str) -> dict[str, str]:
    """Map risk ids to their text, for a `register` that has one section per risk instead of a table."""
    parts = re.split(r"^#+ +\W*((?:R|RISK)[- ]?\d+)\b", register, flags=re.I | re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def parse_open_questions(design: str) -> list[str]:
    bodies = [body for title, body in parse_sections(design).items() if "question" in title]
    lines = (line.strip().lstrip("-*+ ") for body in bodies for line in body.split("\n"))
    return [line for line in lines if line and not re.fullmatch(r"\W*(none|n/a)\W*", line, re.I)]


def parse_title(markdown: str) -> str | None:
    match = re.search(r"^# +(.+)", markdown, re.M)
    return match[1].strip(" #") if match else None


def parse_criteria(path: str, markdown: str) -> list[Criterion]:
    """Return the acceptance criteria in `markdown`, with ids derived from `path`. Nested items join their parent."""
    lines = markdown.split("\n")
    items = [item for item in parse_plan_items(markdown.encode()) if item.category == "criterion" and item.is_guarded]
    indents = [len(lines[item.line - 1]) - len(lines[item.line - 1].lstrip()) for item in items]
    texts: list[str] = []
    for item, indent in zip(items, indents, strict=True):
        if texts and indent > min(indents) + 1:
            texts[-1] += f" {item.text}"
        else:
            texts.append(item.text)
    return [Criterion(f"{PurePosixPath(path).stem}#{number}", text) for number, text in enumerate(texts, 1)]


def compute_cascade(documents: Documents, binding_path: str) -> list[str]:
    """Return `binding_path`, followed by every document that references it directly or transitively."""
    cited_ids = {path: extract_ids(extract_prose(text)) for path, text in documents.items()}

    def is_dependent(path: str, source: str) -> bool:
        if path in (BRIEF, DESIGN) and source != BRIEF:
            return False
        if source in (BRIEF, DESIGN, RISKS):
            prefix = "R-" if source == RISKS else "US-"
            defined_ids = {cited_id for cited_id in cited_ids[source] if cited_id.startswith(prefix)}
        else:
            defined_ids = extract_filename_ids(source)
        return bool(defined_ids & cited_ids[path]) or PurePosixPath(source).name in documents[path]

    cascade = [binding_path]
    for source in cascade:  # The list grows during iteration, which makes this a breadth-first search.
        cascade += [path for path in documents if path not in cascade and is_dependent(path, source)]
    return cascade
