"""Reading, appending to and committing one loop's state file."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from orchestrator.state import formatting, record_text, runlog
from orchestrator.state.definition import MAX_REVERSALS
from orchestrator.state.layout import get_state_path
from orchestrator.state.model import LoopState
from orchestrator.state.records import Record
from orchestrator.state.runlog import AlteredStateError, RunLog, UnreadableStateError
from orchestrator.state.summary import is_managed_state_file
from orchestrator.state.view import StateView
from orchestrator.store.escalation import build_escalation
from orchestrator.store.redaction import create_masker, redact_record, redact_text
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text
from orchestrator.system.git.messages import to_conventional_message
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.worktree import WorkTree
from orchestrator.system.templates import Templates

_TEMPLATE_NAME = "loop-state.md.j2"


@dataclass(frozen=True)
class _FileVersion:
    """A parsed state file with its exact bytes."""

    log: RunLog
    content: bytes


class StateFile:
    """The state file of `loop_id`. `anchor` is the last commit of a runner that died, if any.

    Every record is redacted with `secrets` when it is committed.
    """

    def __init__(self, tree: WorkTree, loop_id: str, templates: Templates, anchor: str | None = None) -> None:
        self.loop_id = loop_id
        self.path = get_state_path(loop_id)
        self._tree = tree
        self._repo = tree.repo
        self._templates = templates
        self._version = _find_trusted_version(self._repo, self.path, anchor)
        self.secrets = create_masker(self._repo, self.state.definition.secrets if self.exists else ())

    @property
    def exists(self) -> bool:
        return self._version is not None

    @property
    def state(self) -> LoopState:
        """The state as last committed."""
        assert self._version is not None
        return self._version.log.state

    def reload(self) -> None:
        """Read the file again, after the orchestrator itself has moved the branch."""
        self._version = _find_trusted_version(self._repo, self.path)

    def is_intact(self) -> bool:
        """Return whether the file on disk still has the trusted content."""
        if self._version is None:
            return True
        disk_content = self._repo.read_disk_file(self.path) or b""
        return disk_content == self._version.content or decode_text(disk_content) == decode_text(self._version.content)

    def is_only_reformatted(self) -> bool:
        """Return whether the file on disk differs from the trusted content in formatting at most."""
        return self._version is not None and self._is_disk_equivalent_to(self._version.content)

    def restore(self) -> None:
        """Write the trusted content back to disk, if the file has changed."""
        if self._version is not None and not self.is_intact():
            self._repo.write_file(self.path, self._version.content)

    def commit_records(self, *records: Record, paths: Collection[str] = (), with_hooks: bool = True) -> LoopState:
        """Append `records`, and commit the file together with `paths`. On failure, roll the file back."""
        records = tuple(redact_record(record, self._repo, self.secrets) for record in records)
        log = self._append_records(records)
        content = render_state_file(self._templates, log)
        if self._templates.is_overridden(_TEMPLATE_NAME):
            self._require_readable(content)
        self._repo.write_file(self.path, content)
        # Backdate the file, because git rehashes a file on every status while it is as new as the index. `is_intact`
        # compares the content directly.
        os.utime(self._repo.root / self.path, (time.time() - 2,) * 2)
        subject, body = _format_commit_message(self.loop_id, records[-1])
        message = f"{subject}\n\n{redact_text(body, self._repo, self.secrets)}"
        has_hooks_enabled = log.state.definition.run_git_hooks
        message = to_conventional_message(message) if has_hooks_enabled else message
        commit = partial(self._tree.commit_paths, message, {self.path, *paths}, hooks=has_hooks_enabled and with_hooks)
        try:
            self._commit_with_formatter_retry(commit, content)
        except OrchestratorError:
            with suppress(OrchestratorError):
                self._roll_back()
            raise
        self._version = _FileVersion(log, content)
        return log.state

    def _commit_with_formatter_retry(self, commit: Callable[[], None], content: bytes) -> None:
        """Call `commit`, and retry once if a git hook rejected it after only reformatting the state file."""
        try:
            commit()
        except OrchestratorError:
            if self._repo.read_disk_file(self.path) == content or not self._is_disk_equivalent_to(content):
                raise
            commit()

    def _is_disk_equivalent_to(self, content: bytes) -> bool:
        return formatting.is_equivalent_markdown(
            decode_text(self._repo.read_disk_file(self.path) or b""), decode_text(content)
        )

    def _append_records(self, records: tuple[Record, ...]) -> RunLog:
        log = self._version.log if self._version else None
        for record in records:
            log = log.append(record) if log else RunLog.from_armed_record(record)
        assert log is not None
        return log

    def _roll_back(self) -> None:
        if self.exists:
            self.restore()
        else:
            self._tree.restore_paths(None, [self.path])
            self._repo.git("update-index", "--force-remove", "--", self.path)

    def _require_readable(self, content: bytes) -> None:
        try:
            runlog.parse_state_file(self.path, decode_text(content))
        except OrchestratorError as error:
            raise OrchestratorError(
                f"your {_TEMPLATE_NAME} gives a file that cannot be read back: {error.message}",
                "keep the front matter, the Run Log and the Escalation Context heading of the original.",
            ) from error


def render_state_file(templates: Templates, log: RunLog) -> bytes:
    """Render the whole state file for `log`."""
    state = log.state
    state_view = StateView(state)
    # The records are inserted after rendering: they are most of the file, and no template may alter them.
    frame = templates.render(
        _TEMPLATE_NAME,
        state=state_view,
        loop=state_view.definition,
        format=log.format_version,
        chain=log.head_hash,
        reversals=_count_remaining_reversals(state),
        records="\0",
        escalation=build_escalation(state) if state.status == "escalated" else None,
        spend=record_text.format_total_usage(state.usage),
        inline=runlog.escape_inline,
    )
    header, _, footer = frame.partition("\0\n")
    return f"{header}{log.text}{footer}".encode()


def _count_remaining_reversals(state: LoopState) -> int:
    if state.definition.reversals is not None:
        return state.definition.reversals
    return max(0, MAX_REVERSALS - int(state.annotations.get("reversals", 0)))


def _format_commit_message(loop_id: str, record: Record) -> tuple[str, str]:
    subject = f"loop({loop_id}): {record_text.format_heading(record).lower()}, {record.stop_rule or record.decision}"
    body = [f"{label}: {runlog.escape_inline(text, 400)}" for label, text in record_text.build_bullets(record).items()]
    return subject, "\n".join(body)


def _find_trusted_version(repo: Repo, path: str, anchor: str | None = None) -> _FileVersion | None:
    """Return the longest verifiable version of the state file at `path`, among the disk, HEAD and `anchor`.

    `anchor` is the last commit of a runner that died. Its agent may have outlived it, so the disk is then not trusted,
    and HEAD only if it extends `anchor`.
    """
    head_content, disk_content = repo.read_committed_file("HEAD", path), repo.read_disk_file(path)
    if disk_content is not None and not is_managed_state_file(decode_text(head_content or disk_content)):
        raise OrchestratorError(
            f"{path} was not written by orchestrator, and holds no definition: no check, agent or limits.",
            "start a loop under another id, with `orchestrator run --id ID --check CMD --agent NAME`.",
        )
    candidates = [repo.read_committed_file(anchor, path), head_content] if anchor else [head_content, disk_content]
    trusted: _FileVersion | None = None
    parse_error: UnreadableStateError | None = None
    for content in dict.fromkeys([*candidates, disk_content]):
        if content is None:
            continue
        try:
            log = runlog.parse_state_file(path, decode_text(content))
        except UnreadableStateError as error:
            parse_error = error
            if content == disk_content and not isinstance(error, AlteredStateError):
                trusted = None
            continue
        if content in candidates and (
            trusted is None or _is_trusted_extension(log, trusted.log, is_committed=content == head_content)
        ):
            trusted = _FileVersion(log, content)

    if trusted is None and parse_error is not None:
        parse_error.hint = parse_error.hint.replace("HEAD", _find_last_readable_revision(repo, path), 1)
        raise parse_error
    is_uncommitted = head_content is None and anchor is None
    if trusted is not None and is_uncommitted and len(trusted.log.state.records) == 1:
        return None  # The runner was killed while arming, so no call was made.
    return trusted


def _is_trusted_extension(log: RunLog, base_log: RunLog, *, is_committed: bool) -> bool:
    """Return whether `log` extends `base_log` with a committed record or an iteration.

    An uncommitted iteration still counts against the limits. Any other uncommitted record is created again.
    """
    added_records = log.state.records[len(base_log.state.records) :]
    return log.text.startswith(base_log.text) and any(
        is_committed or record.kind == "Iteration" for record in added_records
    )


def _find_last_readable_revision(repo: Repo, path: str) -> str:
    """Return the latest revision in which the state file at `path` can be parsed."""
    commits = repo.git.try_run("log", "--format=%h", "-n", "50", "--", path) or ""
    for commit in ["HEAD", *commits.split()]:
        with suppress(UnreadableStateError):
            runlog.parse_state_file(path, decode_text(repo.read_committed_file(commit, path) or b""))
            return commit
    return "HEAD"
