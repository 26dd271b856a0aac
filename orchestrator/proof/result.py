"""The output of the analyzers, and its stored form."""

from dataclasses import dataclass, replace
from enum import StrEnum

from orchestrator.checks.findings import Finding
from orchestrator.state.records import ProofRecord


class DoubtKind(StrEnum):
    """Why a passing check does not prove the change. The values are stored, so they never change."""

    NO_SOURCE_CHANGE = "no-source-change"
    NO_EVIDENCE = "no-evidence"
    EMPTY_DIFF = "empty-diff"
    UNFINISHED_TURN = "unfinished-turn"
    HEURISTIC_WARNING = "heuristic-warning"
    CHANGED_TEST_BASELINE = "changed-test-baseline"
    FLAKY_EVIDENCE = "flaky-evidence"
    UNCOMMITTED_INPUT = "uncommitted-input"
    CLEAN_CHECKOUT_FAILURE = "clean-checkout-failure"
    EDITED_DEPENDENCY = "edited-dependency"
    CHANGED_DURING_PROOF = "changed-during-proof"
    STALE_INPUT = "stale-input"
    OMITTED_TEST = "omitted-test"
    NO_SECOND_OPINION = "no-second-opinion"
    PROOF_SKIPPED = "proof-skipped"
    UNSPECIFIED = "unspecified"  # Stored with no kind.


# These two only say that evidence is missing, so evidence from another source removes them.
MISSING_EVIDENCE_KINDS = (DoubtKind.NO_SOURCE_CHANGE, DoubtKind.NO_EVIDENCE)

# Releases up to 0.2.0 stored no kinds. This is their frozen wording of the doubts that code must recognize.
_KINDS_BY_RELEASED_PREFIX = {
    "No source was changed, so nothing shows that the work is why the check passes.": DoubtKind.NO_SOURCE_CHANGE,
    "The check passes on the starting source too, so nothing shows": DoubtKind.NO_EVIDENCE,
    "The agent changed nothing": DoubtKind.EMPTY_DIFF,
}


@dataclass(frozen=True)
class Doubt:
    """A reason not to trust a pass. Code reads `kind`, and the user reads `message`.

    A doubt with a `warning_key` is one that the agent can fix or explain. A loop shows it to the agent once per key.
    """

    kind: DoubtKind
    message: str
    warning_key: str = ""


@dataclass(frozen=True)
class ProofResult:
    """What one analyzer, or several combined, found out about a change."""

    evidence: tuple[str, ...] = ()  # The tests or findings that fail on the base source and pass on the head.
    doubts: tuple[Doubt, ...] = ()
    findings: tuple[Finding, ...] = ()  # Defects that the agent must fix before the work counts as passing.
    flaky_tests: frozenset[str] = frozenset()
    refuted_evidence: frozenset[str] = frozenset()  # Tests that are no evidence, whatever another analyzer reports.

    def __add__(self, other: "ProofResult") -> "ProofResult":
        refuted_evidence = self.refuted_evidence | other.refuted_evidence
        return ProofResult(
            evidence=tuple(item for item in self.evidence + other.evidence if item not in refuted_evidence),
            refuted_evidence=refuted_evidence,
            doubts=self.doubts + other.doubts,
            findings=self.findings + other.findings,
            flaky_tests=self.flaky_tests | other.flaky_tests,
        )

    @classmethod
    def from_doubt(cls, kind: DoubtKind, message: str, warning_key: str = "") -> "ProofResult":
        """Return a result that consists of one doubt."""
        return cls(doubts=(Doubt(kind, message, warning_key),))

    @classmethod
    def from_record(cls, record: ProofRecord) -> "ProofResult":
        """Load the result that `record` stores."""
        doubts = tuple(Doubt(_load_kind(record, index), message) for index, message in enumerate(record.doubts))
        return cls(record.evidence, doubts, flaky_tests=frozenset(record.flaky_tests))

    def update_record(self, record: ProofRecord) -> ProofRecord:
        """Return `record` with the evidence, doubts and flaky tests of this result. Repeated doubts are dropped."""
        kinds_by_message = {doubt.message: doubt.kind.value for doubt in self.doubts}
        return replace(
            record,
            doubts=tuple(kinds_by_message),
            doubt_kinds=tuple(kinds_by_message.values()),
            evidence=self.evidence,
            flaky_tests=tuple(sorted(self.flaky_tests)),
        )

    def remove_doubts(self, *kinds: DoubtKind) -> "ProofResult":
        """Return this result without its doubts of the given `kinds`."""
        return replace(self, doubts=tuple(doubt for doubt in self.doubts if doubt.kind not in kinds))


def _load_kind(record: ProofRecord, index: int) -> DoubtKind:
    if index < len(record.doubt_kinds):
        stored_kind = record.doubt_kinds[index]
        return DoubtKind(stored_kind) if stored_kind in list(DoubtKind) else DoubtKind.UNSPECIFIED
    for prefix, kind in _KINDS_BY_RELEASED_PREFIX.items():
        if record.doubts[index].startswith(prefix):
            return kind
    return DoubtKind.UNSPECIFIED
