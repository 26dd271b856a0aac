"""A loop's state, computed as a fold over its records. No counter is stored, so none can be reset by an edit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from typing import Literal

from orchestrator.state import test_names
from orchestrator.state.budget import ResourceUsage, get_max_usage
from orchestrator.state.definition import LoopDefinition, LoopType
from orchestrator.state.guard_settings import GuardSettings
from orchestrator.state.layout import get_state_path
from orchestrator.state.metric import Score, update_score
from orchestrator.state.records import CallRecord, Decision, ObservationSummary, ProofRecord, Record

Status = Literal["active", "done", "escalated"]
_STATUS_BY_DECISION: dict[Decision, Status] = {"continue": "active", "done": "done", "escalate": "escalated"}


@dataclass(frozen=True)
class LoopState:
    """The state of a loop after `records`. Build it with `from_records`, and advance it with `apply_record`."""

    definition: LoopDefinition
    records: tuple[Record, ...] = ()
    status: Status = "active"
    stop_rule: str | None = None

    # The record before a call charges it against the cap, so killing the runner during the call gains no extra call.
    iteration: int = 0  # The number of calls charged.
    has_open_call: bool = False  # The last charged call has no record yet.
    has_prepaid_call: bool = False  # The last charged call was not made, because of a quota error.

    usage: ResourceUsage = ResourceUsage()
    max_call_usage: ResourceUsage = ResourceUsage()  # The highest cost and the highest token count of a single call.
    observation: ObservationSummary = ObservationSummary()  # The latest observation.
    fingerprints: frozenset[str] = frozenset()  # The fingerprints of all observations so far.
    stall_count: int = 0  # Consecutive iterations that ended with previously observed findings.
    failure_count: int = 0  # Consecutive failed agent calls.
    replaced_agent_indexes: frozenset[int] = (
        frozenset()
    )  # The indexes of the coding agents that a fallback has replaced.
    last_agent_index: int | None = None
    encoded_tests: str | None = (
        None  # The tests that must run, encoded by `test_names.py`; None without per-test results.
    )
    flaky_tests: frozenset[str] = frozenset()  # The tests that have both failed and passed on the same code.
    # `rewrites` and `proposals` come from the last record for which a guard reviewed the files.
    rewrites: tuple[str, ...] = ()
    proposals: tuple[str, ...] = ()
    score: Score | None = None  # None in a loop without a metric.
    last_merge: Record | None = None  # The latest "Merged" record.
    annotations: Mapping[str, str] = field(default_factory=dict)
    guidance: tuple[str, ...] = ()  # The user's reasons for extending the loop or rejecting a proposal.

    @classmethod
    def from_records(cls, records: Iterable[Record]) -> "LoopState":
        """Fold `records`, the first of which must have a definition."""
        armed_record, *later_records = records
        assert armed_record.definition is not None
        return reduce(cls.apply_record, (armed_record, *later_records), cls(armed_record.definition))

    @property
    def path(self) -> str:
        return get_state_path(self.definition.id)

    @property
    def armed_record(self) -> Record:
        return self.records[0]

    @property
    def last_record(self) -> Record:
        return self.records[-1]

    @property
    def is_active(self) -> bool:
        return self.status == "active"

    @property
    def is_finished(self) -> bool:
        """Whether the loop is done or closed. An escalated loop is still waiting for the user."""
        return self.status == "done" or self.last_record.kind == "Closed"

    @property
    def has_remaining_calls(self) -> bool:
        return self.has_prepaid_call or self.iteration < self.definition.cap

    @property
    def remaining_agent_indexes(self) -> list[int]:
        """The indexes of the coding agents that no fallback has replaced."""
        return [
            index for index in range(len(self.definition.coding_agents)) if index not in self.replaced_agent_indexes
        ]

    @property
    def exhausted_limit(self) -> str | None:
        """A description of the budget limit that is exhausted, or None."""
        return self.definition.budget.describe_exhausted_limit(self.usage)

    @property
    def is_goal_unmeasured(self) -> bool:
        """Whether there is a goal and the check passed from the start, so that a pass shows only no regression."""
        return bool(self.definition.goal) and self.armed_record.passed

    @property
    def proof(self) -> ProofRecord | None:
        """The latest proof. None unless the loop is done and a check verified its code."""
        if self.status != "done":
            return None
        return next((record.proof for record in reversed(self.records) if record.proof), None)

    @property
    def failing_at_start(self) -> set[str]:
        return set(test_names.decode_names(self.armed_record.encoded_failing_tests))

    @property
    def passed_at_start(self) -> set[str]:
        """The tests that passed at the start. Empty after a merge, because the new baseline was never observed."""
        if self.armed_record.encoded_failing_tests is None or self.last_merge:
            return set()
        return set(test_names.decode_names(self.armed_record.encoded_tests)) - self.failing_at_start

    @property
    def excused_tests(self) -> set[str]:
        return self.failing_at_start if self.definition.allow_failing else set()

    @property
    def awaits_review(self) -> bool:
        """Whether the only remaining step is the user's decision on `proposals`."""
        return self.is_active and self.last_record.passed and bool(self.proposals)

    @property
    def awaits_merge(self) -> bool:
        """Whether this is a task that has passed in its work tree and is not yet merged."""
        has_passed = self.last_record.kind in ("Iteration", "Resumed") and self.last_record.passed
        return self.definition.loop_type == LoopType.TASK and self.is_active and has_passed and not self.proposals

    @property
    def call_to_evaluate(self) -> CallRecord | None:
        """The call that a resume must evaluate: the last one, if a signal preceded its check or the check passed."""
        if call := _find_unobserved_call(self.records[-1:]):
            return call
        iterations = self.get_latest_iterations(1)
        if iterations and (self.observation.check_passed or self.observation.passed):
            return iterations[0].call
        return None

    @property
    def observed_call(self) -> CallRecord | None:
        """The call whose changes the last record observed."""
        return self.last_record.call or _find_unobserved_call(self.records[-2:-1])

    @property
    def guard_settings(self) -> GuardSettings:
        return GuardSettings(
            id=self.definition.id,
            loop_type=self.definition.loop_type,
            allow_edit=self.definition.allow_edit,
            protect=self.definition.protect,
            user_changes_commit=self.armed_record.user_changes_commit,
            user_guarded_paths=self.armed_record.user_guarded_paths,
            merge_base=self.last_merge.merge_base if self.last_merge else "",
            conflicts=self.last_merge.conflicts if self.last_merge else (),
            updated_at=self.last_record.time,
        )

    @property
    def recently_rejected_paths(self) -> list[str]:
        """The paths whose changes the ratchet reverted in the last ten iterations."""
        paths = [path for record in self.get_latest_iterations(10) for path, _, _ in record.rejected]
        return list(dict.fromkeys(paths))

    def is_recorded_edit(self, path: str, severity: str) -> bool:
        """Return whether a ratchet finding of `severity` in `path` is recorded as a rewrite or a proposal."""
        return severity == "changed" and (path in self.rewrites or path in self.proposals)

    def get_reported_warnings(self, *, include_latest: bool) -> set[str]:
        """Return the heuristic warnings reported to the agent.

        The agent sees the last iteration's warnings only in its next turn, so they count only with `include_latest`.
        """
        records = list(self.records)
        if not include_latest:
            while records and records.pop().kind != "Iteration":
                pass
        return {warning for record in records for warning in record.heuristic_warnings}

    def get_latest_iterations(self, count: int) -> list[Record]:
        """Return the last `count` "Iteration" records, oldest first."""
        newest_first = (record for record in reversed(self.records) if record.kind == "Iteration")
        return list(islice(newest_first, count))[::-1]

    def apply_record(self, record: Record) -> "LoopState":
        """Return the state that results from appending `record`."""
        state = self._update_counters(record) if record.kind == "Iteration" else self
        is_call_charged = record.charges_next_call and not self.has_prepaid_call
        state = replace(
            state,
            definition=record.definition or self.definition,
            records=(*self.records, record),
            status=_STATUS_BY_DECISION[record.decision],
            stop_rule=self.stop_rule if record.kind == "Closed" else record.stop_rule,
            iteration=self.iteration + is_call_charged,
            has_open_call=record.charges_next_call,
            has_prepaid_call=record.kind == "Paused" or (self.has_prepaid_call and not record.charges_next_call),
            usage=self.usage + record.qualified_usage,
            observation=record.observation or self.observation,
            encoded_tests=self.encoded_tests if record.encoded_tests is None else record.encoded_tests,
            flaky_tests=self.flaky_tests.union(record.flaky_tests) if record.flaky_tests else self.flaky_tests,
            score=update_score(self.score, record.measurement),
            last_merge=record if record.kind == "Merged" else self.last_merge,
            annotations={**self.annotations, **record.annotations} if record.annotations else self.annotations,
            fingerprints=self._add_fingerprint(record.observation),
        )
        if record.replaced_agent_index is not None:
            state = replace(
                state,
                replaced_agent_indexes=self.replaced_agent_indexes | {record.replaced_agent_index},
                stall_count=0,
                failure_count=0,
            )
        if state.definition is not self.definition and state.definition.coding_agents != self.definition.coding_agents:
            state = replace(state, replaced_agent_indexes=frozenset())
        if record.is_guarded and record.kind not in ("Extended", "Closed", "Note"):
            state = replace(state, rewrites=record.rewrites, proposals=record.proposals)
        if record.kind in ("Extended", "Reviewed"):
            required_tests = self.encoded_tests if state.definition.check == self.definition.check else None
            state = replace(
                state,
                stall_count=0,
                failure_count=0,
                encoded_tests=required_tests,
                guidance=(*self.guidance, record.reason),
            )
        return state

    def _add_fingerprint(self, observation: ObservationSummary | None) -> frozenset[str]:
        if observation is None or observation.fingerprint in self.fingerprints:
            return self.fingerprints
        return self.fingerprints | {observation.fingerprint}

    def _update_counters(self, record: Record) -> "LoopState":
        """Update the counters that the stop rules read, for the "Iteration" `record`."""
        stall_count, failure_count, max_usage = self.stall_count, self.failure_count, self.max_call_usage
        observation, call = record.observation, record.call
        outcome = call.outcome if call else None
        has_new_findings = observation is not None and observation.fingerprint not in self.fingerprints

        agent_index = call.agent_index if call and call.agent_index is not None else self.last_agent_index
        if agent_index != self.last_agent_index:  # The counters apply to each coding agent separately.
            stall_count = failure_count = 0
        # A call that failed or timed out is no evidence about progress.
        if observation is not None and outcome not in ("failed", "timeout"):
            if record.measurement:
                has_stalled = not record.measurement.kept
            else:
                has_stalled = not has_new_findings and not observation.passed
            stall_count = stall_count + 1 if has_stalled else 0
        if outcome not in (None, "interrupted"):
            is_unproductive_timeout = outcome == "timeout" and not (has_new_findings and record.changed_paths)
            failure_count = failure_count + 1 if outcome == "failed" or is_unproductive_timeout else 0
        if call is not None and not call.is_usage_estimated:
            max_usage = get_max_usage(max_usage, record.usage)
        return replace(
            self,
            stall_count=stall_count,
            failure_count=failure_count,
            max_call_usage=max_usage,
            last_agent_index=agent_index,
        )


def _find_unobserved_call(records: Iterable[Record]) -> CallRecord | None:
    for record in records:
        if record.kind == "Iteration" and record.observation is None:
            return record.call
    return None
