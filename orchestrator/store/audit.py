"""Verify from git history alone that a loop kept its records, its limits and its test baseline.

A loop is audited at its record commits. An intermediate agent commit that the runner reverted is not a violation,
and neither is a change that the user makes while no loop is active.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

from orchestrator.ratchet import approvals
from orchestrator.ratchet.approvals import Approval
from orchestrator.ratchet.baseline import Baseline, BaselineComparator, build_ratchet_policy
from orchestrator.state import runlog
from orchestrator.state.layout import ARCHIVE_DIRECTORY, parse_loop_id
from orchestrator.state.model import LoopState
from orchestrator.state.records import Record
from orchestrator.state.runlog import RunLog
from orchestrator.state.summary import is_managed_state_file
from orchestrator.store.audit_history import StateHistory
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo

SQUASHED_NOTE = (
    "one commit added several records, as after a squash: the hash chain is intact, but the steps cannot be proved"
)


@dataclass
class AuditResult:
    """The result of auditing one loop or one delivery. It passed if `problem` is None."""

    id: str
    path: str
    record_count: int = 0
    commit: str | None = None  # The first commit that has the problem.
    problem: str | None = None
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, object]:
        """Return the entry for `audit --json`. Its keys are public."""
        return {
            "id": self.id,
            "path": self.path,
            "records": self.record_count,
            "commit": self.commit,
            "problem": self.problem,
            "notes": self.notes,
        }


class _ViolationError(Exception):
    def __init__(self, commit: str, problem: str) -> None:
        super().__init__(commit, problem)
        self.commit = commit
        self.problem = problem


@dataclass
class _AuditContext:
    """The data that requires a walk of the full history, and is therefore read once for all loops."""

    repo: Repo
    head_commit: str
    state_history: StateHistory

    @cached_property
    def _granting_commits(self) -> dict[Approval, list[str]]:
        return approvals.find_granting_commits(self.repo, self.head_commit)

    def is_granted_at(self, approval: Approval, commit: str) -> bool:
        return any(self.repo.is_ancestor(grant, commit) for grant in self._granting_commits.get(approval, ()))


def audit_loops(repo: Repo, base_commit: str | None = None, head_commit: str | None = None) -> list[AuditResult]:
    """Audit each loop whose state file changed after `base_commit` and up to `head_commit`, by default HEAD."""
    head_commit = head_commit or repo.get_head()
    if head_commit is None:
        return []
    revision_range = f"{base_commit}..{head_commit}" if base_commit else head_commit
    flags = ("--format=", "--name-only", "--no-renames", "--full-history")
    changed_paths = repo.git.list_paths("log", *flags, revision_range, "--", "plan")
    state_paths = sorted(set(filter(parse_loop_id, changed_paths)))
    if not state_paths:
        return []
    context = _AuditContext(repo, head_commit, StateHistory(repo, head_commit))
    return [result for path in state_paths for result in _audit_state_file(context, path)]


def _audit_state_file(context: _AuditContext, path: str) -> Iterator[AuditResult]:
    """Yield a result for each loop that used `path`. A path is reused after its previous loop is archived."""
    commits = context.state_history.list_commits(path)
    while commits:
        auditor = _LoopAuditor(context, path)
        commits = auditor.audit_commits(commits)
        if not auditor.is_archived_copy:
            yield auditor.result


def _find_record_violation(state: LoopState, record: Record) -> str | None:
    """Describe the rule that `record` violates by following `state`. The runner never writes such a record."""
    next_state = state.apply_record(record)
    is_first = not state.records
    is_amendment = record.kind in ("Extended", "Reviewed", "Closed")
    if not is_first and (state.is_finished or not (state.is_active or is_amendment)):
        return "a record was added after the loop had ended"
    if record.definition and record.kind != ("Armed" if is_first else "Extended"):
        return "the definition changed without `extend`"
    if min(record.usage.cost_usd or 0, record.usage.tokens or 0, record.usage.seconds) < 0:
        return "a record has a negative cost, token count or duration"
    if record.kind == "Iteration" and not (state.has_open_call and record.iteration == state.iteration):
        return f"iteration {record.iteration} was not charged before it ran"
    if record.charges_next_call and next_state.iteration > next_state.definition.cap:
        return f"iteration {next_state.iteration} exceeds the cap of {next_state.definition.cap}"
    if record.charges_next_call and next_state.exhausted_limit:
        return f"another call was made although {next_state.exhausted_limit}"
    if record.decision == "done" and not (next_state.definition.report_only or record.passed):
        return "the loop was marked done without a passing check"
    if record.decision == "done" and record.proposals:
        return "the loop was marked done with test edits that were not accepted"
    return None


class _LoopAuditor:
    """Replays the versions of the state file at `path` for one loop, and fills in `result`."""

    def __init__(self, context: _AuditContext, path: str) -> None:
        self._context = context
        self._repo = context.repo
        self._path = path
        self._is_archive_path = path.startswith(ARCHIVE_DIRECTORY)
        self.result = AuditResult(parse_loop_id(path) or "", path)
        self.is_archived_copy = False  # If true, the loop is audited under the path from which it was archived.
        self._log: RunLog | None = None  # The last valid version.
        self._armed_commit = ""
        self._accepted_commit = ""  # The last commit that passed the comparison with the test baseline.
        self._first_commits: dict[str, str] = {}  # By guarded path that was uncommitted when the loop was armed.

    def audit_commits(self, commits: list[str]) -> list[str]:
        """Audit `commits`, oldest first, and return those that belong to a later loop."""
        remaining_commits: list[str] = []
        corruption: _ViolationError | None = None
        try:
            for index, commit in enumerate(commits):
                content = self._repo.read_committed_file(commit, self._path)
                if content is None and (self._log is None or self._is_archived_by(commit)):
                    remaining_commits = commits[index + 1 :]
                    break
                if self._log is None and not is_managed_state_file(decode_text(content or b"")):
                    self._add_note("not written by orchestrator, so there is nothing to prove")
                elif problem := self._audit_version(commit, content):
                    corruption = corruption or _ViolationError(commit, problem)
                else:
                    corruption = None  # The runner restored the state file.
            else:
                if corruption is None:
                    self._check_head_if_active()
            if corruption:
                raise corruption
        except _ViolationError as error:
            self.result.commit = error.commit
            self.result.problem = error.problem
            self.is_archived_copy = False
        return remaining_commits

    def _audit_version(self, commit: str, content: bytes | None) -> str | None:
        """Audit the state file's `content` at `commit`. Return a problem if it does not extend the last valid version.

        A later commit can repair that problem. Any other violation raises _ViolationError.
        """
        if content is None:
            return "the state file was deleted"
        try:
            log = runlog.parse_state_file(self._path, decode_text(content))
        except OrchestratorError as error:
            return error.message
        if self._log is not None and not log.text.startswith(self._log.text):
            return "a record was changed or removed"

        state = self._log.state if self._log else LoopState(log.state.definition)
        new_records = log.state.records[len(state.records) :]
        was_active = state.is_active
        has_guarded_record = any(record.is_guarded and record.kind != "Extended" for record in new_records)
        for record in new_records:
            if problem := _find_record_violation(state, record):
                raise _ViolationError(commit, problem)
            state = state.apply_record(record)

        merge_record = state.last_merge
        if merge_record and merge_record in new_records and self._repo.git.resolve_object(merge_record.merge_base):
            self._armed_commit = self._accepted_commit = merge_record.merge_base
        if self._log is None:
            self._armed_commit = self._accepted_commit = commit
            self.is_archived_copy = self._is_archive_path and self._is_moved_by(commit)
        elif was_active and state.armed_record.is_guarded and has_guarded_record:
            self._check_test_baseline(commit, state)
        max_records_per_commit = 2 if state.definition.report_only else 1
        if len(new_records) > max_records_per_commit:
            self._add_note(SQUASHED_NOTE)
        self._log = log
        self.result.record_count = len(state.records)
        return None

    def _check_head_if_active(self) -> None:
        state = self._log.state if self._log else None
        if state and state.is_active and state.armed_record.is_guarded:
            self._check_test_baseline(self._context.head_commit, state)

    def _check_test_baseline(self, commit: str, state: LoopState) -> None:
        """Raise _ViolationError if `commit` weakens a guarded file without an approval."""
        repo = self._repo
        self._check_consumed_approvals(commit)
        comparator = BaselineComparator(
            Baseline(repo, self._armed_commit, commit),
            Baseline(repo, self._accepted_commit, commit),
            build_ratchet_policy(state.guard_settings),
        )
        paths = comparator.armed.get_changed_paths(commit) | comparator.accepted.get_changed_paths(commit)
        for path in paths.intersection(state.armed_record.user_guarded_paths) - comparator.armed.approved_paths:
            if path not in self._first_commits:
                self._add_note(f"{path} was uncommitted when the loop was armed, so its first change cannot be proved")
                comparator.accepted.overrides[path] = commit
            comparator.armed.overrides[path] = self._first_commits.setdefault(path, commit)
        paths = {path for path in paths if parse_loop_id(path) is None}
        weakenings = [
            weakening
            for weakening in comparator.find_weakenings(paths, partial(repo.read_committed_file, commit))
            if not state.is_recorded_edit(weakening.path, weakening.severity)
        ]
        self._add_test_edit_notes(state)
        if state.last_record.kind == "Closed" or commit == self._context.head_commit:
            # No runner has moved the approvals of this commit to the audit log.
            weakenings, _ = approvals.split_by_approval(repo, commit, weakenings)
        if weakenings:
            weakening = weakenings[0]
            first_commit = self._find_weakening_commit(comparator, paths, weakening.path, commit)
            raise _ViolationError(first_commit, f"{weakening.path} was weakened with no approval: {weakening.detail}")
        self._accepted_commit = commit

    def _check_consumed_approvals(self, commit: str) -> None:
        """Raise _ViolationError if the audit log at `commit` gained an approval that was reused or never granted."""
        consuming_commits = approvals.find_consuming_commits(self._repo, self._accepted_commit, commit)
        if not consuming_commits:
            return
        use_counts = Counter(approvals.read_consumed_approvals(self._repo, commit))
        for approval, consuming_commit in consuming_commits.items():
            if use_counts[approval] > 1 or not self._context.is_granted_at(approval, commit):
                problem = f"the audit log names an approval for {approval.path} that the user did not give"
                raise _ViolationError(consuming_commit, problem)
            self._add_note(f"approved: {approval.path} ({approval.reason})")

    def _add_test_edit_notes(self, state: LoopState) -> None:
        if state.last_record.kind == "Closed":
            for path in state.proposals:
                self._add_note(f"closed with a change to {path} that was not reviewed")
        if state.status == "done":
            for path in state.rewrites:
                self._add_note(f"rewritten: {path}, whose starting tests pass on the new source")

    def _find_weakening_commit(
        self, comparator: BaselineComparator, changed_paths: set[str], weakened_path: str, last_commit: str
    ) -> str:
        """Return the first commit up to `last_commit` that changes `weakened_path` and has a weakening."""
        revision_range = f"{self._accepted_commit}..{last_commit}"
        for commit in self._repo.git("rev-list", "--reverse", revision_range, "--", weakened_path).split():
            if comparator.find_weakenings(changed_paths, partial(self._repo.read_committed_file, commit)):
                return commit
        return last_commit

    def _is_archived_by(self, commit: str) -> bool:
        """Return whether `commit`, which deletes the state file, archives it or deletes an archived file."""
        assert self._log is not None
        if self._is_archive_path:
            return True
        if self._log.state.is_active:
            return False
        paths = self._context.state_history.list_changed_state_files(commit, self.result.id)
        return any(self._log.text in decode_text(self._repo.read_committed_file(commit, path) or b"") for path in paths)

    def _is_moved_by(self, commit: str) -> bool:
        """Return whether `commit`, which adds the state file, also changes another state file of the same loop."""
        paths = self._context.state_history.list_changed_state_files(commit, self.result.id)
        return any(path != self._path for path in paths)

    def _add_note(self, note: str) -> None:
        if note not in self.result.notes:
            self.result.notes.append(note)
