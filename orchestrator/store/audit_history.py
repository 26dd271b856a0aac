"""Find the commits that changed each state file, in one walk of the history.

A `git log` for each file would walk the history once per loop, so this module applies git's history simplification
itself. At a merge, a file's history is that of the first parent with the same content. If there is no such parent,
it is the merge commit and the history of every parent.
"""

from collections import Counter, defaultdict
from typing import TypeAlias

from orchestrator.state.layout import parse_loop_id
from orchestrator.system.git.repo import Repo

# By path: the last commit that changed it.
_LastChanges: TypeAlias = dict[str, str | None]
# By parent: the state files that differ from it. The parent of a root commit is None.
_ParentDiffs: TypeAlias = dict[str | None, set[str]]


class StateHistory:
    """The simplified history of every state file that is reachable from `head_commit`."""

    def __init__(self, repo: Repo, head_commit: str) -> None:
        self._diffs = _read_diffs(repo, head_commit)
        self._commit_indexes = {commit: index for index, commit in enumerate(self._diffs)}
        self._previous_changes: dict[tuple[str, str], set[str | None]] = {}  # By commit and path.
        self._non_merge_commits: dict[str, list[str]] = defaultdict(list)  # By path, from all branches.
        self._changed_files_cache: dict[str, dict[str | None, list[str]]] = {}  # By commit, then by loop id.
        self._last_changes_at_head = self._walk_history()

    def list_commits(self, path: str) -> list[str]:
        """Return the commits that changed `path`, oldest first."""
        commits: set[str] = set()
        stack = [self._last_changes_at_head.get(path)]
        while stack:
            commit = stack.pop()
            if commit and commit not in commits:
                commits.add(commit)
                stack += self._previous_changes[commit, path]
        if not commits:  # The file was added and deleted on a merged branch.
            return self._non_merge_commits[path]
        return sorted(commits, key=self._commit_indexes.__getitem__)

    def list_changed_state_files(self, commit: str, loop_id: str) -> list[str]:
        """Return the current or archived state files of `loop_id` that differ between `commit` and its first parent."""
        if commit not in self._changed_files_cache:
            paths_by_loop: dict[str | None, list[str]] = defaultdict(list)
            for path in next(iter(self._diffs[commit].values())):
                paths_by_loop[parse_loop_id(path)].append(path)
            self._changed_files_cache[commit] = paths_by_loop
        return self._changed_files_cache[commit][loop_id]

    def _walk_history(self) -> _LastChanges:
        """Visit every commit, and return the last changes at the head. A commit's entry is freed after its children."""
        unvisited_child_counts = Counter(parent for diffs in self._diffs.values() for parent in diffs)
        changes_by_commit: dict[str | None, _LastChanges] = {None: {}}
        last_changes: _LastChanges = {}
        for commit, diffs in self._diffs.items():
            last_changes = self._visit_commit(commit, diffs, changes_by_commit)
            changes_by_commit[commit] = last_changes
            for parent in diffs:
                unvisited_child_counts[parent] -= 1
                if not unvisited_child_counts[parent]:
                    del changes_by_commit[parent]
        return last_changes

    def _visit_commit(
        self, commit: str, diffs: _ParentDiffs, changes_by_commit: dict[str | None, _LastChanges]
    ) -> _LastChanges:
        first_parent = next(iter(diffs))
        updates: _LastChanges = {}
        for path in diffs[first_parent]:
            identical_parents = [parent for parent, paths in diffs.items() if path not in paths]
            if identical_parents:
                updates[path] = changes_by_commit[identical_parents[0]].get(path)
                continue
            updates[path] = commit
            self._previous_changes[commit, path] = {changes_by_commit[parent].get(path) for parent in diffs}
            if len(diffs) == 1:
                self._non_merge_commits[path].append(commit)
        inherited_changes = changes_by_commit[first_parent]
        if not updates:
            return inherited_changes  # Sharing the dict avoids a copy.
        return inherited_changes | updates


def _read_diffs(repo: Repo, head_commit: str) -> dict[str, _ParentDiffs]:
    """Return the diffs of each commit that is reachable from `head_commit`, oldest first."""
    diffs_by_commit: dict[str, _ParentDiffs] = {}
    for line in repo.git("rev-list", "--reverse", "--topo-order", "--parents", head_commit, "--").split("\n"):
        commit, *parents = line.split()
        diffs_by_commit[commit] = {parent: set() for parent in parents} or {None: set()}

    queries = [
        f"{commit} {parent}" if parent else commit for commit, diffs in diffs_by_commit.items() for parent in diffs
    ]
    flags = ("--stdin", "--always", "--root", "-r", "-z", "--name-only", "--no-renames")
    output = repo.git("diff-tree", *flags, "--", "plan", stdin="\n".join([*queries, ""]).encode())
    # For each query, git prints the commit id and then the changed paths.
    path_sets = (paths for diffs in diffs_by_commit.values() for paths in diffs.values())
    current_paths: set[str] = set()
    for field in output.split("\0"):
        if field in diffs_by_commit:
            current_paths = next(path_sets)
        elif parse_loop_id(field):
            current_paths.add(field)
    return diffs_by_commit
