"""Read and write delivery records, which are stored under `refs/orchestrator/records/`.

A record ref points to a commit that holds `delivery.json` and the final state files. It is pushed, so its only parent
is its previous version. A second ref, which is never pushed, keeps the loops' commits reachable. In a record from
release 0.2.0, those commits are parents of the record itself.

Each managed commit on a delivered branch names the ref in a trailer.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Annotated

from orchestrator.delivery.source import DeliverySource
from orchestrator.state import codec
from orchestrator.state.records import ProofRecord
from orchestrator.store.locations import StateFileLocation
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import open_tree_builder
from orchestrator.system.stored_keys import Key

RECORD_REF_PREFIX = "refs/orchestrator/records/"
HISTORY_REF_PREFIX = "refs/orchestrator/record-history/"
RECORD_TRAILER = "Orchestrator-Record"
_FILE_NAME = "delivery.json"
_FORMAT_VERSION = 1
# The state file format whose rules the codec applies: it has the keys of `ProofRecord`, and tolerates unknown keys.
_CODEC_VERSION = 2


@dataclass(frozen=True)
class FollowUp:
    """A follow-up loop that has ended."""

    id: Annotated[str, Key("id")]
    head_commit: Annotated[str, Key("tip")]


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """The content of `delivery.json`."""

    format_version: Annotated[int, Key("format")] = _FORMAT_VERSION
    name: Annotated[str, Key("name")]  # The last component of `ref`.
    id: Annotated[str, Key("id")]
    state_path: Annotated[str, Key("state_file")]
    source_commit: Annotated[str, Key("tip")]  # The source's head commit, which still contains the record files.
    base_commit: Annotated[str | None, Key("base")]
    branch: Annotated[str, Key("branch")]
    branch_heads: Annotated[tuple[str, ...], Key("commits")]  # Every head that `finish` gave the branch, oldest first.
    managed_commits: Annotated[tuple[str, ...], Key("ours")]  # The commits that have the trailer.
    proof: Annotated[ProofRecord | None, Key("proof")]  # The proof of `commit`.
    follow_ups: Annotated[tuple[FollowUp, ...], Key("follow_ups")] = ()
    pull_request_url: Annotated[str | None, Key("pull_request")] = None
    # The trees of `managed_commits` and `branch_heads`. Empty in a record from release 0.2.0.
    trees: Annotated[tuple[str, ...], Key("trees", since=2)] = ()
    start_commit: Annotated[str | None, Key("start", since=2)] = None  # The base of `source_commit`.
    base_branch: Annotated[str | None, Key("base_branch", since=2)] = None  # From `finish --base`.
    is_in_place: Annotated[bool, Key("in_place", since=2)] = False  # Whether `branch` is the user's own.
    unknown_fields: Mapping[str, object] = field(default_factory=dict)  # The keys that a later release stored.

    @property
    def commit(self) -> str:
        """The current head of the delivered branch."""
        return self.branch_heads[-1]

    @property
    def ref(self) -> str:
        return RECORD_REF_PREFIX + self.name

    @property
    def history_ref(self) -> str:
        return HISTORY_REF_PREFIX + self.name

    def is_appended_head(self, repo: Repo, head: str) -> bool:
        """Return whether `head` added commits to the head before it, as a colleague or a follow-up loop does."""
        previous_heads = (old for old, new in pairwise(self.branch_heads) if new == head and old != head)
        return any(repo.is_ancestor(previous_head, head) for previous_head in previous_heads)


def get_record_name(source: DeliverySource) -> str:
    """Return the record name for `source`. It includes a commit id, since later loops and other clones reuse ids."""
    return f"{source.id[:40].rstrip('.')}-{source.armed_commit[:8]}"


def read_delivery(repo: Repo, ref: str) -> Delivery | None:
    """Read the record at `ref`, if it exists. Raise OrchestratorError if it is invalid or has a later format."""
    content = repo.git.read_blob(f"{ref}:{_FILE_NAME}")
    if not content:
        return None
    try:
        delivery = codec.deserialize(Delivery, json.loads(content), _CODEC_VERSION)
    except ValueError as error:
        raise OrchestratorError(
            f"the record {ref} cannot be read.", "upgrade orchestrator, or delete that ref."
        ) from error
    if delivery.format_version > _FORMAT_VERSION:
        raise OrchestratorError(
            f"the record {ref} has format {delivery.format_version}, and this release reads format {_FORMAT_VERSION}.",
            "upgrade orchestrator.",
        )
    return delivery


def find_delivery(source: DeliverySource) -> Delivery | None:
    """Return the record of `source`, even if a rebase has since changed the commit that is part of its name."""
    repo = source.repo
    name = get_record_name(source)
    if delivery := read_delivery(repo, RECORD_REF_PREFIX + name):
        return delivery
    for ref in repo.git.list_refs(f"{RECORD_REF_PREFIX}{name.rpartition('-')[0]}-*"):
        delivery = read_delivery(repo, ref)
        state = locate_state_file(repo, delivery, source.id).read_committed_state() if delivery else None
        # Two jobs can be armed alike, within one second. The later records, with their durations, tell them apart.
        if state and state.records == source.state.records[: len(state.records)]:
            return delivery
    return None


def locate_state_file(repo: Repo, delivery: Delivery, loop_id: str) -> StateFileLocation:
    """Return the location of `loop_id` in the history of `delivery`, or in its record if this clone has only that."""
    revision = delivery.source_commit if repo.git.resolve_object(delivery.source_commit) else delivery.ref
    return StateFileLocation(loop_id, repo, revision, delivery.state_path.rpartition("/")[0])


def list_deliveries(repo: Repo) -> list[Delivery]:
    """Return all records, newest first."""
    refs = repo.git.list_refs("--sort=-committerdate", RECORD_REF_PREFIX)
    return list(filter(None, (read_delivery(repo, ref) for ref in refs)))


def write_delivery(repo: Repo, delivery: Delivery, state_files: Mapping[str, str]) -> Delivery:
    """Commit `delivery`, and return it as stored. `state_files` maps each path to include to a commit that has it."""
    previous = read_delivery(repo, delivery.ref)
    previous_commit = repo.git.resolve_object(delivery.ref)
    commits = (*delivery.managed_commits, *delivery.branch_heads)
    trees = filter(None, (repo.git.resolve_object(f"{commit}^{{tree}}") for commit in commits))
    delivery = replace(delivery, trees=tuple(dict.fromkeys((*(previous.trees if previous else ()), *trees))))
    if previous == delivery:
        return delivery

    parent = previous_commit if previous and previous.trees else None  # An older record would bring its history along.
    content = json.dumps(codec.serialize(delivery, include_defaults=True), indent=2, ensure_ascii=False) + "\n"
    with open_tree_builder(repo, parent or repo.get_empty_tree()) as builder:
        builder.add_file(_FILE_NAME, content.encode())
        for revision in set(state_files.values()):
            builder.copy_from_tree([path for path in state_files if state_files[path] == revision], revision)
        tree = builder.write_tree()

    retained_commits = [
        delivery.history_ref,
        previous_commit,
        delivery.source_commit,
        *(follow_up.head_commit for follow_up in delivery.follow_ups),
        delivery.commit,
    ]
    _commit_to_ref(repo, delivery.history_ref, tree, retained_commits, f"History of {delivery.id}")
    _commit_to_ref(repo, delivery.ref, tree, [parent], f"Record of {delivery.id}")
    return delivery


def _commit_to_ref(repo: Repo, ref: str, tree: str, parents: list[str | None], message: str) -> None:
    """Point `ref` to a new commit of `tree`, whose parents are those of `parents` that exist in this clone."""
    parent_ids = dict.fromkeys(repo.git.resolve_object(parent) for parent in parents if parent)
    parent_args = [argument for parent in parent_ids if parent for argument in ("-p", parent)]
    repo.git("update-ref", ref, repo.git("commit-tree", *parent_args, "-m", message, tree))
