"""Parse JUnit reports, and read those that a check writes at the path given by the `junit` setting."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.checks.reporters.protocol import UNKNOWN_SUITE_NAME, CheckRun, Reporter, TestResult
from orchestrator.system.git.snapshot import get_stat_signature

if TYPE_CHECKING:
    from junitparser import TestCase

_GENERIC_MESSAGES = ("", "Failed", "test failed", "collection failure")
_SCRIPT_FILE_NAME = re.compile(r"\S+\.[cm]?[jt]sx?")
# The names that mocha, gotestsum and JUnit give to a failure outside any test.
_SETUP_FAILURE_NAME = re.compile(r'.*"(?:before|after) (?:all|each)" hook.*|TestMain|initializationError|')


class ReportWatcher:
    """Detects the reports that were written after its creation, since a stale report is not evidence."""

    def __init__(self, find_reports: Callable[[], Iterable[Path]]) -> None:
        self._find_reports = find_reports
        self._initial_stamps = {file: get_stat_signature(file) for file in find_reports()}

    def list_updated_reports(self) -> list[Path]:
        return [file for file in self._find_reports() if get_stat_signature(file) != self._initial_stamps.get(file)]


class JUnitReporter(Reporter):
    def __init__(self, run: CheckRun) -> None:
        self._root = run.root
        self._pattern = run.junit or ""
        self._watcher = ReportWatcher(self._find_reports)

    def collect_results(self) -> list[TestResult] | None:
        reports = [cases for cases in map(parse_cases, self._watcher.list_updated_reports()) if cases is not None]
        if not reports:
            return None
        return _mark_failed_suites([convert_case(case, self._root) for cases in reports for case in cases])

    def _find_reports(self) -> Iterator[Path]:
        for name in sorted(glob.glob(self._pattern, root_dir=self._root, recursive=True)):  # noqa: PTH207
            path = self._root / name
            if path.is_dir():
                yield from sorted(path.glob("*.xml"))
            else:
                yield path


def convert_case(case: "TestCase", root: Path) -> TestResult:
    from junitparser import Error, Failure

    group, title = ((part or "").replace(f"{root}/", "") for part in (case.classname, case.name))
    name = "::".join(filter(None, (group, title)))
    failure = next((result for result in case.result if isinstance(result, Failure | Error)), None)
    if case.is_skipped:  # Under node:test, a `todo` test may be both skipped and failed.
        return TestResult(name, "skipped")
    if failure is None:
        return TestResult(name, "passed")
    detail = failure.text or ""
    message = detail.strip() if (failure.message or "") in _GENERIC_MESSAGES else failure.message
    if failure.message == "collection failure":
        return TestResult(name, "failed", message, detail, is_placeholder=True)
    if _SETUP_FAILURE_NAME.fullmatch(title) or (_SCRIPT_FILE_NAME.fullmatch(title) and group in (title, "test")):
        placeholder_name = group if group and " hook" not in title else UNKNOWN_SUITE_NAME
        return TestResult(placeholder_name, "failed", message, detail, is_placeholder=True)
    return TestResult(name, "failed", message, detail)


def parse_cases(file: Path) -> "list[TestCase] | None":
    """Return the test cases in `file`, or None if it is not a JUnit report."""
    from junitparser import JUnitXml, JUnitXmlError, TestCase

    try:
        report = JUnitXml.fromfile(str(file))
    except (SyntaxError, JUnitXmlError, OSError, ValueError):  # Both XML parsers raise a subclass of SyntaxError.
        return None
    return [*report.iterchildren(TestCase), *(case for suite in report for case in suite)]


def parse_timestamp(file: Path) -> datetime | None:
    """Return the start time of the first suite in the report `file`, if it has one. The default time zone is UTC."""
    from junitparser import JUnitXml, JUnitXmlError

    try:
        timestamp = datetime.fromisoformat(next(iter(JUnitXml.fromfile(str(file)))).timestamp or "")
    except (SyntaxError, JUnitXmlError, OSError, ValueError, StopIteration):
        return None
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def _mark_failed_suites(results: list[TestResult]) -> list[TestResult]:
    """Turn failed suites into placeholders. vitest lists a suite whose `beforeAll` threw as one more failed test."""
    suites = {test.name[: match.start()] for test in results for match in re.finditer(" > ", test.name)}
    return [
        replace(test, name=test.name.partition("::")[0], is_placeholder=True)
        if test.result == "failed" and test.name in suites
        else test
        for test in results
    ]
