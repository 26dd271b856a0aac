"""The results of evaluating the work: `Finding` for one problem, and `Observation` for one evaluation."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.checks.reporters.protocol import TestResult
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.metric import Measurement
from orchestrator.state.records import ObservationSummary
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import to_single_line

MAX_RECORDED_FINDINGS = 10

Halt = tuple[str, str]  # The name of a stop rule, and the reason for stopping.


@dataclass(frozen=True)
class Finding:
    """One problem that keeps the loop from being done.

    `summary` is one line for the user, and `detail` is what the agent needs in order to fix it. Two findings are the
    same if their `key`s are equal, or without keys their summaries. The loop uses this to detect a lack of progress.
    """

    summary: str
    detail: str = ""
    key: str = ""
    test: str = ""  # The name of the failed test, if the finding is a test failure.
    file: str = ""  # The path of the file, if the finding is a linter's or a compiler's diagnostic.

    @property
    def identity(self) -> str:
        return self.key or self.summary


@dataclass(frozen=True)
class Observation:
    """The result of one evaluation, by checks, a metric or a reviewer. It passes if it has no `findings`."""

    findings: tuple[Finding, ...] = ()
    tests: tuple[str, ...] | None = None  # The names of the executed tests. None without per-test results.
    results: tuple[TestResult, ...] = ()  # One for each test.
    flaky_tests: tuple[str, ...] = ()  # The tests that failed, and then passed on a rerun.
    omitted_tests: frozenset[str] = frozenset()  # Skipped on request. With any, the run shows nothing by passing.
    ran_tests: bool = False  # Tests ran, according to the output, even if it names none.
    stale_inputs: tuple[str, ...] = ()  # Describes the build output and packages that do not match the tested tree.
    is_silent: bool = False  # A check failed and printed nothing.
    start_error: str = ""  # The error, if the shell could not run a check.
    measurement: Measurement | None = None  # The metric's value. It is measured only if the check passed.
    usage: ResourceUsage = ResourceUsage()
    is_billed: bool = False  # A reviewer was called.
    # Contents by path, such as a verdict, to commit with the record.
    files: Mapping[str, str] = field(default_factory=dict)
    halt: Halt | None = None  # Set if another iteration cannot help.

    @classmethod
    def combine_all(cls, observations: Sequence["Observation"]) -> "Observation":
        """Combine the `observations` of several checks into one."""
        test_lists = [observation.tests for observation in observations if observation.tests is not None]
        return cls(
            findings=tuple(finding for observation in observations for finding in observation.findings),
            tests=tuple(test for test_list in test_lists for test in test_list) if test_lists else None,
            results=tuple(result for observation in observations for result in observation.results),
            flaky_tests=tuple(test for observation in observations for test in observation.flaky_tests),
            ran_tests=any(observation.ran_tests for observation in observations),
            is_silent=any(observation.is_silent for observation in observations),
            start_error=next((observation.start_error for observation in observations if observation.start_error), ""),
            measurement=next(
                (observation.measurement for observation in observations if observation.measurement), None
            ),
        )

    @property
    def passed_test_count(self) -> int:
        return sum(test.result == "passed" for test in self.results)


def compute_fingerprint(parts: Iterable[str]) -> str:
    """Return a short digest of `parts` that does not depend on their order."""
    return hashlib.sha256("\0".join(sorted(parts)).encode(errors="replace")).hexdigest()[:16]


def summarize_findings(
    findings: Sequence[Finding], secrets: SecretMasker, edits: Iterable[str] = (), verified: bool = True
) -> ObservationSummary:
    """Build the redacted summary that the state file stores. Its fingerprint covers `findings` and `edits`."""
    lines = tuple(
        to_single_line(secrets.sanitize_text(finding.summary), 300) for finding in findings[:MAX_RECORDED_FINDINGS]
    )
    identities = {finding.identity for finding in findings}
    return ObservationSummary(len(findings), lines, compute_fingerprint([*identities, *edits]), verified)


def build_conflict_finding(path: str) -> Finding:
    return Finding(
        f"merge conflict in {path}",
        "Other work was merged into this tree. Keep the intent of both sides, and remove the conflict markers. "
        "If the file has no markers, it is the other side's version, so make your change again. "
        "No git merge is in progress.",
    )
