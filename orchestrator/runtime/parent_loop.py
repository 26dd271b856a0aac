"""The state file of a plan's run or a pipeline. It stores the limits and the position, and calls no agent itself."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from orchestrator.checks.findings import Finding, summarize_findings
from orchestrator.runtime.pool import SharedBudget
from orchestrator.runtime.session import LoopSession
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.definition import LoopDefinition, LoopType
from orchestrator.state.layout import PARENT_LOOP_TYPES
from orchestrator.state.model import LoopState
from orchestrator.state.records import ProofRecord, Record
from orchestrator.system.units import format_timestamp

Annotations = Mapping[str, str]  # Key-value pairs that a record adds to the state, such as the current phase.


class ParentLoop:
    """The loop of `session`, armed with `definition` if it is new. It spends from `budget`, or else from a new one."""

    def __init__(self, session: LoopSession, definition: LoopDefinition, budget: SharedBudget | None = None) -> None:
        self._session = session
        if not session.state_file.exists:
            session.state_file.commit_records(
                Record("Armed", format_timestamp(), definition=definition, is_guarded=False)
            )
        self.budget = budget or SharedBudget(self.definition, session.control.is_pause_requested)
        direct_usage = sum((record.direct_usage for record in self.state.records), ResourceUsage())
        self.budget.charge_account(definition.id, direct_usage)

    @property
    def state(self) -> LoopState:
        return self._session.state

    @property
    def definition(self) -> LoopDefinition:
        return self.state.definition

    def load_child_usage(self, states: Iterable[LoopState]) -> None:
        """Charge the budget with what this loop's children among `states` spent in earlier runs."""
        children = [state for state in states if state.definition.parent == self.definition.id]
        self.budget.load_usage(child for child in children if child.definition.loop_type not in PARENT_LOOP_TYPES)

    def reopen(self) -> None:
        """Make an ended loop active, because the user ran its command again and it has work to do."""
        if not self.state.is_active:
            reason = "the command was run again, and the loop can continue"
            self._session.state_file.commit_records(
                Record("Extended", format_timestamp(), reason=reason, definition=self.definition)
            )

    def commit_note(
        self,
        text: str,
        annotations: Annotations | None = None,
        paths: Collection[str] = (),
        usage: ResourceUsage | None = None,
    ) -> None:
        """Commit a record of one step, with `paths`. `usage` is what the step spent outside any child loop."""
        usage = usage or ResourceUsage()
        self.budget.charge_account(self.definition.id, usage)
        self._commit_record(replace(self._build_note(text, annotations), direct_usage=usage), paths)

    def mark_done(
        self, text: str, proofs: Mapping[str, ProofRecord | None], annotations: Annotations | None = None
    ) -> None:
        """End the loop as done. `proofs` are those of the child loops that wrote code, by name."""
        proof = ProofRecord.from_children(proofs) if proofs else None
        if proof and self.definition.loop_type is LoopType.PLAN:  # A pipeline's tree changes again when it is archived.
            proof = replace(proof, head_tree=self._session.repo.git("rev-parse", "HEAD^{tree}"))
        self._commit_final_record(replace(self._build_note(text, annotations), decision="done", proof=proof), ())

    def escalate(
        self, stop_rule: str, text: str, findings: Sequence[str] = (), annotations: Annotations | None = None
    ) -> None:
        """End the loop as escalated by `stop_rule`. With no `findings`, `text` is the only finding."""
        record = replace(self._build_note(text, annotations), decision="escalate", stop_rule=stop_rule)
        self._commit_final_record(record, findings or [text])

    def _commit_final_record(self, record: Record, findings: Sequence[str]) -> None:
        if self.state.is_active:
            summary = summarize_findings([Finding(line) for line in findings], self._session.secrets)
            self._commit_record(replace(record, observation=summary))

    def _build_note(self, text: str, annotations: Annotations | None) -> Record:
        usage = self._compute_unrecorded_usage()
        return Record(
            "Note", format_timestamp(), reason=text, annotations=annotations or {}, usage=usage, is_guarded=False
        )

    def _commit_record(self, record: Record, paths: Collection[str] = ()) -> None:
        self._session.workspace.take_snapshot()
        self._session.state_file.commit_records(record, paths=paths)

    def _compute_unrecorded_usage(self) -> ResourceUsage:
        """Return what the budget has spent since this loop's last record."""
        total, recorded = self.budget.total, self.state.usage
        cost = None if total.cost_usd is None else max(0.0, round(total.cost_usd - (recorded.cost_usd or 0), 9))
        tokens = None if total.tokens is None else max(0, total.tokens - (recorded.tokens or 0))
        seconds = max(0.0, round(total.seconds - recorded.seconds, 3))
        return replace(total, cost_usd=cost, tokens=tokens, seconds=seconds)
