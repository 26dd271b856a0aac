"""Check out git trees in a temporary clone. Every file in it is a copy, so a check cannot harm the user's files."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.store.worktrees import CHECKOUT_TIMEOUT_SECONDS
from orchestrator.system.files import is_real_directory, remove_tree
from orchestrator.system.git.checkout_conflicts import SUBMODULE_MODE
from orchestrator.system.git.command import Git
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import list_tree_entries
from orchestrator.system.relocation import Relocation
from orchestrator.system.state_home import get_state_directory
from orchestrator.workspace.artifacts import list_cached_results
from orchestrator.workspace.clones import create_shared_clone
from orchestrator.workspace.file_copier import FileCopier
from orchestrator.workspace.inventory import UntrackedFiles

_SYMLINK_MODE = "120000"


@contextmanager
def open_temporary_checkout(repo: Repo, name: str, untracked_files: UntrackedFiles) -> Iterator["TemporaryCheckout"]:
    """Clone `repo` for the duration of the block, into a directory called `name`.

    The clone is outside the repository, because test runners search parent directories for configuration.
    """
    directory = get_state_directory(repo, "scratch") / f"{name}-{repo.checkout_key}"
    remove_tree(directory)  # A killed runner may have left one.
    directory.mkdir(mode=0o700, parents=True)
    try:
        root = directory.resolve() / repo.root.name
        create_shared_clone(repo, root)
        yield TemporaryCheckout(repo, root, untracked_files)
    finally:
        remove_tree(directory)
        with suppress(OSError):
            directory.parent.rmdir()


class TemporaryCheckout:
    """A checkout at `root` that receives trees and `untracked_files` from `repo`."""

    def __init__(self, repo: Repo, root: Path, untracked_files: UntrackedFiles) -> None:
        self.relocation = Relocation(root, (repo.root, *repo.source_roots))
        self._repo = repo
        self._root = root
        self._untracked_files = untracked_files
        self._copier = FileCopier(repo.root, self.relocation)

    def checkout_tree(self, tree: str, extra_files: Collection[str] = ()) -> None:
        """Replace the content with `tree`, the dependencies, the user's ignored files and `extra_files`."""
        commit = self._repo.git("commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", "Proof", tree)
        self._checkout_commit(self._repo, self._root, commit)
        self.copy_untracked_files(extra_files)
        for directory in self._untracked_files.dependency_directories:
            for path in list_cached_results(self._root / directory):
                self._remove_path(path)
        for package in self._untracked_files.undeclared_packages:
            if package.is_declared_in(self._repo, tree):
                self._copier.copy_files(package.files)
            else:
                for package_path in package.paths:
                    self._remove_path(self._root / package_path)

    def copy_untracked_files(self, extra_files: Collection[str] = ()) -> None:
        """Copy in the dependencies, the user's ignored files and `extra_files`, overwriting nothing."""
        untracked_files = self._untracked_files
        self._copier.copy_dependency_directories(untracked_files.dependency_directories)
        self._copier.copy_build_configuration(untracked_files.build_configuration)
        oversized_links = set(untracked_files.oversized_directories)
        self._copier.copy_files(
            path for path in (*untracked_files.user_files, *extra_files) if path not in oversized_links
        )

    def _checkout_commit(self, source: Repo, root: Path, commit: str) -> None:
        """Make the clone of `source` at `root` match `commit`, with each submodule at its recorded commit."""
        checkout_git = Git(root)
        checkout_git("update-ref", "HEAD", commit)
        # The user's repository writes the files, because it has the filters and the LFS objects.
        env = {"GIT_DIR": str(source.git_dir), "GIT_WORK_TREE": str(root), "GIT_INDEX_FILE": str(root / ".git/index")}
        arguments = ("-c", "core.splitIndex=false", "read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
        source.git(*arguments, env=env, timeout=CHECKOUT_TIMEOUT_SECONDS)
        directories = (self._root / directory for directory in self._untracked_files.dependency_directories)
        retained_paths = (directory.relative_to(root) for directory in directories if directory.is_relative_to(root))
        checkout_git("clean", "-ffdxq", *(f"--exclude=/{path}" for path in retained_paths))

        for path, entry in list_tree_entries(source, commit).items():
            if entry.startswith(_SYMLINK_MODE):
                self._copier.redirect_tracked_link(root / path)
            elif entry.startswith(SUBMODULE_MODE) and (source.root / path / ".git").exists():
                self._checkout_submodule(source.root / path, root / path, entry.split()[2])

    def _checkout_submodule(self, source_root: Path, root: Path, commit: str) -> None:
        with Repo.discover(source_root) as submodule:
            if submodule.git.resolve_object(commit) is None:  # The user has not fetched it, so it stays empty.
                remove_tree(root)
                root.mkdir(parents=True, exist_ok=True)
                return
            if not (root / ".git").exists():
                create_shared_clone(submodule, root)
            self._checkout_commit(submodule, root, commit)

    def _remove_path(self, path: Path) -> None:
        """Delete `path`, unless a symlink among its parents leads out of the checkout."""
        if not Path(os.path.realpath(path.parent)).is_relative_to(self._root):
            return
        if is_real_directory(path):
            remove_tree(path)
        else:
            path.unlink(missing_ok=True)
