"""The number of tests that a job executes, in whole suites, when a clone's real fixes are replayed with `--finish`."""

import argparse
import statistics
import sys
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp
from xml.etree import ElementTree

from bench.commits import Commit, replay_commit
from bench.environment import isolate_environment
from bench.fixes import find_fixes

MAX_MEDIAN_SUITE_RUNS = 2.4


def count_suite_runs(directory: Path, commit: Commit, check: str) -> float:
    """Replay `commit`, and return the number of tests executed relative to the largest run of the pytest `check`."""
    report_directory = Path(mkdtemp(dir=directory))
    reporting_check = f"{check} --junitxml={report_directory}/$$.xml"
    replay_commit(directory, commit, reporting_check, commit.paths, "--finish")
    test_counts = [_count_executed_tests(report) for report in report_directory.iterdir()]
    return sum(test_counts) / max(test_counts)


def _count_executed_tests(report: Path) -> int:
    return sum(case.find("skipped") is None for case in ElementTree.parse(report).iter("testcase"))


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.suite_runs", description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("check", help="the project's pytest command")
    parser.add_argument("--commits", type=int, default=5, help="the number of fixes (default: 5)")
    arguments = parser.parse_args()
    suite_runs = []
    with isolate_environment() as directory:
        for commit in islice(find_fixes(directory, arguments.clone.resolve(), arguments.check), arguments.commits):
            suite_runs.append(count_suite_runs(directory, commit, arguments.check))
            print(f"  {commit}: {suite_runs[-1]:.2f} suites", flush=True)
    if not suite_runs:
        parser.error(f"{arguments.clone} has no fix whose tests pass with `{arguments.check}`")
    print(f"Median {statistics.median(suite_runs):.2f} suites for each job; the target is {MAX_MEDIAN_SUITE_RUNS}")
    return int(statistics.median(suite_runs) > MAX_MEDIAN_SUITE_RUNS)


if __name__ == "__main__":
    sys.exit(main())
