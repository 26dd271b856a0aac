"""Parse the output of `go test`, which GOFLAGS makes verbose. A package's name is printed only after its tests."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from orchestrator.checks.reporters.protocol import CheckRun, Outcome, Reporter, TestResult

_TEST_HEADING = re.compile(r"=== (?:RUN|CONT|NAME) +(\S+)")
_TEST_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \(\d")
_PACKAGE_RESULT = re.compile(r"(?:ok  |FAIL)\t(\S+)( \[(?:build|setup) failed\])?")
_BUILD_HEADING = re.compile(r"# \S+ \[(\S+)\.test\]")
_STATUS_LINE = re.compile(r"(?:PASS|FAIL|exit status \d+|)$|=== PAUSE |\? |coverage: ")
_SOURCE_LOCATION = re.compile(r"^\s*\S+\.go:\d+(?::\d+)?: ", re.M)
_OUTCOMES: dict[str, Outcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_MAX_DETAIL_LINES = 200


@dataclass
class _PackageOutput:
    """The tests of the package whose output is being read."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    output_by_test: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    current_output: list[str] = field(default_factory=list)


class GoReporter(Reporter):
    start_markers = ("=== RUN", ".test]")

    def __init__(self, run: CheckRun) -> None:
        self._env = run.env
        self._outputs: dict[str, _PackageOutput] = defaultdict(_PackageOutput)
        self._build_errors: dict[str, list[str]] = {}
        self._results: list[TestResult] = []

    def build_environment(self) -> dict[str, str]:
        return {"GOFLAGS": f"-test.v {self._env.get('GOFLAGS', '')}".strip()}

    def read_line(self, line: str) -> None:
        event_package, event_test, line = _unwrap_json_event(line)
        output = self._outputs[event_package]
        if event_test:  # `-json` omits the `=== NAME` headings that separate the output of parallel tests.
            output.current_output = output.output_by_test[event_test]
        if heading := _TEST_HEADING.search(line):
            output.outcomes.setdefault(heading[1], "failed")  # A test that crashes or times out prints no result.
            output.current_output = output.output_by_test[heading[1]]
        elif (result := _TEST_RESULT.search(line)) and result[2] in output.outcomes:
            output.outcomes[result[2]] = _OUTCOMES[result[1]]
            output.current_output = output.output_by_test[result[2]]
        elif build_heading := _BUILD_HEADING.fullmatch(line):
            output.current_output = self._build_errors.setdefault(build_heading[1], [])
        elif package := _PACKAGE_RESULT.match(line):
            self._results += _convert_results(package[1], self._outputs.pop(event_package))
            if package[2]:
                self._results += self._report_build_failure(package[1])
        elif len(output.current_output) < _MAX_DETAIL_LINES and not _STATUS_LINE.match(line):
            output.current_output.append(line)

    def collect_results(self) -> list[TestResult] | None:
        return self._results or None

    def _report_build_failure(self, package: str) -> list[TestResult]:
        if errors := "\n".join(self._build_errors.get(package, ())):
            return [TestResult(package, "failed", _SOURCE_LOCATION.sub("", errors), errors, is_placeholder=True)]
        return []


def _convert_results(package: str, output: _PackageOutput) -> Iterator[TestResult]:
    failed_parents = {name.rpartition("/")[0] for name, outcome in output.outcomes.items() if outcome == "failed"}
    for name, outcome in output.outcomes.items():
        detail = "\n".join(output.output_by_test[name]) if outcome == "failed" else ""
        if detail or name not in failed_parents:
            message = _SOURCE_LOCATION.sub("", detail.partition("\ngoroutine ")[0])
            yield TestResult(f"{package}::{name}", outcome, message, detail)


def _unwrap_json_event(line: str) -> tuple[str, str, str]:
    """Return the package, the test and the text of `line`. Only the events that `-json` prints have the first two."""
    if line.startswith('{"') and '"Action":' in line:
        with suppress(ValueError):
            event = json.loads(line)
            return str(event.get("Package", "")), str(event.get("Test", "")), str(event.get("Output", "")).rstrip("\n")
    return "", "", line
