"""Describe the work in a loop's checkout to the `proof` package, which knows nothing of loops."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from orchestrator.checks.findings import compute_fingerprint
from orchestrator.loop.protocols import GuardResult
from orchestrator.proof.change_set import (
    ChangeSet,
    build_change_set,
    get_allowed_edits,
    write_baseline_tree,
    write_working_tree,
)
from orchestrator.proof.executor import BaseResults, CheckExecutor, CheckFunction, CleanCheckoutExecutor
from orchestrator.proof.run_cache import RunCache
from orchestrator.ratchet.baseline import Baseline
from orchestrator.state.model import LoopState
from orchestrator.system.git.repo import Repo
from orchestrator.workspace.workspace import Workspace


class WorkspaceProofInputs(ExitStack):
    """The `ProofInputs` for the current content of `workspace`. Most iterations fail the check and use neither."""

    def __init__(
        self,
        workspace: Workspace,
        baseline: Baseline,
        guard_result: GuardResult,
        state: LoopState,
        check: CheckFunction | None,
        cache: RunCache,
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self._baseline = baseline
        self._guard_result = guard_result
        self._state = state
        self._check = check
        self._cache = cache

    @cached_property
    def change_set(self) -> ChangeSet:
        workspace, guard_result = self._workspace, self._guard_result
        repo, snapshot = workspace.repo, workspace.current
        definition = self._state.definition

        next_commit_paths = self._next_commit_paths
        user_paths = snapshot.filter_pending(workspace.inventory.select_work(snapshot.dirty)) - next_commit_paths
        user_paths -= workspace.commit_filter.find_exclusions(user_paths).keys()

        # An approval does not cover a later edit to the same file.
        allowed_edits = get_allowed_edits(self._baseline, definition.allow_edit)
        approved_paths = allowed_edits.approved_paths - {edit.path for edit in guard_result.test_edits}
        approved_paths |= {approval.path for approval in guard_result.approvals}
        return build_change_set(
            repo,
            write_baseline_tree(repo, self._baseline),
            write_working_tree(repo, next_commit_paths | user_paths),
            definition.root_check_commands,
            allowed_edits=replace(allowed_edits, approved_paths=approved_paths),
            uncommitted_paths=user_paths,
            select_work=workspace.inventory.select_work,
        )

    @cached_property
    def executor(self) -> CheckExecutor:
        assert self._check is not None
        executor = CleanCheckoutExecutor(
            self._workspace.repo,
            self._state.definition.id,
            self._check,
            partial(BaseResults.from_state, self._state),
            partial(
                self._workspace.list_clean_inputs,
                self.change_set.base_tree,
                self.change_set.working_tree,
                self._state.definition.root_check_commands,
            ),
            self._cache,
        )
        return self.enter_context(executor)

    def list_stale_paths(self) -> set[str]:
        """Return the files of the next commit that have changed on disk since `change_set` was built."""
        repo, paths = self._workspace.repo, self._next_commit_paths
        if not paths:
            return set()
        return paths.intersection(
            repo.list_changed_paths(self.change_set.working_tree, write_working_tree(repo, paths))
        )

    @cached_property
    def _next_commit_paths(self) -> set[str]:
        workspace, guard_result = self._workspace, self._guard_result
        paths = workspace.select_committable(guard_result.changed_paths)
        return paths | workspace.current.filter_pending(guard_result.restored_paths)


def save_review_cache(workspace: Workspace, state: LoopState, cache: RunCache) -> None:
    """Store `cache` while the loop waits for review, so that accepting its test edits repeats no run."""
    cache.save(_get_cache_file(workspace.repo, state), _compute_cache_key(workspace, state))


def load_review_cache(workspace: Workspace, state: LoopState) -> RunCache:
    """Return the stored cache, once. It is empty if the loop's definition or an input outside git has changed."""
    file = _get_cache_file(workspace.repo, state)
    return RunCache.consume(file, _compute_cache_key(workspace, state)) if file.exists() else RunCache()


def _compute_cache_key(workspace: Workspace, state: LoopState) -> str:
    """Return a digest of the definition, and of the metadata of the untracked files that a clean checkout gets."""
    root = workspace.repo.root
    untracked_files = workspace.list_untracked_files("HEAD")
    files = [root / path for path in untracked_files.user_files]
    for directory in untracked_files.dependency_directories:
        files += (Path(parent, name) for parent, _, names in os.walk(root / directory) for name in names)
    parts = [repr(state.definition)]
    for file in files:
        with suppress(OSError):
            status = file.lstat()
            parts.append(f"{file} {status.st_ino} {status.st_size} {status.st_mtime_ns}")
    return compute_fingerprint(parts)


def _get_cache_file(repo: Repo, state: LoopState) -> Path:
    return repo.get_log_directory(state.definition.id) / "proof-runs.json"
