"""The completion policy of a plan's task: it is done only when it passes together with all the merged tasks."""

import threading
import time
from dataclasses import dataclass, field, replace

from orchestrator.checks.findings import Observation, build_conflict_finding
from orchestrator.loop.protocols import Candidate, CompletionPolicy, Evaluation, GuardResult, RunningLoop
from orchestrator.planning.execution.merging import merge_commits
from orchestrator.ratchet.baseline import Baseline, BaselineComparator, build_ratchet_policy
from orchestrator.ratchet.engine import has_conflict_markers
from orchestrator.state import test_names
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.layout import is_managed_path
from orchestrator.state.model import LoopState
from orchestrator.state.records import Record
from orchestrator.system.git.repo import Repo
from orchestrator.system.units import format_timestamp
from orchestrator.workspace.lifecycle import advance_worktree
from orchestrator.workspace.workspace import Workspace


@dataclass(frozen=True)
class IntegrationBranch:
    """The worktree into which a plan's tasks are merged, one at a time under `lock`."""

    repo: Repo
    lock: threading.Lock = field(default_factory=threading.Lock)


class TaskIntegration(CompletionPolicy):
    """After a task passes alone, merges `branch` into it, checks the result, and fast-forwards `branch`."""

    def __init__(self, branch: IntegrationBranch) -> None:
        self._branch = branch
        self._has_observed_pass = False  # In this process. After a resume, the checkout may have changed since.

    def evaluate_pass(self, candidate: Candidate, evaluation: Evaluation) -> Evaluation:
        self._has_observed_pass = True
        return replace(evaluation, is_final=False)

    def has_pending_step(self, state: LoopState) -> bool:
        return state.awaits_merge

    def run_pending_step(self, loop: RunningLoop) -> None:
        with self._branch.lock:  # No other task may be merged between this check and this fast-forward.
            if self._merge_and_check(loop).status == "done":
                advance_worktree(self._branch.repo, loop.workspace.current.head or "", loop.emit_event)

    def _merge_and_check(self, loop: RunningLoop) -> LoopState:
        state, workspace = loop.state, loop.workspace
        integration_commit = self._branch.repo.git("rev-parse", "HEAD")
        passing_commit = workspace.current.head if self._has_observed_pass else None
        conflicts = _merge_into_task(loop, integration_commit)
        record = Record(
            "Merged", format_timestamp(), state.iteration, merge_base=integration_commit, conflicts=tuple(conflicts)
        )
        guard_result = _revert_weakenings(workspace, state.apply_record(replace(record, rewrites=state.rewrites)))
        guard_result = replace(guard_result, rewritten_paths=frozenset(state.rewrites) - guard_result.restored_paths)

        start_time = time.monotonic()
        if conflicts:
            observation = Observation(tuple(map(build_conflict_finding, conflicts)))
        elif guard_result.restored_paths or _has_code_changed_since(workspace, passing_commit):
            observation = loop.observe_checkout()
        else:
            observation = Observation()
        findings = (*guard_result.findings, *observation.findings) if observation.findings else ()
        evaluation = Evaluation(guard_result, findings, observation, is_verified=state.observation.verified)

        tests = None if findings else test_names.encode_names(observation.tests)
        record = replace(record, usage=ResourceUsage(seconds=time.monotonic() - start_time), encoded_tests=tests)
        return loop.commit_record(record, evaluation)


def _merge_into_task(loop: RunningLoop, integration_commit: str) -> list[str]:
    """Merge `integration_commit` into the task's worktree, and return the conflicting paths."""
    workspace = loop.workspace
    repo = workspace.repo
    task_commit = workspace.take_snapshot().head
    assert task_commit is not None
    message = f"loop({loop.state.definition.id}): merge the integration branch"
    merge_commit, conflicts = merge_commits(repo, task_commit, integration_commit, message)
    if merge_commit != task_commit:
        if dirty_paths := workspace.current.dirty.keys() & set(repo.list_changed_paths(task_commit, merge_commit)):
            workspace.revert_paths(dirty_paths, "before-merge", workspace.current.to_clean_snapshot())
        advance_worktree(repo, merge_commit, loop.emit_event)
        workspace.take_snapshot()

    def has_new_markers(path: str) -> bool:
        base_has_markers = has_conflict_markers(repo.read_committed_file(integration_commit, path))
        return not base_has_markers and has_conflict_markers(repo.read_committed_file(merge_commit, path))

    # A kill between an earlier merge and its record leaves markers that `conflicts` does not list.
    return sorted({*conflicts, *filter(has_new_markers, repo.list_changed_paths(integration_commit, merge_commit))})


def _revert_weakenings(workspace: Workspace, merged_state: LoopState) -> GuardResult:
    """Revert the task's weakenings of merged tests, which its original baseline did not contain."""
    repo, settings = workspace.repo, merged_state.guard_settings
    baseline = Baseline.from_loop(repo, settings)
    paths = {path for path in baseline.get_changed_paths() if not is_managed_path(path)}
    comparator = BaselineComparator(baseline, baseline, build_ratchet_policy(settings))
    weakenings = tuple(
        weakening
        for weakening in comparator.find_weakenings(paths, repo.read_disk_file)
        if not merged_state.is_recorded_edit(weakening.path, weakening.severity)
    )
    if not weakenings:
        return GuardResult()
    weakened_paths = frozenset(weakening.path for weakening in weakenings)
    backup_ref = workspace.revert_paths(
        weakened_paths, "rejected", workspace.current.to_clean_snapshot(), baseline.get_revision
    )
    return GuardResult(restored_paths=weakened_paths, reverted_weakenings=weakenings, backup_refs=(backup_ref,))


def _has_code_changed_since(workspace: Workspace, commit: str | None) -> bool:
    if commit is None:
        return True
    changed_paths = workspace.repo.list_changed_paths(commit, workspace.current.head)
    return not all(map(is_managed_path, changed_paths))
