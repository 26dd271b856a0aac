"""A git work tree: its directories, its files, and committing to it."""

import os
import re
import zlib
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Self

from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_bytes, write_atomic
from orchestrator.system.git import command_journal
from orchestrator.system.git.command import Git, GitError, join_with_nul
from orchestrator.system.git.filters import Filters

SIGNING_TIMEOUT_SECONDS = 20.0
# In a managed checkout's private directory. It holds `origin_root`, relative to the common git directory.
ORIGIN_FILE_NAME = "origin"

# The files that git keeps while an operation is in progress, and the command of each.
_OPERATION_BY_MARKER = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Repo:
    """One work tree of a git repository. Use it as a context manager, which stops its `cat-file` process.

    If it `is_isolated`, the `.git` in `root` is the agent's, and not `git_dir`: see `store/agent_repository.py`.
    """

    def __init__(self, root: Path, git_dir: Path, common_dir: Path, *, is_isolated: bool = False) -> None:
        self.root = root
        self.git_dir = git_dir
        self.common_dir = common_dir
        self.is_isolated = is_isolated
        journal_directory = self.private_directory / command_journal.JOURNAL_DIRECTORY
        self.git = Git(root, journal_directory, git_dir if is_isolated else None)
        self.filters = Filters(self.git, root, common_dir)
        self._child_repos: list[Repo] = []

    @classmethod
    def discover(cls, start: Path | None = None) -> Self:
        """Return the work tree that contains `start`, by default the current directory."""
        start = start or Path.cwd()
        root = find_worktree_root(start.resolve())
        if git_dir := read_git_directory_link(root):
            if not git_dir.is_dir():
                raise OrchestratorError(
                    f"{root} belongs to the repository {git_dir.parents[1]}, which was moved or deleted.",
                    "run the command in your project, which also repairs this checkout.",
                )
            return cls(root, git_dir, git_dir.parents[1], is_isolated=True)
        try:
            output = Git(start)(
                "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"
            )
        except GitError as error:
            if "not a git repository" not in error.message and "work tree" not in error.message:
                raise
            raise OrchestratorError(
                f"{start} is not in a git repository's work tree.", "change to your project, or run `git init`."
            ) from error
        return cls(*map(Path, output.split("\n")))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for repo in self._child_repos:
            repo.__exit__()
        self.git.close()

    def register_child(self, other: "Repo") -> "Repo":
        """Register `other` to be closed together with this work tree, and return it."""
        self._child_repos.append(other)
        return other

    @property
    def private_directory(self) -> Path:
        """This work tree's directory for files that are never committed: the lock, the journal and temporary files."""
        return self.git_dir / "orchestrator"

    def get_log_directory(self, loop_id: str) -> Path:
        """Return the directory for the prompts and full output of `loop_id`, which outlives a managed checkout.

        Each of the user's checkouts has its own, because they can run loops with the same id at the same time.
        """
        if self.origin_root == self.main_root:
            return self.common_dir / "orchestrator" / "logs" / loop_id
        return self.common_dir / "orchestrator" / "worktree-logs" / _compute_path_key(self.origin_root) / loop_id

    @property
    def checkout_key(self) -> str:
        """A short name that is unique to this work tree."""
        return _compute_path_key(self.root)

    @cached_property
    def origin_root(self) -> Path:
        """The root of the user's checkout in which this work was started. That is `root`, unless it is managed."""
        if relative_path := read_bytes(self.private_directory / ORIGIN_FILE_NAME):
            origin_root = (self.common_dir / os.fsdecode(relative_path)).resolve()
            return origin_root if (origin_root / ".git").exists() else self.main_root
        return self.main_root if is_managed_root(self.root) else self.root

    @property
    def source_roots(self) -> tuple[Path, ...]:
        """The other checkouts that a path in a command, a variable or an editable install may refer to."""
        return tuple(root for root in dict.fromkeys((self.origin_root, self.main_root)) if root != self.root)

    @property
    def is_linked(self) -> bool:
        """Whether `git worktree add` made this work tree."""
        return self.git_dir != self.common_dir

    @property
    def main_root(self) -> Path:
        """The root of the main work tree, from which the linked ones were created."""
        return self.common_dir.parent if self.is_linked and self.common_dir.name == ".git" else self.root

    def get_head(self) -> str | None:
        """Return the commit id of HEAD, or None if there is no commit yet."""
        return self.git.resolve_object("HEAD")

    def get_branch_ref(self) -> str | None:
        """Return the full ref of the current branch, or None if HEAD is detached."""
        return self.git.try_run("symbolic-ref", "--quiet", "HEAD")

    def get_empty_tree(self) -> str:
        return self.git("mktree")

    def read_committed_file(self, rev: str | None, path: str) -> bytes | None:
        """Return the content of `path` in `rev` as a checkout would write it, or None if it is absent."""
        return self.read_blob(f"{rev}:{path}", path) if rev else None

    def read_blob(self, name: str, path: str) -> bytes | None:
        """Return the blob `name` as a checkout would write it to `path`, so that it is comparable with the disk."""
        blob = self.git.read_blob(name)
        if blob is None or not self.filters.get_attributes(path):
            return blob
        filtered_blob = self.git.read_filtered(name, path)
        return blob if filtered_blob is None else filtered_blob

    def read_disk_file(self, path: str) -> bytes | None:
        return read_bytes(self.root / path)

    def get_relative_path(self, file: Path) -> str | None:
        """Return `file` relative to the root with symlinks resolved, or None if it is outside the work tree."""
        real_path, root = file.resolve(), self.root.resolve()
        return real_path.relative_to(root).as_posix() if real_path.is_relative_to(root) else None

    def resolve_commit(self, name: str) -> str:
        """Return the id of the commit `name`. Raise an error if there is none."""
        commit = self.git.resolve_object(f"{name}^{{commit}}")
        if commit is None:
            raise OrchestratorError(f'git knows no commit "{name}".', "check the name, or fetch it first.")
        return commit

    def resolve_branch(self, name: str) -> str:
        """Return the commit `name`, or else the head of the remote branch `name`. Raise an error if neither exists."""
        if self.git.resolve_object(name):
            return self.resolve_commit(name)
        return self.resolve_commit(next(iter(self.git.list_refs(f"refs/remotes/*/{name}")), name))

    def write_file(self, path: str, content: str | bytes) -> None:
        """Write `content` to `path` atomically."""
        self.private_directory.mkdir(exist_ok=True)
        write_atomic(self.root / path, content, temporary_directory=self.private_directory)

    def list_changed_paths(self, old_rev: str | None, new_rev: str | None) -> list[str]:
        """List the paths that differ between two revisions. None is the empty tree."""
        if old_rev == new_rev:
            return []
        trees = (old_rev or self.get_empty_tree(), new_rev or self.get_empty_tree())
        return self.git.list_paths("diff-tree", "-r", "--name-only", "--no-renames", *trees)

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return (
            ancestor == descendant or self.git.try_run("merge-base", "--is-ancestor", ancestor, descendant) is not None
        )

    def get_operation_in_progress(self) -> str | None:
        """Return the git command that is in progress, such as "merge", or None."""
        return next((name for marker, name in _OPERATION_BY_MARKER.items() if (self.git_dir / marker).exists()), None)

    def get_user_name(self) -> str:
        return self.git.try_run("config", "user.name") or "unknown user"

    def is_signing_enabled(self) -> bool:
        return self.git.try_run("config", "--type=bool", "commit.gpgsign") == "true"

    def require_ready(self) -> None:
        """Raise an error, before any money is spent, for a condition that would make a commit fail later."""
        if operation := self.get_operation_in_progress():
            raise OrchestratorError(
                f"a git {operation} is under way.",
                f"finish it with `git {operation} --continue`, or give it up with `git {operation} --abort`.",
            )
        self.require_identity()
        if self.is_signing_enabled():
            try:
                self.git("commit-tree", "-S", "-m", "probe", self.get_empty_tree(), timeout=SIGNING_TIMEOUT_SECONDS)
            except GitError as error:
                raise OrchestratorError(
                    f"you sign your commits, and signing does not work unattended. {error.message}",
                    "unlock your key in its agent, or run `git config commit.gpgsign false` here.",
                ) from error

    def require_identity(self) -> None:
        if not all(self.git.try_run("var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER")):
            raise OrchestratorError(
                "git does not know who you are, so it cannot commit.",
                'run `git config --global user.name "Your Name"` and `git config --global user.email you@example.com`.',
            )

    def commit_paths(
        self, message: str, paths: Collection[str], *, new_paths: Collection[str], hooks: bool = False
    ) -> str:
        """Commit only `paths`, as they are on disk, and return the commit id. `new_paths` may be untracked."""
        from_stdin = ("--pathspec-from-file=-", "--pathspec-file-nul")
        if existing_paths := [path for path in new_paths if os.path.lexists(self.root / path)]:
            self.git("add", "--force", "--sparse", *from_stdin, stdin=join_with_nul(existing_paths))
        pathspecs = [f":(literal){path}" for path in paths] if hooks else paths
        self.git(
            *("commit", "--quiet", "--only", "--allow-empty", "--cleanup=whitespace", "-m", message, *from_stdin),
            stdin=join_with_nul(pathspecs),
            hooks=hooks,
        )
        head = self.get_head()
        assert head is not None
        return head


def find_worktree_root(directory: Path) -> Path:
    """Return the root of the work tree that contains `directory`, or `directory` if none does. Git is not run."""
    for candidate in (directory, *directory.parents):
        if (candidate / ".git").exists() or read_git_directory_link(candidate):
            return candidate
    return directory


def is_managed_root(root: Path) -> bool:
    """Return whether `root` is where the orchestrator creates checkouts: see `get_state_directory`."""
    return re.search(r"/orchestrator/worktrees/[^/]+-[0-9a-f]{8}$", str(root.parent)) is not None


def get_git_directory_link(root: Path) -> Path:
    """Return the file that names the git directory of the isolated checkout `root`. It is out of the agent's tree."""
    return root.parent / f".{root.name}.gitdir"


def read_git_directory_link(root: Path) -> Path | None:
    """Return the git directory of `root` if it is an isolated checkout, and otherwise None."""
    content = read_bytes(get_git_directory_link(root)) if is_managed_root(root) else None
    return Path(os.fsdecode(content)) if content else None


def _compute_path_key(path: Path) -> str:
    return f"{path.name}-{zlib.crc32(os.fsencode(path)):08x}"
