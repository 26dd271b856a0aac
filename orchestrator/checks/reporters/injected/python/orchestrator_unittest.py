"""Patch unittest's text runner, on import, to record each test's result.

Django's test command also uses that runner.
"""

from __future__ import annotations

import re
import sys
from typing import Any
from unittest.case import TestCase
from unittest.runner import TextTestResult, TextTestRunner

from orchestrator_reporting import append_results, claim_results_file, load_skipped_tests, release_results_file

_original_run, _original_start_test = TextTestRunner.run, TextTestResult.startTest


def run_tests(self: Any, test: Any) -> Any:
    file = claim_results_file()
    if not file:
        return _original_run(self, test)
    append_results(file, [])
    results = []
    if skipped_tests := load_skipped_tests():
        _skip_tests(skipped_tests)
    try:
        test_result = _original_run(self, test)
        results = _convert_results(test_result)
        return test_result
    finally:
        release_results_file(file, results)


def start_test(self: Any, test: Any) -> None:
    vars(self).setdefault("orchestrator_started", []).append(_describe_test(test))
    _original_start_test(self, test)


def _skip_tests(names: set[str]) -> None:
    """Patch `TestCase` to report the tests with `names` as skipped, without running them."""
    original_run = TestCase.run

    def run_test(self: Any, result: Any = None) -> Any:
        if result is None or _describe_test(self)["name"] not in names:
            return original_run(self, result)
        result.startTest(self)
        result.addSkip(self, "not selected")
        result.stopTest(self)
        return result

    TestCase.run = run_test  # type: ignore[method-assign]


def _convert_results(test_result: Any) -> list[dict[str, object]]:
    results = {test["name"]: {**test, "result": "passed"} for test in getattr(test_result, "orchestrator_started", ())}
    for test, _ in (*test_result.skipped, *test_result.expectedFailures):
        if not hasattr(test, "test_case"):
            results[_describe_test(test)["name"]] = {**_describe_test(test), "result": "skipped"}
    unexpected_successes = [
        (test, "It passed, and is marked as an expected failure.") for test in test_result.unexpectedSuccesses
    ]
    for test, detail in reversed([*test_result.errors, *test_result.failures, *unexpected_successes]):
        description = _describe_test(getattr(test, "test_case", test))
        results[description["name"]] = {
            **description,
            "result": "failed",
            "message": _extract_exception(detail),
            "detail": detail,
        }
    return [result for result in results.values() if not _is_non_test_import_error(result)]


def _describe_test(test: Any) -> dict[str, object]:
    fixture_match = re.fullmatch(r"\w+ \((.+)\)", test.id())  # For example, `setUpClass (tests.test_a.Case)`.
    group, _, name = test.id().rpartition(".")
    if fixture_match:
        return {"name": fixture_match[1], "is_placeholder": True}
    if type(test).__name__ == "_FailedTest":
        return {"name": test._testMethodName, "is_placeholder": True}
    file = getattr(sys.modules.get(type(test).__module__), "__file__", "")
    return {"name": f"{group}::{name}", "file": file or ""}


def _is_non_test_import_error(result: dict[str, object]) -> bool:
    """Return whether `result` is the placeholder of a package with no tests that failed to import.

    Discovery imports every package, and no test would ever replace such a placeholder.
    """
    return bool(result.get("is_placeholder")) and "test" not in str(result["name"]).lower()


def _extract_exception(traceback: str) -> str:
    last_frame = traceback.rpartition('\n  File "')[2]
    return re.split(r"\n(?=\S)", last_frame, maxsplit=1)[-1].strip()


TextTestRunner.run = run_tests  # type: ignore[method-assign]
TextTestResult.startTest = start_test  # type: ignore[method-assign]
