"""The locations of a loop's state file: a work tree, HEAD, the loop's branch, and that branch on each remote.

Two state files belong to the same loop if their first records are equal. The id is not sufficient, because later work
can reuse it.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from orchestrator.state import runlog
from orchestrator.state.definition import LoopType
from orchestrator.state.layout import ARCHIVE_DIRECTORY, PLAN_DIRECTORY, PLAN_FILE, get_state_path, parse_loop_id
from orchestrator.state.model import LoopState
from orchestrator.state.records import ProofRecord
from orchestrator.state.runlog import RunLog, UnreadableStateError
from orchestrator.state.summary import LoopSummary, is_managed_state_file, summarize_external_file
from orchestrator.system import locks
from orchestrator.system.files import decode_text, write_atomic
from orchestrator.system.git.repo import Repo

BRANCH_PREFIX = "orchestrator/"
_FALLBACK_BRANCH_PREFIX = "orchestrator-loops/"
REMOTE_REF_PATTERN = f"refs/remotes/*/{BRANCH_PREFIX}"

LoopEndStatus = Literal["finished", "archived"]


@dataclass(frozen=True)
class StateFileLocation:
    """One version of a loop's state file, on disk or in a commit. All code that lists loops reads them through this."""

    id: str
    repo: Repo
    rev: str | None = None  # None means the file on disk.
    directory: str = PLAN_DIRECTORY
    display_prefix: str = ""  # The other work tree or branch, as a prefix of `display_path`.

    @property
    def path(self) -> str:
        return get_state_path(self.id, self.directory)

    @property
    def display_path(self) -> str:
        return self.display_prefix + self.path

    @property
    def is_running(self) -> bool:
        holder = locks.get_lock_holder(self.repo.private_directory)
        return holder is not None and holder.loop_id == self.id

    @property
    def is_deleted(self) -> bool:
        return not all((self.repo.root / path).exists() for path in (".git", self.path))

    @property
    def is_external(self) -> bool:
        """Whether an agent wrote the file from Planifest's instructions, and no managed version is committed."""
        text = self.read_text()
        is_external = not is_managed_state_file(text) and summarize_external_file(self.path, self.id, text) is not None
        return is_external and not is_managed_state_file(
            decode_text(self.repo.read_committed_file(self.rev or "HEAD", self.path) or b"")
        )

    def read_text(self) -> str:
        disk_content = None if self.rev else self.repo.read_disk_file(self.path)
        return decode_text(disk_content or self.repo.read_committed_file(self.rev or "HEAD", self.path) or b"")

    def read_run_log(self) -> RunLog | None:
        """Parse the file. Return None if it is external, and raise `UnreadableStateError` if it is damaged."""
        text = self.read_text()
        if not is_managed_state_file(text) and summarize_external_file(self.path, self.id, text):
            return None
        return runlog.parse_state_file(self.path, text)

    def read_state(self) -> LoopState | None:
        log = self.read_run_log()
        return log.state if log else None

    def read_committed_state(self) -> LoopState | None:
        """Return the committed state, or None if no readable managed state file is committed."""
        content = self.repo.read_committed_file(self.rev or "HEAD", self.path)
        with suppress(UnreadableStateError):
            return runlog.parse_state_file(self.path, decode_text(content or b"")).state
        return None

    def read_summary(self) -> LoopSummary:
        if state := self.read_state():
            return summarize_state(state, self.display_path, self.is_running)
        external_summary = summarize_external_file(self.display_path, self.id, self.read_text())
        assert external_summary is not None
        return external_summary

    def is_finished(self) -> bool:
        """Return whether the loop is finished, preferring the committed file: an orphan agent can write to the disk."""
        if state := self.read_committed_state():
            return state.is_finished
        with suppress(UnreadableStateError):
            state = self.read_state()
            return state.is_finished if state else self.read_summary().status != "active"
        return False


def get_branch_prefix(repo: Repo) -> str:
    """Return the prefix of the loop branches in `repo`.

    Git cannot have both a branch `orchestrator` and branches under `orchestrator/`. A repository with that branch gets
    another prefix, and keeps it if the branch is deleted later.
    """
    marker = repo.common_dir / "orchestrator" / "fallback-branch-prefix"
    if marker.exists():
        return _FALLBACK_BRANCH_PREFIX
    if not repo.git.resolve_object("refs/heads/orchestrator"):
        return BRANCH_PREFIX
    write_atomic(marker, "")
    return _FALLBACK_BRANCH_PREFIX


def get_local_ref_prefix(repo: Repo) -> str:
    """Return the full form of `get_branch_prefix`."""
    return f"refs/heads/{get_branch_prefix(repo)}"


def get_proof_ref(loop_id: str, tree: str) -> str:
    """Return the ref that protects the proven `tree` of `loop_id` from garbage collection."""
    return f"refs/orchestrator/{loop_id}/proof-{tree[:12]}"


def list_state_files(repo: Repo, rev: str, directory: str = PLAN_DIRECTORY) -> list[StateFileLocation]:
    """List the state files in `directory` of the commit `rev`."""
    loop_ids = filter(None, map(parse_loop_id, repo.git.list_directory(rev, directory)))
    return [StateFileLocation(loop_id, repo, rev, directory) for loop_id in loop_ids]


def list_archive_directories(repo: Repo, rev: str = "HEAD") -> list[str]:
    """List the archive directories in `rev`, newest first."""
    return repo.git.list_directory(rev, ARCHIVE_DIRECTORY)[::-1]


def summarize_state(state: LoopState, path: str, running: bool = False) -> LoopSummary:
    """Build the summary of `state`, whose file is at `path`."""
    return LoopSummary(
        id=state.definition.id,
        path=path,
        status=state.status,
        running=running,
        iteration=state.iteration,
        cap=state.definition.cap,
        stop_rule=state.stop_rule,
        cost_usd=state.usage.cost_usd,
        has_unknown_cost=state.usage.has_unknown_cost,
        cost_text=state.usage.format_total_cost(),
        tokens=state.usage.tokens,
        sandbox=state.definition.sandbox,
        metric={"start": state.score.start, "best": state.score.best} if state.score else None,
        rewrites=state.rewrites,
        proposals=state.proposals,
        **build_proof_fields(state.proof),
    )


def build_proof_fields(proof: ProofRecord | None) -> dict[str, Any]:
    """Return the fields that describe `proof` in every JSON output."""
    details = proof or ProofRecord()
    return {
        "proof": proof and proof.verdict,
        "doubts": details.doubts,
        "evidence": details.evidence,
        "flaky": details.flaky_tests,
        "excused": details.excused_tests,
        "has_test_results": details.has_test_results,
    }


def list_loop_branches(repo: Repo, pattern: str = "*") -> dict[str, str]:
    """Return the ref of each loop branch that matches `pattern`, by loop id.

    The local branch is preferred, unless a remote branch is ahead of it, or there is no local one and the remote one is
    unfinished.
    """
    ref_by_id: dict[str, str] = {}
    for ref in repo.git.list_refs(get_local_ref_prefix(repo) + pattern, REMOTE_REF_PATTERN + pattern):
        loop_id = ref.rpartition("/")[2]
        if loop_id in ref_by_id:
            is_preferred = _is_ahead(repo, ref, base_ref=ref_by_id[loop_id])
        else:
            is_preferred = ref.startswith(get_local_ref_prefix(repo)) or is_unfinished_remote_branch(repo, loop_id, ref)
        if is_preferred:
            ref_by_id[loop_id] = ref
    return ref_by_id


def find_loop_branch(repo: Repo, loop_id: str) -> str | None:
    """Return the local or remote ref of the branch of `loop_id`, or None."""
    return list_loop_branches(repo, loop_id).get(loop_id)


def is_unfinished_remote_branch(repo: Repo, loop_id: str, remote_ref: str) -> bool:
    """Return whether `remote_ref` has unfinished work of this repository.

    A branch can outlive its loop, and other users push branches too.
    """
    state = StateFileLocation(loop_id, repo, remote_ref).read_committed_state()
    if state is None or repo.get_head() is None:
        return False
    if get_end_status(repo, loop_id, remote_ref) or repo.is_ancestor(remote_ref, "HEAD"):
        return False
    definition = state.definition
    run_id = {LoopType.PLAN: definition.id, LoopType.TASK: definition.parent}.get(definition.loop_type)
    return run_id is None or _is_run_of_current_plan(repo, run_id, remote_ref)


def get_end_status(repo: Repo, loop_id: str, rev: str) -> LoopEndStatus | None:
    """Return how HEAD has ended the loop at `rev`, or the plan run that it is a task of. Return None if it has not."""
    state = StateFileLocation(loop_id, repo, rev).read_committed_state()
    if state is None:
        return None
    for directory in list_archive_directories(repo):
        archived_state = StateFileLocation(loop_id, repo, "HEAD", directory).read_committed_state()
        if archived_state and archived_state.armed_record == state.armed_record:
            return "archived"
    current_state = StateFileLocation(loop_id, repo, "HEAD").read_committed_state()
    if current_state and current_state.armed_record == state.armed_record and current_state.is_finished:
        return "finished"
    definition = state.definition
    if definition.loop_type == LoopType.TASK and definition.parent and definition.parent != loop_id:
        return get_end_status(repo, definition.parent, rev)
    return None


def _is_ahead(repo: Repo, ref: str, base_ref: str) -> bool:
    commit, base_commit = repo.git.resolve_object(ref), repo.git.resolve_object(base_ref)
    return bool(base_commit and commit and base_commit != commit and repo.is_ancestor(base_commit, commit))


def _is_run_of_current_plan(repo: Repo, run_id: str, rev: str) -> bool:
    """Return whether the run `run_id` started from an ancestor of HEAD or, as after a rebase, from HEAD's plan."""
    arming_commit = repo.git("log", "-1", "--diff-filter=A", "--format=%H", rev, "--", get_state_path(run_id))
    if not arming_commit:
        return False
    return repo.is_ancestor(f"{arming_commit}^", "HEAD") or repo.read_committed_file(
        arming_commit, PLAN_FILE
    ) == repo.read_committed_file("HEAD", PLAN_FILE)
