"""The share of a clone's real fixes that are proven when each is replayed as an agent turn.

A fix is a commit that changes source and adds tests that pass with it and fail without it, as determined by running
the check directly. `bench.history` measures the commits that rewrite existing tests.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bench.commits import Commit, create_checkout, iter_commits, replay_commit, run_check
from bench.environment import isolate_environment

MIN_PROVEN_RATE = 0.95


def find_fixes(directory: Path, clone: Path, check: str) -> Iterator[Commit]:
    """Yield the fixes in `clone`, newest first."""
    project = create_checkout(directory, clone, next(iter_commits(clone)).id)

    def run_check_at(source_revision: str, test_revision: str, commit: Commit) -> bool:
        restored_paths = commit.test_paths if source_revision != test_revision else ["."]
        project.git("checkout", "--quiet", "--force", "--detach", source_revision)
        project.git("restore", "--source", test_revision, "--", *restored_paths)
        return run_check(project, check)

    def has_only_test_additions(commit: Commit) -> bool:
        numstat = project.git("diff", "--numstat", f"{commit.id}^", commit.id, "--", *commit.test_paths)
        return all(line.split()[1] == "0" for line in numstat.splitlines())

    for commit in iter_commits(clone):
        if not (commit.test_paths and commit.has_source_changes and has_only_test_additions(commit)):
            continue
        parent = f"{commit.id}^"
        fails_without_fix = not run_check_at(parent, commit.id, commit)
        if fails_without_fix and run_check_at(commit.id, commit.id, commit) and run_check_at(parent, parent, commit):
            yield commit


def measure_clone(directory: Path, clone: Path, check: str, limit: int) -> Counter[str]:
    """Replay up to `limit` fixes with and without their tests, and count the proven ones."""
    counts: Counter[str] = Counter()
    for commit in islice(find_fixes(directory, clone, check), limit):
        with_tests = replay_commit(directory, commit, check, commit.paths)[1].json
        without_tests = replay_commit(directory, commit, check, set(commit.paths) - set(commit.test_paths))[1].json
        counts.update(
            fixes=1, proven=with_tests["proof"] == "proven", proven_without_tests=without_tests["proof"] == "proven"
        )
        outcome = with_tests["proof"] or with_tests["stop_rule"]
        print(f"  {commit}: {outcome}; without its tests, {without_tests['proof']}", flush=True)
        for doubt in with_tests["doubts"]:
            print(f"    {doubt}")
    return counts


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.fixes", description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("check", help="the project's test command")
    parser.add_argument("--commits", type=int, default=12, help="the number of fixes (default: 12)")
    arguments = parser.parse_args()
    with isolate_environment() as directory:
        counts = measure_clone(directory, arguments.clone.resolve(), arguments.check, arguments.commits)
    print(f"{counts['proven']} of {counts['fixes']} fixes proven; without tests, {counts['proven_without_tests']}")
    meets_rate = counts["fixes"] > 0 and counts["proven"] >= MIN_PROVEN_RATE * counts["fixes"]
    return 0 if meets_rate and not counts["proven_without_tests"] else 1


if __name__ == "__main__":
    sys.exit(main())
