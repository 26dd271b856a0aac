"""Run a loop's check commands, hidden check and metric, in its checkout or in a proof's temporary one."""

import fcntl
import os
import re
import shlex
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from orchestrator.checks import flakes
from orchestrator.checks.check import Checker
from orchestrator.checks.findings import Observation
from orchestrator.loop.protocols import StepContext
from orchestrator.proof.executor import CheckTarget
from orchestrator.runtime import record_files
from orchestrator.runtime.checkout_setup import rerun_setup_command
from orchestrator.runtime.session import LoopSession
from orchestrator.state import test_names
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.model import LoopState
from orchestrator.store import private_commands
from orchestrator.store.events import CheckStarted, Notice
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.locks import try_lock
from orchestrator.system.process.sandbox.denials import DeniedWrite, find_denied_write
from orchestrator.system.process.supervisor import ProcessResult
from orchestrator.system.text import make_slug

_PORT_CONFLICT = re.compile(r"address already in use|EADDRINUSE|AddrInUse|port is already allocated", re.I)


@dataclass(frozen=True)
class CheckRunner:
    """Runs the checks of `definition`. `iteration` prefixes the names of the log files."""

    session: LoopSession
    definition: LoopDefinition
    iteration: int = 0
    # The failing tests that `--allow-failing` excuses. None, for the baseline run, excuses every failure.
    excused_tests: Collection[str] | None = None
    # The commands that have failed on a record file. They run with the record files hidden from then on.
    format_commands: set[str] = field(default_factory=set)
    skipped_tests: frozenset[str] = frozenset()  # The tests that a run in the loop's checkout may skip.

    @classmethod
    def from_state(cls, session: LoopSession, state: LoopState) -> "CheckRunner":
        """Return the runner for the current iteration of `state`."""
        return cls(session, state.definition, state.iteration, state.excused_tests if state.records else None)

    def run_in_checkout(self, step: StepContext) -> Observation:
        """Run the check in the loop's checkout, again if it may be flaky, and then the hidden check."""
        observation = replace(self, skipped_tests=step.skipped_tests).run_commands()
        skipped_tests = {result.name for result in observation.results if result.result == "skipped"}
        if omitted_tests := step.skipped_tests & skipped_tests:
            return replace(observation, omitted_tests=omitted_tests)
        if denied_write := self._find_denied_write(observation):
            if not step.state.records:
                raise OrchestratorError(f"the check failed, and {denied_write.message}.", denied_write.hint)
            return replace(observation, halt=("blocked", f"{denied_write.message}; {denied_write.hint[:-1]}"))
        if _is_possibly_flaky(observation, step):
            self.session.emit(Notice("  Running the check again, in case its failures are flaky."))
            observation = flakes.merge_rerun(observation, self.run_commands())
        return self._add_hidden_check(observation)

    def run_in_target(self, target: CheckTarget) -> Observation:
        """Run the check and the hidden check in the temporary checkout `target`."""
        self.set_up_target(target)
        self.session.emit(CheckStarted(f"the check {target.label}"))
        return self._add_hidden_check(self.run_commands(target), target)

    def set_up_target(self, target: CheckTarget) -> None:
        """Run the setup command in `target`, if that lacks build output or packages."""
        if target.needs_setup:
            log_path = self.session.log_directory / self._get_log_name("setup", target)
            rerun_setup_command(self.session, self.definition, target.relocation, log_path)

    def run_commands(self, target: CheckTarget | None = None) -> Observation:
        """Run the check commands once, in `target` or else in the loop's checkout."""
        if not self.session.repo.is_isolated:
            return self._run_commands(target)
        # Isolated checkouts run their checks concurrently, and two that listen on the same port conflict.
        with self._lock_ports(fcntl.LOCK_SH):
            observation = self._run_commands(target)
        if any(_PORT_CONFLICT.search(f"{finding.summary} {finding.detail}") for finding in observation.findings):
            self.session.emit(Notice("  A port was in use, so the check runs again with no concurrent check."))
            with self._lock_ports(fcntl.LOCK_EX):
                return self._run_commands(target)
        return observation

    def run_metric(self, target: CheckTarget | None = None) -> ProcessResult:
        """Run the metric command once, in `target` or else in the loop's checkout."""
        relocation = target.relocation if target else self.session.relocation
        command_line = relocation.translate_paths(self.definition.metric or "")
        log_path = self.session.log_directory / self._get_log_name("metric", target)
        return self._create_checker(target).run_metric(command_line, log_path)

    def _find_denied_write(self, observation: Observation) -> DeniedWrite | None:
        if not self.definition.sandbox or self.definition.report_only:
            return None
        output = "\n".join(f"{finding.detail}\n{finding.summary}" for finding in observation.findings)
        return find_denied_write(output, self.session.repo.root)

    @contextmanager
    def _lock_ports(self, mode: int) -> Iterator[None]:
        with (self.session.repo.common_dir / "orchestrator" / "ports-lock").open("a") as file:
            while not try_lock(file, mode):
                self.session.supervisor.cancellation.raise_if_cancelled()
                time.sleep(0.05)
            yield

    def _run_commands(self, target: CheckTarget | None) -> Observation:
        observations = []
        for number, command in enumerate(self.definition.check, 1):
            log_path = self.session.log_directory / self._get_log_name(f"check-{number}", target)
            if target:
                translate = target.relocation.translate_paths
                junit_path = self.definition.junit and translate(self.definition.junit)
                observation = self._create_checker(target).run_check(translate(command), log_path, junit_path)
            else:
                observation = self._run_command_in_checkout(command, log_path)
            observations.append(self._remove_excused_findings(observation))
        return Observation.combine_all(observations)

    def _run_command_in_checkout(self, command: str, log_path: Path) -> Observation:
        """Run `command`. If it fails and has named or rewritten a record file, run it again with those hidden."""
        repo = self.session.repo
        command_line = self.session.relocation.translate_paths(command)
        run_command = partial(self._create_checker().run_check, command_line, log_path, self.definition.junit)
        self.session.emit(CheckStarted(command))
        if command not in self.format_commands:
            stamps = record_files.read_record_stamps(repo)
            observation = run_command()
            if not observation.findings:
                return observation
            names_record = any(record_files.contains_record_path(finding.detail) for finding in observation.findings)
            if not names_record and record_files.read_record_stamps(repo) == stamps:
                return observation
            self.format_commands.add(command)
        with record_files.hide_record_files(repo):
            return run_command()

    def _add_hidden_check(self, observation: Observation, target: CheckTarget | None = None) -> Observation:
        if not self.definition.hidden_check or observation.findings:
            return observation
        session = self.session
        if not target:
            session.emit(CheckStarted("the hidden check"))
        relocation = target.relocation if target else session.relocation
        command_line = relocation.translate_paths(
            private_commands.load_command(session.repo, self.definition, "hidden_check")
        )
        log_directory = private_commands.ensure_log_directory(session.repo, self.definition.id)
        log_path = log_directory / self._get_log_name("hidden-check", target)
        checker = replace(self._create_checker(target), temp_directory=log_directory, skipped_tests=frozenset())
        hidden_observation = checker.run_hidden_check(command_line, log_path)
        if hidden_observation.start_error and not target:
            session.emit(Notice(f"The hidden check could not start: see {log_path}."))
        return Observation.combine_all([observation, hidden_observation])

    def _remove_excused_findings(self, observation: Observation) -> Observation:
        # A run in which no test passes shows nothing, so none of its failures is excused.
        if not self.definition.allow_failing or not flakes.get_passed_tests(observation):
            return observation
        excused_tests = flakes.get_failed_tests(observation) if self.excused_tests is None else self.excused_tests
        findings = tuple(finding for finding in observation.findings if finding.test not in excused_tests)
        return replace(observation, findings=findings)

    def _create_checker(self, target: CheckTarget | None = None) -> Checker:
        session, definition = self.session, self.definition
        relocation = target.relocation if target else session.relocation
        root = relocation.root
        env = relocation.build_environment(os.environ)
        if target and not target.is_temporary:
            cache_option = shlex.join(["-o", f"cache_dir={session.log_directory / 'pytest-cache'}"])
            env["PYTEST_ADDOPTS"] = f"{os.environ.get('PYTEST_ADDOPTS', '')} {cache_option}".strip()
        elif target and ("CARGO_TARGET_DIR" in os.environ or (root / definition.dir / "Cargo.toml").exists()):
            # In a shared directory, cargo would later mistake this build of the base source for an up-to-date one.
            env["CARGO_TARGET_DIR"] = str(root / "target")
        return Checker(
            root,
            session.supervisor,
            session.secrets,
            definition.timeout,
            session.log_directory,
            env,
            target.skipped_tests if target else self.skipped_tests,
            directory=definition.dir,
        )

    def _get_log_name(self, stem: str, target: CheckTarget | None = None) -> str:
        suffix = f"-{make_slug(target.label)}" if target else ""
        return f"{self.iteration}-{stem}{suffix}.log"


def _is_possibly_flaky(observation: Observation, step: StepContext) -> bool:
    if not step.state.has_open_call:
        return False
    existing_tests = {*test_names.decode_names(step.state.encoded_tests), *step.state.flaky_tests}
    return flakes.are_all_possible_flakes(observation, step.findings, existing_tests, has_edits=step.has_changes)
