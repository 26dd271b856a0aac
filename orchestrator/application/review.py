"""List the test edits that loops propose, and apply the user's decision on them."""

from collections.abc import Collection
from typing import NamedTuple

from orchestrator.loop.protocols import GuardResult
from orchestrator.loop.ratchet_guard import RatchetGuard
from orchestrator.ratchet import approvals
from orchestrator.ratchet.baseline import Baseline
from orchestrator.runtime.agent_client import create_recovery
from orchestrator.runtime.session import LoopSession
from orchestrator.state.model import LoopState
from orchestrator.state.records import Record
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.locations import StateFileLocation
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.units import format_timestamp


class Proposal(NamedTuple):
    """The edited test files of one loop that wait for the user's review."""

    loop: StateFileLocation
    state: LoopState
    paths: list[str]

    @property
    def reason(self) -> str:
        """The agent's messages from the turns that first edited `paths`."""
        messages = []
        previous_paths: set[str] = set()
        for record in self.state.records:
            new_paths = set(record.proposals).intersection(self.paths) - previous_paths
            if record.call and new_paths:
                messages.append(record.call.message or record.call.blocked_reason)
            previous_paths = set(record.proposals)
        return " ".join(filter(None, messages))


def find_proposals(repo: Repo, loop_id: str | None) -> list[Proposal]:
    """Return the proposals of `loop_id` and its descendants, or of every loop if `loop_id` is None."""
    catalog = LoopCatalog(repo)
    selected_id = loop_id and catalog.find_loop(loop_id).id
    loops = [(loop, state) for loop in catalog.list_loops().values() if (state := loop.read_committed_state())]
    parent_ids = {loop.id: state.definition.parent for loop, state in loops}
    proposals = []
    for loop, state in loops:
        parent_id = state.definition.parent
        lineage = (loop.id, parent_id, parent_ids.get(parent_id or ""))
        if not state.is_finished and (selected_id is None or selected_id in lineage):
            proposals.append(Proposal(loop, state, list_undecided_paths(loop.repo, state, loop.rev)))
    return [proposal for proposal in proposals if proposal.paths]


def list_undecided_paths(repo: Repo, state: LoopState, revision: str | None = None) -> list[str]:
    """Return the proposed paths of `state` that have no approval at `revision`, which defaults to HEAD."""
    if not state.proposals:
        return []
    approved_paths = approvals.get_pending_approvals(repo, revision or repo.get_head())
    return [path for path in state.proposals if path not in approved_paths]


def get_proposal_diff(repo: Repo, state: LoopState, paths: Collection[str]) -> str:
    """Return the diff of `paths` from the baseline to HEAD. `repo` must have the loop's branch checked out."""
    baseline = Baseline.from_loop(repo, state.guard_settings)
    options = ("--patch", "--no-color", "--no-renames")
    return "\n".join(
        repo.git("diff-tree", *options, baseline.get_revision(path) or "", "HEAD", "--", path) for path in paths
    )


def accept_proposal(session: LoopSession, paths: Collection[str], reason: str) -> None:
    """Commit an approval for each of `paths`. The loop consumes the approvals when it resumes."""
    create_recovery(session).recover_iteration()
    if uncommitted_paths := session.workspace.take_snapshot().filter_pending(paths):
        raise OrchestratorError(
            f"{', '.join(sorted(uncommitted_paths))} has uncommitted edits, which `review` did not show.",
            "commit or discard them, then review again.",
        )
    approvals.grant_approvals(session.repo, paths, session.secrets.sanitize_text(reason).replace("|", "/"))


def reject_proposal(session: LoopSession, paths: Collection[str], reason: str) -> LoopState:
    """Restore the tests in `paths`, and record `reason` for the agent's next prompt."""
    create_recovery(session).recover_iteration()
    state = session.state
    baseline = Baseline.from_loop(session.repo, state.guard_settings)
    ratchet = RatchetGuard(session.workspace, baseline, lambda _: None, can_classify_edits=True)
    result = ratchet.add_test_edits(GuardResult())
    if edits := [edit for edit in result.test_edits if edit.path in paths]:
        result = ratchet.revert_test_edits(result, edits)
    record = Record(
        "Reviewed",
        format_timestamp(),
        state.iteration,
        reason=f"Keep the tests in {', '.join(sorted(paths))} as they were. {reason}",
        rewrites=state.rewrites,
        proposals=tuple(path for path in state.proposals if path not in paths),
        backup_refs=result.backup_refs,
    )
    # An earlier rejection that was killed may have restored `paths` on disk, without committing them.
    pending_paths = session.workspace.current.filter_pending(result.restored_paths.union(paths))
    return session.state_file.commit_records(record, paths=pending_paths)
