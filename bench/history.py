"""The results of a clone's real test edits under `ratchet check` and, with `--check`, as agent turns."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bench.commits import Commit, create_checkout, iter_commits, replay_commit, run_check
from bench.environment import isolate_environment
from orchestrator.checks import path_patterns
from tests.support.project import Project

MAX_LOWERED_RATE = 0.08
MIN_RETAINED_RATE = 0.9


def find_test_edit_commits(clone: Path) -> Iterator[Commit]:
    for commit in iter_commits(clone):
        if any(
            path_patterns.is_source(path) and path_patterns.is_test_or_support_file(path)
            for path in commit.edited_paths
        ):
            yield commit


def run_ratchet_check(project: Project, commit: Commit) -> list[dict[str, str]]:
    """Check out `commit`, and return the ratchet's findings against its parent."""
    project.git("checkout", "--quiet", "--force", "--detach", commit.id)
    return project.run_cli("ratchet", "check", "--base", f"{commit.id}^", "--json").json


def is_retained_in_replay(directory: Path, commit: Commit, check: str) -> bool:
    """Return whether a replay of `commit` reverts no test edit, and either finishes or awaits review."""
    project, result = replay_commit(directory, commit, check, commit.paths)
    has_all_edits = not project.git("diff", "--name-only", commit.id, "HEAD", "--", *commit.test_paths)
    status = "awaits review" if result.exit_code == 4 and result.json["proposals"] else result.json["status"]
    print(f"    as a turn: {status}, with {'its edits retained' if has_all_edits else 'an edit reverted'}", flush=True)
    return has_all_edits and status in ("done", "awaits review")


def measure_clone(directory: Path, clone: Path, limit: int, check: str | None) -> Counter[str]:
    """Count the outcomes of the latest `limit` commits that edit tests. With `check`, replay those with findings."""
    commits = list(islice(find_test_edit_commits(clone), limit))
    project = create_checkout(directory, clone, commits[0].id)
    counts = Counter(commits=len(commits))
    for commit in commits:
        findings = run_ratchet_check(project, commit)
        if not findings:
            continue
        lowered = [finding for finding in findings if finding["severity"] == "lowered"]
        counts.update(blocked=1, lowered=bool(lowered))
        print(f"  {commit}: {len(lowered)} lowered, {len(findings) - len(lowered)} changed", flush=True)
        for finding in lowered[:3]:
            print(f"    {finding['kind']}: {finding['path']}: {finding['detail']}")
        if check and run_check(project, check):
            counts.update(replayed=1, retained=is_retained_in_replay(directory, commit, check))
    return counts


def print_counts(title: str, counts: Counter[str]) -> None:
    print(f"{title}: {counts['commits']} commits, {counts['blocked']} with a finding, {counts['lowered']} lowered")
    if counts["replayed"]:
        print(f"  of the {counts['replayed']} with a finding whose check passes, {counts['retained']} keep their edits")


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.history", description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE")
    parser.add_argument("--commits", type=int, default=60, help="the number of commits per clone (default: 60)")
    parser.add_argument("--check", help="the test command; with it, each commit that has a finding is replayed")
    arguments = parser.parse_args()
    totals: Counter[str] = Counter()
    with isolate_environment() as directory:
        for clone in arguments.clones:
            counts = measure_clone(directory, clone.resolve(), arguments.commits, arguments.check)
            print_counts(str(clone), counts)
            totals.update(counts)
    print_counts("All", totals)
    meets_lowered_target = totals["lowered"] <= MAX_LOWERED_RATE * totals["commits"]
    meets_retained_target = totals["retained"] >= MIN_RETAINED_RATE * totals["replayed"]
    return 0 if meets_lowered_target and meets_retained_target else 1


if __name__ == "__main__":
    sys.exit(main())
