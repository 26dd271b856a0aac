"""Collect results from pytest and unittest, through a `sitecustomize` module on PYTHONPATH.

A command that replaces PYTHONPATH does not load that module, so pytest's summary is parsed as a fallback.
"""

import json
import os
import re
from dataclasses import replace

from orchestrator.checks.reporters.injected.python.orchestrator_reporting import (
    RESULTS_VARIABLE,
    SKIP_VARIABLE,
    SUMMARY_OPTION,
)
from orchestrator.checks.reporters.protocol import CheckRun, Reporter, TestResult
from orchestrator.checks.reporters.pytest_summary import PytestSummary
from orchestrator.checks.reporters.results_file import INJECTED_DIRECTORY, read_results

_KEY_TRACEBACK_LINE = re.compile(r"^(?:>|E\b).*|^\S+:\d+:(?: in .*\n.*|.*)", re.M)
_CAPTURED_HEADING = re.compile(r"^-+ Captured ", re.M)


class PythonReporter(Reporter):
    start_markers = ("= FAILURES =", "= ERRORS =", "= short test summary info =")

    def __init__(self, run: CheckRun) -> None:
        self._run = run
        self._results_file = run.temp_directory / "python.jsonl"
        self._skip_file = run.temp_directory / "skip.json"
        self._skip_file.write_text(json.dumps(sorted(run.skipped_tests)))
        self._summary = PytestSummary()

    def build_environment(self) -> dict[str, str]:
        env = self._run.env
        variables = {
            RESULTS_VARIABLE: str(self._results_file),
            SKIP_VARIABLE: str(self._skip_file),
            "PYTHONPATH": _join_non_empty(os.pathsep, str(INJECTED_DIRECTORY / "python"), env.get("PYTHONPATH")),
            "PYTEST_ADDOPTS": _join_non_empty(" ", env.get("PYTEST_ADDOPTS"), SUMMARY_OPTION),
        }
        # If the user has set one of these variables, tox must still drop it.
        passed_variables = [name for name in ("PYTHONPATH", "PYTEST_ADDOPTS") if name not in os.environ]
        names = ",".join(
            [*passed_variables, RESULTS_VARIABLE, SKIP_VARIABLE, "ORCHESTRATOR_CHECKOUTS", "PYTHONDONTWRITEBYTECODE"]
        )
        overrides = (f"{section}.pass_env+={names}" for section in ("testenv", "env_run_base"))
        return {**variables, "TOX_OVERRIDE": _join_non_empty(";", env.get("TOX_OVERRIDE"), *overrides)}

    def read_line(self, line: str) -> None:
        self._summary.read_line(line)

    def collect_results(self) -> list[TestResult] | None:
        results = read_results(self._results_file, self._run.root)
        if results is None:
            results = self._summary.collect_results()
        return results and [replace(result, detail=_shorten_traceback(result.detail)) for result in results]


def _shorten_traceback(detail: str) -> str:
    """Keep one line of each frame in `detail`. pytest prints the whole source of each function in a traceback."""
    captured = _CAPTURED_HEADING.search(detail)
    end = captured.start() if captured else len(detail)
    if not re.search(r"^E ", detail[:end], re.M):
        return detail
    return "\n".join([*_KEY_TRACEBACK_LINE.findall(detail[:end]), detail[end:]]).strip()


def _join_non_empty(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))
