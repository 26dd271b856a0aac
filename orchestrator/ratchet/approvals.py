"""Approvals, each of which allows one weakening of one file.

An approval is a line in the marker file. It moves to the audit log when it is consumed.
"""

import shlex
import time
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from orchestrator.ratchet.model import Weakening
from orchestrator.state.layout import APPROVALS_FILE, AUDIT_LOG_FILE, is_managed_path
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text, read_text
from orchestrator.system.git.messages import to_conventional_message
from orchestrator.system.git.repo import Repo
from orchestrator.system.units import format_timestamp

_MAX_LOGGED_REASON_LENGTH = 500


class Approval(NamedTuple):
    """The three fields of a line in the marker file. Together they identify the approval."""

    path: str
    reason: str
    time: str

    @property
    def line(self) -> str:
        return " | ".join(self)

    @property
    def logged_form(self) -> "Approval":
        """The approval as the audit log stores it, with `reason` truncated."""
        return self._replace(reason=self.reason[:_MAX_LOGGED_REASON_LENGTH].strip())


def parse_approval(line: str) -> Approval | None:
    """Parse a `line` of the marker file. Return None unless it has exactly three non-empty fields."""
    fields = [field.strip() for field in line.split("|")]
    if len(fields) != 3 or not all(fields):
        return None
    path, reason, grant_time = fields
    return Approval(path.removeprefix("./"), reason, grant_time)


def read_listed_approvals(repo: Repo, rev: str | None) -> list[Approval]:
    """Read the approvals that the marker file lists at `rev`."""
    parsed_lines = map(parse_approval, _read_lines(repo, rev, APPROVALS_FILE))
    return [approval for approval in parsed_lines if approval]


def read_consumed_approvals(repo: Repo, rev: str | None) -> list[Approval]:
    """Read the consumed approvals from the audit log at `rev`."""
    approvals = []
    for line in _read_lines(repo, rev, AUDIT_LOG_FILE):
        fields = [field.strip() for field in line.removeprefix("- ").split("|")]
        if line.startswith("- ") and len(fields) == 4:
            grant_time, path, reason, _ = fields
            approvals.append(Approval(path, reason, grant_time))
    return approvals


def _read_lines(repo: Repo, rev: str | None, path: str) -> list[str]:
    return decode_text(repo.read_committed_file(rev, path) or b"").split("\n")


def find_granting_commits(repo: Repo, rev: str) -> dict[Approval, list[str]]:
    """Map each approval up to `rev`, in its logged form, to the commits that add it and change only the marker file."""
    commits_by_approval: dict[Approval, list[str]] = {}
    for commit in repo.git("rev-list", "--no-merges", "--full-history", rev, "--", APPROVALS_FILE).split():
        parent = repo.git.resolve_object(f"{commit}^")
        added_approvals = set(read_listed_approvals(repo, commit)) - set(read_listed_approvals(repo, parent))
        if added_approvals and repo.list_changed_paths(parent, commit) == [APPROVALS_FILE]:
            for approval in added_approvals:
                commits_by_approval.setdefault(approval.logged_form, []).append(commit)
    return commits_by_approval


def get_pending_approvals(repo: Repo, rev: str | None) -> dict[str, Approval]:
    """Return the valid, unconsumed approvals at `rev`, by path."""
    listed_approvals = read_listed_approvals(repo, rev)
    if rev is None or not listed_approvals:
        return {}
    usable_approvals = find_granting_commits(repo, rev).keys() - set(read_consumed_approvals(repo, rev))
    return {
        approval.path: approval for approval in reversed(listed_approvals) if approval.logged_form in usable_approvals
    }


def _explain_invalid_approval(repo: Repo, path: str) -> str | None:
    """Return the reason that the marker file's line for `path` is not valid, or None if there is no such line."""
    for line in (read_text(repo.root / APPROVALS_FILE) or "").split("\n"):
        if line.split("|")[0].strip().removeprefix("./") != path:
            continue
        approval = parse_approval(line)
        if approval is None:
            return "it must have exactly three fields, `path | reason | timestamp`, and no `|` in the reason"
        if approval.logged_form in read_consumed_approvals(repo, "HEAD"):
            return "it has been used already"
        if approval not in read_listed_approvals(repo, "HEAD"):
            return f"it is not committed. Commit {APPROVALS_FILE} first, in a separate commit"
        return f"the commit that added it changed other files than {APPROVALS_FILE}"
    return None


def grant_approvals(repo: Repo, paths: Collection[str], reason: str) -> list[Approval]:
    """Write an approval for each of `paths`, and commit only the marker file."""
    reason = " ".join(reason.split())
    if not reason:
        raise OrchestratorError("the reason is empty.", "pass `--reason` with the reason to weaken the file.")
    if any("|" in text or "\n" in text for text in (reason, *paths)):
        raise OrchestratorError(
            "an approval is one line of exactly three fields, `path | reason | timestamp`, so none may contain `|`.",
            "remove `|` from `--reason`. For a path that contains one, use `--allow-edit`.",
        )
    committed_text = decode_text(repo.read_committed_file("HEAD", APPROVALS_FILE) or b"")
    if (read_text(repo.root / APPROVALS_FILE) or committed_text).strip() != committed_text.strip():
        raise OrchestratorError(
            f"{APPROVALS_FILE} has lines that are not committed, and this commit would approve them too.",
            "commit that file separately if you wrote those lines; otherwise remove them.",
        )
    grant_time = _make_unique_timestamp(repo)
    approvals = [Approval(path, reason, grant_time) for path in paths]
    new_lines = [approval.line for approval in approvals]
    repo.write_file(APPROVALS_FILE, _join_lines(committed_text.split("\n") + new_lines))
    path_list = ", ".join(approval.path for approval in approvals)
    message = to_conventional_message(f"ratchet: approve a weakening of {path_list}\n\n{reason}")
    repo.commit_paths(message, [APPROVALS_FILE], new_paths=[APPROVALS_FILE])
    return approvals


def _make_unique_timestamp(repo: Repo) -> str:
    """Return a timestamp that no approval has, so that two equal approvals granted in one second stay distinct."""
    used_timestamps = {
        approval.time for approval in read_consumed_approvals(repo, "HEAD") + read_listed_approvals(repo, "HEAD")
    }
    epoch_seconds = time.time()
    while format_timestamp(epoch_seconds) in used_timestamps:
        epoch_seconds += 1
    return format_timestamp(epoch_seconds)


def revoke_approvals(repo: Repo, approvals: Collection[Approval]) -> set[str]:
    """Remove `approvals` from the marker file in the work tree, and return the paths to commit."""
    if not approvals:
        return set()
    lines = (read_text(repo.root / APPROVALS_FILE) or "").split("\n")
    remaining_text = _join_lines(line for line in lines if parse_approval(line) not in approvals)
    if remaining_text:
        repo.write_file(APPROVALS_FILE, remaining_text)
    else:
        (repo.root / APPROVALS_FILE).unlink(missing_ok=True)
    return {APPROVALS_FILE}


def consume_approvals(repo: Repo, approvals: Collection[Approval]) -> set[str]:
    """Move `approvals` from the marker file to the audit log in the work tree, and return the paths to commit."""
    if not approvals:
        return set()
    revoke_approvals(repo, approvals)
    log_text = read_text(repo.root / AUDIT_LOG_FILE) or "# Ratchet audit log\n\n"
    logged_approvals = [approval.logged_form for approval in approvals]
    entries = [f"- {approval.time} | {approval.path} | {approval.reason} | " for approval in logged_approvals]
    # The log already has the entry if a commit was aborted after its hook had run.
    appended_text = _join_lines(f"{entry}consumed {format_timestamp()}" for entry in entries if entry not in log_text)
    if not log_text.endswith("\n"):
        log_text += "\n"
    repo.write_file(AUDIT_LOG_FILE, log_text + appended_text)
    return {APPROVALS_FILE, AUDIT_LOG_FILE}


def find_consuming_commits(repo: Repo, start_rev: str, end_rev: str) -> Mapping[Approval, str]:
    """Map each approval consumed in `start_rev..end_rev`, oldest first, to the commit that consumed it."""
    consumed_approvals = set(read_consumed_approvals(repo, end_rev)) - set(read_consumed_approvals(repo, start_rev))
    commit_by_approval: dict[Approval, str] = {}
    if consumed_approvals:
        for commit in repo.git("rev-list", "--reverse", f"{start_rev}..{end_rev}", "--", AUDIT_LOG_FILE).split():
            for approval in read_consumed_approvals(repo, commit):
                if approval in consumed_approvals:
                    commit_by_approval.setdefault(approval, commit)
    return commit_by_approval


def _join_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines if line.strip())


def _can_be_approved(weakening: Weakening) -> bool:
    """Return False for a managed file: no approval allows the removal of a record."""
    return not is_managed_path(weakening.path)


def split_by_approval(
    repo: Repo, rev: str | None, weakenings: list[Weakening]
) -> tuple[list[Weakening], list[Approval]]:
    """Return the `weakenings` that no approval at `rev` covers, and the approvals that cover the others."""
    approval_by_path = get_pending_approvals(repo, rev) if weakenings else {}
    approved_paths = {weakening.path for weakening in filter(_can_be_approved, weakenings)} & approval_by_path.keys()
    unapproved = [weakening for weakening in weakenings if weakening.path not in approved_paths]
    return unapproved, [approval_by_path[path] for path in sorted(approved_paths)]


def format_approve_command(path: str, loop_id: str | None = None) -> str:
    """Format the command that approves `path`.

    Pass `loop_id` for a loop on a separate branch, because it reads only the approvals on that branch.
    """
    loop_option = f" --loop {loop_id}" if loop_id else ""
    argument = f"./{path}" if path.startswith("-") else path
    return f'orchestrator ratchet approve {shlex.quote(argument)}{loop_option} --reason "..."'


def format_approval_hints(repo: Repo, weakenings: list[Weakening], loop_id: str | None) -> list[str]:
    """Format the lines that tell the user how to allow `weakenings`."""
    lines = []
    linked_loop_id = loop_id if repo.is_linked else None
    protected_paths = {weakening.path for weakening in weakenings if weakening.kind == "protected"}
    approvable_paths = [weakening.path for weakening in weakenings if _can_be_approved(weakening)]
    for path in dict.fromkeys(approvable_paths):
        if reason := _explain_invalid_approval(repo, path):
            lines.append(f"The approval for {path} is void: {reason}.")
        lines.append(f"The user can allow this once: {format_approve_command(path, linked_loop_id)}")
        if loop_id and path not in protected_paths:
            glob = f"/{path}" if path.startswith("!") else path
            extend_command = f'orchestrator extend {loop_id} --allow-edit {shlex.quote(glob)} --reason "..."'
            lines.append(f"Or for the whole loop: {extend_command}")
    if not all(map(_can_be_approved, weakenings)):
        lines.append("Only the user can change records and limits, with `orchestrator extend` or `close`.")
    return lines
