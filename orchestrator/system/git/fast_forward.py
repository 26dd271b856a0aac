"""An atomic fast-forward that never overwrites uncommitted content.

`git merge --ff-only` overwrites ignored files, and a failing filter stops it halfway. This module checks the new files
out into a staging directory, where a filter can fail harmlessly, and then renames them into place. Moving the branch is
the last step. Until then, a journal file lets this process, or the next one after a kill, roll back.
"""

import errno
import json
import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import is_real_directory, read_text, remove_empty_parents, write_atomic
from orchestrator.system.git.checkout_conflicts import (
    TreeChange,
    find_blocking_parent,
    find_checkout_conflicts,
    list_tree_changes,
)
from orchestrator.system.git.command import join_with_nul
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import compute_file_digest, get_stat_signature


class CheckoutConflictError(OrchestratorError):
    """A checkout would overwrite the uncommitted content of `paths`."""

    def __init__(self, paths: Collection[str]) -> None:
        self.paths = sorted(paths)
        suffix = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
        super().__init__(
            f"it would overwrite what is not committed: {', '.join(self.paths[:5])}{suffix}.",
            "move that away or stash it, then run the same command again.",
        )


def fast_forward(repo: Repo, target: str) -> None:
    """Fast-forward HEAD to `target`. The caller must ensure that no other runner is using the work tree."""
    roll_back_fast_forward(repo)
    old_commit, new_commit = repo.resolve_commit("HEAD"), repo.resolve_commit(target)
    if old_commit == new_commit:
        return
    if not repo.is_ancestor(old_commit, new_commit):
        if repo.is_ancestor(new_commit, old_commit):
            return
        raise OrchestratorError(f"it has commits that {new_commit[:8]} lacks.", "run the same command again.")
    changes = list_tree_changes(repo, old_commit, new_commit)
    try:
        _stage_files(repo, old_commit, new_commit, changes)
        _apply_changes(repo, old_commit, new_commit, changes)
    except OSError as error:
        hint = "free some disk space or fix that path, then run the same command again."
        raise OrchestratorError(f"cannot write {error.filename2 or error.filename}: {error.strerror}.", hint) from error
    finally:
        roll_back_fast_forward(repo)


def roll_back_fast_forward(repo: Repo) -> None:
    """Roll back a fast-forward that did not move the branch. A file that was edited since is preserved."""
    staging_directory = _get_staging_directory(repo)
    if text := read_text(staging_directory / "note"):
        journal = json.loads(text)
        if repo.get_head() == journal["old"] and repo.get_branch_ref() == journal["branch"]:
            _restore_files(repo, journal["files"])
            repo.git("read-tree", "-m", "-i", journal["new"], journal["old"])
        (staging_directory / "note").unlink()
    shutil.rmtree(staging_directory, ignore_errors=True)


def _get_staging_directory(repo: Repo) -> Path:
    return repo.private_directory / "fast-forward"


def _stage_files(repo: Repo, old_commit: str, new_commit: str, changes: list[TreeChange]) -> None:
    """Copy the old and the new version of each changed file to the staging directory. The work tree is not modified."""
    staging_directory = _get_staging_directory(repo)
    stamps = {change.path: get_stat_signature(repo.root / change.path) for change in changes}
    if conflicts := find_checkout_conflicts(repo, changes):
        raise CheckoutConflictError(conflicts)
    (staging_directory / "new").mkdir(parents=True)
    repo.git("read-tree", "-m", "-i", f"--index-output={staging_directory / 'index'}", old_commit, new_commit)
    _check_out_to_staging(repo, changes)
    for change in changes:
        if change.is_old_file and os.path.lexists(repo.root / change.path):
            backup_file = staging_directory / "old" / change.path
            backup_file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(repo.root / change.path, backup_file, follow_symlinks=False)
    if concurrently_edited := [
        path for path, previous_stamp in stamps.items() if get_stat_signature(repo.root / path) != previous_stamp
    ]:
        raise CheckoutConflictError(concurrently_edited)


def _check_out_to_staging(repo: Repo, changes: list[TreeChange]) -> None:
    staging_directory = _get_staging_directory(repo)
    env = {"GIT_INDEX_FILE": str(staging_directory / "index")}
    if any(Path(change.path).name == ".gitattributes" for change in changes):
        # Git prefers the attributes on disk, which are still the old ones.
        env["GIT_WORK_TREE"] = str(staging_directory / "new")
    paths = [change.path for change in changes if change.is_written]
    command = (
        "checkout-index",
        f"--prefix={staging_directory / 'new'}/",
        "--ignore-skip-worktree-bits",
        "-z",
        "--stdin",
    )
    repo.git(*command, stdin=join_with_nul(paths), env=env)


def _apply_changes(repo: Repo, old_commit: str, new_commit: str, changes: list[TreeChange]) -> None:
    staging_directory = _get_staging_directory(repo)
    new_digests = {change.path: compute_file_digest(staging_directory / "new" / change.path) for change in changes}
    write_atomic(
        staging_directory / "note",
        json.dumps({"branch": repo.get_branch_ref(), "old": old_commit, "new": new_commit, "files": new_digests}),
    )
    _remove_paths(repo.root, [change.path for change in changes if change.is_removed])
    for change in changes:
        if change.is_written:
            _move_file(staging_directory / "new" / change.path, repo.root / change.path)
        elif change.is_new_submodule:
            (repo.root / change.path).mkdir(parents=True, exist_ok=True)
    repo.git("read-tree", "-m", "-i", old_commit, new_commit)
    ref_updates = f"update ORIG_HEAD {old_commit}\nupdate HEAD {new_commit} {old_commit}\n"
    repo.git("update-ref", "-m", f"merge {new_commit}: Fast-forward", "--stdin", stdin=ref_updates.encode())
    # Otherwise git would read these files again on every status.
    repo.git.try_run("update-index", "-q", "--refresh")


def _restore_files(repo: Repo, new_digests: dict[str, str | None]) -> None:
    """Restore the old files. `new_digests` has the digest of each path's new version."""
    root, backup_directory = repo.root, _get_staging_directory(repo) / "old"
    reachable_paths = [path for path in new_digests if not find_blocking_parent(root, path)]
    written_paths = {
        path for path in reachable_paths if new_digests[path] and compute_file_digest(root / path) == new_digests[path]
    }
    backed_up_paths = {
        path
        for path in new_digests
        if not find_blocking_parent(backup_directory, path) and compute_file_digest(backup_directory / path)
    }
    _remove_paths(root, written_paths - backed_up_paths)
    for path in reachable_paths:
        _get_temporary_path(root / path).unlink(missing_ok=True)
    for path in backed_up_paths:
        is_vacant = not (os.path.lexists(root / path) or find_blocking_parent(root, path))
        if path in written_paths or is_vacant:
            _move_file(backup_directory / path, root / path)


def _remove_paths(root: Path, paths: Iterable[str]) -> None:
    """Remove `paths` under `root`, and the directories that become empty."""
    for path in paths:
        if is_real_directory(root / path):
            with suppress(OSError):  # A checked-out submodule is preserved, as git does.
                (root / path).rmdir()
        else:
            (root / path).unlink(missing_ok=True)
        remove_empty_parents(root, path)


def _move_file(source: Path, target: Path) -> None:
    """Move `source` to `target` atomically, even across devices."""
    if is_real_directory(target):
        for directory, _, _ in os.walk(target, topdown=False):
            Path(directory).rmdir()
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.copy2(source, _get_temporary_path(target), follow_symlinks=False)
        _get_temporary_path(target).replace(target)


def _get_temporary_path(target: Path) -> Path:
    return target.with_name(".orchestrator-draft")
