"""The values that pass between the steps of an iteration, and the two interfaces that customize a loop.

A `LoopStrategy` says how to act and observe. A `CompletionPolicy` says what "done" requires beyond a passing check.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from orchestrator.agents.protocol import Reply
from orchestrator.checks.findings import Finding, Observation
from orchestrator.proof.change_set import ChangeSet
from orchestrator.proof.executor import CheckExecutor
from orchestrator.proof.result import ProofResult
from orchestrator.ratchet.approvals import Approval
from orchestrator.ratchet.model import Weakening, format_weakenings
from orchestrator.state.metric import Measurement
from orchestrator.state.model import LoopState
from orchestrator.state.records import CallRecord, Record
from orchestrator.store.events import Event
from orchestrator.system.git.snapshot import Snapshot
from orchestrator.workspace.workspace import Workspace

REVERTED_EDIT_PREFIX = "the ratchet reverted a change to "


@dataclass(frozen=True)
class StepContext:
    """The input of `LoopStrategy.act` and `LoopStrategy.observe`. Iteration 0 is the baseline."""

    state: LoopState
    findings: tuple[Finding, ...] = ()  # From the previous observation.

    # These two describe the turn that `observe` follows.
    reverted_weakenings: tuple[Weakening, ...] = ()
    has_changes: bool = True

    skipped_tests: frozenset[str] = frozenset()  # `observe` may omit these, and then lists them in `omitted_tests`.


class LoopStrategy(Protocol):
    """How a loop acts, and how it observes the result."""

    def act(self, step: StepContext) -> Reply:
        """Try to fix `step.findings`, usually by calling an agent. Nothing in the reply counts as evidence."""

    def observe(self, step: StepContext) -> Observation:
        """Find what is still wrong, usually by running the check."""


@dataclass(frozen=True)
class GuardResult:
    """What changed in the checkout since the last record, and what the guard did about it."""

    checkpoint: Snapshot | None = None  # The checkout before the agent's turn. None outside a turn.
    changed_paths: frozenset[str] = frozenset()  # The changes that were kept.
    restored_paths: frozenset[str] = frozenset()
    discarded_paths: frozenset[str] = frozenset()  # The `restored_paths` that merely did not improve the metric.
    hook_rejected_paths: frozenset[str] = frozenset()  # They stay on disk, and go into the next commit.

    tampering: tuple[str, ...] = ()  # A description of each change to history or to a managed file.
    reverted_weakenings: tuple[Weakening, ...] = ()
    test_edits: tuple[Weakening, ...] = ()  # The kept edits to existing tests, from this turn or earlier ones.
    rewritten_paths: frozenset[str] = frozenset()  # The edited test files whose base version still passes.
    approvals: tuple[Approval, ...] = ()  # The approvals that the next commit consumes.
    is_observation_stale: bool = False  # A file was reverted after the check had run on it.

    backup_refs: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()

    @property
    def proposed_paths(self) -> frozenset[str]:
        """The edited test files that the user must review."""
        return frozenset(edit.path for edit in self.test_edits) - self.rewritten_paths

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The findings that tell the agent what was reverted."""
        summaries = (REVERTED_EDIT_PREFIX + line for line in format_weakenings(self.reverted_weakenings))
        return tuple(Finding(summary, key=summary) for summary in summaries)


@dataclass(frozen=True)
class Evaluation:
    """The judgement of the work in the checkout. With no `findings`, the work passes."""

    guard_result: GuardResult
    findings: tuple[Finding, ...] = ()
    observation: Observation | None = None  # If None, nothing was observed and `findings` are the previous ones.
    is_final: bool = True  # Whether a pass ends the loop.
    is_verified: bool = True  # False if the check cannot show that the goal is met.
    progress_keys: tuple[str, ...] = ()  # They identify the work where the findings cannot show progress.
    warning_keys: tuple[str, ...] = ()  # The `Doubt.warning_key` of each doubt that became a finding.
    measurement: Measurement | None = None
    proof: ProofResult | None = None
    change_set: ChangeSet | None = None  # What `proof` is about.


class ProofInputs(Protocol):
    """The analyzers' arguments for the work in the checkout. Each is built on first use."""

    @property
    def change_set(self) -> ChangeSet: ...

    @property
    def executor(self) -> CheckExecutor: ...


@dataclass(frozen=True)
class Candidate:
    """The work that a `CompletionPolicy` is asked about."""

    state: LoopState  # Includes the turn's usage and new flaky tests, which are not recorded yet.
    call: CallRecord | None  # The agent call that last changed the work.
    proof_inputs: ProofInputs
    get_edited_paths: Callable[[], Collection[str]]  # The files that differ from the baseline.
    can_continue: bool  # Whether a new finding would get another agent call.
    answered_warning_keys: Collection[str]  # The warnings that the agent has had a turn to answer.


class RunningLoop(Protocol):
    """What `CompletionPolicy.run_pending_step` may do with the loop."""

    @property
    def state(self) -> LoopState: ...

    @property
    def workspace(self) -> Workspace: ...

    def emit_event(self, event: Event) -> None: ...

    def observe_checkout(self) -> Observation:
        """Observe the checkout outside any turn."""

    def commit_record(self, record: Record, evaluation: Evaluation) -> LoopState:
        """Add `evaluation` and the stop rules' decision to `record`, and commit it."""


class CompletionPolicy(Protocol):
    """A condition for "done". The runner applies its policies in order, and each one gets the last one's result."""

    def evaluate_pass(self, candidate: Candidate, evaluation: Evaluation) -> Evaluation:
        """Judge work that has no findings so far. The result may add findings, or make the pass not final."""

    def finalize_evaluation(self, candidate: Candidate, evaluation: Evaluation) -> Evaluation:
        """Act on the complete `evaluation`, passing or not, for example by reverting the work."""
        return evaluation

    def has_pending_step(self, state: LoopState) -> bool:
        """Return whether the last record is a pass that this policy made not final."""
        return False

    def run_pending_step(self, loop: RunningLoop) -> None:
        """Take the pending step, and commit its record."""
        return
