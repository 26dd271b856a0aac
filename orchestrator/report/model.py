"""The report's view model, from which the HTML page, the Markdown and the JSON are all rendered.

Every attribute name here is public twice: as a key of `report --json`, and as a variable in a project's templates. Add
names, but never rename or remove one. For that reason the model holds no type from outside this module.
"""

from dataclasses import dataclass
from typing import Literal

LoopStatusName = Literal["active", "done", "escalated", "closed"]
ActionKind = Literal["unreadable", "escalated", "review", "gate", "paused", "unfinished", "unmerged"]  # By priority.
ProofStatus = Literal["proven", "unproven", "changed"]  # "changed" means edited since the proof.


@dataclass(frozen=True)
class UsageView:
    """Cost, tokens and working time. None means unknown."""

    cost_usd: float | None
    tokens: int | None
    seconds: float
    has_unknown_cost: bool  # If True, `cost_usd` omits or estimates the cost of a call.
    total_cost: str  # `cost_usd` for display, such as "at least $0.20".


@dataclass(frozen=True)
class MeasurementView:
    """The value of a loop's metric after one iteration."""

    value: float | None
    noise: float
    kept: bool  # If False, the iteration's changes were reverted.
    unit: str


@dataclass(frozen=True)
class FileDiff:
    path: str
    added: int | None  # The line counts are None for a binary file.
    removed: int | None
    lines: tuple[str, ...] = ()  # The patch, starting at its first hunk.
    cut: bool = False  # Whether `lines` is truncated.


@dataclass(frozen=True)
class Diff:
    base: str
    commit: str
    files: tuple[FileDiff, ...]
    more_files: int  # The number of changed files omitted from `files`.


@dataclass(frozen=True)
class RevertedChange:
    """A change that the ratchet reverted."""

    path: str
    kind: str
    detail: str


@dataclass(frozen=True)
class RecordView:
    """One record of a loop's run log."""

    kind: str
    iteration: int
    time: str
    action: str
    finding_count: int | None  # None if the record has no observation.
    findings: tuple[str, ...]
    verified: bool
    stop_rule: str | None
    spend: UsageView
    estimated: bool
    rejected: tuple[RevertedChange, ...]
    tampered: tuple[str, ...]
    saved: tuple[str, ...]  # The backup refs.
    diff: Diff | None
    show_saved: tuple[str, ...]  # One `git diff` command for each backup ref.
    log: str | None  # A glob for the check's full output, in the clone where the loop ran.
    measurement: MeasurementView | None


@dataclass(frozen=True)
class ApprovalView:
    subject: str  # A path or a gate.
    reason: str
    time: str


@dataclass(frozen=True)
class VerdictView:
    """The decision of a reviewer, a verifier or an assessor."""

    path: str
    subject: str  # The criterion, or else the file name.
    verdict: str
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Document:
    title: str
    text: str


@dataclass(frozen=True)
class LoopView:
    id: str
    anchor: str  # Unique in the report, unlike `id`, which a later feature may reuse.
    kind: str
    phase: str
    goal: str
    path: str
    branch: str | None  # None if HEAD contains all of its records.
    archive: str | None
    status: LoopStatusName
    stop_rule: str | None
    verified: bool
    report_only: bool
    iteration: int
    cap: int | None  # None for the parent loop of a plan or a pipeline.
    limits: str
    agent: str
    reviewer: str | None
    check: tuple[str, ...]
    spend: UsageView
    entries: tuple[RecordView, ...]
    approvals: tuple[ApprovalView, ...]
    verdicts: tuple[VerdictView, ...]
    title: str  # The title of the phase, for a phase's main loop.
    proof: str | None
    proposals: tuple[str, ...]
    documents: tuple[Document, ...]  # A pipeline's brief and defect reports.

    @property
    def rejected(self) -> list[RevertedChange]:
        return [change for record in self.entries for change in record.rejected]

    @property
    def changed(self) -> list[str]:
        """The paths that any iteration changed."""
        return sorted({file.path for record in self.entries if record.diff for file in record.diff.files})


@dataclass(frozen=True)
class SuggestedCommand:
    label: str
    command: str


@dataclass(frozen=True)
class ActionItem:
    """A loop or a file that requires the user's action."""

    kind: ActionKind
    loop: str
    anchor: str | None
    why: str
    finding: str = ""
    advice: str = ""
    steps: tuple[SuggestedCommand, ...] = ()


@dataclass(frozen=True)
class ResultView:
    """A completed loop, plan or pipeline, as `finish` would deliver it."""

    loop: str
    anchor: str
    goal: str
    branch: str | None
    trust: ProofStatus
    evidence: tuple[str, ...]
    doubts: tuple[str, ...]
    changed_since: tuple[str, ...]  # The paths that differ from the proven tree.
    by_hand: tuple[str, ...]  # The user's commits that it includes.
    conditions: tuple[str, ...]  # The settings and exceptions under which it was checked.
    diff: Diff
    pull_request: str | None
    steps: tuple[SuggestedCommand, ...]


@dataclass(frozen=True)
class CostCategory:
    label: str
    cost_usd: float


@dataclass(frozen=True)
class TaskView:
    id: str
    name: str
    status: str
    dependencies: tuple[str, ...]
    anchor: str | None  # The anchor of its loop.


@dataclass(frozen=True)
class PlanView:
    id: str
    goal: str
    archive: str | None
    tasks: tuple[TaskView, ...]  # In topological order.


@dataclass(frozen=True)
class Report:
    repository: str
    branch: str | None
    commit: str | None
    base: str | None  # If set, the report covers only what HEAD adds to this revision.
    updated: str | None  # The time of the latest record.
    spend: UsageView
    cost_parts: tuple[CostCategory, ...]  # Their sum is `spend.cost_usd`.
    unpriced_calls: int
    results: tuple[ResultView, ...]
    needs: tuple[ActionItem, ...]
    needs_left_out: int  # The number of action items that `base` excludes.
    loops: tuple[LoopView, ...]
    plans: tuple[PlanView, ...]
    unused_approvals: tuple[ApprovalView, ...]
    foreign: tuple[str, ...]  # State files that another tool wrote.
