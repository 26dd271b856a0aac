"""Storage of a repository's plan: `plan.yml`, which users may edit, and the history file, which they may not."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from orchestrator.config.settings import format_commit_message
from orchestrator.planning.plan.diff import diff
from orchestrator.planning.plan.files import NoPlanError, read_plan, serialize_plan
from orchestrator.planning.plan.history import Author, Entry, History
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.operations import Operation, Rejection
from orchestrator.planning.plan.validate import filter_errors, validate_plan
from orchestrator.state.layout import PLAN_FILE, PLAN_HISTORY_FILE
from orchestrator.system import locks
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text, read_text
from orchestrator.system.git.fast_forward import roll_back_fast_forward
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.stale_locks import clear_stale_locks
from orchestrator.system.nested_invocation import require_outside_turn
from orchestrator.system.text import to_single_line
from orchestrator.system.units import format_timestamp


@contextmanager
def lock_for_edit(repo: Repo, command: str) -> Iterator[None]:
    """Hold the repository lock while `command` changes the plan for the user.

    Without the lock, a running loop would attribute the change to its agent.
    """
    require_outside_turn(repo, command)
    with locks.hold_lock(repo.private_directory, "plan"):
        clear_stale_locks(repo)
        roll_back_fast_forward(repo)
        repo.require_ready()
        yield


class PlanStore:
    """Read and commit access to the plan file and the history file of a repository."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo

    @property
    def exists(self) -> bool:
        return (self._repo.root / PLAN_FILE).exists()

    def get_user_author(self) -> Author:
        """Return the current git user as an Author."""
        return Author(kind="person", name=self._repo.get_user_name())

    def read_history(self) -> History:
        """Return the history, with any difference between it and the plan file appended as an edit by the user."""
        plan_file = read_plan(self._repo.root / PLAN_FILE, PLAN_FILE)
        if plan_file is None:
            raise NoPlanError
        history = History.parse(read_text(self._repo.root / PLAN_HISTORY_FILE) or "")
        manual_edits = diff(history.plan, plan_file.require_valid_plan())
        if not manual_edits:
            return history
        return append_entry(history, manual_edits, self.get_user_author(), "edited the file")

    def commit_manual_edits(self) -> History:
        """Commit any manual edit of the plan file, without reformatting the file, and return the history."""
        history = self.read_history()
        disk_contents = {
            path: decode_text(self._repo.read_disk_file(path) or b"") for path in (PLAN_FILE, PLAN_HISTORY_FILE)
        }
        is_history_stale = History.parse(disk_contents[PLAN_HISTORY_FILE]).plan != history.plan
        if is_history_stale or self._has_uncommitted_changes(disk_contents):
            self._repo.write_file(PLAN_HISTORY_FILE, history.to_json_lines())
            self._commit_files("record a manual edit")
        return history

    def save_history(self, history: History, extra_paths: Collection[str] = ()) -> None:
        """Write `history` and its plan, and commit both files together with `extra_paths`."""
        self._repo.write_file(PLAN_FILE, serialize_plan(history.plan))
        self._repo.write_file(PLAN_HISTORY_FILE, history.to_json_lines())
        self._commit_files(history.entries[-1].why or "change the plan", extra_paths)

    def replace_plan(self, plan: Plan, reason: str) -> History:
        """Store `plan` as the user's edit. The existing history continues only if `plan` has the same id."""
        history = self.commit_manual_edits() if self.exists else History()
        if history.plan.id != plan.id:
            history = History()
        if operations := diff(history.plan, plan):
            history = append_entry(history, operations, self.get_user_author(), reason)
            self.save_history(history)
        return history

    def _has_uncommitted_changes(self, contents: dict[str, str]) -> bool:
        return any(
            decode_text(self._repo.read_committed_file("HEAD", path) or b"") != text for path, text in contents.items()
        )

    def _commit_files(self, subject: str, extra_paths: Collection[str] = ()) -> None:
        paths = {PLAN_FILE, PLAN_HISTORY_FILE, *extra_paths}
        self._repo.commit_paths(
            format_commit_message(self._repo.root, f"plan: {to_single_line(subject, 64)}"), paths, new_paths=paths
        )


def append_entry(history: History, operations: Sequence[Operation], author: Author, reason: str) -> History:
    """Return `history` with a new entry for `operations`.

    Raise OrchestratorError if an operation is rejected or the resulting plan is invalid.
    """
    entry = Entry(format=1, time=format_timestamp(), author=author, why=reason, operations=tuple(operations))
    result = history.apply_entry(entry)
    if isinstance(result, Rejection):
        raise OrchestratorError(f"{result.message} ({result.code}).", "`orchestrator plan show` lists the tasks.")
    if errors := filter_errors(validate_plan(result.plan)):
        raise OrchestratorError(f"{errors[0].message} ({errors[0].code}).", "the plan was not changed.")
    return result
