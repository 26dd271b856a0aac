"""The source of a delivery: a completed loop, plan or pipeline, and the commits in its history."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from orchestrator.state.definition import LoopType
from orchestrator.state.layout import get_state_path, is_record_path, parse_loop_id
from orchestrator.state.model import LoopState
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.locations import StateFileLocation, get_local_ref_prefix
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import list_tree_entries, open_tree_builder

# Arguments that limit a revision walk to the commits that no remote branch outside `orchestrator/` contains.
UNPUSHED_ARGS = ("--not", "--exclude=*/orchestrator/*", "--remotes")


class Commit(NamedTuple):
    id: str
    parents: list[str]
    changed_paths: list[str]  # Empty for a merge commit.

    @property
    def loop_ids(self) -> list[str]:
        """The loops whose state files this commit changes."""
        return list(filter(None, map(parse_loop_id, self.changed_paths)))

    @property
    def is_managed(self) -> bool:
        """Whether the orchestrator made this commit: it changes a state file, or only record files."""
        if self.loop_ids:
            return True
        return bool(self.changed_paths) and all(map(is_record_path, self.changed_paths))


@dataclass
class DeliverySource:
    """A completed loop, plan or pipeline, with queries over its git history."""

    repo: Repo  # The loop's worktree if it has one, and otherwise any worktree of the repository.
    state: LoopState
    state_path: str
    branch_head: str  # The head of the branch that contains the loop. Later loops may have advanced it.

    @property
    def id(self) -> str:
        return self.state.definition.id

    @property
    def state_directory(self) -> str:
        return self.state_path.rpartition("/")[0]

    @cached_property
    def armed_commit(self) -> str:
        """The last commit that added the state file with this loop's `Armed` record. Later loops can reuse the id."""
        flags = ("--format=%H", "--diff-filter=A", "--no-renames", "--full-history")
        for commit in self.repo.git("log", *flags, self.branch_head, "--", get_state_path(self.id)).split():
            state = LoopCatalog(self.repo).read_state(self.id, commit)
            if state and state.armed_record == self.state.armed_record:
                return commit
        raise OrchestratorError(
            f'the commit that started "{self.id}" is not in this history.', "fetch the full history of its branch."
        )

    @cached_property
    def start_commit(self) -> str | None:
        """The last commit before the loop and before the commits that created its plan."""
        commit = self._get_first_parent(self.armed_commit)
        while commit and self._is_planning_commit(commit):
            commit = self._get_first_parent(commit)
        return commit

    @cached_property
    def base_commit(self) -> str | None:
        """The base of the clean branch: the newest merged-in descendant of `start_commit`, or else that commit."""
        merged_parents = [parent for commit in self.commits for parent in self._list_external_parents(commit)]
        for parent in reversed(merged_parents):
            if self.start_commit is None or self.repo.is_ancestor(self.start_commit, parent):
                return parent
        return self.start_commit

    @cached_property
    def delivery_base(self) -> str | None:
        """The commit that the delivery is built on. `with_base` sets it."""
        return self.base_commit

    @cached_property
    def test_paths(self) -> frozenset[str]:
        """The user's uncommitted tests to deliver: all that the proof used, until `with_tests` selects some."""
        proof = self.state.proof
        is_available = proof and proof.uncommitted_test_paths and self.repo.git.resolve_object(proof.head_tree)
        return frozenset(proof.uncommitted_test_paths if proof and is_available else ())

    def with_base(self, commit: str | None) -> "DeliverySource":
        source = copy(self)
        source.delivery_base = commit
        return source

    def with_tests(self, paths: Iterable[str]) -> "DeliverySource":
        source = copy(self)
        source.test_paths = frozenset(paths)
        return source

    def without_later_commits(self) -> "DeliverySource":
        """Return this source without the commits after `done_commit`, except those on the loop's own branch."""
        if self.head_commit == self.done_commit:
            return self
        own_head = self.repo.git.resolve_object(get_local_ref_prefix(self.repo) + self.id)
        if not (own_head and self.repo.is_ancestor(self.done_commit, own_head)):
            own_head = self.done_commit
        return replace(self, branch_head=own_head)

    @cached_property
    def commits(self) -> list[Commit]:
        """The commits from the first managed one up to the start of a later loop, oldest first."""
        commits = [Commit(self._first_commit, [], self._list_changed_paths(self._first_commit))]
        is_done = False
        for commit in list_commits(self.repo, "--ancestry-path", f"{self._first_commit}..{self.branch_head}"):
            if is_done and len(commit.parents) == 1 and self._is_start_of_later_loop(commit):
                break
            commits.append(commit)
            is_done = is_done or self._is_done_at(commit, self.id)
        return commits

    @property
    def head_commit(self) -> str:
        """The last of `commits`, which may be a commit that the user made after `done_commit`."""
        return self.commits[-1].id

    @cached_property
    def done_commit(self) -> str:
        """The last commit that changes the state file. For a pipeline, this is the commit that archives it."""
        record_commits = [commit.id for commit in self.commits if self.state_path in commit.changed_paths]
        return record_commits[-1] if record_commits else self.head_commit

    @cached_property
    def user_commits(self) -> list[Commit]:
        """The user's commits, including merges of other branches."""
        candidates = [commit for commit in self.commits if not commit.is_managed and commit not in self.agent_commits]
        return [commit for commit in candidates if commit.changed_paths or self.list_merged_heads(commit)]

    @cached_property
    def other_loop_commits(self) -> list[Commit]:
        """The commits of other `run` loops, which ran on the same branch while this one was paused."""

        def is_other_loop(commit: Commit, loop_id: str) -> bool:
            state = LoopCatalog(self.repo).read_state(loop_id, commit.id)
            return state is not None and state.definition.loop_type == LoopType.RUN and not state.definition.parent

        candidates = (commit for commit in self.commits[1:] if commit.loop_ids and self.id not in commit.loop_ids)
        return [commit for commit in candidates if all(is_other_loop(commit, name) for name in commit.loop_ids)]

    @cached_property
    def agent_commits(self) -> list[Commit]:
        """The commits made under the user's identity during a guarded turn. Git does not record who ran the command."""
        candidates = (commit for commit in self.commits if commit.changed_paths and not commit.is_managed)
        user_email = self._get_author_email(self.armed_commit)
        return [
            commit
            for commit in candidates
            if self.is_in_guarded_turn(commit) and self._get_author_email(commit.id) == user_email
        ]

    @cached_property
    def loop_states(self) -> list[LoopState]:
        """The states of this loop and its child loops, ordered by their last record commit."""
        states = LoopCatalog(self.repo).read_states(self.done_commit, directory=self.state_directory)
        own_commits = [commit for commit in self.commits if commit not in self.other_loop_commits]
        newest_first = dict.fromkeys(loop_id for commit in reversed(own_commits) for loop_id in commit.loop_ids)
        return [states[loop_id] for loop_id in reversed(newest_first) if loop_id in states]

    @property
    def check_commands(self) -> tuple[str, ...]:
        """The distinct check commands of this loop and its child loops. A plan's tasks can define additional ones."""
        return tuple(
            dict.fromkeys(check for state in (self.state, *self.loop_states) for check in state.definition.check)
        )

    @property
    def fix_hint(self) -> str:
        """How the user can add a manual fix to this job before it is delivered."""
        ref = get_local_ref_prefix(self.repo) + self.id
        if self.repo.git.resolve_object(ref):
            return f"commit a fix on {ref.removeprefix('refs/heads/')}, then run the same command again."
        return f"commit a fix, then run `orchestrator finish {self.id} --in-place`, which includes your later commits."

    def list_merged_heads(self, commit: Commit) -> list[str]:
        """Return the heads of the branches that `commit` merges and that `base_commit` does not contain."""
        parents = self._list_external_parents(commit)
        return [
            parent for parent in parents if not (self.base_commit and self.repo.is_ancestor(parent, self.base_commit))
        ]

    def iter_merged_tasks(self) -> Iterator[tuple[LoopState, str]]:
        """Yield the state of each task of a plan, with the commit in which the task was merged."""
        tasks = {
            state.definition.id: state for state in self.loop_states if state.definition.loop_type == LoopType.TASK
        }
        for commit in self.commits:
            for loop_id in commit.loop_ids:
                if loop_id in tasks and self._is_done_at(commit, loop_id):
                    yield tasks[loop_id], commit.id

    def strip_records(self, revision: str) -> str:
        """Return the tree of `revision` with the record files of `delivery_base`."""
        base = self.delivery_base or self.repo.get_empty_tree()
        paths = [*list_tree_entries(self.repo, revision, "plan"), *list_tree_entries(self.repo, base, "plan")]
        record_paths = list(filter(is_record_path, paths))
        with open_tree_builder(self.repo, revision) as builder:
            builder.copy_from_tree(record_paths, base)
            return builder.write_tree()

    @cached_property
    def _first_commit(self) -> str:
        """The first unpushed commit that created the plan, or else `armed_commit`."""
        commit = self.armed_commit
        while True:
            parent = self._get_first_parent(commit)
            if parent is None or parent == self.start_commit or is_pushed(self.repo, parent):
                return commit
            commit = parent

    def _list_external_parents(self, commit: Commit) -> list[str]:
        if len(commit.parents) < 2:
            return []
        commit_ids = {source_commit.id for source_commit in self.commits}
        return [parent for parent in commit.parents if parent not in commit_ids]

    def _get_first_parent(self, commit: str) -> str | None:
        return self.repo.git.resolve_object(f"{commit}^")

    def _get_author_email(self, commit: str) -> str:
        return self.repo.git("log", "-1", "--no-show-signature", "--format=%ae", commit)

    def _list_changed_paths(self, commit: str) -> list[str]:
        return self.repo.list_changed_paths(self._get_first_parent(commit), commit)

    def _is_planning_commit(self, commit: str) -> bool:
        paths = self._list_changed_paths(commit)
        return bool(paths) and all(is_record_path(path) and not parse_loop_id(path) for path in paths)

    def _is_done_at(self, commit: Commit, loop_id: str) -> bool:
        if loop_id not in commit.loop_ids:
            return False
        state = LoopCatalog(self.repo).read_state(loop_id, commit.id)
        return state is not None and state.status == "done"

    def _is_start_of_later_loop(self, commit: Commit) -> bool:
        return commit.is_managed and self.state_path not in commit.changed_paths

    def is_in_guarded_turn(self, commit: Commit) -> bool:
        """Return whether `commit` was made during an agent call of this job."""
        for loop_id, state in LoopCatalog(self.repo).read_states(commit.id).items():
            final_state = next(
                (candidate for candidate in self.loop_states if candidate.definition.id == loop_id), None
            )
            later_records = final_state.records[len(state.records) :] if final_state else ()
            if state.has_open_call and later_records and later_records[0].is_guarded:
                return True
        return False


def list_commits(repo: Repo, *revision_args: str, paths: Sequence[str] = ()) -> list[Commit]:
    """List the commits that the `git log` arguments `revision_args` and `paths` select, oldest first."""
    flags = ("--reverse", "--topo-order", "--no-renames", "--name-only", "--root", "--no-show-signature")
    output = repo.git("log", "-z", *flags, "--format=%x01%H %P", *revision_args, "--", *paths)
    commits = []
    for entry in output.split("\x01")[1:]:
        header, *changed_paths = (field.removeprefix("\n") for field in entry.split("\0"))
        commit, *parents = header.split()
        commits.append(Commit(commit, parents, list(filter(None, changed_paths))))
    return commits


def is_pushed(repo: Repo, commit: str) -> bool:
    """Return whether a remote branch outside `orchestrator/` contains `commit`."""
    return not repo.git("rev-list", "-1", commit, *UNPUSHED_ARGS)


def load_source(location: StateFileLocation) -> DeliverySource | None:
    """Load the loop at `location`. Return None if it is not done, or is a child, follow-up or report-only loop."""
    state = location.read_committed_state()
    if state is None or state.status != "done":
        return None
    definition = state.definition
    if definition.parent or definition.report_only or definition.context.delivery_record:
        return None
    return DeliverySource(location.repo, state, location.path, location.repo.resolve_commit(location.rev or "HEAD"))


def find_source(repo: Repo, loop_id: str | None) -> DeliverySource | None:
    """Find the loop `loop_id`, or by default the last one that completed.

    Raise OrchestratorError if `loop_id` exists and cannot be delivered.
    """
    catalog = LoopCatalog(repo)
    locations = list(catalog.list_loops().values())
    if repo.get_head():
        locations += catalog.list_archived()
    if loop_id is None:
        return _select_latest(list(filter(None, map(load_source, locations))))
    location = next((location for location in locations if location.id == loop_id), None)
    if location is None:
        return None
    source = load_source(location)
    if source is None:
        raise _build_undeliverable_error(location)
    return source


def _select_latest(sources: list[DeliverySource]) -> DeliverySource | None:
    latest_time = max((source.state.last_record.time for source in sources), default=None)
    candidates = [source for source in sources if source.state.last_record.time == latest_time]
    # Timestamps have a resolution of one second, so the length of the history breaks ties.
    return max(candidates, key=_count_ancestors, default=None)


def _count_ancestors(source: DeliverySource) -> int:
    return int(source.repo.git("rev-list", "--count", source.done_commit))


def _build_undeliverable_error(location: StateFileLocation) -> OrchestratorError:
    loop_id = location.id
    if state := location.read_committed_state():
        record_name = state.definition.context.delivery_record or ""
        parent_id = state.definition.parent or record_name.rpartition("-")[0]
        if parent_id:
            hint = f"run `orchestrator finish {parent_id}`."
            return OrchestratorError(f'"{loop_id}" is a part of "{parent_id}".', hint)
        if state.awaits_review:
            return OrchestratorError(f'"{loop_id}" waits for your review.', f"run `orchestrator review {loop_id}`.")
        if state.status == "done":
            return OrchestratorError(f'"{loop_id}" is report-only, so it has no changes.', "name another loop.")
    return OrchestratorError(f'the loop "{loop_id}" is not done.', "see `orchestrator status` for its next step.")
