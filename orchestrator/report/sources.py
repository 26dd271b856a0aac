"""Find every committed loop: in HEAD, in its archive, and on unmerged loop branches."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.planning.plan.progress import RETIRED_REF_PREFIX
from orchestrator.report.model import ActionItem, LoopStatusName, SuggestedCommand
from orchestrator.state.layout import LOOP_ID_PATTERN, PLAN_DIRECTORY, parse_loop_id
from orchestrator.state.model import LoopState
from orchestrator.state.runlog import RunLog, UnreadableStateError
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.locations import StateFileLocation
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo

# When a task escalates, its plan's loop records this reason, and no other field names the task. State files of formats
# 1 and 2 contain this exact text, so it must stay recognized even if the plan coordinator's wording changes.
_STORED_TASK_ESCALATION_REASON = "{loop_id} escalated"


@dataclass(frozen=True)
class LoopSource:
    """The state file at `path` in the revision `rev`."""

    anchor: str
    rev: str
    path: str
    log: RunLog

    @property
    def state(self) -> LoopState:
        return self.log.state

    @property
    def id(self) -> str:
        return self.state.definition.id

    @property
    def parent_id(self) -> str | None:
        return self.state.definition.parent

    @property
    def first_record(self) -> str:
        """The text of the first record, which identifies a loop even if its id is reused."""
        return self.log.text.partition("-->\n")[0]

    @property
    def directory(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def branch(self) -> str | None:
        return None if self.rev == "HEAD" else self.rev.split("/", 2)[2]


@dataclass(frozen=True)
class SearchResult:
    sources: list[LoopSource]  # Oldest first.
    unreadable_items: list[ActionItem]
    external_paths: list[str]


def find_loops(repo: Repo) -> SearchResult:
    """Read every committed state file. Of several copies of one loop, use the first that has the most records."""
    sources: dict[str, LoopSource] = {}
    unreadable_items = []
    external_paths = []
    seen_blobs = set()
    retired_locations = [
        StateFileLocation(ref.removeprefix(RETIRED_REF_PREFIX), repo, ref)
        for ref in repo.git.list_refs(RETIRED_REF_PREFIX)
    ]
    for location in (*LoopCatalog(repo).list_committed(), *retired_locations):
        rev = location.rev or "HEAD"
        blob = repo.git.resolve_object(f"{rev}:{location.path}")
        if blob in seen_blobs:
            continue
        seen_blobs.add(blob)
        try:
            log = _read_log(location)
        except OrchestratorError as error:
            unreadable_items.append(build_unreadable_item(rev, location.path, error))
            continue
        if log is None:
            external_paths.append(location.path)
            continue
        source = LoopSource(f"loop-{len(sources) + 1}", rev, location.path, log)
        existing_source = sources.setdefault(source.first_record, source)
        if len(log.text) > len(existing_source.log.text):
            sources[source.first_record] = replace(source, anchor=existing_source.anchor)
    sorted_sources = sorted(
        sources.values(), key=lambda source: (source.state.armed_record.time, bool(source.parent_id))
    )
    return SearchResult(sorted_sources, unreadable_items, external_paths)


def list_plan_directories(repo: Repo, rev: str = "HEAD") -> list[str]:
    """List the current plan directory and the archived ones in `rev`."""
    return LoopCatalog(repo).list_directories(rev)


def get_archive_name(directory: str) -> str | None:
    return None if directory == PLAN_DIRECTORY else directory.rpartition("/")[2]


def get_loop_status(source: LoopSource, sources: Sequence[LoopSource]) -> LoopStatusName:
    """Return the status of `source`, corrected for what its parent or child in `sources` has recorded since.

    An unfinished task is closed once its parent has finished. A plan that escalated because of a task is active again
    once that task is extended or closed, although the plan records this only on its next run.
    """
    state = source.state
    siblings = [other for other in sources if other.directory == source.directory]
    parent = next((other.state for other in siblings if other.id == source.parent_id), None)
    if state.last_record.kind == "Closed" or (state.status != "done" and parent and parent.is_finished):
        return "closed"
    for other in siblings:
        if state.last_record.reason == _STORED_TASK_ESCALATION_REASON.format(loop_id=other.id):
            is_still_escalated = other.state.status == "escalated" and not other.state.is_finished
            return state.status if is_still_escalated else "active"
    return state.status


def build_unreadable_item(rev: str, path: str, error: OrchestratorError) -> ActionItem:
    command = SuggestedCommand("Show its history", shlex.join(["git", "log", "-p", rev, "--", path]))
    return ActionItem("unreadable", parse_loop_id(path) or path, None, error.message, steps=(command,))


def _read_log(location: StateFileLocation) -> RunLog | None:
    log = location.read_run_log()
    # The id is inserted into shell commands that the reader will paste.
    if log and not LOOP_ID_PATTERN.fullmatch(log.state.definition.id):
        raise UnreadableStateError(location.path, 1, "the loop's id is not valid")
    return log
