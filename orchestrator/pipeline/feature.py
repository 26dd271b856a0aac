"""A feature in progress: its committed annotations, its shared budget, its gates and its child loops."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from orchestrator.config.settings import Settings
from orchestrator.config.toggles import Toggles
from orchestrator.pipeline import annotation_keys, gates
from orchestrator.pipeline.gates import Gate
from orchestrator.pipeline.loops import VALIDATE_CAP, derive_phase_definition
from orchestrator.planning.plan.progress import get_task_proofs, load_task_progress
from orchestrator.planning.plan.store import PlanStore
from orchestrator.runtime.launcher import LoopOptions, StrategyFactory, run_loop
from orchestrator.runtime.parent_loop import ParentLoop
from orchestrator.runtime.session import LoopSession
from orchestrator.state.definition import MAX_REVERSALS, LoopContext, LoopDefinition, LoopType
from orchestrator.state.layout import OVERRIDES_DIRECTORY, get_state_path
from orchestrator.state.model import LoopState
from orchestrator.state.records import ProofRecord
from orchestrator.state.summary import is_managed_state_file
from orchestrator.store.catalog import LoopCatalog, find_record_commit, generate_numbered_ids
from orchestrator.store.escalation import AWAITING_REVIEW_REASON
from orchestrator.store.events import Listener
from orchestrator.system.files import read_text


class PipelineStopped(Exception):
    """The pipeline cannot continue: `loop` escalated, `gate` awaits approval, or it paused for `reason`."""

    def __init__(self, reason: str = "", *, loop: LoopState | None = None, gate: Gate | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.loop = loop
        self.gate = gate


@dataclass(frozen=True)
class Feature:
    """The open pipeline session, with the operations that all phases share."""

    session: LoopSession
    pipeline: ParentLoop
    options: LoopOptions
    toggles: Toggles
    get_listener: Callable[[str], Listener]
    confirm_gate: Callable[[Gate], bool] | None  # Prompts the user for approval. It is None without a terminal.

    def get_annotation(self, key: str) -> str:
        """Return the pipeline's stored value for `key`, or an empty string."""
        return self.pipeline.state.annotations.get(key, "")

    @property
    def reversal_count(self) -> int:
        """The number of reversals granted."""
        return int(self.get_annotation(annotation_keys.REVERSAL_COUNT) or 0)

    def read_loop_states(self) -> dict[str, LoopState]:
        return LoopCatalog(self.session.repo).read_states()

    def collect_proofs(self) -> dict[str, ProofRecord | None]:
        """Return the proofs of the feature's tasks, and of each phase loop that made the check pass."""
        repo = self.session.repo
        store = PlanStore(repo)
        proofs: dict[str, ProofRecord | None] = {}
        if store.exists:
            plan = store.read_history().plan
            if plan.id == self.pipeline.definition.context.feature_id:
                proofs |= get_task_proofs(load_task_progress(repo, plan))
        for loop_id, state in self.read_loop_states().items():
            if state.definition.loop_type == LoopType.PHASE and state.proof:
                proofs[loop_id] = state.proof
        return proofs

    def build_base_definition(self) -> LoopDefinition:
        """Return the definition from which every child loop's definition derives."""
        remaining_reversals = None
        if self.toggles["reversal_protocol"].level != "off":
            remaining_reversals = max(0, MAX_REVERSALS - self.reversal_count)
        context = LoopContext(reversal_round=self.reversal_count, coding_model=self._find_coding_model())
        definition = self.pipeline.definition.derive_child_definition()
        return replace(definition, reversals=remaining_reversals, context=context)

    def build_loop_definition(self, name: str, phase: str, *, report_only: bool = False) -> LoopDefinition:
        """Return the definition of the loop `name` in `phase`, with its rejection count and cap applied."""
        definition = derive_phase_definition(self.build_base_definition(), name, phase, report_only=report_only)
        if rejection_count := self.get_annotation(annotation_keys.get_rejection_count_key(phase)):
            definition = replace(definition, context=replace(definition.context, rejection_count=int(rejection_count)))
        loop_settings = self.options.config.loops.get(name)
        if loop_settings and loop_settings.cap:
            return replace(definition, cap=loop_settings.cap)
        if name == "validate" and not self.pipeline.definition.context.has_explicit_cap:
            return replace(definition, cap=VALIDATE_CAP)
        return definition

    def build_child_options(self, loop_type: LoopType, create_strategy: StrategyFactory) -> LoopOptions:
        """Return the options for a child loop that shares the pipeline's budget."""
        return replace(
            self.options,
            create_strategy=create_strategy,
            cli_settings=Settings(),
            loop_type=loop_type,
            shared_budget=self.pipeline.budget,
        )

    def run_child_loop(self, name: str, definition: LoopDefinition, create_strategy: StrategyFactory) -> None:
        """Start or resume the loop `name`. Raise `PipelineStopped` unless it finishes as done."""
        loop_id, state = self._resolve_loop(name, definition)
        if state is None or state.is_active:
            self.check_limits()
            options = replace(self.build_child_options(definition.loop_type, create_strategy), holds_lock=True)
            state = run_loop(options, self.session.repo, loop_id, lambda: definition)
        self.session.reload_state()
        if state is None or state.status == "done":
            return
        if state.status == "escalated":
            raise PipelineStopped(loop=state)
        if state.awaits_review:
            raise PipelineStopped(AWAITING_REVIEW_REASON)
        self.check_limits()
        raise PipelineStopped("a quota did not reset")

    def rerun_if_stale(self, name: str, definition: LoopDefinition, create_strategy: StrategyFactory) -> bool:
        """Rerun the loop `name` if the code changed after its verdict, or resume a rerun. Return whether it ran."""
        finished_runs = [
            state
            for state in self.read_loop_states().values()
            if state.definition.context.loop_name == name
            and state.status == "done"
            and _get_round_key(state.definition) == _get_round_key(definition)
        ]
        rerun_definition = replace(definition, context=replace(definition.context, rerun_number=len(finished_runs)))
        _, rerun_state = self._resolve_loop(name, rerun_definition)
        if rerun_state is None and (not finished_runs or any(map(self._is_verdict_current, finished_runs))):
            return False
        self.run_child_loop(name, rerun_definition, create_strategy)
        return True

    def _is_verdict_current(self, state: LoopState) -> bool:
        """Return whether only plan and config files have changed since the last record of `state`."""
        repo = self.session.repo
        commit = find_record_commit(repo, state, len(state.records) - 1)
        if not commit:
            return False
        return all(
            path.startswith(("plan/", f"{OVERRIDES_DIRECTORY}/")) for path in repo.list_changed_paths(commit, "HEAD")
        )

    def check_limits(self) -> None:
        """Raise if the run was cancelled, the shared budget is exhausted, or a pause was requested."""
        budget = self.pipeline.budget
        self.session.supervisor.cancellation.raise_if_cancelled()
        if budget.exhaustion_reason:
            self.pipeline.escalate("budget", budget.exhaustion_reason)
            raise PipelineStopped(loop=self.pipeline.state)
        if budget.is_pause_requested():
            raise PipelineStopped("stopped on request")

    def require_approval(self, gate_name: str, question: str) -> None:
        """Raise `PipelineStopped` unless the user has approved, or now approves, the current files at `gate_name`.

        The files are committed before they are displayed, including the user's uncommitted edits.
        """
        session = self.session
        current_gate = gates.build_gate(session.repo, gate_name, question)
        if gates.is_approved(self.pipeline.state, current_gate):
            return
        if (
            self.get_annotation(annotation_keys.GATE) != gate_name
            or self.get_annotation(annotation_keys.GATE_DIGEST) != current_gate.digest
        ):
            annotations = {
                annotation_keys.GATE: gate_name,
                annotation_keys.GATE_QUESTION: question,
                annotation_keys.GATE_DIGEST: current_gate.digest,
            }
            self.pipeline.reopen()
            edited_paths = session.workspace.take_snapshot().filter_pending(current_gate.files)
            self.pipeline.commit_note(f"waiting for the user: {question}", annotations, edited_paths)
        current_gate = gates.attach_changes(session.repo, self.pipeline.state, current_gate)
        if not (self.confirm_gate and self.confirm_gate(current_gate)):
            raise PipelineStopped(question, gate=current_gate)
        gates.record_approval(session, self.pipeline, current_gate)

    def _resolve_loop(self, name: str, definition: LoopDefinition) -> tuple[str, LoopState | None]:
        """Return the id and state of the loop `name` that matches `definition`, or an unused id and None."""
        states = self.read_loop_states()
        for loop_id in generate_numbered_ids(name):
            state = states.get(loop_id)
            if state is None:
                if self._is_id_available(loop_id):
                    return loop_id, None
            elif state.last_record.kind != "Closed" and _get_run_key(state.definition) == _get_run_key(definition):
                return loop_id, state
        raise AssertionError("generate_numbered_ids is infinite")

    def _is_id_available(self, loop_id: str) -> bool:
        """Return whether `loop_id` has no state file, or only one whose runner was killed before its first commit."""
        repo = self.session.repo
        path = get_state_path(loop_id)
        text = read_text(repo.root / path)
        if text is None:
            return True
        return is_managed_state_file(text) and repo.read_committed_file("HEAD", path) is None

    def _find_coding_model(self) -> str | None:
        """Return the last model that a child loop's coding agent reported."""
        children = [state for state in self.read_loop_states().values() if state.definition.parent]
        calls = [record.call for state in children for record in state.records if record.call]
        return next((call.model for call in reversed(calls) if call.model), None)


def _get_run_key(definition: LoopDefinition) -> tuple[object, ...]:
    """Return the fields that identify one run of a named loop."""
    return *_get_round_key(definition), definition.context.rejection_count, definition.context.rerun_number


def _get_round_key(definition: LoopDefinition) -> tuple[object, ...]:
    """Return the fields that all runs of a named loop share within one phase and reversal round."""
    return definition.parent, definition.phase, definition.context.reversal_round, definition.report_only
