"""Reduce the results from all reporters to one result for each test."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from orchestrator.checks.reporters.protocol import UNKNOWN_SUITE_NAME, TestResult

_OUTCOMES_WORST_FIRST = ("failed", "passed", "skipped")
_DOCTEST = re.compile(r"[\w.]+::\w+(?:\.\w+)*\.(\w+)|\S+\.rs - (?:\S+::)?(\S+)")


def deduplicate_results(results: Iterable[TestResult], *, command_passed: bool) -> list[TestResult]:
    """Return one result for each test name in `results`: the worst of its runs.

    A test may run twice, for example under two Python versions. If it failed, then passed, and `command_passed` is
    true, the second run was a retry.
    """
    runs_by_name = defaultdict(list)
    for result in results:
        name = _escape_name(result.name)
        runs_by_name[name].append(result if name == result.name else replace(result, name=name))
    return [_merge_runs(test_runs, command_passed) for test_runs in runs_by_name.values()]


def list_executed_tests(results: Iterable[TestResult]) -> tuple[str, ...]:
    """Return the names of the tests that ran. `FILE::*` represents all tests of a file that failed to load."""
    executed_tests = [test for test in results if test.result != "skipped" and test.name != UNKNOWN_SUITE_NAME]
    return tuple(f"{test.name}::*" if test.is_placeholder else test.name for test in executed_tests)


def strip_doctest_module(name: str) -> str:
    """Return `name` without the module if it names a doctest, which stays the same test when its function moves."""
    match = _DOCTEST.fullmatch(name)
    return f"the doctest of {match[1] or match[2]}" if match else name


def _escape_name(name: str) -> str:
    """Escape NUL and lone surrogates, which a record cannot store."""
    return name.replace("\0", r"\0").encode(errors="backslashreplace").decode()


def _merge_runs(runs: list[TestResult], command_passed: bool) -> TestResult:
    worst = min(runs, key=lambda run: _OUTCOMES_WORST_FIRST.index(run.result))
    if command_passed and worst.result == "failed" and runs[-1].result == "passed":
        return replace(runs[-1], was_retried=True)
    return worst
