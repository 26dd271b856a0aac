"""The two ways to get a `LoopRunner`: arm a new loop, or resume a committed one."""

from collections.abc import Callable
from dataclasses import replace

from orchestrator.checks.findings import Observation, summarize_findings
from orchestrator.checks.flakes import get_failed_tests
from orchestrator.loop.evaluation import GOAL_NOT_STARTED, observe_without_turn
from orchestrator.loop.recovery import OfflineChoice, Recovery, resolve_offline_changes
from orchestrator.loop.runner import LoopComponents, LoopRunner, find_pending_policy
from orchestrator.loop.stop_rules import apply_stop_rules
from orchestrator.ratchet.engine import RatchetPolicy
from orchestrator.state import test_names
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.model import LoopState
from orchestrator.state.records import Record
from orchestrator.store.events import LoopStarted, RecordCommitted
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.units import format_timestamp
from orchestrator.workspace.workspace import Workspace


def arm_loop(
    components: LoopComponents, definition: LoopDefinition, on_baseline: Callable[[Observation], None] = lambda _: None
) -> LoopRunner | None:
    """Observe the baseline, and commit `definition` with the charge for the first call. None if there is no work.

    `on_baseline` gets the observation first, and may raise to prevent arming.
    """
    workspace = components.workspace
    observation = observe_without_turn(components.strategy, workspace, LoopState(definition))
    on_baseline(observation)
    _validate_baseline(definition, observation)
    has_open_goal = bool(definition.goal) and not definition.has_metric
    if not (observation.findings or has_open_goal or definition.report_only):
        return None
    workspace.inventory.record_loop_start(workspace.current)
    summary = summarize_findings(observation.findings, components.secrets)
    failing_tests = None if observation.tests is None else sorted(get_failed_tests(observation))
    record = Record(
        "Armed",
        format_timestamp(),
        charges_next_call=definition.report_only or components.control.reserve_call(),
        definition=definition,
        observation=replace(summary, passed_test_count=observation.passed_test_count),
        measurement=observation.measurement and replace(observation.measurement, kept=True),
        encoded_tests=test_names.encode_names(observation.tests),
        encoded_failing_tests=test_names.encode_names(failing_tests),
    )
    return _commit_first_records(components, observation, _add_user_changes(record, workspace, definition))


def arm_report_loop(components: LoopComponents, definition: LoopDefinition) -> LoopRunner:
    """Commit a `report_only` loop with its single observation, which ends it. No agent is called."""
    observation = observe_without_turn(components.strategy, components.workspace, LoopState(definition))
    summary = summarize_findings(observation.findings, components.secrets)
    armed_record = Record("Armed", format_timestamp(), charges_next_call=True, definition=definition)
    report_record = Record("Iteration", format_timestamp(), 1, observation=summary, usage=observation.usage)
    report_record = apply_stop_rules(LoopState(definition), report_record)
    return _commit_first_records(components, observation, armed_record, report_record)


def resume_loop(
    components: LoopComponents, recovery: Recovery, offline_choice: OfflineChoice, *, commit_all: bool
) -> LoopRunner:
    """Record any interrupted iteration, observe the checkout again, and charge the next call if one is needed.

    `commit_all` is for a managed worktree, in which no uncommitted file can be the user's.
    """
    workspace = components.workspace
    components.emit(LoopStarted(workspace.state_file.state, resumed=True))
    recovery.recover_iteration()
    state = workspace.state_file.state
    if not state.is_active or find_pending_policy(components.policies, state):
        return LoopRunner(components)
    guard_result = resolve_offline_changes(workspace, state, offline_choice, components.emit)
    runner = LoopRunner(components)
    runner.evaluate_resumed_work(guard_result, commit_all=commit_all)
    return runner


def _validate_baseline(definition: LoopDefinition, observation: Observation) -> None:
    if observation.start_error and not definition.report_only:
        directory = "the repository's root" if definition.dir == "." else definition.dir
        raise OrchestratorError(
            f"the check cannot start: {observation.start_error}",
            f"fix the command or install what it needs. It runs with `sh`, in {directory}.",
        )
    if definition.has_metric and observation.measurement is None:
        raise OrchestratorError(
            f"a metric needs a check that passes from the start: {observation.findings[0].summary}",
            "fix that first, manually or with a loop that has no `--metric`.",
        )
    if definition.allow_failing and observation.findings and observation.tests is None:
        raise OrchestratorError(
            f"--allow-failing excuses single tests, and the check names none: {observation.findings[0].summary}",
            "fix that first, or name the check's report with `--junit`.",
        )


def _commit_first_records(components: LoopComponents, observation: Observation, *records: Record) -> LoopRunner:
    state = components.workspace.state_file.commit_records(*records)
    components.emit(LoopStarted(state, resumed=False))
    components.emit(RecordCommitted(state, new=observation.findings))
    # The first prompt needs a finding even if the check passes on the baseline.
    return LoopRunner(components, observation.findings or (GOAL_NOT_STARTED,))


def _add_user_changes(record: Record, workspace: Workspace, definition: LoopDefinition) -> Record:
    """Back up the user's uncommitted files, which are part of the baseline, and reference the backup in `record`."""
    uncommitted_paths = workspace.inventory.exclude_generated(workspace.current.dirty)
    if not uncommitted_paths:
        return record
    backup_ref = workspace.create_backup("armed")
    guarded_paths = sorted(filter(RatchetPolicy(protect=definition.protect).is_guarded, uncommitted_paths))
    return replace(
        record,
        backup_refs=(backup_ref,),
        user_changes_commit=workspace.current.backup_commit or "",
        user_guarded_paths=tuple(guarded_paths),
    )
