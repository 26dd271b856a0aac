"""Deterministic checks on a feature's documents. A reviewer's approval cannot override their findings."""

import re
from collections.abc import Collection, Iterator

from orchestrator.checks.findings import Finding
from orchestrator.pipeline import artifacts
from orchestrator.pipeline.artifacts import ADRS, DESIGN, REQUIREMENTS, RISKS, Documents, filter_documents
from orchestrator.ratchet.criteria import parse_plan_items

_PLACEHOLDER = re.compile(r"\W*(?:tbd|todo|n/?a|none|\{\{.*\}\})?\W*", re.I)


def run_static_checks(
    documents: Documents, max_criteria: int, external_adr_ids: Collection[str] | None
) -> list[Finding]:
    """Check the requirements, risks, scope and ADR references in `documents`.

    `external_adr_ids` holds the ids of ADRs outside this feature. Pass None to skip the reference check, before the
    feature's own ADRs are written.
    """
    findings = [*_validate_requirements(documents, max_criteria), *_validate_mitigations(documents.get(RISKS, ""))]
    if DESIGN in documents:
        findings += validate_scope(DESIGN, documents[DESIGN])
    if external_adr_ids is not None:
        findings += _validate_adr_references(documents, external_adr_ids)
    return findings


def validate_scope(path: str, text: str) -> list[Finding]:
    if any(item.category == "scope-item" for item in parse_plan_items(text.encode())):
        return []
    return [Finding(f"{path} has no Scope section with something in scope")]


def _validate_requirements(documents: Documents, max_criteria: int) -> Iterator[Finding]:
    for path, text in filter_documents(documents, REQUIREMENTS).items():
        if not re.search(r"^\W*source\b.*\bUS[- ]\d+", text, re.I | re.M):
            yield Finding(f"{path} names no story", "Add a line such as `**Source:** US-001`.")
        criterion_count = len(artifacts.parse_criteria(path, text))
        if criterion_count > max_criteria:
            summary = f"{path} has {criterion_count} criteria, and at most {max_criteria} are allowed"
            yield Finding(summary, "Split the requirement.", key=path)


def _validate_mitigations(register: str) -> Iterator[Finding]:
    for risk_id, section in artifacts.parse_risk_sections(register).items():
        mitigation = re.search(r"^\W*mitigations?\b[*_: |]*\s*(.*)", section, re.I | re.M)
        if mitigation is None or _PLACEHOLDER.fullmatch(mitigation[1]):
            yield Finding(f"{RISKS}: {risk_id} has no mitigation")
    for header, *rows in artifacts.parse_tables(register):
        column_index = next((index for index, title in enumerate(header) if "mitigation" in title.lower()), None)
        if column_index is None and not any(re.search("risk|likelihood", title, re.I) for title in header):
            continue  # This table may mention risk ids, but does not define them.
        for row in rows:
            id_cell = next((cell for cell in row if re.fullmatch(r"R-\d+", cell, re.I)), None)
            if id_cell and (column_index is None or _PLACEHOLDER.fullmatch(row[column_index])):
                yield Finding(f"{RISKS}: {id_cell} has no mitigation")


def _validate_adr_references(documents: Documents, external_adr_ids: Collection[str]) -> Iterator[Finding]:
    defined_ids = set(external_adr_ids)
    for path in filter_documents(documents, ADRS):
        defined_ids |= artifacts.extract_filename_ids(path)
    for path, text in documents.items():
        for undefined_id in sorted(artifacts.extract_ids(artifacts.extract_prose(text)) - defined_ids):
            kind, _, number = undefined_id.partition("-")
            if kind == "ADR":
                yield Finding(f"{path} refers to ADR-{number:0>3}, which does not exist")
