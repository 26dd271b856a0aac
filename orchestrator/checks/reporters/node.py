"""Collect results from jest, vitest, mocha and node:test, through a script that every Node process preloads."""

import json
from dataclasses import replace

from orchestrator.checks.reporters.protocol import UNKNOWN_SUITE_NAME, CheckRun, Reporter, TestResult
from orchestrator.checks.reporters.results_file import INJECTED_DIRECTORY, read_results


class NodeReporter(Reporter):
    def __init__(self, run: CheckRun) -> None:
        self._run = run
        self._results_file = run.temp_directory / "node.jsonl"

    def build_environment(self) -> dict[str, str]:
        preload = json.dumps(str(INJECTED_DIRECTORY / "node" / "preload.cjs"), ensure_ascii=False)
        return {
            "NODE_OPTIONS": f"{self._run.env.get('NODE_OPTIONS', '')} --require {preload}".strip(),
            # turbo's strict mode passes NODE_OPTIONS and TURBO_* to a task, and drops undeclared variables.
            "TURBO_ORCHESTRATOR_NODE_RESULTS": str(self._results_file),
        }

    def collect_results(self) -> list[TestResult] | None:
        results = read_results(self._results_file, self._run.root)
        return results and list(map(_qualify_result, results))


def _qualify_result(test: TestResult) -> TestResult:
    """Prefix the name of `test` with its file, and remove the runner's stack frames from its detail."""
    name = (test.file or UNKNOWN_SUITE_NAME) if test.is_placeholder else f"{test.file}::{test.name}"
    detail_lines = [line for line in test.detail.split("\n") if not _is_runner_frame(line)]
    return replace(test, name=name, detail="\n".join(detail_lines))


def _is_runner_frame(line: str) -> bool:
    return line.lstrip().startswith("at ") and any(part in line for part in ("node:", "node_modules", "<anonymous>)"))
