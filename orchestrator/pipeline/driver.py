"""The pipeline's control flow. It is code rather than prompt instructions, so an agent cannot bypass it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from orchestrator.checks.findings import compute_fingerprint
from orchestrator.config.toggles import load_toggles
from orchestrator.pipeline import annotation_keys, archive, artifacts, gates, reversal, security
from orchestrator.pipeline.artifacts import BRIEF, DESIGN, REQUIREMENTS, SECURITY_REPORT
from orchestrator.pipeline.build_phase import run_build_phase
from orchestrator.pipeline.feature import Feature, PipelineStopped
from orchestrator.pipeline.gates import Gate
from orchestrator.pipeline.loops import OWNING_PHASE, get_strategy_factory
from orchestrator.pipeline.phases import PHASES, Phase
from orchestrator.pipeline.skips import read_skipped_phases
from orchestrator.pipeline.strategies import DocumentStrategy
from orchestrator.planning.plan.progress import find_current_run, load_task_loops
from orchestrator.runtime.check_strategy import CheckStrategy
from orchestrator.runtime.launcher import LoopOptions, prepare_session, require_matching_definition
from orchestrator.runtime.notification import send_notification
from orchestrator.runtime.parent_loop import ParentLoop
from orchestrator.runtime.session import LoopSession, open_session
from orchestrator.state.definition import LoopDefinition, LoopType
from orchestrator.state.layout import PIPELINE_ID, SKIPS_FILE, get_state_path
from orchestrator.state.model import LoopState
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.events import Listener, LoopFinished, Notice, PhaseStarted
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import make_slug
from orchestrator.workspace.lifecycle import clean_up_worktrees

_MAX_REFRESH_ROUNDS = 3


@dataclass(frozen=True)
class Brief:
    """A feature brief. `name` is the fallback title."""

    name: str
    text: str
    is_design: bool = False  # A feature that starts after P0 without a brief uses its design as `text`.

    @property
    def title(self) -> str:
        return artifacts.parse_title(self.text) or self.name

    @property
    def feature_id(self) -> str:
        return make_slug(self.title, 32)

    @property
    def digest(self) -> str:
        return compute_fingerprint([self.text])


@dataclass(frozen=True)
class PipelineResult:
    """The pipeline's state after a run, the path of its state file, and the cause if it stopped early."""

    state: LoopState
    path: str
    stopped: PipelineStopped | None = None


@dataclass(frozen=True)
class Pipeline:
    """Runs a feature through the phases from `first_phase` to `last_phase`."""

    repo: Repo
    options: LoopOptions
    get_listener: Callable[[str], Listener]
    confirm_gate: Callable[[Gate], bool] | None = None
    first_phase: str = "P0"
    last_phase: str = "P7"  # The caller runs P8 and P9, using the `PipelineResult`.
    jobs: int = 1

    def run(self, brief: Brief | None, build_definition: Callable[[], LoopDefinition]) -> PipelineResult:
        """Start or resume the feature. `build_definition` is called only for a new feature."""
        if archived_result := self._find_archived_result(brief):
            return archived_result
        with open_session(self.repo, PIPELINE_ID, self.options.emit, self.options.cancellation) as session:
            clean_up_worktrees(self.repo, self.options.emit)
            is_resumed = session.state_file.exists
            feature = self._open_feature(session, brief, build_definition)
            initial_record_count = len(session.state.records)
            stopped = None
            try:
                self._run_phases(feature, is_resumed)
            except PipelineStopped as error:
                stopped = error
            state = session.state
            path = state.path
            if state.status == "done":
                path = get_state_path(PIPELINE_ID, archive.archive_feature(feature.session.workspace, state))
            if len(state.records) > initial_record_count or state.is_active:
                self._send_notification(state, stopped)
            return PipelineResult(state, path, stopped)

    def _find_archived_result(self, brief: Brief | None) -> PipelineResult | None:
        """Return the result of an archived pipeline, if no feature is in progress and this run refers to that one."""
        can_be_archived = brief or (self.last_phase > "P7" and not artifacts.read_documents(self.repo.root))
        if not can_be_archived or LoopCatalog(self.repo).read_state(PIPELINE_ID):
            return None
        archived = archive.find_archived_pipeline(self.repo, brief.digest if brief else None)
        return PipelineResult(*archived) if archived else None

    def _send_notification(self, pipeline: LoopState, stopped: PipelineStopped | None) -> None:
        """Send the notification for the loop that stopped the pipeline, or else for `pipeline`."""
        state = stopped.loop if stopped and stopped.loop else pipeline
        definition = replace(state.definition, notify=pipeline.definition.notify)
        reason = stopped.reason if stopped else f"reached the end of {self.last_phase}"
        send_notification(self.repo, LoopFinished(replace(state, definition=definition), reason), self.options.emit)

    def _open_feature(
        self, session: LoopSession, brief: Brief | None, build_definition: Callable[[], LoopDefinition]
    ) -> Feature:
        repo = self.repo
        if session.state_file.exists:
            self._require_same_feature(session.state, brief)
            definition = session.state.definition
        else:
            brief = brief or self._read_existing_brief()
            definition = self._create_definition(session, brief, build_definition)
        session = prepare_session(self.options, session, definition)
        pipeline = ParentLoop(session, definition)
        if annotation_keys.PHASE not in pipeline.state.annotations:
            self._commit_brief(session, pipeline, brief)
        toggles = load_toggles(repo.root)
        feature = Feature(session, pipeline, self.options, toggles, self.get_listener, self.confirm_gate)
        plan_id = definition.context.feature_id or ""
        _, integration_revision = find_current_run(repo, plan_id)
        task_states, _ = load_task_loops(repo, plan_id, integration_revision)
        pipeline.load_child_usage(feature.read_loop_states().values())
        pipeline.budget.load_usage(task_states.values())
        return feature

    def _require_same_feature(self, state: LoopState, brief: Brief | None) -> None:
        definition = state.definition
        require_matching_definition(self.options, state)
        if state.last_record.kind == "Closed":
            raise OrchestratorError(
                f'the pipeline of "{definition.goal}" was closed.',
                "to start again, move plan/current/ to a directory in plan/_archive/, and commit the move.",
            )
        current_phase = state.annotations.get(annotation_keys.PHASE, "P0")
        if current_phase > self.last_phase:
            self.options.emit(Notice(f"The feature is at {current_phase} already, so there is nothing to do."))
        if brief is None or brief.digest == definition.context.brief_digest:
            return
        if brief.feature_id != definition.context.feature_id:
            raise OrchestratorError(
                f'plan/current/ holds another feature, "{definition.goal}".',
                "finish it with `orchestrator pipeline run`; or close it, and move that directory to plan/_archive/.",
            )
        if brief.text != read_text(self.repo.root / BRIEF):
            self.options.emit(Notice(f"The pipeline reads the brief from {BRIEF}. Make your changes in that file."))

    def _read_existing_brief(self) -> Brief:
        if text := read_text(self.repo.root / BRIEF):
            return Brief("feature", text)
        if self.first_phase > "P0" and (text := read_text(self.repo.root / DESIGN)):
            return Brief("feature", text, is_design=True)
        raise OrchestratorError("no feature is in progress.", "pass a brief: `orchestrator pipeline run brief.md`.")

    def _create_definition(
        self, session: LoopSession, brief: Brief, build_definition: Callable[[], LoopDefinition]
    ) -> LoopDefinition:
        if self.first_phase > "P1" and not any(self.repo.root.glob(REQUIREMENTS)):
            raise OrchestratorError(
                f"{self.first_phase} needs {REQUIREMENTS}.", "write the requirements, or start from P1."
            )
        base = build_definition()
        context = replace(base.context, feature_id=brief.feature_id, brief_digest=brief.digest)
        goal = session.secrets.sanitize_text(brief.title)
        return replace(base, id=PIPELINE_ID, loop_type=LoopType.PIPELINE, phase="P0", goal=goal, context=context)

    def _commit_brief(self, session: LoopSession, pipeline: ParentLoop, brief: Brief | None) -> None:
        """Write `brief` to `plan/current/`, and commit it together with any uncommitted feature documents."""
        brief_file = self.repo.root / BRIEF
        if brief and not brief.is_design and read_text(brief_file) != brief.text:
            if brief_file.exists():
                session.workspace.create_backup("earlier-brief")
            self.repo.write_file(BRIEF, brief.text)
        paths = session.workspace.take_snapshot().filter_pending(artifacts.read_documents(self.repo.root))
        if brief_file.exists():
            paths |= {BRIEF}
        annotations = {annotation_keys.PHASE: self.first_phase}
        pipeline.commit_note(f"copied the brief, to start at {self.first_phase}", annotations, paths)

    def _run_phases(self, feature: Feature, is_resumed: bool) -> None:
        pipeline = feature.pipeline
        if pipeline.state.status == "escalated" and not feature.get_annotation(annotation_keys.GATE):
            raise PipelineStopped(loop=pipeline.state)
        while pipeline.state.status != "done" and feature.get_annotation(annotation_keys.PHASE) <= self.last_phase:
            phase = PHASES[feature.get_annotation(annotation_keys.PHASE)]
            has_pending_rework = bool(feature.get_annotation(annotation_keys.REWORK_REPORT))
            if not has_pending_rework and self._try_skip_phase(feature, phase):
                continue
            self.options.emit(PhaseStarted(phase.name, phase.title, is_resumed))
            is_resumed = False
            if has_pending_rework:
                reversal.run_rework(feature)
                continue
            try:
                self._run_phase(feature, phase)
            except PipelineStopped as stopped:
                loop = stopped.loop
                if loop is None or loop.stop_rule != "blocked" or not phase.changes_code:
                    raise
                if not reversal.request_reversal(feature, loop):
                    raise
                continue
            self._accept_phase(feature, phase)

    def _try_skip_phase(self, feature: Feature, phase: Phase) -> bool:
        """Skip `phase` if the skips file lists it and the user has not rejected it. Return whether it was skipped."""
        reason = read_skipped_phases(self.repo.root).get(phase.name)
        if reason is None or feature.get_annotation(annotation_keys.get_rejection_reason_key(phase.name)):
            return False
        reason = feature.session.secrets.sanitize_text(reason)
        self.options.emit(Notice(f"{phase.name}: Skipped: {reason}"))
        annotations = {annotation_keys.PHASE: _get_next_phase_name(phase), annotation_keys.GATE: ""}
        paths = feature.session.workspace.take_snapshot().filter_pending([SKIPS_FILE])
        feature.pipeline.commit_note(f"skipped {phase.name}: {reason}", annotations, paths)
        return True

    def _accept_phase(self, feature: Feature, phase: Phase) -> None:
        """Require the approvals for `phase`, then advance to the next phase or finish the pipeline."""
        if phase.name >= "P5":
            self._require_security_approval(feature)
        if phase.name == "P7":
            archive.require_no_active_loops(self.repo)
            feature.pipeline.mark_done("the feature is finished", feature.collect_proofs())
            return
        if phase.name == "P0":
            feature.require_approval(phase.name, "is the design right?")
        elif gates.is_interactive(self.repo):
            feature.require_approval(phase.name, f"accept {phase.name}, {phase.title}?")
        annotations = {annotation_keys.PHASE: _get_next_phase_name(phase)}
        rejection_key = annotation_keys.get_rejection_reason_key(phase.name)
        if feature.get_annotation(rejection_key):
            annotations[rejection_key] = ""
        feature.pipeline.commit_note(f"accepted {phase.name}, {phase.title}", annotations)

    def _require_security_approval(self, feature: Feature) -> None:
        """Require approval of open critical findings in every run mode, once for each distinct set of findings."""
        findings = security.find_open_critical_findings(read_text(self.repo.root / SECURITY_REPORT) or "")
        gate_name = gates.CRITICAL_PREFIX + compute_fingerprint(findings)[:8]
        if findings and not feature.get_annotation(annotation_keys.get_approval_key(gate_name)):
            summary = feature.session.secrets.sanitize_text("; ".join(findings[:5]))
            question = f"continue, although the security report leaves a critical finding open? {summary}"
            feature.require_approval(gate_name, question)

    def _run_phase(self, feature: Feature, phase: Phase) -> None:
        """Produce the outputs of `phase`, address the user's rejection if there is one, and run the phase's loops."""
        config = self.options.config
        rejection_reason = feature.get_annotation(annotation_keys.get_rejection_reason_key(phase.name))
        if phase.outputs:
            name = phase.name.lower()
            create_strategy = partial(
                DocumentStrategy,
                template=f"phase-{name}.md.j2",
                validate=phase.validate_outputs,
                template_variables={"max_criteria": config.max_criteria},
            )
            definition = replace(feature.build_loop_definition(name, phase.name), goal=rejection_reason)
            feature.run_child_loop(name, definition, create_strategy)
        elif phase.name == "P3":
            run_build_phase(feature, self.jobs)
        if rejection_reason and not phase.outputs:
            definition = replace(feature.build_loop_definition("revise", phase.name), goal=rejection_reason)
            feature.run_child_loop("revise", definition, CheckStrategy)
        for name in phase.loop_names:
            level = "on" if name == "validate" else feature.toggles[name].level
            if level == "off":
                continue
            definition = feature.build_loop_definition(name, phase.name, report_only=level == "report-only")
            loop_id = "design_critic_p2" if name == "design_critic" and phase.name == "P2" else name
            feature.run_child_loop(loop_id, definition, get_strategy_factory(name, phase.name, config))
        if phase.name >= "P4":
            self._refresh_verdicts(feature)

    def _refresh_verdicts(self, feature: Feature) -> None:
        """Rerun the verification and the review until both apply to the current code.

        A fix made in either loop can make the other loop's verdict stale.
        """
        names = [name for name in ("verify_by_execution", "cross_model_review") if feature.toggles[name].level == "on"]
        for _ in range(_MAX_REFRESH_ROUNDS):
            has_rerun = False
            for name in names:
                phase_name = OWNING_PHASE[name]
                definition = feature.build_loop_definition(name, phase_name)
                create_strategy = get_strategy_factory(name, phase_name, self.options.config)
                has_rerun |= feature.rerun_if_stale(name, definition, create_strategy)
            if not has_rerun:
                return
        raise PipelineStopped("the fixes for the review and for the verification keep undoing each other")


def _get_next_phase_name(phase: Phase) -> str:
    return min(name for name in PHASES if name > phase.name)
