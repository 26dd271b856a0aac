"""The phases: the documents that each must produce, and the loops that check them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator.checks.findings import Finding
from orchestrator.pipeline import artifacts
from orchestrator.pipeline.artifacts import (
    ADRS,
    DESIGN,
    DOCS_REPORT,
    RECOMMENDATIONS,
    REQUIREMENTS,
    RISKS,
    SCOPE,
    SECURITY_REPORT,
)
from orchestrator.pipeline.security import validate_security_report
from orchestrator.pipeline.static_checks import validate_scope
from orchestrator.system.files import read_text

DocumentValidator = Callable[[str, str], list[Finding]]  # The arguments are a document's path and text.


def _make_section_validator(*titles: str) -> DocumentValidator:
    """Return a validator that requires a non-empty section for each of `titles`."""

    def validate_sections(path: str, text: str) -> list[Finding]:
        headings = [heading for heading, body in artifacts.parse_sections(text).items() if body]
        missing_titles = [title for title in titles if not any(title.lower() in heading for heading in headings)]
        return [Finding(f'{path} has no "{title}" section with text in it') for title in missing_titles]

    return validate_sections


def _validate_criteria(path: str, text: str) -> list[Finding]:
    if artifacts.parse_criteria(path, text):
        return []
    return [Finding(f"{path} has no acceptance criteria")]


def _validate_risk_register(path: str, text: str) -> list[Finding]:
    if artifacts.parse_tables(text) or artifacts.parse_risk_sections(text):
        return []
    return [Finding(f"{path} has no table of risks")]


@dataclass(frozen=True)
class Phase:
    name: str
    title: str
    outputs: tuple[tuple[str, DocumentValidator], ...] = ()  # Pairs of a glob and the validator for its files.
    loop_names: tuple[str, ...] = ()
    changes_code: bool = False  # If true, the project's check must pass at the end of the phase.

    @property
    def output_patterns(self) -> tuple[str, ...]:
        """The globs of the output documents, which the ratchet does not guard until the phase is accepted."""
        return tuple(pattern for pattern, _ in self.outputs)

    def validate_outputs(self, root: Path) -> Iterator[Finding]:
        """Yield a finding for each missing or invalid output document under `root`."""
        for pattern, validate in self.outputs:
            files = sorted(root.glob(pattern))
            has_substitute = pattern == DOCS_REPORT and (root / RECOMMENDATIONS).is_file()
            if not files and not has_substitute:
                yield Finding(f"{pattern} has not been written")
            for file in files:
                yield from validate(file.relative_to(root).as_posix(), read_text(file) or "")


PHASES = {
    phase.name: phase
    for phase in (
        Phase("P0", "assess the brief", ((DESIGN, validate_scope),), ("p0_completeness",)),
        Phase(
            "P1",
            "requirements",
            ((REQUIREMENTS, _validate_criteria), (SCOPE, validate_scope), (RISKS, _validate_risk_register)),
            ("design_critic",),
        ),
        Phase(
            "P2",
            "decisions",
            ((ADRS, _make_section_validator("Context", "Decision", "Alternatives", "Consequences")),),
            ("design_critic",),
        ),
        Phase("P3", "code", changes_code=True),
        Phase("P4", "validate", loop_names=("validate", "verify_by_execution"), changes_code=True),
        Phase("P5", "security", ((SECURITY_REPORT, validate_security_report),), changes_code=True),
        Phase(
            "P6",
            "docs",
            ((DOCS_REPORT, _make_section_validator("Changed")),),
            ("cross_model_review",),
            changes_code=True,
        ),
        Phase("P7", "archive"),
    )
}
DEFECT_REPORT_SECTIONS = (
    "What Is Blocked",
    "Binding Upstream Artifact",
    "Attempts Made",
    "Evidence",
    "Proposed Correction Scope",
)
validate_defect_report = _make_section_validator(*DEFECT_REPORT_SECTIONS)
