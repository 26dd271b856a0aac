"""The replay of a clone's real commits as agent turns. The clone is never modified."""

import shlex
import subprocess
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from orchestrator.checks.file_categories import is_test_file
from orchestrator.proof.analyzers.heuristics.files import is_source
from tests.support.project import CommandResult, Project

CHECK_TIMEOUT_SECONDS = 120  # A test can hang without its fix.


@dataclass(frozen=True)
class Commit:
    """A commit of the repository at `clone`, and the paths that it changes."""

    clone: Path
    id: str
    subject: str
    added_paths: tuple[str, ...]
    edited_paths: tuple[str, ...]  # Modified or deleted.

    def __str__(self) -> str:
        return f"{self.id[:8]} {self.subject[:60]}"

    @property
    def paths(self) -> tuple[str, ...]:
        return self.added_paths + self.edited_paths

    @property
    def test_paths(self) -> list[str]:
        return list(filter(is_test_file, self.paths))

    @property
    def has_source_changes(self) -> bool:
        return any(map(is_source, self.paths))


def iter_commits(clone: Path) -> Iterator[Commit]:
    """Yield the single-parent commits of `clone`, newest first."""
    options = ("--min-parents=1", "--max-parents=1", "--no-renames", "--name-status", "--format=%x00%H %s")
    for entry in _run_git(clone, "log", *options).split("\0")[1:]:
        heading, *lines = filter(None, entry.split("\n"))
        commit_id, _, subject = heading.partition(" ")
        added_paths = tuple(line[2:] for line in lines if line.startswith("A"))
        edited_paths = tuple(line[2:] for line in lines if not line.startswith("A"))
        yield Commit(clone, commit_id, subject, added_paths, edited_paths)


def create_checkout(directory: Path, clone: Path, revision: str) -> Project:
    """Create a repository under `directory` at `revision`, with `clone` as its alternate object store."""
    project = Project.create(Path(mkdtemp(dir=directory)), files=None)
    objects_directory = _run_git(clone, "rev-parse", "--path-format=absolute", "--git-path", "objects")
    project.write({".git/objects/info/alternates": objects_directory})
    project.git("checkout", "--quiet", "-B", "main", revision)
    return project


def run_check(project: Project, check: str) -> bool:
    """Run the command `check`, delete all untracked files, and return whether it passed."""
    command = ["timeout", "--signal=KILL", str(CHECK_TIMEOUT_SECONDS), "sh", "-c", check]
    result = subprocess.run(command, cwd=project.root, capture_output=True)
    project.git("clean", "-ffdxq")
    return result.returncode == 0


def replay_commit(
    directory: Path, commit: Commit, check: str, paths: Collection[str], *extra_flags: str
) -> tuple[Project, CommandResult]:
    """Run one turn on the parent of `commit`, with its subject as the goal. The agent applies its diff of `paths`."""
    project = create_checkout(directory, commit.clone, f"{commit.id}^")
    agent = f"git diff --binary --no-renames {commit.id}^ {commit.id} -- {shlex.join(paths)} | git apply"
    flags = ("--id", "replay", "--cap", "1", "--json", *extra_flags, "--", commit.subject)
    return project, project.run(agent, *flags, check=check)


def _run_git(clone: Path, *args: str) -> str:
    command = ["git", "-C", str(clone), "-c", "core.quotePath=false", *args]
    return subprocess.check_output(command, text=True, errors="replace")
