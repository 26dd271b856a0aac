"""List the completed work that is ready to merge, with its proof and its net diff."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from orchestrator.delivery import record
from orchestrator.delivery.branch import HEADS_PREFIX
from orchestrator.delivery.commits import build_delivery_tree, list_changes_since_proof
from orchestrator.delivery.record import Delivery
from orchestrator.delivery.source import DeliverySource, is_pushed, load_source
from orchestrator.report.diffs import DiffReader
from orchestrator.report.model import ProofStatus, ResultView, SuggestedCommand
from orchestrator.report.sources import LoopSource
from orchestrator.state.records import ProofRecord
from orchestrator.store.locations import StateFileLocation
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo

MAX_RESULTS = 10


def list_results(
    repo: Repo, sources: Sequence[LoopSource], diff_reader: DiffReader, *, include_pushed: bool
) -> tuple[ResultView, ...]:
    """Return up to `MAX_RESULTS` results, newest first. Skip pushed work unless `include_pushed` is set."""
    results: list[ResultView] = []
    for source in reversed(sources):
        work = load_source(StateFileLocation(source.id, repo, source.rev, source.directory))
        with suppress(OrchestratorError):  # Its commits were squashed or not fetched.
            if work and len(results) < MAX_RESULTS and (include_pushed or not is_pushed(repo, work.done_commit)):
                results.append(_build_result(source, work, diff_reader))
    return tuple(results)


def _build_result(source: LoopSource, work: DeliverySource, diff_reader: DiffReader) -> ResultView:
    repo = work.repo
    definition = work.state.definition
    delivery = record.find_delivery(work)
    if delivery and delivery.source_commit != work.head_commit:
        delivered_work = work.without_later_commits()
        work = delivered_work if delivered_work.head_commit == delivery.source_commit else work
    if delivery and delivery.source_commit != work.head_commit:
        delivery = None  # The loop has more commits than were delivered.
    base_commit = delivery.base_commit if delivery else work.base_commit
    proof = delivery.proof if delivery else work.state.proof
    if delivery:
        tree = repo.git.resolve_object(HEADS_PREFIX + delivery.branch) or delivery.commit
        changed_since = repo.list_changed_paths(delivery.commit, tree)
    else:
        tree = build_delivery_tree(work, work.head_commit)
        changed_since = list_changes_since_proof(work, tree)
    return ResultView(
        loop=work.id,
        anchor=source.anchor,
        goal=definition.goal,
        branch=delivery.branch if delivery else source.branch,
        trust=_get_proof_status(proof, changed_since),
        evidence=proof.evidence if proof else (),
        doubts=proof.doubts if proof else (),
        changed_since=tuple(changed_since),
        by_hand=tuple(_describe_commit(repo, commit.id) for commit in work.user_commits),
        conditions=tuple(_describe_conditions(work, proof or ProofRecord())),
        diff=diff_reader.read_net_diff(base_commit or repo.get_empty_tree(), tree, definition.secrets),
        pull_request=delivery.pull_request_url if delivery else None,
        steps=_list_next_commands(work, delivery),
    )


def _describe_commit(repo: Repo, commit: str) -> str:
    return repo.git("log", "-1", "--no-show-signature", "--format=%h %an: %s", commit)


def _get_proof_status(proof: ProofRecord | None, changed_since: Sequence[str]) -> ProofStatus:
    if changed_since:
        return "changed"
    return proof.verdict if proof else "unproven"


def _describe_conditions(work: DeliverySource, proof: ProofRecord) -> Iterator[str]:
    definition = work.state.definition
    yield "It ran in the sandbox." if definition.sandbox else "It ran outside the sandbox."
    yield "A hidden check passed." if definition.hidden_check else "There was no hidden check."
    if proof.has_test_results is False:
        yield "The check gave no per-test results."
    records = [loop_record for state in work.loop_states for loop_record in state.records]
    approved_paths = [line.partition(" | ")[0] for loop_record in records for line in loop_record.approved]
    items_by_label = {
        "The agent was allowed to weaken (--allow-edit)": definition.allow_edit,
        "The user approved changes to": approved_paths,
        "Rewritten, while the old tests still pass": [path for state in work.loop_states for path in state.rewrites],
        "Still failing, as at the start": proof.excused_tests,
        "Flaky": proof.flaky_tests,
    }
    for label, items in items_by_label.items():
        if items:
            yield f"{label}: {', '.join(dict.fromkeys(items))}."


def _list_next_commands(work: DeliverySource, delivery: Delivery | None) -> tuple[SuggestedCommand, ...]:
    if delivery and delivery.pull_request_url:
        return (SuggestedCommand("Follow its CI", f"orchestrator finish {work.id} --watch"),)
    if delivery:
        return (SuggestedCommand("Open a pull request", f"orchestrator finish {work.id} --pr"),)
    return (SuggestedCommand("Make a clean branch", f"orchestrator finish {work.id}"),)
