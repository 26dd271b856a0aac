"""Parse the output of `cargo test`. With `-q` it prints no test names, so there are no results."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from orchestrator.checks.reporters.protocol import CheckRun, Reporter, TestResult

_TARGET_HEADING = re.compile(r" +(?:Running (?:unittests )?\S+ \(.*/(?P<binary>\w+)-\w+\)|Doc-tests (?P<crate>\S+))")
_TEST_NAME = r"(\S+(?: - (?:\S.*? )?\(line \d+\))?)"
_TEST_STARTED = re.compile(rf"\btest {_TEST_NAME}(?: - [a-z ]+)? \.\.\. (ignored)?")
_OUTPUT_HEADING = re.compile(rf"---- {_TEST_NAME} stdout ----")
_FAILURE_ENTRY = re.compile(rf"    {_TEST_NAME}")
_PANIC = re.compile(r"panicked at \S+:\n(.*?)(?:\nnote: |\nstack backtrace:|\Z)", re.S)
_MAX_DETAIL_LINES = 200


@dataclass
class _Target:
    """A test binary, or a crate's doctests.

    Failures are read from the final list, since the tests' own output is interleaved with the progress lines.
    """

    name: str
    is_ignored_by_test: dict[str, bool] = field(default_factory=dict)
    output_by_test: dict[str, list[str]] = field(default_factory=dict)
    failed_tests: set[str] = field(default_factory=set)
    current_output: list[str] | None = None
    in_failure_list: bool = False

    def read_line(self, line: str) -> None:
        if line == "failures:":
            self.in_failure_list, self.current_output = True, None
        elif heading := _OUTPUT_HEADING.fullmatch(line):
            self.current_output = self.output_by_test.setdefault(heading[1], [])
        elif self.current_output is not None:
            if len(self.current_output) < _MAX_DETAIL_LINES:
                self.current_output.append(line)
        elif self.in_failure_list and (entry := _FAILURE_ENTRY.fullmatch(line)):
            self.failed_tests.add(entry[1])
        elif started := _TEST_STARTED.search(line):
            self.is_ignored_by_test[started[1]] = bool(started[2])

    def collect_results(self) -> Iterator[TestResult]:
        for test, is_ignored in self.is_ignored_by_test.items():
            name = f"{self.name}::{test.partition('(line ')[0].rstrip(' -')}"
            if test not in self.failed_tests:
                yield TestResult(name, "skipped" if is_ignored else "passed")
                continue
            detail = "\n".join(self.output_by_test.get(test, ())).strip()
            panic = _PANIC.search(detail)
            yield TestResult(name, "failed", panic[1] if panic else detail, detail)


class CargoReporter(Reporter):
    start_markers = ("Running", "Doc-tests")

    def __init__(self, run: CheckRun) -> None:
        self._target: _Target | None = None
        self._results: list[TestResult] = []

    def read_line(self, line: str) -> None:
        if target := _TARGET_HEADING.fullmatch(line):
            self._target = _Target(target["binary"] or target["crate"])
        elif self._target and line.startswith("test result: "):
            self._results += self._target.collect_results()
            self._target = _Target(self._target.name)  # A crate's doctests may run in two batches.
        elif self._target:
            self._target.read_line(line)

    def collect_results(self) -> list[TestResult] | None:
        return self._results or None
