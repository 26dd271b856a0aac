"""The ratchet's interface for `ratchet check`, the pre-commit hook and the pre-write hook."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from orchestrator.ratchet import approvals
from orchestrator.ratchet.approvals import Approval
from orchestrator.ratchet.baseline import Baseline, BaselineComparator, FileReader, build_ratchet_policy
from orchestrator.ratchet.engine import RatchetPolicy, find_weakenings, is_append_only, is_plan
from orchestrator.ratchet.model import Weakening, filter_lowered, format_weakenings
from orchestrator.state.guard_settings import GuardSettings, parse_guard_settings
from orchestrator.state.layout import (
    PARENT_LOOP_TYPES,
    PLAN_DIRECTORY,
    get_state_path,
    is_managed_path,
    list_state_paths,
    parse_loop_id,
)
from orchestrator.state.summary import is_managed_state_file, parse_status
from orchestrator.system import locks
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text, read_text
from orchestrator.system.git.command import join_with_nul
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import is_inside_turn


class Ratchet:
    """Finds weakenings in a repository's work tree, its index or a pending write, without a runner."""

    def __init__(self, repo: Repo, base: str | None = None) -> None:
        """Compare with the commit `base` if it is set, else with the active loop's baseline, else with HEAD."""
        self._repo = repo
        self._base = base
        self._head = repo.get_head()

    @cached_property
    def active_state_files(self) -> dict[str, str]:
        """The text of each state file that is active in HEAD or in the work tree, by path."""
        repo = self._repo
        text_by_path = {}
        for path in {
            *list_state_paths(repo.root),
            *filter(parse_loop_id, repo.git.list_directory("HEAD", PLAN_DIRECTORY)),
        }:
            for text in (read_text(repo.root / path) or "", decode_text(repo.read_committed_file("HEAD", path) or b"")):
                if parse_status(text) == "active":
                    text_by_path[path] = text
        return {path: text for path, text in text_by_path.items() if not _is_parent_loop(text)}

    @cached_property
    def active_loop(self) -> GuardSettings | None:
        """The settings of the active managed loop that is running, or else of the one that was updated last."""
        loops = []
        for path, text in self.active_state_files.items():
            if not is_managed_state_file(text):
                continue
            loop = parse_guard_settings(text)
            if loop is None:
                raise OrchestratorError(f"{path} is damaged.", "run `orchestrator resume` for the steps to restore it.")
            loops.append(loop)
        running_id = self._get_running_loop_id()
        return max(loops, key=lambda loop: (loop.id == running_id, loop.updated_at), default=None)

    @cached_property
    def policy(self) -> RatchetPolicy:
        if self.active_loop:
            return build_ratchet_policy(self.active_loop)
        return RatchetPolicy(allow_archiving=not self.active_state_files)

    @cached_property
    def comparator(self) -> BaselineComparator:
        accepted = Baseline(self._repo, self._base or self._head)
        armed = Baseline.from_loop(self._repo, self.active_loop) if self.active_loop and not self._base else accepted
        return BaselineComparator(armed, accepted, self.policy)

    def check_work_tree(self) -> list[Weakening]:
        """Return the weakenings in the work tree."""
        return self.comparator.find_weakenings(self._get_changed_paths(), self._repo.read_disk_file)

    def check_index(self, *, only_new: bool = False) -> list[Weakening]:
        """Return the weakenings in the index. With `only_new`, exclude those that HEAD already has."""
        tree = self._head or self._repo.get_empty_tree()
        args = ("diff-index", "--cached", "--raw", "-z", "--no-renames", "--ita-invisible-in-index", tree)
        fields = self._repo.git(*args, env=_get_index_environment()).split("\0")
        blobs = {path: details.split()[3] for details, path in zip(fields[::2], fields[1::2], strict=False)}
        committed_paths = self.comparator.armed.get_changed_paths()

        def read_from_index(path: str) -> bytes | None:
            return self._repo.read_blob(blobs[path], path) if path in blobs else self._read_from_head(path)

        weakenings = self.comparator.find_weakenings({*blobs, *committed_paths}, read_from_index)
        if weakenings and only_new:
            return _subtract_weakenings(
                weakenings, self.comparator.find_weakenings(committed_paths, self._read_from_head)
            )
        return weakenings

    def check_writes(self, contents: Mapping[str, bytes | None]) -> list[Weakening]:
        """Return the weakenings that writing `contents` would add to those already in the work tree."""
        if is_inside_turn(self._repo) or self._get_running_loop_id():
            detail = "an agent may not change this file during its turn"
            managed_paths = sorted(filter(is_managed_path, contents))
            if managed_paths:
                return [Weakening(path, "tamper", detail) for path in managed_paths]
        if not any(map(self.policy.is_guarded, contents)):
            return []

        def read_after_writes(path: str) -> bytes | None:
            return contents[path] if path in contents else self._repo.read_disk_file(path)

        if not self._compare_paths(set(contents), read_after_writes):
            return []
        # A removed test may have moved to another file, or another file may explain the edit.
        paths = {*contents, *self._get_changed_paths()}
        weakenings = self._compare_paths(paths, read_after_writes)
        return _subtract_weakenings(weakenings, self._compare_paths(paths, self._repo.read_disk_file))

    def split_by_approval(self, weakenings: list[Weakening]) -> tuple[list[Weakening], list[Approval]]:
        """Return the `weakenings` that no approval covers, and the approvals that cover the others."""
        return approvals.split_by_approval(self._repo, self._head, weakenings)

    def filter_blocking(self, weakenings: list[Weakening]) -> list[Weakening]:
        """Return the `weakenings` that a hook blocks. In a managed loop, the runner classifies the `changed` ones."""
        if self.active_loop and self.active_loop.loop_type != "python":
            return filter_lowered(weakenings)
        return weakenings

    def consume_approvals(self, used_approvals: list[Approval]) -> None:
        """Move `used_approvals` to the audit log, and stage that for the commit in progress."""
        paths = join_with_nul(approvals.consume_approvals(self._repo, used_approvals))
        if not paths:
            return
        environments = [_get_index_environment()]
        # `git commit PATH` builds the commit in a temporary index, and writes the next real index to `index.lock`.
        if "next-index" in environments[0].get("GIT_INDEX_FILE", ""):
            environments.append({"GIT_INDEX_FILE": str(self._repo.git_dir / "index.lock")})
        for environment in environments:
            self._repo.git("update-index", "--add", "--remove", "-z", "--stdin", stdin=paths, env=environment)

    def explain_weakenings(self, weakenings: list[Weakening]) -> str:
        """Format `weakenings`, followed by the commands that allow them."""
        loop = self.active_loop
        lines = format_weakenings(weakenings)
        lines += approvals.format_approval_hints(self._repo, weakenings, loop.id if loop else None)
        if self.active_state_files and not self._get_running_loop_id():
            path = get_state_path(loop.id) if loop else min(self.active_state_files)
            loop_id = parse_loop_id(path)
            remedy = f"`orchestrator close {loop_id}`" if loop else f"`status: escalated` in {path}"
            lines.append(f"The loop {loop_id} is active but has no runner process. To end it: {remedy}.")
        return "\n".join(lines)

    def _compare_paths(self, paths: set[str], read_file: FileReader) -> list[Weakening]:
        """Find the weakenings in `paths`. The baseline of an uncommitted plan or record is its work tree version."""
        changes = []
        for change in self.comparator.read_changes(paths, read_file):
            if change.before is None and (is_plan(change.path) or is_append_only(change.path)):
                change = change._replace(before=self._repo.read_disk_file(change.path))
            changes.append(change)
        return find_weakenings(changes, self.policy)

    def _get_changed_paths(self) -> set[str]:
        from orchestrator.system.git.worktree import WorkTree

        return {
            *WorkTree(self._repo, tracked_globs=("/plan",)).current.dirty,
            *self.comparator.armed.get_changed_paths(),
        }

    def _read_from_head(self, path: str) -> bytes | None:
        return self._repo.read_committed_file(self._head, path)

    def _get_running_loop_id(self) -> str | None:
        lock_holder = locks.get_lock_holder(self._repo.private_directory)
        return lock_holder.loop_id if lock_holder else None


def _is_parent_loop(state_text: str) -> bool:
    """Return whether `state_text` is of a pipeline or a plan run. The user may edit files between its child loops."""
    loop = parse_guard_settings(state_text) if is_managed_state_file(state_text) else None
    return loop is not None and loop.loop_type in PARENT_LOOP_TYPES


def _get_index_environment() -> dict[str, str]:
    """Return the variables that select the index in use. During `git commit`, GIT_INDEX_FILE names it."""
    index_file = os.environ.get("GIT_INDEX_FILE")
    return {"GIT_INDEX_FILE": str(Path(index_file).absolute())} if index_file else {}


def _subtract_weakenings(weakenings: list[Weakening], existing: list[Weakening]) -> list[Weakening]:
    """Return `weakenings` minus `existing`, as multisets and ignoring line numbers."""

    def get_key(weakening: Weakening) -> tuple[str, str, str]:
        return weakening.path, weakening.severity, re.sub(r"line \d+", "", weakening.detail)

    existing_counts = Counter(map(get_key, existing))
    new_weakenings = []
    for weakening in weakenings:
        key = get_key(weakening)
        existing_counts[key] -= 1
        if existing_counts[key] < 0:
            new_weakenings.append(weakening)
    return new_weakenings
