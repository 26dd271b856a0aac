"""Limit a report to what HEAD adds to a base revision, as a pull request does."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from orchestrator.report.model import PlanView
from orchestrator.report.sources import LoopSource, list_plan_directories
from orchestrator.state.layout import ARCHIVE_DIRECTORY, PLAN_DIRECTORY, PLAN_FILE
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo

_BASE_CANDIDATES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
_MAX_NESTING_DEPTH = 2  # A pipeline has plans, and a plan has tasks.


def find_default_base(repo: Repo) -> str | None:
    """Return the likely target branch of a pull request from HEAD, or None if that branch already contains HEAD."""
    for name in _BASE_CANDIDATES:
        if repo.get_head() and repo.git.resolve_object(name):
            if repo.is_ancestor("HEAD", name):
                return None
            return repo.git("rev-parse", "--abbrev-ref", name)
    return None


class BaseFilter:
    """Select the loops and plans that HEAD has changed since its merge base with `base`."""

    def __init__(self, repo: Repo, base: str) -> None:
        self._repo = repo
        base_commit = repo.resolve_commit(base)
        merge_base = repo.git.try_run("merge-base", base_commit, "HEAD") or base_commit
        # Compare blobs and not paths, so that moving a file to the archive does not count as a change.
        self._base_blobs = {
            repo.git.resolve_object(f"{merge_base}:{path}")
            for directory in list_plan_directories(repo, merge_base)
            for path in repo.git.list_directory(merge_base, directory)
        }

    def select_loops(self, sources: Sequence[LoopSource]) -> list[LoopSource]:
        """Return the loops that HEAD changed, the parent loops of a new plan, and all their descendants."""
        anchors = {source.anchor for source in sources if self._is_new_loop(source)}
        for _ in range(_MAX_NESTING_DEPTH):
            parent_keys = {(source.directory, source.id) for source in sources if source.anchor in anchors}
            anchors |= {source.anchor for source in sources if (source.directory, source.parent_id) in parent_keys}
        return [source for source in sources if source.anchor in anchors]

    def select_plans(self, plans: Iterable[PlanView], selected_loops: Sequence[LoopSource]) -> list[PlanView]:
        """Return the plans that are new or have a task in `selected_loops`, without links to any other loop."""
        anchors = {source.anchor for source in selected_loops}
        selected_plans = []
        for plan in plans:
            tasks = tuple(task if task.anchor in anchors else replace(task, anchor=None) for task in plan.tasks)
            directory = f"{ARCHIVE_DIRECTORY}/{plan.archive}" if plan.archive else PLAN_DIRECTORY
            if self._is_new_file(f"{directory}/plan.yml") or any(task.anchor for task in tasks):
                selected_plans.append(replace(plan, tasks=tasks))
        return selected_plans

    def _is_new_loop(self, source: LoopSource) -> bool:
        if source.branch and source.state.definition.loop_type == "plan" and self._is_new_file(PLAN_FILE):
            return True
        if not self._is_new_file(source.path):
            return False
        return source.first_record in decode_text(self._repo.read_committed_file("HEAD", source.path) or b"")

    def _is_new_file(self, path: str) -> bool:
        blob = self._repo.git.resolve_object(f"HEAD:{path}")
        return blob is not None and blob not in self._base_blobs
