"""Run the user's commit hooks in a temporary checkout, so that the user's files and index are not modified."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.ratchet.hooks.git_hook import get_hook_path
from orchestrator.runtime.session import LoopSession
from orchestrator.system.git.command import MANAGED_GIT_VARIABLE, Git
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import open_tree_builder
from orchestrator.system.process.supervisor import Command, Supervisor
from orchestrator.system.text import truncate_middle
from orchestrator.workspace.temporary_checkout import TemporaryCheckout, open_temporary_checkout

HOOK_TIMEOUT_SECONDS = 1800
_HOOK_NAMES = ("pre-commit", "prepare-commit-msg", "commit-msg")


class HookRejectedError(Exception):
    """The hook `hook_name` exited with an error, and printed `output`."""

    def __init__(self, hook_name: str, output: str) -> None:
        super().__init__(output)
        self.hook_name = hook_name
        self.output = output


def has_commit_hooks(repo: Repo) -> bool:
    """Return whether `repo` has a commit hook, as a file or in git's config."""
    config_lines = (repo.git.try_run("config", "--get-regexp", r"^hook\..*\.event$") or "").splitlines()
    if any(line.rpartition(" ")[2] in _HOOK_NAMES for line in config_lines):
        return True
    hook_path = get_hook_path(repo)
    return any(os.access(hook_path.with_name(name), os.X_OK) for name in _HOOK_NAMES)


@contextmanager
def open_hook_runner(session: LoopSession, tree: str, branch_name: str) -> Iterator["HookRunner"]:
    """Yield a runner whose checkout has the ignored files for `tree`, and `branch_name` as its current branch."""
    ignored_files = session.workspace.list_untracked_files(tree, only_ignored=True)
    with open_temporary_checkout(session.repo, f"{session.state_file.loop_id}-hooks", ignored_files) as checkout:
        yield HookRunner(session, checkout, branch_name)


class HookRunner:
    """Runs commit hooks in `checkout`. Each method raises HookRejectedError if a hook fails."""

    def __init__(self, session: LoopSession, checkout: TemporaryCheckout, branch_name: str) -> None:
        self._session = session
        self._branch_name = branch_name
        self._checkout = checkout
        self._root = checkout.relocation.root
        self._git = Git(self._root)
        self._git("config", "include.path", str(session.repo.common_dir / "config"))
        self._hooks_directory = get_hook_path(session.repo).parent
        if not self._hooks_directory.is_relative_to(session.repo.common_dir):
            self._hooks_directory = Path(checkout.relocation.translate_paths(str(self._hooks_directory)))

    def run_pre_commit(self, parent: str | None, tree: str) -> str:
        """Run `pre-commit` on `tree`, and return the tree that it leaves staged.

        If the hook fails after modifying files, as a formatter does, stage them and run it once more.
        """
        self._checkout.checkout_tree(tree)
        self._git("symbolic-ref", "HEAD", f"refs/heads/{self._branch_name}")
        if parent:
            self._git("update-ref", "HEAD", parent)
        else:
            self._git("update-ref", "-d", "HEAD")
        try:
            self._run_hook("pre-commit")
        except HookRejectedError:
            if not self._git("diff", "--name-only"):
                raise
            self._git("add", "--update")
            self._run_hook("pre-commit")
        return self._fetch_staged_tree(tree)

    def run_message_hooks(self, message: str) -> str:
        """Run `prepare-commit-msg` and `commit-msg` on `message`, and return the edited message."""
        message_path = self._root / ".git" / "COMMIT_EDITMSG"
        message_path.write_text(message, encoding="utf-8")
        self._run_hook("prepare-commit-msg", str(message_path), "message")
        self._run_hook("commit-msg", str(message_path))
        return message_path.read_text(encoding="utf-8", errors="replace")

    def _run_hook(self, name: str, *hook_args: str) -> None:
        """Run the hook `name` outside any sandbox, because it is the user's program."""
        session = self._session
        hooks_setting = f"core.hooksPath={self._hooks_directory}"
        args = ["git", "-c", hooks_setting, "hook", "run", "--ignore-missing", name, "--", *hook_args]
        env = {**self._checkout.relocation.build_environment(os.environ), MANAGED_GIT_VARIABLE: str(self._root)}
        supervisor = Supervisor(session.supervisor.cancellation, session.journal.record_child)
        result = supervisor.run_command(Command(args, self._root, HOOK_TIMEOUT_SECONDS, env, merge_stderr=True))
        if result.exit_code != 0:
            output = truncate_middle(session.secrets.sanitize_text(result.stdout).strip(), 6000)
            raise HookRejectedError(name, output or result.description)

    def _fetch_staged_tree(self, original_tree: str) -> str:
        """Copy the staged tree from the checkout's object store to the user's repository, and return its id."""
        if not self._git.list_paths("diff-index", "--cached", "--name-only", "--no-renames", original_tree):
            return original_tree
        repo = self._session.repo
        commit = self._git("commit-tree", "--no-gpg-sign", "-m", "Staged", self._git("write-tree"))
        self._git("update-ref", "refs/staged", commit)
        repo.git("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", str(self._root), "refs/staged")
        with open_tree_builder(repo, commit) as builder:
            return builder.write_tree()
