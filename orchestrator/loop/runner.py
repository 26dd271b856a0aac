"""Run the iterations of an armed loop until it ends or pauses.

The commit before an agent call charges that call against the cap. `state.open` is therefore true exactly when a call
is due, and a loop pauses by committing a record that charges none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.checks.findings import Finding, Observation
from orchestrator.loop.control import LoopControl
from orchestrator.loop.evaluation import CheckedWork, Evaluator, observe_without_turn
from orchestrator.loop.guard import Guard
from orchestrator.loop.protocols import CompletionPolicy, Evaluation, GuardResult, LoopStrategy, StepContext
from orchestrator.loop.recorder import Recorder, add_hook_finding
from orchestrator.loop.stop_rules import apply_stop_rules
from orchestrator.loop.turn import Turn, TurnRunner
from orchestrator.proof.executor import CheckFunction
from orchestrator.ratchet.baseline import Baseline
from orchestrator.state.model import LoopState
from orchestrator.state.records import Record
from orchestrator.store.events import Event, IterationStarted, Listener, Notice
from orchestrator.system.git.command import GitError
from orchestrator.system.secrets import SecretMasker
from orchestrator.workspace.workspace import Workspace


@dataclass(frozen=True)
class LoopComponents:
    """Everything that a runner is built from."""

    strategy: LoopStrategy
    policies: Sequence[CompletionPolicy]
    check: CheckFunction | None  # None if the strategy observes with code that cannot run in another checkout.
    workspace: Workspace
    turn_runner: TurnRunner
    control: LoopControl
    secrets: SecretMasker
    emit: Listener


class LoopRunner:
    """Runs a loop that is already armed. `findings` are the full findings of its last record, if they are known."""

    def __init__(self, components: LoopComponents, findings: tuple[Finding, ...] = ()) -> None:
        self.workspace = components.workspace
        self._components = components
        self._strategy = components.strategy
        self._turn_runner = components.turn_runner
        self._recorder = Recorder(self.workspace, components.control, components.secrets, components.emit, findings)
        self._guard, self._evaluator = self._load_baseline()

    @property
    def state(self) -> LoopState:
        """The state as last committed."""
        return self.workspace.state_file.state

    def run_until_stopped(self) -> LoopState:
        """Run until the loop is done, escalated or paused."""
        with self.workspace.backup.protect_files() as notices:
            for notice in notices:
                self.emit_event(Notice(notice))
            while True:
                if self.state.has_open_call:
                    self.emit_event(IterationStarted(self.state))
                    self.run_iteration()
                elif policy := find_pending_policy(self._components.policies, self.state):
                    policy.run_pending_step(self)
                    if self.state.is_active:  # The step may have merged other work, which moves the baseline.
                        self._guard, self._evaluator = self._load_baseline()
                else:
                    return self.state

    def run_iteration(self) -> LoopState:
        """Call the agent, revert what it may not do, run the check, and commit the work with its record."""
        step = self._get_step()
        checkpoint = self.workspace.create_checkpoint(step.state.iteration)
        turn = self._turn_runner.run_turn(self._strategy, step, checkpoint)
        guard_result = self._guard.review_turn(checkpoint)
        checked_work = self._evaluator.check_turn(step, turn, guard_result)
        return self._evaluate_and_commit(step, turn, checked_work)

    def evaluate_resumed_work(self, guard_result: GuardResult, *, commit_all: bool) -> LoopState:
        """Observe the checkout as an earlier runner left it, and commit a "Resumed" record.

        With `commit_all`, every file that differs from the baseline is committed as the agent's work.
        """
        observation = self._evaluator.check_resumed_work(self._get_step())
        if commit_all:
            changed_paths = guard_result.changed_paths.union(self._evaluator.get_edited_files())
            guard_result = replace(guard_result, changed_paths=changed_paths)
        guard_result = self._guard.ratchet.add_test_edits(guard_result)
        return self._evaluate_and_commit(self._get_step(), None, CheckedWork(guard_result, observation))

    def commit_record(self, record: Record, evaluation: Evaluation) -> LoopState:
        """Add `evaluation` and the stop rules' decision to `record`, and commit it with the work."""
        record = self._recorder.add_evaluation(record, evaluation)
        record = apply_stop_rules(self.state, record, is_final=evaluation.is_final)
        state = self._recorder.commit_record(record, evaluation)
        self._guard.accept_approvals(evaluation.guard_result.approvals)
        return state

    def observe_checkout(self) -> Observation:
        return observe_without_turn(self._strategy, self.workspace, self.state)

    def emit_event(self, event: Event) -> None:
        self._components.emit(event)

    def _evaluate_and_commit(self, step: StepContext, turn: Turn | None, checked_work: CheckedWork) -> LoopState:
        """Evaluate `checked_work`, and commit it. If the user's pre-commit hook rejects it, add that as a finding."""
        excluded_paths = self.workspace.inventory.excluded_paths
        evaluation = self._evaluator.evaluate_work(step, turn, checked_work)
        try:
            return self.commit_record(self._recorder.build_record(turn, evaluation), evaluation)
        except GitError:
            if evaluation.observation is None or not self.state.definition.run_git_hooks:
                raise
        self.workspace.inventory.record_excluded_paths(excluded_paths)
        checked_work = add_hook_finding(self.workspace, evaluation.guard_result, evaluation.observation)
        evaluation = self._evaluator.evaluate_work(step, turn, checked_work)
        return self.commit_record(self._recorder.build_record(turn, evaluation), evaluation)

    def _get_step(self) -> StepContext:
        return StepContext(self.state, self._recorder.findings)

    def _load_baseline(self) -> tuple[Guard, Evaluator]:
        """Find the version of each file that the work is compared with, and build the parts that depend on it."""
        components = self._components
        baseline = Baseline.from_loop(self.workspace.repo, self.state.guard_settings)
        guard = Guard(self.workspace, baseline, components.emit, can_classify_edits=components.check is not None)
        evaluator = Evaluator(
            components.strategy, components.policies, components.check, guard, self.workspace, components.control
        )
        return guard, evaluator


def find_pending_policy(policies: Sequence[CompletionPolicy], state: LoopState) -> CompletionPolicy | None:
    """Return the first of `policies` that has a step to take after the last record of `state`."""
    return next((policy for policy in policies if policy.has_pending_step(state)), None)
