"""Creating an isolated checkout, against `git worktree add` followed by a copy of `node_modules`."""

import subprocess
import time
from itertools import count
from pathlib import Path

from bench.timing import compare_timings
from orchestrator.store.worktrees import open_worktree
from orchestrator.system.git.repo import Repo
from orchestrator.workspace.population import populate_checkout

MAX_RATIO = 1.5
ROUNDS = 3
TRACKED_FILE_COUNT = 20_000
DEPENDENCY_FILE_COUNT = 20_000
FILES_PER_DIRECTORY = 20


def run_benchmark(directory: Path) -> bool:
    root = _create_repository(directory / "repo")
    names = (f"checkout-{number}" for number in count())

    def time_isolated_checkout() -> float:
        name = next(names)
        start_time = time.perf_counter()
        with Repo.discover(root) as repo:
            populate_checkout(open_worktree(repo, name), name, with_uncommitted_tests=True)
        return time.perf_counter() - start_time

    def time_plain_worktree() -> float:
        destination = directory / next(names)
        start_time = time.perf_counter()
        subprocess.run(["git", "worktree", "add", "--quiet", destination], cwd=root, check=True)
        subprocess.run(["cp", "-a", "--reflink=auto", "node_modules", destination], cwd=root, check=True)
        return time.perf_counter() - start_time

    comparison = compare_timings(time_isolated_checkout, time_plain_worktree, ROUNDS)
    print(f"  an isolated checkout vs git worktree add and cp: {comparison}; the target is {MAX_RATIO}x")
    return comparison.ratio <= MAX_RATIO


def _create_repository(root: Path) -> Path:
    for top, file_count in (("src", TRACKED_FILE_COUNT), ("node_modules", DEPENDENCY_FILE_COUNT)):
        for index in range(file_count):
            file = root / top / f"package-{index // FILES_PER_DIRECTORY}" / f"module-{index}.js"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"export const value = {index};\n" * 20)
    (root / ".gitignore").write_text("node_modules/\n")
    for arguments in (["init"], ["add", "."], ["-c", "gc.auto=0", "commit", "-m", "Add the files"], ["gc"]):
        subprocess.run(["git", *arguments], cwd=root, check=True, capture_output=True)
    return root
