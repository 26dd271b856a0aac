"""Enforce the ratchet in a loop's checkout: find what was weakened, and revert as little as possible."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from orchestrator.loop.protocols import GuardResult
from orchestrator.ratchet import approvals
from orchestrator.ratchet.baseline import Baseline, BaselineComparator, build_ratchet_policy
from orchestrator.ratchet.model import Weakening, format_weakenings
from orchestrator.store.events import Listener, Notice
from orchestrator.workspace.workspace import Workspace

# Reverting by hunks compares the files many times. Above this count, the other guarded files are left out of that.
_MAX_CONTEXT_FILES = 20

_WeakeningPredicate = Callable[[Weakening], bool]


class RatchetGuard:
    """Compares the checkout with `baseline`.

    A weakening is a violation, which is reverted at once, or a test edit, which is classified later by running the
    check. Unless `can_classify_edits`, every weakening is a violation.
    """

    def __init__(self, workspace: Workspace, baseline: Baseline, emit: Listener, *, can_classify_edits: bool) -> None:
        self._workspace = workspace
        self._repo = workspace.repo
        self._state_file = workspace.state_file
        self._baseline = baseline
        self._emit = emit
        self._can_classify_edits = can_classify_edits
        # The paths of all turns accumulate here, because a test can move in one turn and be removed in the next.
        self._touched_paths = workspace.inventory.select_work({*baseline.get_changed_paths(), *workspace.current.dirty})
        self._test_edits: tuple[Weakening, ...] | None = None  # From the last comparison, if there was one.

    def review_turn(self, result: GuardResult, written_paths: set[str]) -> GuardResult:
        """Revert the violations that writing `written_paths` caused, and return `result` updated."""
        checkpoint = result.checkpoint
        assert checkpoint is not None
        policy = build_ratchet_policy(self._state_file.state.guard_settings)
        self._touched_paths |= written_paths
        # An ignored file is never committed. It can weaken tests, but a test that moves into it counts as removed.
        new_ignored_entries = self._workspace.current.ignored - checkpoint.ignored - self._touched_paths
        ignored_paths = {path for path in new_ignored_entries if not path.endswith("/") and policy.is_guarded(path)}
        if not any(map(policy.is_relevant, written_paths | ignored_paths)):
            return self.add_test_edits(result)

        result, violations = self._find_violations(result, ignored_paths)
        result = self._report_reverted(result, violations)
        weakened_paths = {violation.path for violation in violations}
        turn_baseline = Baseline(self._repo, checkpoint.rev, end_rev=None)
        # Reverting the weakening hunks nearly always suffices. If it does not, the cause is in another file.
        widening_attempts = (
            (weakened_paths, self._is_violation),
            (weakened_paths, None),
            (set(filter(policy.is_guarded, written_paths)), None),
            (written_paths, None),
        )
        for suspect_paths, should_revert in widening_attempts:
            paths = (suspect_paths & (written_paths | ignored_paths)) - result.restored_paths
            if violations and paths:
                result = self._revert_files(result, paths, turn_baseline, should_revert)
                result, violations = self._find_violations(result, ignored_paths)
        return result

    def review_check(self, result: GuardResult, written_paths: set[str]) -> GuardResult:
        """Like `review_turn`, but also revert new test edits: classifying one would run the same check again."""
        agent_edits = {(edit.path, edit.test) for edit in result.test_edits}
        result = self.review_turn(result, written_paths)
        check_edits = [edit for edit in result.test_edits if (edit.path, edit.test) not in agent_edits]
        return self.revert_test_edits(result, check_edits) if check_edits else result

    def add_test_edits(self, result: GuardResult) -> GuardResult:
        """Return `result` with the test edits that are in the checkout, including those of earlier turns."""
        state = self._state_file.state
        if self._test_edits is None and (state.rewrites or state.proposals):
            self._find_violations(result)
        test_edits = self._test_edits or ()
        rewritten_paths = frozenset(edit.path for edit in test_edits).intersection(state.rewrites)
        return replace(result, test_edits=test_edits, rewritten_paths=rewritten_paths)

    def revert_test_edits(self, result: GuardResult, edits: Sequence[Weakening]) -> GuardResult:
        """Restore the baseline version of the tests that `edits` changed, whichever turn changed them."""
        edited_tests = {(edit.path, edit.test) for edit in edits}

        def should_revert(weakening: Weakening) -> bool:
            return self._is_violation(weakening) or (weakening.path, weakening.test) in edited_tests

        result = self._report_reverted(result, edits)
        result = self._revert_files(result, {edit.path for edit in edits}, self._baseline, should_revert)
        # Where reverting hunks was not enough, revert the file.
        fully_reverted_paths: set[str] = set()
        while True:
            result, violations = self._find_violations(result)
            weakenings = filter(should_revert, (*violations, *result.test_edits))
            remaining_paths = {weakening.path for weakening in weakenings} - fully_reverted_paths
            if not remaining_paths:
                return result
            result = self._revert_files(result, remaining_paths, self._baseline)
            fully_reverted_paths |= remaining_paths

    def _get_test_baseline(self, result: GuardResult) -> BaselineComparator:
        snapshot = result.checkpoint or self._workspace.current
        turn_baseline = Baseline(self._repo, snapshot.rev, end_rev=None)
        return BaselineComparator(
            self._baseline, turn_baseline, build_ratchet_policy(self._state_file.state.guard_settings)
        )

    def _is_violation(self, weakening: Weakening) -> bool:
        return weakening.severity == "lowered" or not self._can_classify_edits

    def _find_violations(
        self, result: GuardResult, ignored_paths: Collection[str] = ()
    ) -> tuple[GuardResult, list[Weakening]]:
        """Compare the checkout again. Return `result` with its approvals and test edits updated, and the violations."""
        test_baseline = self._get_test_baseline(result)
        weakenings = test_baseline.find_weakenings(self._touched_paths, self._repo.read_disk_file)
        weakenings += [
            weakening._replace(severity="lowered")
            for weakening in test_baseline.find_weakenings(ignored_paths, self._repo.read_disk_file)
        ]
        head_commit = (result.checkpoint or self._workspace.current).head
        unapproved, used_approvals = approvals.split_by_approval(self._repo, head_commit, weakenings)
        self._test_edits = tuple(weakening for weakening in unapproved if not self._is_violation(weakening))
        result = self.add_test_edits(replace(result, approvals=tuple(used_approvals)))
        return result, list(filter(self._is_violation, unapproved))

    def _revert_files(
        self, result: GuardResult, paths: set[str], target: Baseline, should_revert: _WeakeningPredicate | None = None
    ) -> GuardResult:
        """Revert `paths` to `target`. With `should_revert`, keep each hunk that causes no such weakening."""
        workspace = self._workspace
        checkpoint = result.checkpoint
        partial_contents = {}
        if should_revert:
            partial_contents = {path: self._revert_hunks(result, path, target, should_revert) for path in paths}
        backup_ref = workspace.revert_paths(
            paths, "rejected", checkpoint or workspace.current.to_clean_snapshot(), target.get_revision
        )
        for path, content in partial_contents.items():
            if content is not None and content != self._repo.read_disk_file(path):
                self._repo.write_file(path, content)
        workspace.take_snapshot()

        changed_paths = set()
        if checkpoint:
            changed_paths = {
                path
                for path in paths
                if self._repo.read_disk_file(path) != self._repo.read_committed_file(checkpoint.rev, path)
            }
        return replace(
            result,
            changed_paths=(result.changed_paths - paths) | changed_paths,
            restored_paths=(result.restored_paths | paths) - changed_paths,
            backup_refs=(*result.backup_refs, backup_ref),
        )

    def _revert_hunks(
        self, result: GuardResult, path: str, target: Baseline, should_revert: _WeakeningPredicate
    ) -> bytes | None:
        """Return the content of `path` without the hunks that cause a weakening that `should_revert` matches."""
        from orchestrator.ratchet.revert import revert_weakening_hunks

        test_baseline = self._get_test_baseline(result)
        guarded_paths = set(filter(test_baseline.policy.is_guarded, self._touched_paths))
        context_paths = self._touched_paths
        if len(guarded_paths) > _MAX_CONTEXT_FILES:
            context_paths = context_paths - guarded_paths

        def is_acceptable(content: bytes) -> bool:
            def read_file(other_path: str) -> bytes | None:
                return content if other_path == path else self._repo.read_disk_file(other_path)

            weakenings = test_baseline.find_weakenings({*context_paths, path}, read_file)
            return not any(
                should_revert(weakening) or weakening.kind == "unparseable"
                for weakening in weakenings
                if weakening.path == path
            )

        # A renamed copy of a restored test is removed, because it could contradict the original.
        reverted_edits = (edit for edit in result.test_edits if edit.path == path and should_revert(edit))
        successors = {name for edit in reverted_edits for name in edit.successors}
        return revert_weakening_hunks(
            path, target.read_file(path), self._repo.read_disk_file(path), is_acceptable, successors
        )

    def _report_reverted(self, result: GuardResult, weakenings: Sequence[Weakening]) -> GuardResult:
        if not weakenings:
            return result
        lines = [f"The ratchet reverted a change to {line}" for line in format_weakenings(weakenings)[:20]]
        lines += approvals.format_approval_hints(self._repo, list(weakenings[:10]), self._state_file.loop_id)
        self._emit(Notice("\n".join(f"  {line}" for line in lines)))
        return replace(result, reverted_weakenings=(*result.reverted_weakenings, *weakenings))
