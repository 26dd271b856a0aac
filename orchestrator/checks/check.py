"""Run a check command and build its `Observation`. Only such a run counts as evidence, never an agent's report."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.checks import diagnostics
from orchestrator.checks.findings import Finding, Observation, compute_fingerprint
from orchestrator.checks.normalization import normalize_lines, normalize_text
from orchestrator.checks.reporters import create_reporters
from orchestrator.checks.reporters.protocol import CheckRun, Reporter, TestResult
from orchestrator.checks.results import deduplicate_results, list_executed_tests
from orchestrator.checks.task_caches import build_uncached_environment
from orchestrator.checks.watch_mode import WatchModeDetector, WatchModeError
from orchestrator.system.git.command import get_inherited_environment
from orchestrator.system.process.sandbox.protocol import SandboxAccess
from orchestrator.system.process.supervisor import START_FAILURE_EXIT_CODES, Command, ProcessResult, Supervisor
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import to_single_line, truncate_middle
from orchestrator.system.units import format_duration

# Python reuses bytecode if the source has the same size and mtime in seconds, which would hide a quick small fix.
_CHECK_ENVIRONMENT = {"PYTHONDONTWRITEBYTECODE": "1", "NO_COLOR": "1", "CI": "true"}
_NO_TESTS_MESSAGE = re.compile(
    r"^(?:Ran 0 tests|=* ?no tests ran|No test(?:s| files) found|running 0 tests|\s*0 passing|[#ℹ] tests 0$)"
    r"|\[no test(?: file)?s(?: to run)?\]",
    re.M,
)
_TESTS_RAN_MESSAGE = re.compile(
    r"^(?:(?:Ran|running|[#ℹ] tests) [1-9]|ok\s(?!.*\[no tests))|\b[1-9]\d* (?:pass(?:ed|ing)|examples?,|runs,)"
    r"|Tests run: [1-9]",
    re.M,
)
_MAX_LINE_LENGTH = 4000
_ERROR_LINE = re.compile(r"^.*(?:error|fail|assert|panic).*$", re.M | re.I)
_ANSI_COLOR = re.compile(r"\x1b\[[\d;]*m")

HIDDEN_CHECK_SUMMARY = "the hidden check failed"


@dataclass(frozen=True)
class Checker:
    """Runs the check and metric commands of the checkout at `root`."""

    root: Path
    supervisor: Supervisor
    secrets: SecretMasker
    timeout: float
    temp_directory: Path
    env: Mapping[str, str] = field(default_factory=dict)  # Overrides the inherited environment.
    skipped_tests: frozenset[str] = frozenset()  # The names of tests that a reporter may skip.
    can_read_hidden: bool = False  # Whether the sandbox exposes the paths that the user has hidden.
    directory: str = "."  # The working directory, relative to `root`.

    def run_check(self, command: str, log: Path, junit: str | None = None) -> Observation:
        """Run `command` and append its output to `log`. `junit` is a glob for the JUnit reports that it writes."""
        env = {**get_inherited_environment(), **self._build_environment()}
        junit = junit and posixpath.normpath(posixpath.join(self.directory, junit))
        self.temp_directory.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(
            prefix="results-", dir=self.temp_directory, ignore_cleanup_errors=True
        ) as results_directory:
            reporters = create_reporters(CheckRun(self.root, Path(results_directory), junit, env, self.skipped_tests))
            try:
                access = SandboxAccess(
                    Path(results_directory), worktree_root=self.root, can_read_hidden=self.can_read_hidden
                )
                process_result = self._run_command(command, log, reporters, access)
            except WatchModeError as error:
                summary = f"`{to_single_line(command, 80)}` is watching for changes, and will never exit: {error}"
                return Observation((Finding(summary),), start_error=summary)
            results = _collect_results(reporters, process_result)
        output = self._sanitize_text(process_result.stdout).strip()
        findings = self._build_findings(command, process_result, output, results)
        return Observation(
            findings,
            tests=None if results is None else list_executed_tests(results),
            results=tuple(results or ()),
            flaky_tests=tuple(test.name for test in results or () if test.was_retried and test.result == "passed"),
            ran_tests=bool(results or _TESTS_RAN_MESSAGE.search(output)),
            is_silent=process_result.exit_code != 0 and not (process_result.timed_out or output or results),
            start_error=findings[0].summary if process_result.exit_code in START_FAILURE_EXIT_CODES else "",
        )

    def run_hidden_check(self, command: str, log: Path) -> Observation:
        """Run the hidden check `command`, and replace its findings with one that only says that it failed.

        That finding's key is a digest of the real findings, so progress is still detected, while neither the agent
        nor the state file sees them.
        """
        observation = replace(self, can_read_hidden=True).run_check(command, log)
        if not observation.findings:
            return Observation()
        finding = Finding(
            HIDDEN_CHECK_SUMMARY,
            "The visible checks pass, but a further check does not. Solve the general problem, not the examples.",
            key=compute_fingerprint(finding.identity for finding in observation.findings),
        )
        return replace(observation, findings=(finding,), tests=None, results=(), flaky_tests=())

    def run_metric(self, command: str, log: Path) -> ProcessResult:
        """Run the metric command `command` once, and return its sanitized output."""
        env = self._build_environment()
        command_line = self.secrets.unmask_text(command)
        process_result = self.supervisor.run_command(
            Command(
                command_line,
                self._working_directory,
                self.timeout,
                env,
                log=log,
                access=SandboxAccess(worktree_root=self.root),
            )
        )
        return replace(
            process_result,
            stdout=self._sanitize_text(process_result.stdout),
            stderr=self._sanitize_text(process_result.stderr),
        )

    @property
    def _working_directory(self) -> Path:
        """The directory is recreated if the agent has removed it, so that the check runs and fails."""
        (self.root / self.directory).mkdir(parents=True, exist_ok=True)
        return self.root / self.directory

    def _build_environment(self) -> dict[str, str]:
        """Return the variables that a check or a metric command gets in addition to the inherited ones."""
        uncached_environment = build_uncached_environment({**get_inherited_environment(), **self.env})
        return {**_CHECK_ENVIRONMENT, **self.env, **uncached_environment}

    def _run_command(self, command: str, log: Path, reporters: list[Reporter], access: SandboxAccess) -> ProcessResult:
        def dispatch_line(line: str) -> None:
            plain_line = _ANSI_COLOR.sub("", line[:_MAX_LINE_LENGTH])
            for reporter in reporters:
                reporter.read_line(plain_line)
                if reporter.is_reading_test_output():
                    break

        env = self._build_environment()
        for reporter in reporters:
            env |= reporter.build_environment()
        command_line = self.secrets.unmask_text(command)
        markers = [marker for reporter in reporters for marker in reporter.start_markers]
        check = Command(
            command_line,
            self._working_directory,
            self.timeout,
            env,
            log=log,
            merge_stderr=True,
            start_markers=markers,
            access=access,
        )
        return self.supervisor.run_command(check, on_stdout=dispatch_line, on_tick=WatchModeDetector(log).check_log)

    def _build_findings(
        self, command: str, process_result: ProcessResult, output: str, results: list[TestResult] | None
    ) -> tuple[Finding, ...]:
        if process_result.timed_out:
            return (
                Finding(
                    f"`{command}` did not finish in {format_duration(self.timeout)}", truncate_middle(output, 6000)
                ),
            )
        if failed_tests := [test for test in results or () if test.result == "failed"]:
            return tuple(map(self._build_test_finding, failed_tests))
        if process_result.exit_code != 0:
            if diagnostic_findings := diagnostics.parse_findings(output, self._working_directory):
                return tuple(map(self._make_root_relative, diagnostic_findings))
            return (_build_output_finding(command, process_result, output),)
        if _is_empty_run(results, output):
            return (Finding(f"`{command}` ran no tests", truncate_middle(output, 6000)),)
        return ()

    def _make_root_relative(self, finding: Finding) -> Finding:
        return replace(finding, file=posixpath.normpath(posixpath.join(self.directory, finding.file)))

    def _sanitize_text(self, text: str) -> str:
        """Redact secrets in `text`, and make the paths in it relative."""
        return (
            self.secrets.sanitize_text(text).replace(f"{self.root / self.directory}/", "").replace(f"{self.root}/", "")
        )

    def _build_test_finding(self, test: TestResult) -> Finding:
        name = self._sanitize_text(test.name)
        message = self._sanitize_text(test.message)
        detail = self._sanitize_text(test.detail)
        headline = message.strip().partition("\n")[0]
        key = f"{name} {normalize_text(message[:2000])}"
        return Finding(to_single_line(f"{name}: {headline}"), truncate_middle(detail, 3000), key, test=test.name)


def _collect_results(reporters: list[Reporter], process_result: ProcessResult) -> list[TestResult] | None:
    """Return one result for each test, or None if no reporter recognized the command."""
    reports = [reporter.collect_results() for reporter in reporters]
    if all(report is None for report in reports):
        return None
    return deduplicate_results(chain.from_iterable(filter(None, reports)), command_passed=process_result.exit_code == 0)


def _is_empty_run(results: list[TestResult] | None, output: str) -> bool:
    """Return whether a test runner ran and executed no test."""
    if results:
        return not list_executed_tests(results)
    if results is None and not _NO_TESTS_MESSAGE.search(output):
        return False
    return not _TESTS_RAN_MESSAGE.search(output)


def _build_output_finding(command: str, process_result: ProcessResult, output: str) -> Finding:
    """Build the finding for a failure with no per-test results or diagnostics, from its last error line."""
    summary = f"`{to_single_line(command, 80)}` exited {process_result.exit_code}"
    if output:
        tail = output[-20_000:]
        candidate_lines = _ERROR_LINE.findall(tail) or tail.split("\n")
        summary += f": {candidate_lines[-1]}"
    key = f"{command} {process_result.exit_code} {compute_fingerprint(normalize_lines(output))}"
    return Finding(to_single_line(summary, 240), truncate_middle(output, 8000), key)
