"""Start a loop or resume it: `run_loop` does whichever applies, so that repeating a command is always safe."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from orchestrator.checks.findings import Observation
from orchestrator.config.settings import Config, Settings, format_flag
from orchestrator.loop.protocols import CompletionPolicy, LoopStrategy
from orchestrator.loop.recovery import OfflineChoice
from orchestrator.loop.runner import LoopComponents, LoopRunner
from orchestrator.loop.start import arm_loop, arm_report_loop, resume_loop
from orchestrator.proof.executor import CheckTarget
from orchestrator.runtime import amend
from orchestrator.runtime.agent_client import create_recovery
from orchestrator.runtime.check_runner import CheckRunner
from orchestrator.runtime.check_strategy import CheckStrategy, OutputTrackingStrategy
from orchestrator.runtime.checkout_validation import validate_isolated_checkout
from orchestrator.runtime.definition import find_differing_keys, format_flags, require_armable, require_prices
from orchestrator.runtime.hook_server import serve_hook_requests
from orchestrator.runtime.notification import send_notification
from orchestrator.runtime.pool import SharedBudget
from orchestrator.runtime.sandbox_defaults import is_sandbox_needed
from orchestrator.runtime.session import LoopSession, open_session
from orchestrator.state.definition import LoopDefinition, LoopType
from orchestrator.state.model import LoopState
from orchestrator.state.records import format_paths
from orchestrator.store import private_commands
from orchestrator.store.escalation import AWAITING_REVIEW_REASON, format_resume_command
from orchestrator.store.events import Listener, LoopFinished, Notice
from orchestrator.system import cancellation_points
from orchestrator.system.errors import OrchestratorError, SignalInterrupt, SuspendedError
from orchestrator.system.git.repo import Repo
from orchestrator.system.process.cancellation import Cancellation
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import to_single_line
from orchestrator.workspace.population import populate_checkout, restore_uncommitted_tests
from orchestrator.workspace.setup import copy_carried_files, require_worktree_imports, run_setup_command

StrategyFactory = Callable[[LoopSession], LoopStrategy]
PolicyFactory = Callable[[LoopSession], CompletionPolicy]


@dataclass(frozen=True)
class LoopOptions:
    """The caller's request: how this process runs a loop. Unlike a definition, it is never stored."""

    create_strategy: StrategyFactory
    emit: Listener
    cancellation: Cancellation = field(default_factory=Cancellation)

    # If the loop is already armed, its definition must match these three.
    cli_settings: Settings = field(default_factory=Settings)
    goal: str | None = None
    loop_type: LoopType = LoopType.RUN

    config: Config = field(default_factory=Config)  # Provides the environments of named agents.
    policy_factories: Sequence[PolicyFactory] = ()  # Their policies apply after the strategy's.
    offline_choice: OfflineChoice = None
    tracks_check_outputs: bool = False  # See `OutputTrackingStrategy`.

    # See `open_session`.
    holds_lock: bool = False
    excluded_variables: tuple[str, ...] = ()
    shared_budget: SharedBudget | None = None
    max_calls: int | None = None
    waits_for_quota: bool = True


def run_loop(
    options: LoopOptions, repo: Repo, loop_id: str, create_definition: Callable[[], LoopDefinition] | None = None
) -> LoopState | None:
    """Resume `loop_id` in `repo`, or arm it with the result of `create_definition`. None if there is no work."""
    with (
        open_session(
            repo,
            loop_id,
            options.emit,
            options.cancellation,
            holds_lock=options.holds_lock,
            excluded_variables=options.excluded_variables,
            shared_limit=options.shared_budget,
            max_calls=options.max_calls,
            waits_for_quota=options.waits_for_quota,
        ) as session,
        cancellation_points.use_cancellation_check(options.cancellation.raise_after_grace_period),
    ):
        if session.state_file.exists:
            if create_definition and options.loop_type is LoopType.TASK and session.state.is_active:
                amend.sync_parent_check(session, create_definition().check)
            return _resume_and_run(options, session)
        if create_definition is None:
            raise OrchestratorError(f'the loop "{loop_id}" was never armed.', "start it with `orchestrator run`.")
        return _arm_and_run(options, session, replace(create_definition(), id=loop_id))


def require_matching_definition(options: LoopOptions, state: LoopState) -> None:
    """Raise OrchestratorError if `options` contradict the definition that `state` was armed with."""
    definition = state.definition
    loop_id = definition.id
    secrets = SecretMasker(os.environ, definition.secrets)
    if definition.loop_type != options.loop_type:
        raise OrchestratorError(
            f'the loop "{loop_id}" is a {definition.loop_type} loop, which only its original caller can resume.',
            f"continue with {format_resume_command(state)}, or abandon the loop with `orchestrator close {loop_id}`.",
        )
    if options.goal is not None and not secrets.is_same_user_text(options.goal, definition.goal):
        raise OrchestratorError(
            f'the loop "{loop_id}" has another goal: "{to_single_line(definition.goal, 80)}".',
            f"give the new goal a different `--id`, or continue the old one: `orchestrator resume {loop_id}`.",
        )
    if keys := find_differing_keys(definition, options.cli_settings):
        flags = secrets.mask_text(format_flags(options.cli_settings, keys))
        raise OrchestratorError(
            f'the loop "{loop_id}" was armed with settings that differ from {flags}.',
            f'omit those flags, or amend the loop: `orchestrator extend {loop_id} {flags} --reason "..."`.',
        )


def prepare_session(options: LoopOptions, session: LoopSession, definition: LoopDefinition) -> LoopSession:
    """Return `session` configured for `definition`. Check this machine's prerequisites, and set up a new worktree."""
    sandbox_keys = [key for key in options.cli_settings.get_explicit_values() if key.startswith("sandbox_")]
    if "sandbox_network" in sandbox_keys and definition.has_open_network:
        raise OrchestratorError("--sandbox-network has no effect, because the network is open.", "add `--sandbox`.")
    if sandbox_keys and not is_sandbox_needed(definition):
        raise OrchestratorError(
            f"{format_flag(sandbox_keys[0])} has no effect without the sandbox.", "add `--sandbox`."
        )
    session = session.configure_environment(definition, options.config)
    repo, workspace = session.repo, session.workspace
    require_prices(definition)
    if missing_variables := session.secrets.find_missing_variables(
        " ".join([*definition.check, *definition.coding_agents])
    ):
        raise OrchestratorError(
            f"the loop's commands use the value of {missing_variables[0]}, which is not set here.",
            f"export {missing_variables[0]}, then run the same command again.",
        )
    if definition.protect:
        # `**` is left out, because watching every ignored file could mean reading all of `node_modules`.
        workspace.tree.tracked_globs += tuple(
            glob for glob in definition.protect if glob != "**" and not glob.startswith("!")
        )
        workspace.take_snapshot()
    if definition.hidden_check:
        private_commands.load_command(
            repo, definition, "hidden_check"
        )  # Raises if this clone lacks the command's text.
    if definition.worktree and repo.is_linked:
        _set_up_checkout(session, definition)
    return session


def _set_up_checkout(session: LoopSession, definition: LoopDefinition) -> None:
    """Complete a managed checkout. Each step does nothing if it has been done before."""
    checkout, workspace = session.repo, session.workspace
    is_populated_now = checkout.is_isolated and populate_checkout(checkout, definition.id) is not None
    if is_populated_now and session.state_file.exists:
        restore_uncommitted_tests(workspace.tree, session.state)
    if definition.carry:
        copy_carried_files(checkout, definition.carry, session.emit)
    run_setup_command(checkout, definition, session.supervisor, session.emit)
    workspace.take_snapshot()
    require_worktree_imports(checkout, definition.root_check_commands, session.supervisor, session.relocation)


def _arm_and_run(options: LoopOptions, session: LoopSession, definition: LoopDefinition) -> LoopState | None:
    omitted_files = None
    # A task or a follow-up starts from other loops' commits, and not from the user's checkout.
    if session.repo.is_isolated and definition.loop_type is LoopType.RUN and not definition.context.delivery_record:
        omitted_files = populate_checkout(session.repo, definition.id, with_uncommitted_tests=True)
    if omitted_files and omitted_files.uncommitted_paths:
        paths = format_paths(omitted_files.uncommitted_paths)
        session.emit(Notice(f"Your uncommitted changes to {paths} stay behind. To work on them, add `--no-worktree`."))
    require_armable(session.repo, definition)
    session = prepare_session(options, session, definition)
    components = _build_components(options, session, definition)
    # A review's observation costs money, so even a report-only review runs as an iteration, which is charged first.
    if definition.report_only and definition.loop_type is not LoopType.REVIEW:
        return _run_and_notify(options, session, arm_report_loop(components, definition))
    before_baseline = session.workspace.current

    def validate_checkout(baseline_run: Observation) -> None:
        if omitted_files:
            validate_isolated_checkout(CheckRunner(session, definition), omitted_files, before_baseline, baseline_run)

    runner = arm_loop(components, definition, validate_checkout)
    return _run_and_notify(options, session, runner) if runner else None


def _resume_and_run(options: LoopOptions, session: LoopSession) -> LoopState:
    state = session.state
    require_matching_definition(options, state)
    if not state.is_active:
        session.journal.clear()
        options.emit(LoopFinished(state))
        return state
    session = prepare_session(options, session, state.definition)
    components = _build_components(options, session, state.definition)
    is_task = state.definition.loop_type is LoopType.TASK
    try:
        runner = resume_loop(components, create_recovery(session), options.offline_choice, commit_all=is_task)
    except SuspendedError as error:
        raise SuspendedError(session.secrets.sanitize_text(error.message), error.hint) from error
    return _run_and_notify(options, session, runner)


def _build_components(options: LoopOptions, session: LoopSession, definition: LoopDefinition) -> LoopComponents:
    def run_check(target: CheckTarget) -> Observation:
        return CheckRunner.from_state(session, session.state).run_in_target(target)

    strategy = options.create_strategy(session)
    policies = strategy.create_policies(definition) if isinstance(strategy, CheckStrategy) else []
    policies += [create_policy(session) for create_policy in options.policy_factories]
    return LoopComponents(
        strategy=OutputTrackingStrategy(strategy, session.repo) if options.tracks_check_outputs else strategy,
        policies=policies,
        check=None if definition.loop_type is LoopType.PYTHON else run_check,
        workspace=session.workspace,
        turn_runner=session.turn_runner,
        control=session.control,
        secrets=session.secrets,
        emit=session.emit,
    )


def _run_and_notify(options: LoopOptions, session: LoopSession, runner: LoopRunner) -> LoopState:
    with _suspend_on_error(session.state), serve_hook_requests(session.repo):
        state = runner.run_until_stopped()
    session.journal.clear()
    signal = options.cancellation.signal if state.is_active else None
    event = LoopFinished(state, _get_pause_reason(state, signal))
    options.emit(event)
    send_notification(session.repo, event, options.emit)
    if signal:
        raise SignalInterrupt(signal, f"continue with {format_resume_command(state)}.")
    return state


@contextmanager
def _suspend_on_error(state: LoopState) -> Iterator[None]:
    """Convert an error in the block to Suspended, because an armed loop can be resumed from its last commit."""
    resume_hint = f"Continue from the last commit with {format_resume_command(state)}."
    try:
        yield
    except OrchestratorError as error:
        raise SuspendedError(error.message, f"{error.hint} {resume_hint}") from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise SuspendedError(f"the disk is full: {error}.", f"free some space. {resume_hint}") from error


def _get_pause_reason(state: LoopState, signal: int | None) -> str:
    if not state.is_active:
        return ""
    if signal:
        return "interrupted"
    if state.awaits_review:
        return AWAITING_REVIEW_REASON
    if state.has_prepaid_call and state.last_record.call:
        return f"the quota is still exhausted: {state.last_record.call.message}"
    return "stopped on request"
