"""The pytest plugin that records each test's result. PYTEST_DONT_REWRITE"""

from __future__ import annotations

from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from orchestrator_reporting import (
    append_results,
    claim_results_file,
    enable_pytest_plugin,
    format_test_name,
    load_skipped_tests,
    release_results_file,
)


def pytest_configure(config: Any) -> None:
    file = claim_results_file()
    if file:
        config.pluginmanager.register(ResultRecorder(config, file))


class ResultRecorder:
    def __init__(self, config: Any, file: str) -> None:
        self.config = config
        self.file = file
        self.results: dict[str, dict[str, object]] = {}
        self.retried_node_ids: set[str] = set()

    def pytest_sessionstart(self) -> None:
        append_results(self.file, [])

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        """Skip the tests in the skip file. Deselecting them would fail a run in which no test remains."""
        skipped_tests = load_skipped_tests()
        for item in items:
            if format_test_name(item.nodeid) in skipped_tests:
                item.add_marker("skip")

    def pytest_collectreport(self, report: Any) -> None:
        name = Path(report.nodeid.partition("::")[0]).name
        if report.failed and any(fnmatch(name, pattern) for pattern in self.config.getini("python_files")):
            causes = [line[1:].strip() for line in report.longreprtext.split("\n") if line.startswith("E  ")]
            self.record_result(
                report, "failed", message="".join(causes[-1:]), detail=report.longreprtext, is_placeholder=True
            )

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.outcome == "rerun":
            self.retried_node_ids.add(report.nodeid)
            self.results.pop(report.nodeid, None)  # A subtest of this attempt may already be recorded as failed.
        elif report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            captured = [f"--- {title} ---\n{text[-1000:]}" for title, text in report.sections]
            detail = "\n".join([report.longreprtext, *captured])
            self.record_result(
                report, "failed", message=crash.message if crash else _extract_message(report), detail=detail
            )
        elif report.skipped or report.when == "call":
            self.record_result(report, report.outcome, was_retried=report.nodeid in self.retried_node_ids)

    def pytest_unconfigure(self) -> None:
        release_results_file(self.file, list(self.results.values()))
        enable_pytest_plugin()

    def record_result(self, report: Any, result: str, **fields: object) -> None:
        """Record `result` for the test of `report`.

        A failure is final, whatever its teardown or later subtests report.
        """
        if self.results.get(report.nodeid, {}).get("result") != "failed":
            file = Path(str(self.config.rootdir), report.nodeid.partition("::")[0])
            self.results[report.nodeid] = {
                "name": format_test_name(report.nodeid),
                "result": result,
                "file": str(file),
                **fields,
            }


def _extract_message(report: Any) -> str:
    """Return a message for a `report` with no exception message, such as a doctest's or a missing fixture's.

    Such a report ends with the cause, followed by one line with the location.
    """
    lines = [line.strip() for line in report.longreprtext.split("\n") if line.strip()]
    causes = [line[1:].strip() for line in lines if line.startswith("E  ")]
    return " ".join(causes or lines[-5:-1] or lines)
