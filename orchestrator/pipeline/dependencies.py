"""Parse a requirement's declared dependencies, ignoring ids that it only mentions."""

import re

from orchestrator.pipeline import artifacts

_NO_DEPENDENCIES = re.compile(r"\W*(none|nothing|n/a)\b(?! (but|except|other than|beyond))", re.I)
_REVERSED_OR_NEGATED = re.compile(
    r"\b(depends?|rel(y|ies)|builds?|waits?) (up)?(on|for) (this|it|us)\b|\b(needs?|requires?|uses?) this\b"
    r"|\b(required|needed|used|consumed|depended on) by\b|^\W*(blocks|unblocks|enables|downstream|dependents?)\b"
    r"|\b(independent(ly)?|unrelated|in parallel)\b|\b(no|not)\b(?=[^:]*\bREQ\W?\d)",
    re.I,
)


def parse_dependencies(requirement: str) -> set[str]:
    """Return the normalized ids that the Dependencies section of `requirement` declares."""
    sections = artifacts.parse_sections(requirement)
    text = "\n\n".join(body for title, body in sections.items() if re.search(r"\bdepend(s|enc)", title))
    dependency_ids: set[str] = set()
    for entry in re.split(r"\n\s*\n|\n(?=[-*+|]|\d+\.)", text):
        if _NO_DEPENDENCIES.match(entry):
            continue
        for clause in re.split(r"[.;]\s", " ".join(entry.split())):
            if not _REVERSED_OR_NEGATED.search(clause):
                dependency_ids |= artifacts.extract_ids(clause)
    return dependency_ids
