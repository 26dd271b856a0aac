"""Run a loop's metric on git trees, each time in a clean checkout."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse

from orchestrator.checks.findings import Finding, Observation
from orchestrator.checks.metric import (
    Comparison,
    MeasurementError,
    ReferenceTreeError,
    Sampler,
    build_target_findings,
    compare_interleaved,
    measure_repeatedly,
)
from orchestrator.checks.metric_parser import (
    MetricOutputError,
    MissingNumberError,
    Reading,
    parse_last_reading,
    parse_reading,
)
from orchestrator.proof.change_set import ChangeSet, build_change_set, write_working_tree
from orchestrator.proof.executor import BaseResults, CheckTarget, CleanCheckoutExecutor
from orchestrator.proof.metric_scorers import find_scorers
from orchestrator.runtime.check_runner import CheckRunner
from orchestrator.runtime.session import LoopSession
from orchestrator.state.model import LoopState
from orchestrator.state.records import format_paths
from orchestrator.store.events import CheckStarted, Notice
from orchestrator.system import globs
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.command import GitError
from orchestrator.system.text import to_single_line, truncate_middle
from orchestrator.workspace.artifacts import BUILD_OUTPUT_GLOBS
from orchestrator.workspace.inventory import UntrackedFiles

_NO_PROOF_HINT = "To measure in the loop's checkout instead, with an unproven result, add `--no-proof`."


@dataclass(frozen=True)
class _CheckoutSetup:
    """What a clean checkout gets before the metric runs. Both trees of a comparison get the same."""

    files: UntrackedFiles
    uncommitted_inputs: tuple[str, ...] = ()
    runs_check: bool = False
    prebuilt_paths: tuple[str, ...] = ()  # The generated files among `files`.


def compare_trees(session: LoopSession, state: LoopState, reference_tree: str, candidate_tree: str) -> Comparison:
    """Measure the metric of `state` on `reference_tree` and `candidate_tree`."""
    return MetricRunner(session, state).compare_trees(reference_tree, candidate_tree)


class MetricRunner:
    """Measures the metric of the loop with `state`. For the baseline, `check_start_time` is when its check started."""

    def __init__(self, session: LoopSession, state: LoopState, check_start_time: float | None = None) -> None:
        self._check_start_time = check_start_time
        self._session = session
        self._state = state
        self._definition = state.definition
        self._check_runner = CheckRunner.from_state(session, state)
        # The first value of the loop sets the unit, to which every later one is converted.
        self._unit = state.score.unit if state.score else None

    def observe_baseline(self) -> Observation:
        """Measure the tree that the loop starts from. Raise OrchestratorError if that gives no value."""
        session, definition = self._session, self._definition
        if session.repo.get_head() is None:
            raise OrchestratorError("a metric is measured on a commit, and there is none.", "commit the files first.")
        change_set = self._build_baseline_change_set()
        tree = change_set.head_tree
        session.emit(CheckStarted("the metric"))
        try:
            with ExitStack() as stack:
                if definition.no_proof:
                    sample: Sampler = self._sample_value
                    first_value = sample()
                else:
                    setup, sample, first_value = self._select_setup(stack, tree, tree)
                    self._report_setup(setup, change_set)
                measurement = measure_repeatedly(sample, first_value, maximize=definition.maximize)
        except MeasurementError as error:
            raise self._build_baseline_error(error, change_set) from error
        scorers = find_scorers(session.repo, definition, change_set.working_tree, change_set.working_tree)
        if scorers.imported_paths:
            session.emit(
                Notice(
                    f"Protected, because the metric's script imports them: {format_paths(scorers.imported_paths)}. "
                    "To let the agent change one, name the file in the goal, or add `--allow-edit GLOB`."
                )
            )
        assert measurement.value is not None
        findings = build_target_findings(definition, measurement.value, scorers.instructions)
        return Observation(findings, measurement=replace(measurement, unit=self._unit or "", tree=tree))

    def observe_checkout(self) -> Observation:
        """Measure the loop's own checkout, as `--no-proof` asks. A failure is a finding."""
        self._session.emit(CheckStarted("the metric"))
        try:
            sample = self._sample_value
            measurement = measure_repeatedly(sample, sample(), maximize=self._definition.maximize)
        except MeasurementError as error:
            return Observation((Finding(error.summary, error.output),))
        return Observation(measurement=replace(measurement, unit=self._unit or ""))

    def compare_trees(self, reference_tree: str, candidate_tree: str) -> Comparison:
        """Measure `reference_tree` and `candidate_tree` alternately. Raise MeasurementError if a run has no value."""
        self._session.emit(CheckStarted("the metric"))
        with ExitStack() as stack:
            try:
                setup, sample_reference, first_value = self._select_setup(stack, reference_tree, candidate_tree)
            except MeasurementError as error:
                raise ReferenceTreeError(error.reason, error.output, error.hint or _NO_PROOF_HINT) from error
            sample_candidate = stack.enter_context(self._open_sampler(candidate_tree, "new", setup))
            comparison = compare_interleaved(
                sample_reference, sample_candidate, first_value, maximize=self._definition.maximize
            )
        candidate = replace(comparison.candidate, unit=self._unit or "", tree=candidate_tree)
        return replace(comparison, candidate=candidate, uncommitted_inputs=setup.uncommitted_inputs)

    def _report_setup(self, setup: _CheckoutSetup, change_set: ChangeSet) -> None:
        """Tell the user, before any agent call, what in `setup` and `change_set` may affect the result."""
        messages = []
        if paths := change_set.uncommitted_source_paths.difference(setup.uncommitted_inputs):
            messages.append(f"The metric is measured without your uncommitted changes to {format_paths(paths)}.")
        if setup.uncommitted_inputs:
            names = format_paths(setup.uncommitted_inputs)
            messages.append(f"The metric runs only with your uncommitted {names}, so the result will be unproven.")
        if setup.runs_check:
            messages.append("The metric needs the check's output, so the check runs before each measurement.")
        if setup.prebuilt_paths:
            messages.append(
                f"The metric needs files that neither it nor the check builds: {format_paths(setup.prebuilt_paths)}. "
                "Every tree is measured with the same copy. If the work affects them, add the build to `--metric`."
            )
        for message in messages:
            self._session.emit(Notice(message))

    def _select_setup(self, stack: ExitStack, tree: str, head_tree: str) -> tuple[_CheckoutSetup, Sampler, float]:
        """Return the first setup in which `tree` has a value, its sampler, which `stack` closes, and that value."""
        errors = []
        for setup in self._iter_setups(tree, head_tree):
            with ExitStack() as attempt:
                sample = attempt.enter_context(self._open_sampler(tree, "old", setup))
                try:
                    first_value = sample()
                except MeasurementError as error:
                    if not error.may_lack_input:
                        raise
                    errors.append(error)
                    continue
                stack.push(attempt.pop_all())
                return setup, sample, first_value
        raise errors[0]

    def _iter_setups(self, base_tree: str, head_tree: str) -> Iterator[_CheckoutSetup]:
        """Yield the setups in order of preference. Existing build output comes last: it belongs to only one tree."""
        workspace = self._session.workspace
        commands = (self._definition.prefix_with_directory(self._definition.metric or ""),)
        ignored_files = workspace.list_clean_inputs(base_tree, head_tree, commands, only_ignored=True)
        first_turn_time = min((start for start, _ in ignored_files.agent_turns.intervals), default=math.inf)
        start_time = self._check_start_time or first_turn_time

        def is_generated(path: str) -> bool:
            """Return whether `path` is build output, or is newer than `start_time`, like a report of the check."""
            with suppress(OSError):
                if (workspace.repo.root / path).lstat().st_mtime >= start_time:
                    return True
            return globs.matches_any(path, BUILD_OUTPUT_GLOBS)

        generated_paths = tuple(filter(is_generated, ignored_files.user_files))
        input_paths = tuple(filterfalse(is_generated, ignored_files.user_files))
        needs_setup = ignored_files.needs_setup or bool(generated_paths)
        setup = _CheckoutSetup(replace(ignored_files, user_files=input_paths, needs_setup=needs_setup))
        yield setup
        untracked_paths = workspace.current.dirty.keys() & workspace.list_untracked_files(head_tree).user_files
        if paths := sorted(filterfalse(is_generated, workspace.inventory.exclude_generated(untracked_paths))):
            yield replace(setup, uncommitted_inputs=tuple(paths))
        yield replace(setup, runs_check=True)
        if generated_paths:
            yield _CheckoutSetup(ignored_files, prebuilt_paths=generated_paths)

    @contextmanager
    def _open_sampler(self, tree: str, label: str, setup: _CheckoutSetup) -> Iterator[Sampler]:
        """Yield a function that resets a checkout to `tree` and measures it. `label` tells two checkouts apart."""
        values = []

        def run_metric(target: CheckTarget) -> Observation:
            self._check_runner.set_up_target(target)
            observation = self._check_runner.run_commands(target) if setup.runs_check else Observation()
            values.append(self._sample_value(target))
            return observation

        def sample_tree() -> float:
            try:
                executor.run_check(tree, f"on the {label} tree", extra_files=setup.uncommitted_inputs, use_cache=False)
            except (GitError, OSError) as error:
                cause = error.message if isinstance(error, GitError) else error.strerror
                raise MeasurementError(f"has no fresh checkout to run in: {cause}", hint=_NO_PROOF_HINT) from error
            return values.pop()

        name = f"{self._definition.id}-metric-{label}"
        base_results = partial(BaseResults, check_passed=True)
        with CleanCheckoutExecutor(self._session.repo, name, run_metric, base_results, lambda: setup.files) as executor:
            yield sample_tree

    def _sample_value(self, target: CheckTarget | None = None) -> float:
        """Run the command once, in `target` or else in the loop's checkout, and return its value."""
        result = self._check_runner.run_metric(target)
        output = truncate_middle(f"{result.stdout}\n{result.stderr}".strip(), 4000)
        # `grep -c` exits 1 when it counts no match.
        is_zero_count = (result.exit_code, result.stdout.strip(), result.stderr) == (1, "0", "")
        if (result.exit_code != 0 and not is_zero_count) or result.timed_out:
            raise MeasurementError(result.description, output, may_lack_input=not result.timed_out)
        # A pipeline such as `cat dist/* | wc -c` exits 0, and prints 0, when its input is missing.
        if result.stdout.strip() == "0" and "No such file or directory" in result.stderr:
            raise MeasurementError("counted a file that does not exist", output, may_lack_input=True)
        try:
            reading = self._parse_output(result.stdout, result.stderr)
        except MetricOutputError as error:
            may_lack_input = isinstance(error, MissingNumberError)
            raise MeasurementError(error.reason, output, error.hint, may_lack_input=may_lack_input) from error
        if self._unit is None:
            self._unit = reading.unit
        return reading.convert_to(self._unit)

    def _parse_output(self, stdout: str, stderr: str) -> Reading:
        baseline = self._state.armed_record.measurement if self._state.records else None
        # Release 0.2.0 stored no tree, and its loops keep the number that they were armed with.
        if baseline and not baseline.tree and not self._definition.metric_name:
            return parse_last_reading(stdout, stderr)
        return parse_reading(stdout, stderr, self._definition.metric_name)

    def _build_baseline_change_set(self) -> ChangeSet:
        """Return an empty change, whose head tree is HEAD with the user's uncommitted tests."""
        repo, workspace = self._session.repo, self._session.workspace
        snapshot = workspace.take_snapshot()
        user_paths = snapshot.filter_pending(workspace.inventory.select_work(snapshot.dirty))
        user_paths -= workspace.commit_filter.find_exclusions(user_paths).keys()
        tree = write_working_tree(repo, user_paths)
        return build_change_set(repo, tree, tree, self._definition.root_check_commands, uncommitted_paths=user_paths)

    def _build_baseline_error(self, error: MeasurementError, change_set: ChangeSet) -> OrchestratorError:
        if error.hint:
            return OrchestratorError(f"{error.summary}.", error.hint)
        message = f"{error.summary}: {to_single_line(error.output[-200:])}" if error.output else f"{error.summary}."
        directory = "the repository's root" if self._definition.dir == "." else self._definition.dir
        hint = f"fix the command. It runs with `sh`, in {directory}"
        if self._definition.no_proof or not error.may_lack_input:
            return OrchestratorError(message, f"{hint}.")
        files = self._session.workspace.list_untracked_files(change_set.head_tree)
        missing_paths = {*change_set.uncommitted_source_paths, *files.oversized_directories}
        lacks = f", which lacks your {format_paths(missing_paths)}" if missing_paths else ""
        return OrchestratorError(message, f"{hint}, in a fresh checkout{lacks}. {_NO_PROOF_HINT}")
