"""The `Reporter` protocol, with its input and result types."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

Outcome = Literal["passed", "failed", "skipped"]
UNKNOWN_SUITE_NAME = "the tests' set-up"  # The name of a placeholder result whose file or suite is unknown.


@dataclass(frozen=True)
class CheckRun:
    """One run of one check command."""

    root: Path
    temp_directory: Path  # An empty directory outside the work tree, for a reporter's files.
    junit: str | None = None  # A glob for the JUnit reports that the command writes.
    env: Mapping[str, str] = field(default_factory=dict)  # The command's full environment, before reporters add to it.
    skipped_tests: frozenset[str] = frozenset()  # Tests that a reporter may skip, if its runner supports that.


@dataclass(frozen=True)
class TestResult:
    name: str  # Does not depend on the checkout, or on the test's position in its file.
    result: Outcome
    message: str = ""
    detail: str = ""
    # The result represents a file or a suite whose setup failed, so its tests did not run.
    is_placeholder: bool = False
    file: str = ""  # Relative to the repository root. Empty if the runner does not report it.
    was_retried: bool = False  # The test passed on a retry.


class Reporter(Protocol):
    """Collects per-test results from one run.

    It is created before the command starts, and must not change its behaviour.
    """

    start_markers: tuple[str, ...] = ()  # The first line that `read_line` needs contains one of these.

    def __init__(self, run: CheckRun) -> None: ...

    def build_environment(self) -> dict[str, str]:
        """Return the environment variables that make the test runner report its results."""
        return {}

    def read_line(self, line: str) -> None:
        """Process one `line` of the command's output. Lines before the first start marker are not passed."""
        return

    def is_reading_test_output(self) -> bool:
        """Return whether the last line was one test's own output, which the reporters after this one must not read."""
        return False

    def collect_results(self) -> list[TestResult] | None:
        """Return the results, or None if the command ran no runner of this kind. A test may appear more than once."""
