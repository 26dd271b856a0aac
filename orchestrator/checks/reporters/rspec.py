"""Collect results from RSpec, through a script that SPEC_OPTS requires."""

import shlex
from dataclasses import replace

from orchestrator.checks.reporters.protocol import UNKNOWN_SUITE_NAME, CheckRun, Reporter, TestResult
from orchestrator.checks.reporters.results_file import INJECTED_DIRECTORY, read_results


class RSpecReporter(Reporter):
    def __init__(self, run: CheckRun) -> None:
        self._run = run
        self._results_file = run.temp_directory / "rspec.jsonl"

    def build_environment(self) -> dict[str, str]:
        script = shlex.quote(str(INJECTED_DIRECTORY / "ruby" / "orchestrator_rspec.rb"))
        return {
            "SPEC_OPTS": f"{self._run.env.get('SPEC_OPTS', '')} --require {script}".strip(),
            "ORCHESTRATOR_RSPEC_RESULTS": str(self._results_file),
        }

    def collect_results(self) -> list[TestResult] | None:
        results = read_results(self._results_file, self._run.root)
        return results and list(map(_qualify_result, results))


def _qualify_result(test: TestResult) -> TestResult:
    name = (test.file or UNKNOWN_SUITE_NAME) if test.is_placeholder else f"{test.file}::{test.name}"
    return replace(test, name=name)
