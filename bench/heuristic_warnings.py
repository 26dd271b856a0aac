"""The false positive rate of the heuristic warnings, on the latest commits of any clones, each as an agent turn."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

from orchestrator.checks.change import Change
from orchestrator.proof.analyzers.heuristics.files import is_source, is_test
from orchestrator.proof.analyzers.heuristics.model import HeuristicInput
from orchestrator.proof.analyzers.heuristics.search import find_heuristic_warnings
from orchestrator.system.git.command import Git

MAX_WARNING_RATE = 0.01
TEST_ONLY_CHECK = "pytest; node --test; go test; cargo test"
AS_COMMITTED = "as committed"
TESTS_FIRST = "with its tests already in the base commit"
ANY_LINTER = "under a check that may run any linter"


def iter_source_commits(git: Git) -> Iterator[tuple[str, HeuristicInput]]:
    """Yield each single-parent commit that changes source, newest first, with its input for the heuristics."""
    for commit in git("rev-list", "--min-parents=1", "--max-parents=1", "HEAD").split():
        changed_paths = git.list_paths("diff-tree", "-r", "--name-only", "--no-renames", f"{commit}^", commit)
        if any(map(is_source, changed_paths)):
            changes = [
                Change(path, _read_file(git, f"{commit}^", path), _read_file(git, commit, path))
                for path in changed_paths
            ]
            all_paths = git.list_paths("ls-tree", "-r", "--name-only", commit)
            yield commit, HeuristicInput(changes, all_paths, partial(_read_file, git, commit), TEST_ONLY_CHECK)


def _read_file(git: Git, commit: str, path: str) -> bytes | None:
    return git.read_blob(f"{commit}:{path}")


def build_scenarios(commit_input: HeuristicInput) -> dict[str, HeuristicInput]:
    source_changes = [change for change in commit_input.changes if not is_test(change.path)]
    return {
        AS_COMMITTED: commit_input,
        TESTS_FIRST: commit_input._replace(changes=source_changes),
        ANY_LINTER: commit_input._replace(check_text=""),
    }


def measure_clone(clone: Path, limit: int) -> Counter[str]:
    """Print each warning once, and count the commits that have a warning in each scenario."""
    counts: Counter[str] = Counter()
    with closing(Git(clone)) as git:
        for commit, commit_input in islice(iter_source_commits(git), limit):
            counts["commits"] += 1
            commit_warnings = set()
            for name, scenario_input in build_scenarios(commit_input).items():
                if warnings := find_heuristic_warnings(scenario_input):
                    counts[name] += 1
                    commit_warnings.update(warnings)
            for warning in sorted(commit_warnings):
                print(f"  {commit[:10]} {warning.kind}: {warning}", flush=True)
    return counts


def print_counts(title: str, counts: Counter[str]) -> None:
    print(f"{title}: {counts['commits']} commits")
    for name in (AS_COMMITTED, TESTS_FIRST, ANY_LINTER):
        print(f"  with a warning, {name}: {counts[name]} ({counts[name] / max(counts['commits'], 1):.1%})", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.heuristic_warnings", description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE")
    parser.add_argument("--commits", type=int, default=150, help="the number of commits per clone (default: 150)")
    arguments = parser.parse_args()
    totals: Counter[str] = Counter()
    for clone in arguments.clones:
        counts = measure_clone(clone, arguments.commits)
        print_counts(str(clone), counts)
        totals += counts
    print_counts("All", totals)
    flagged_count = max(totals[AS_COMMITTED], totals[TESTS_FIRST])
    return 0 if totals["commits"] and flagged_count <= MAX_WARNING_RATE * totals["commits"] else 1


if __name__ == "__main__":
    sys.exit(main())
