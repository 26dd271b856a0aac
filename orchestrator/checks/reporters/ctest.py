"""Parse the output of `ctest`. No environment variable enables its JUnit report."""

import re
from dataclasses import dataclass, field

from orchestrator.checks.reporters.protocol import CheckRun, Reporter, TestResult

_TEST_RESULT = re.compile(r"(?: *\d+/\d+)? +Test +#\d+: (.+?) \.+(?: {3}|\*{3})(\S.*?) +\d+\.\d+ sec")
_END_OF_OUTPUT = re.compile(r" +Start +\d+: |\d+% tests passed|Test project |Errors while running CTest")
_FAILURE_LINE = re.compile(r"^.*(?:error|fail|assert).*$", re.M | re.I)
_SKIPPED_STATUSES = ("Skipped", "Not Run (Disabled)")
_MAX_DETAIL_LINES = 200


@dataclass
class _TestOutput:
    name: str
    status: str
    lines: list[str] = field(default_factory=list)

    def build_result(self) -> TestResult:
        name = f"ctest::{self.name}"
        if self.status == "Passed":
            return TestResult(name, "passed")
        if self.status in _SKIPPED_STATUSES:
            return TestResult(name, "skipped")
        detail = "\n".join(self.lines).strip()
        cause = "\n".join(_FAILURE_LINE.findall(detail)) or detail
        return TestResult(name, "failed", f"{self.status}: {cause}" if cause else self.status, detail)


class CTestReporter(Reporter):
    start_markers = ("Test project ",)

    def __init__(self, run: CheckRun) -> None:
        self._tests: list[_TestOutput] = []
        self._is_running = False
        self._current_output: list[str] | None = None

    def build_environment(self) -> dict[str, str]:
        return {"CTEST_OUTPUT_ON_FAILURE": "1"}

    def read_line(self, line: str) -> None:
        if line.startswith("Test project "):
            self._is_running = True
        if not self._is_running:
            return
        if result := _TEST_RESULT.fullmatch(line):
            self._tests.append(_TestOutput(result[1], result[2]))
            self._current_output = self._tests[-1].lines
        elif _END_OF_OUTPUT.match(line):
            self._current_output = None
        elif self._current_output is not None and len(self._current_output) < _MAX_DETAIL_LINES:
            self._current_output.append(line)

    def is_reading_test_output(self) -> bool:
        # Only a failing test's output is printed, so results parsed from it would disappear with the fix.
        return self._current_output is not None

    def collect_results(self) -> list[TestResult] | None:
        return [test.build_result() for test in self._tests] or None
