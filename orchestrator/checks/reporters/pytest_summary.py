"""Parse pytest's short test summary. This is the fallback if the plugin cannot load, as in `PYTHONPATH=src pytest`."""

import re
from collections import defaultdict

from orchestrator.checks.reporters.injected.python.orchestrator_reporting import format_test_name
from orchestrator.checks.reporters.protocol import TestResult

_SECTION_HEADING = re.compile(r"_+ (?:ERROR (?:at \w+ of|collecting) |\[doctest\] )?([^_ ].*?|_\w.*?) _+")
_SUMMARY_HEADING = re.compile(r"=+ short test summary info =+")
_SUMMARY_ENTRY = re.compile(r"(PASSED|XPASS|FAILED|ERROR) ((?:[^\s\[]+)(?:\[.*?\])?)(?: - (.*))?")
_TOTALS = re.compile(r"[= ]*\d+ (?:passed|failed|error|xpassed).* in \d+\.\d+s.*")
_ERROR_LINE = re.compile(r"^E +(\S.*)$", re.M)
_MAX_DETAIL_LINES = 500


class PytestSummary:
    def __init__(self) -> None:
        self._results: list[TestResult] = []
        self._details: dict[str, list[str]] = defaultdict(list)
        self._section: list[str] | None = None
        self._summary_entries: list[TestResult] | None = None  # None outside the summary.
        self._is_complete = True

    def read_line(self, line: str) -> None:
        if _SUMMARY_HEADING.fullmatch(line):
            self._summary_entries, self._section = [], None
        elif self._summary_entries is not None:
            self._read_summary_line(line, self._summary_entries)
        elif line.startswith("_") and (heading := _SECTION_HEADING.fullmatch(line)):
            self._section = self._details[heading[1]]
        elif line.startswith("==="):
            self._section = None
        elif self._section is not None and len(self._section) < _MAX_DETAIL_LINES:
            self._section.append(line)

    def collect_results(self) -> list[TestResult] | None:
        """Return the results, or None unless the summary listed every test.

        The user's `-r` option overrides `SUMMARY_OPTION`.
        """
        has_passed_test = any(result.result == "passed" for result in self._results)
        return self._results if has_passed_test and self._is_complete else None

    def _read_summary_line(self, line: str, entries: list[TestResult]) -> None:
        if entry := _SUMMARY_ENTRY.fullmatch(line):
            entries.append(self._build_result(entry[1], entry[2], entry[3] or ""))
        elif _TOTALS.fullmatch(line):
            passed_count = sum(map(int, re.findall(r"(\d+) x?passed", line)))
            self._is_complete &= passed_count == sum(result.result == "passed" for result in entries)
            self._results += entries
            self._summary_entries = None

    def _build_result(self, status: str, node_id: str, message: str) -> TestResult:
        file, _, test = node_id.partition("::")
        if status in ("PASSED", "XPASS"):
            return TestResult(format_test_name(node_id), "passed", file=file)
        detail = "\n".join(self._details[test.replace("::", ".") or file])
        cause = _ERROR_LINE.search(detail)
        return TestResult(
            format_test_name(node_id),
            "failed",
            cause[1] if cause else message,
            detail,
            is_placeholder=not test,
            file=file,
        )
