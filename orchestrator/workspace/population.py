"""Give a new isolated checkout what its check needs and no commit holds, from the checkout that it was started in."""

import os
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from orchestrator.checks.file_categories import is_test_file
from orchestrator.ratchet.baseline import Baseline
from orchestrator.state.layout import is_managed_path
from orchestrator.state.model import LoopState
from orchestrator.system import globs
from orchestrator.system.git.command import GitError
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.worktree import WorkTree
from orchestrator.system.relocation import Relocation
from orchestrator.workspace.artifacts import BUILD_DIRECTORY_GLOBS
from orchestrator.workspace.build_outputs import find_configured_files
from orchestrator.workspace.clones import create_shared_clone, list_submodule_commits
from orchestrator.workspace.file_copier import FileCopier
from orchestrator.workspace.inventory import FileInventory
from orchestrator.workspace.unsaved_work import track_generated_files

MAX_IGNORED_MEGABYTES = 200  # For each ignored file or directory, except dependency directories.


@dataclass(frozen=True)
class OmittedFiles:
    """What the user's checkout has, and the isolated one does not."""

    uncommitted_paths: frozenset[str] = frozenset()
    ignored_paths: frozenset[str] = frozenset()


def populate_checkout(checkout: Repo, loop_id: str, *, with_uncommitted_tests: bool = False) -> OmittedFiles | None:
    """Copy the submodules, dependencies and ignored files of the origin into `checkout`. None if that was done before.

    With `with_uncommitted_tests`, the user's uncommitted tests are copied too, and stay uncommitted.
    """
    success_marker = checkout.private_directory / "populated"
    if success_marker.exists() or checkout.origin_root == checkout.root:
        return None
    with Repo.discover(checkout.origin_root) as origin, track_generated_files(checkout):
        snapshot = WorkTree(origin).current
        inventory = FileInventory(origin, loop_id)
        untracked_files = inventory.list_untracked_files(
            snapshot, "HEAD", only_ignored=True, max_bytes=MAX_IGNORED_MEGABYTES * 1_000_000
        )
        submodules = _clone_submodules(origin.root, checkout)

        paths = {*untracked_files.user_files, *untracked_files.agent_files, *untracked_files.build_outputs}
        paths = {path for path in paths if not is_managed_path(path)}
        # A build directory is left out, because it often holds absolute paths and would build into the user's checkout.
        build_paths = {path for path in paths if globs.matches_any(path, BUILD_DIRECTORY_GLOBS)}
        configured_paths = find_configured_files(paths)
        copier = FileCopier(origin.root, Relocation(checkout.root, checkout.source_roots))
        copier.copy_dependency_directories(untracked_files.dependency_directories)
        copier.copy_files(paths - build_paths - configured_paths)

        uncommitted_paths = inventory.select_work(snapshot.dirty) | submodules.intersection(
            snapshot.nested_repositories
        )
        if with_uncommitted_tests:
            test_paths = {path for path in uncommitted_paths - submodules if is_test_file(path)}
            _mirror_files(origin.root, checkout.root, test_paths)
            uncommitted_paths -= test_paths
    success_marker.touch()
    build_directories = {entry for entry in snapshot.ignored if globs.matches_any(entry, BUILD_DIRECTORY_GLOBS)}
    build_directories |= {
        entry for entry in snapshot.ignored if any(path.startswith(entry) for path in configured_paths)
    }
    large_entries = {*build_directories, *untracked_files.oversized_directories}
    omitted_entries = {entry for entry in large_entries if not (checkout.root / entry).exists()}
    return OmittedFiles(frozenset(uncommitted_paths), frozenset(omitted_entries))


def restore_uncommitted_tests(tree: WorkTree, state: LoopState) -> None:
    """In a checkout that replaces a deleted one, restore the user's tests that the loop was armed with."""
    baseline = Baseline.from_loop(tree.repo, state.guard_settings).copy_without_approvals()
    committed_paths = set(tree.repo.list_changed_paths(baseline.commit, tree.repo.get_head()))
    with track_generated_files(tree.repo):
        tree.restore_paths(state.armed_record.user_changes_commit or None, baseline.overrides.keys() - committed_paths)


def _mirror_files(source_root: Path, destination_root: Path, paths: Collection[str]) -> None:
    """Make each of `paths` under `destination_root` a copy of the one under `source_root`, or absent like it."""
    for path in paths:
        source, destination = source_root / path, destination_root / path
        if source.is_file() and not os.access(source, os.R_OK):
            continue
        if not destination.is_dir():
            destination.unlink(missing_ok=True)
            if source.is_symlink() or source.is_file():
                destination.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, destination, follow_symlinks=False)


def _clone_submodules(source_root: Path, checkout: Repo) -> set[str]:
    """Clone each submodule of `checkout` from its checkout under `source_root`, recursively. Return their paths."""
    if not (checkout.root / ".gitmodules").exists():
        return set()
    commits = list_submodule_commits(checkout, "HEAD")
    for path, commit in commits.items():
        source, destination = source_root / path, checkout.root / path
        if not (source / ".git").exists() or (destination / ".git").exists():
            continue
        with Repo.discover(source) as source_repo:
            create_shared_clone(source_repo, destination)
        with Repo.discover(destination) as submodule:
            try:
                submodule.git("checkout", "--quiet", "--detach", commit)
            except GitError:  # The user has not fetched that commit, so their check runs with the one that they have.
                submodule.git("checkout", "--quiet", "--detach")
            # This marks the commit as one that exists elsewhere, so that the checkout can be removed later.
            submodule.git("update-ref", "refs/remotes/origin/checked-out", "HEAD")
            _clone_submodules(source, submodule)
    return set(commits)
