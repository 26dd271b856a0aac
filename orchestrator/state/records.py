"""The records of a run log. Everything else in a state file is derived from them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Annotated, Literal

from orchestrator.state.budget import ResourceUsage
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.metric import Measurement
from orchestrator.system.stored_keys import Key

Decision = Literal["continue", "done", "escalate"]
RecordKind = Literal["Armed", "Iteration", "Paused", "Merged", "Note", "Resumed", "Extended", "Reviewed", "Closed"]

# How an agent call ended. `idle` means that no coding agent was called, because only a reviewer had to run.
# `limit` is a limit of the agent program, and `quota` is a limit of its provider.
CallOutcome = Literal["ok", "idle", "failed", "timeout", "limit", "unavailable", "quota", "interrupted"]

MAX_RECORDED_PATHS = 8  # This value is frozen: see `record_text.py`.
MAX_RECORDED_LINES = 200  # The limit applies to each list of a `ProofRecord`.


@dataclass(frozen=True)
class CallRecord:
    """The result of one agent call."""

    outcome: Annotated[CallOutcome, Key("outcome")] = "ok"
    message: Annotated[str, Key("said")] = ""  # The agent's notes, or its error message.
    blocked_reason: Annotated[str, Key("blocked")] = ""  # The agent's reason why it cannot continue.
    has_more_work: Annotated[bool, Key("more", since=2)] = False  # The agent reports that work remains.
    unchanged_reason: Annotated[str, Key("unchanged", since=2)] = ""  # The agent's reason why nothing needs to change.
    denied_tools: Annotated[tuple[str, ...], Key("denied")] = ()  # The tools that the agent requested and was denied.
    model: Annotated[str, Key("model")] = ""
    is_usage_estimated: Annotated[bool, Key("estimated")] = (
        False  # The record's usage is an estimate, not the agent's report.
    )
    # In a loop with fallbacks: the index in `LoopDefinition.coding_agents` of the agent that ran, and its name.
    agent_index: Annotated[int | None, Key("maker", since=2)] = None
    agent: Annotated[str, Key("agent", since=2)] = ""

    @property
    def is_successful(self) -> bool:
        return self.outcome in ("ok", "idle") and not self.blocked_reason


@dataclass(frozen=True)
class ObservationSummary:
    """The part of an observation that is committed."""

    finding_count: Annotated[int, Key("count")] = 0
    findings: Annotated[tuple[str, ...], Key("findings")] = ()  # One line for each of the first few findings.
    fingerprint: Annotated[str, Key("fingerprint")] = ""  # A digest of all findings.
    verified: Annotated[bool, Key("verified")] = True
    # The check passed although there are findings: they come from the other conditions of completion.
    check_passed: Annotated[bool, Key("check_passed", since=2)] = False
    passed_test_count: Annotated[int, Key("tests_passed", since=2)] = 0

    @property
    def passed(self) -> bool:
        return self.finding_count == 0


@dataclass(frozen=True)
class ProofRecord:
    """The stored result of a proof: the evidence for a passing check, and the doubts about it."""

    doubts: Annotated[tuple[str, ...], Key("doubts", since=2)] = ()
    # The `DoubtKind` of each doubt, in the same order. Releases up to 0.2.0 stored none.
    doubt_kinds: Annotated[tuple[str, ...], Key("doubt_kinds", since=2)] = ()
    # The tests or findings that fail on the base tree and pass on the final tree.
    evidence: Annotated[tuple[str, ...], Key("evidence", since=2)] = ()
    flaky_tests: Annotated[tuple[str, ...], Key("flaky", since=2)] = ()
    # The tests that failed at the start and are allowed to fail.
    excused_tests: Annotated[tuple[str, ...], Key("excused", since=2)] = ()
    # The base tree and the tree that passed. Neither contains the orchestrator's records.
    base_tree: Annotated[str, Key("start", since=2)] = ""
    head_tree: Annotated[str, Key("tree", since=2)] = ""
    # The user's tests that are in `tree` and in no commit.
    uncommitted_test_paths: Annotated[tuple[str, ...], Key("uncommitted", since=2)] = ()
    # Whether the check reported per-test results. None if unknown, as in records of releases up to 0.2.0.
    has_test_results: Annotated[bool | None, Key("has_test_results", since=2)] = None

    @property
    def verdict(self) -> Literal["proven", "unproven"]:
        """The rule is frozen for records of format 2, whose text includes the verdict: see `record_text.py`."""
        return "proven" if self.evidence and not self.doubts else "unproven"

    @classmethod
    def from_children(cls, child_proofs: Mapping[str, "ProofRecord | None"]) -> "ProofRecord":
        """Combine `child_proofs`, keyed by loop name, for a plan or pipeline. It is proven only if all of them are."""
        missing_proof = cls(doubts=("It is marked as done, and no proof was run.",))
        proofs = {name: proof or missing_proof for name, proof in child_proofs.items()}
        test_result_flags = {proof.has_test_results for proof in proofs.values()} - {None}
        return cls(
            has_test_results=all(test_result_flags) if test_result_flags else None,
            doubts=_merge_lines([f"{name}: {doubt}" for doubt in proof.doubts] for name, proof in proofs.items()),
            evidence=_merge_lines(proof.evidence for proof in proofs.values()),
            flaky_tests=_merge_lines(proof.flaky_tests for proof in proofs.values()),
        )


@dataclass(frozen=True)
class Record:
    """One entry of a run log."""

    kind: Annotated[RecordKind, Key("kind")]
    time: Annotated[str, Key("time")]
    iteration: Annotated[int, Key("iteration")] = 0
    decision: Annotated[Decision, Key("decision")] = "continue"
    stop_rule: Annotated[str | None, Key("stop_rule")] = None
    charges_next_call: Annotated[bool, Key("starts_next")] = False  # This record charges the next call against the cap.
    reason: Annotated[str, Key("reason")] = ""  # The user's text, or the reason why the stop rule fired.

    # The index of the coding agent that a fallback replaces from this record on.
    replaced_agent_index: Annotated[int | None, Key("gave_way", since=2)] = None
    call: Annotated[CallRecord | None, Key("call")] = None
    observation: Annotated[ObservationSummary | None, Key("seen")] = None
    usage: Annotated[ResourceUsage, Key("spend")] = ResourceUsage()
    changed_paths: Annotated[tuple[str, ...], Key("changed")] = ()  # The first few changed paths.
    # The usage keys that the agent or the reviewer did not report.
    unreported_usage_keys: Annotated[tuple[str, ...], Key("unknown")] = ()
    # False if the runner died, so that no guard reviewed the turn's changes.
    is_guarded: Annotated[bool, Key("watched")] = True
    tampered: Annotated[tuple[str, ...], Key("tampered")] = ()
    # The first few reverted weakenings, each as (path, kind, detail).
    rejected: Annotated[tuple[tuple[str, ...], ...], Key("rejected")] = ()
    # The edited test files whose original tests still pass, and the others, which the user must review.
    rewrites: Annotated[tuple[str, ...], Key("rewrites", since=2)] = ()
    proposals: Annotated[tuple[str, ...], Key("proposals", since=2)] = ()
    approved: Annotated[tuple[str, ...], Key("approved")] = ()  # The lines of the approvals that were consumed.
    backup_refs: Annotated[tuple[str, ...], Key("saved")] = ()  # Refs to content that was reverted or committed over.
    # Messages for the user about files that were restored, lost, or excluded from the commit.
    notices: Annotated[tuple[str, ...], Key("notices", since=2)] = ()

    measurement: Annotated[Measurement | None, Key("measured", since=2)] = None
    proof: Annotated[ProofRecord | None, Key("proof", since=2)] = None
    # The heuristic warnings that this record's findings report to the agent.
    heuristic_warnings: Annotated[tuple[str, ...], Key("challenges", since=2)] = ()
    flaky_tests: Annotated[
        tuple[str, ...], Key("flaky", since=2)
    ] = ()  # The tests that failed, then passed on a retry.

    merge_base: Annotated[str, Key("base")] = ""  # The commit that a task was merged with, which is its new baseline.
    conflicts: Annotated[tuple[str, ...], Key("conflicts")] = ()
    # The progress of a plan run or a pipeline.
    annotations: Annotated[Mapping[str, str], Key("facts")] = field(default_factory=dict)
    direct_usage: Annotated[ResourceUsage, Key("own")] = (
        ResourceUsage()
    )  # The part of `usage` that no child loop records.

    definition: Annotated[LoopDefinition | None, Key("definition")] = None
    # A commit of the changes that were uncommitted when the loop was armed. Other clones do not have it.
    user_changes_commit: Annotated[str, Key("borrowed")] = ""
    user_guarded_paths: Annotated[tuple[str, ...], Key("borrowed_guarded")] = ()  # The guarded paths in that commit.
    # Encoded by `test_names.py`: the tests that must run from this record on, and those that failed at the start.
    encoded_tests: Annotated[str | None, Key("tests")] = None
    encoded_failing_tests: Annotated[str | None, Key("failing", since=2)] = None

    @property
    def passed(self) -> bool:
        return self.observation is not None and self.observation.passed

    @property
    def qualified_usage(self) -> ResourceUsage:
        """`usage`, with the flags that mark an unknown cost in any sum that includes it."""
        call, has_cost = self.call, self.usage.cost_usd is not None
        is_cut_off = call is not None and call.outcome in ("timeout", "interrupted")
        return self.usage + ResourceUsage(
            has_unpriced_calls="cost_usd" in self.unreported_usage_keys or (is_cut_off and not has_cost),
            has_estimated_cost=call is not None and call.is_usage_estimated and has_cost,
        )


def truncate_paths(paths: Collection[str]) -> tuple[str, ...]:
    """Sort `paths`, and truncate them to `MAX_RECORDED_PATHS`."""
    return truncate_lines(MAX_RECORDED_PATHS, sorted(paths))


def format_paths(paths: Collection[str]) -> str:
    """Join the first few of `paths` with commas. The output is frozen: see `record_text.py`."""
    return ", ".join(truncate_paths(paths))


def truncate_lines(limit: int, lines: Sequence[str]) -> tuple[str, ...]:
    """Return the first `limit` of `lines`, followed by "and N more" if any were omitted."""
    omitted_count = len(lines) - limit
    return (*lines[:limit], f"and {omitted_count} more") if omitted_count > 0 else tuple(lines)


def _merge_lines(line_lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    unique_lines = dict.fromkeys(chain.from_iterable(line_lists))
    return truncate_lines(MAX_RECORDED_LINES, list(unique_lines))
