"""The catalog of loops: in this work tree, in managed work trees, on branches, and in the archive."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from orchestrator.state.layout import PLAN_DIRECTORY, get_state_path, list_state_paths, parse_loop_id
from orchestrator.state.model import LoopState
from orchestrator.state.records import ObservationSummary, Record
from orchestrator.store.journal import list_journaled_loops
from orchestrator.store.locations import (
    REMOTE_REF_PATTERN,
    StateFileLocation,
    get_end_status,
    get_local_ref_prefix,
    is_unfinished_remote_branch,
    list_archive_directories,
    list_loop_branches,
    list_state_files,
)
from orchestrator.store.worktrees import list_managed_worktrees
from orchestrator.system.errors import OrchestratorError, suggest_choice
from orchestrator.system.git.repo import Repo


@dataclass(frozen=True)
class LoopCatalog:
    repo: Repo

    def find_loop(self, loop_id: str) -> StateFileLocation:
        """Return the location of `loop_id`. Raise an error with a suggestion if there is no such loop."""
        if location := self.list_loops(loop_id).get(loop_id):
            return location
        locations = self.list_loops()
        hint = suggest_choice(loop_id, locations) if locations else "start one with `orchestrator run`."
        raise OrchestratorError(f'there is no loop "{loop_id}" here.', hint)

    def find_current_loop(self, name: str, *, include_remote: bool = False) -> tuple[str, StateFileLocation | None]:
        """Return the first id among NAME, NAME-2, NAME-3... whose loop is unfinished, with its location if it exists.

        Loops that exist only on a remote branch are considered only with `include_remote`.
        """
        checked_out = self.list_checked_out()
        for loop_id in generate_numbered_ids(name):
            has_branch = (
                self.repo.read_committed_file(get_local_ref_prefix(self.repo) + loop_id, get_state_path(loop_id))
                is not None
            )
            locations = self.list_loops(loop_id) if has_branch or include_remote else checked_out
            location = locations.get(loop_id)
            if location is None and has_branch:
                continue  # The loop is archived, but its branch still occupies the id.
            if location is None or not location.is_finished():
                return loop_id, location
        raise AssertionError("unreachable: the sequence of numbered ids is infinite")

    def list_checked_out(self) -> dict[str, StateFileLocation]:
        """Return the loops in this work tree and in managed work trees, by id."""
        repo = self.repo
        disk_ids = filter(None, map(parse_loop_id, list_state_paths(repo.root)))
        committed_ids = (location.id for location in list_state_files(repo, "HEAD"))
        locations = {
            loop_id: StateFileLocation(loop_id, repo)
            for loop_id in sorted({*disk_ids, *committed_ids, *list_journaled_loops(repo)})
        }
        for loop_id, root in list_managed_worktrees(repo):
            if (
                root == repo.root
                or not (root / get_state_path(loop_id)).exists()
                or get_end_status(repo, loop_id, get_local_ref_prefix(repo) + loop_id)
            ):
                continue
            # A task's work tree can be removed concurrently, when it is merged.
            with suppress(OrchestratorError):
                locations[loop_id] = StateFileLocation(
                    loop_id, repo.register_child(Repo.discover(root)), display_prefix=f"{root}/"
                )
        return locations

    def list_loops(self, pattern: str = "*") -> dict[str, StateFileLocation]:
        """Return the checked-out loops, and those on a branch matching `pattern` that is ahead of any work tree."""
        repo, locations = self.repo, self.list_checked_out()
        for loop_id, ref in list_loop_branches(repo, pattern).items():
            commit = repo.git.resolve_object(ref)
            if (
                commit is None
                or repo.read_committed_file(commit, get_state_path(loop_id)) is None
                or get_end_status(repo, loop_id, commit)
            ):
                continue
            branch_location = StateFileLocation(loop_id, repo, commit, display_prefix=f"{ref.split('/', 2)[2]}:")
            if loop_id not in locations or _is_continuation(branch_location, locations[loop_id]):
                locations[loop_id] = branch_location
        return locations

    def read_state(self, loop_id: str, rev: str = "HEAD") -> LoopState | None:
        """Return the state of `loop_id` in `rev`, or None if no readable managed state file is committed there."""
        return StateFileLocation(loop_id, self.repo, rev).read_committed_state()

    def read_states(self, rev: str = "HEAD", prefix: str = "", directory: str = PLAN_DIRECTORY) -> dict[str, LoopState]:
        """Return the readable managed loops in `directory` of `rev` whose ids start with `prefix`, by id."""
        locations = [
            location for location in list_state_files(self.repo, rev, directory) if location.id.startswith(prefix)
        ]
        states = {location.id: location.read_committed_state() for location in locations}
        return {name: state for name, state in states.items() if state}

    def list_directories(self, rev: str = "HEAD") -> list[str]:
        """List the directories of `rev` that hold state files: the current one, then the archive, newest first."""
        return [PLAN_DIRECTORY, *list_archive_directories(self.repo, rev)]

    def list_archived(self, rev: str = "HEAD") -> list[StateFileLocation]:
        return [
            location
            for directory in list_archive_directories(self.repo, rev)
            for location in list_state_files(self.repo, rev, directory)
        ]

    def list_committed(self) -> list[StateFileLocation]:
        """List every committed state file: in HEAD, in the archive, then on branches not merged into HEAD."""
        repo = self.repo
        if repo.get_head() is None:
            return []
        # A fresh clone has these branches only as remote refs.
        unmerged_refs = filter(
            self._is_unfinished_branch,
            repo.git.list_refs("--no-merged=HEAD", f"{get_local_ref_prefix(repo)}*", f"{REMOTE_REF_PATTERN}*"),
        )
        branch_locations = [location for ref in unmerged_refs for location in list_state_files(repo, ref)]
        # A branch also contains the loops that it started from, so each loop's own branch sorts first.
        branch_locations.sort(key=lambda location: not str(location.rev).endswith(f"/{location.id}"))
        return [*list_state_files(repo, "HEAD"), *self.list_archived(), *branch_locations]

    def _is_unfinished_branch(self, ref: str) -> bool:
        """Return whether `ref` has an unfinished loop. An unreadable state file counts, so that it is reported."""
        loop_id = ref.rpartition("/")[2]
        with suppress(OrchestratorError):
            if self.read_state(loop_id, ref) is None:
                return True
            return (
                not get_end_status(self.repo, loop_id, ref)
                if ref.startswith(get_local_ref_prefix(self.repo))
                else is_unfinished_remote_branch(self.repo, loop_id, ref)
            )
        return True


def generate_numbered_ids(name: str) -> Iterator[str]:
    """Yield NAME, NAME-2, NAME-3...: the ids of successive loops with the same `name`."""
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def _is_continuation(candidate: StateFileLocation, base: StateFileLocation) -> bool:
    """Return whether the records at `candidate` are a strict extension of those at `base`."""
    with suppress(OrchestratorError):  # The work tree may be removed concurrently.
        candidate_state, base_state = candidate.read_committed_state(), base.read_committed_state()
        if candidate_state and base_state and len(candidate_state.records) > len(base_state.records):
            return candidate_state.records[: len(base_state.records)] == base_state.records
    return False


class BestRecord(NamedTuple):
    record: Record
    commit: str


def find_record_commit(repo: Repo, state: LoopState, index: int) -> str | None:
    """Return the commit that added the record at `index`, or None if the history is squashed or not fetched."""
    later_record_count = len(state.records) - 1 - index  # Each record has its own commit.
    options = ("--format=%H", f"--skip={later_record_count}", "--max-count=10")
    for commit in repo.git("log", *options, "HEAD", "--", state.path).split():
        committed_state = LoopCatalog(repo).read_state(state.definition.id, commit)
        if committed_state and committed_state.records == state.records[: index + 1]:
            return commit
    return None


def find_better_record(repo: Repo, state: LoopState) -> BestRecord | None:
    """Return the latest record with the best observation, or None if the current observation is as good."""
    observations = {index: record.observation for index, record in enumerate(state.records) if record.observation}
    if not observations or state.score or state.definition.report_only:
        return None
    index = max(reversed(observations), key=lambda candidate_index: _rank_observation(observations[candidate_index]))
    is_better = _rank_observation(observations[index]) > _rank_observation(state.observation)
    commit = find_record_commit(repo, state, index) if is_better else None
    return BestRecord(state.records[index], commit) if commit else None


def _rank_observation(observation: ObservationSummary) -> tuple[bool, int, int]:
    """Rank `observation`. Passed tests outrank the finding count: code that does not compile has only one finding."""
    return observation.passed or observation.check_passed, observation.passed_test_count, -observation.finding_count
