"""The `reversal_protocol` loop: a reviewer assesses a blocked agent's defect report, and fixed rules decide on it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal

from pydantic import Field

from orchestrator.agents.structured import InvalidReplyError, parse_reply
from orchestrator.checks.findings import Finding, Observation
from orchestrator.loop.protocols import StepContext
from orchestrator.pipeline import artifacts
from orchestrator.pipeline.artifacts import BRIEF, DESIGN, Documents
from orchestrator.pipeline.phases import validate_defect_report
from orchestrator.pipeline.strategies import ReviewStrategy
from orchestrator.pipeline.verdicts import Evidence
from orchestrator.planning.planners.decisions import serialize_decision
from orchestrator.state.definition import MAX_REVERSALS
from orchestrator.store.redaction import redact_paths_in_data
from orchestrator.system.files import read_text
from orchestrator.system.text import truncate_middle

MAX_AUTOMATIC_CASCADE_SIZE = 3
_MAX_DOCUMENTS = 30
_MAX_DOCUMENT_LENGTH = 8000


class Assessment(Evidence):
    real_blocker: bool
    owner: str = Field(description="The earliest artifact that contains the fault.")
    classification: Literal["additive", "altering"]
    reason: str


@dataclass(frozen=True)
class ReversalDecision:
    """The decision on a defect report. The outcomes "ask" and "over-budget" require the user's approval."""

    outcome: Literal["grant", "deny", "ask", "over-budget"]
    reason: str


def decide_reversal(
    assessment: Assessment,
    binding_path: str,
    cascade: Collection[str],
    remaining_reversals: int,
    has_prior_denial: bool,
) -> ReversalDecision:
    """Decide on a report against `binding_path`. `has_prior_denial` means that a report against it was denied."""
    if has_prior_denial and remaining_reversals > 0:
        return ReversalDecision("ask", "it repeats a report that was denied")
    if not assessment.real_blocker:
        return ReversalDecision("deny", assessment.reason)
    if assessment.owner != binding_path:
        return ReversalDecision("deny", f"the fault originates in {assessment.owner}, not by {binding_path}")
    if remaining_reversals <= 0:
        return ReversalDecision("over-budget", f"the budget of {MAX_REVERSALS} reversals is spent")
    if assessment.classification == "altering":
        return ReversalDecision("ask", "it alters accepted content")
    if binding_path in (BRIEF, DESIGN):
        return ReversalDecision("ask", "it changes an artifact of P0")
    if len(cascade) > MAX_AUTOMATIC_CASCADE_SIZE:
        return ReversalDecision("ask", f"it cascades to {len(cascade)} artifacts")
    return ReversalDecision("grant", assessment.reason)


def find_binding_artifact(report_text: str, documents: Documents) -> str | None:
    """Return the first of `documents` that the report's Binding Upstream Artifact section names by file name or id."""
    sections = artifacts.parse_sections(report_text)
    section = next((body for title, body in sections.items() if "binding upstream" in title), "")
    for token in re.findall(r"[\w.-]+", section):
        for path in documents:
            if token.rstrip(".") == PurePosixPath(path).name:
                return path
            if artifacts.extract_filename_ids(path) & artifacts.extract_ids(token):
                return path
    return None


def get_assessment_name(report_path: str) -> str:
    """Return the name of the recorded decision that stores the assessment of `report_path`."""
    return f"assessment-{PurePosixPath(report_path).stem}"


@dataclass(frozen=True)
class AssessmentStrategy(ReviewStrategy):
    """Assess a defect report. The loop is done once a complete report has an assessment, favorable or not."""

    report_path: str

    def run_review(self, step: StepContext) -> Observation:
        repo = self.session.repo
        report_text = read_text(repo.root / self.report_path) or ""
        documents = artifacts.read_documents(repo.root)
        if findings := validate_defect_report(self.report_path, report_text):
            return Observation(tuple(findings))
        binding_path = find_binding_artifact(report_text, documents)
        if binding_path is None:
            return Observation((Finding(f"{self.report_path} names no binding artifact that exists"),))

        def parse_assessment(reply: str) -> Assessment:
            assessment = parse_reply(reply, Assessment)
            assessment.verify_quote(self.read_cited_file)
            if assessment.owner not in documents:
                raise InvalidReplyError(f"the owner must be one of {', '.join(documents)}")
            return assessment

        included_documents = list({self.report_path: report_text, **documents}.items())[:_MAX_DOCUMENTS]
        excerpts = {path: truncate_middle(text, _MAX_DOCUMENT_LENGTH) for path, text in included_documents}
        assessment, call = self.call_reviewer(
            step, "assess.md.j2", Assessment, parse_assessment, material=excerpts, binding=binding_path
        )
        if assessment is None:
            return call.observation
        value = {"binding": binding_path, "assessment": redact_paths_in_data(assessment.model_dump(), repo)}
        return replace(call.observation, files=serialize_decision(get_assessment_name(self.report_path), value))
