"""Keep the user's stash entries and branches reachable while an agent works in their checkout."""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.store.locations import get_local_ref_prefix
from orchestrator.system.git.repo import Repo

_STASH_REF = "refs/stash"


class RefBackup:
    """Pins each stash entry and branch under a ref, and keeps the pin of any that disappears.

    Nothing is restored, because the user may be the one who dropped the stash or deleted the branch.
    """

    def __init__(self, repo: Repo, loop_id: str) -> None:
        self._repo = repo
        self._pin_prefix = f"refs/orchestrator/{loop_id}/pinned-"
        self._stash_commits: set[str] = set()
        self._branch_commits: dict[str, str] = {}  # By ref. The checked-out branch is the guard's job.
        self._lost_commits: set[str] = set()

    @contextmanager
    def protect_files(self) -> Iterator[list[str]]:
        repo = self._repo
        output = repo.git("for-each-ref", "--format=%(HEAD)%(refname) %(objectname)", "refs/heads")
        other_branches = dict(line[1:].split(" ") for line in output.splitlines() if not line.startswith("*"))
        loop_prefix = get_local_ref_prefix(repo)
        self._branch_commits = {
            ref: commit for ref, commit in other_branches.items() if not ref.startswith(loop_prefix)
        }
        self._stash_commits = self._list_stash_commits()
        commits = {*self._stash_commits, *self._branch_commits.values()}
        self._update_refs([f"update {self._get_pin(commit)} {commit}" for commit in commits])
        try:
            yield []
        finally:
            self._update_refs([f"delete {self._get_pin(commit)}" for commit in commits - self._lost_commits])

    def restore_files(self, *, after_turn: bool) -> list[str]:
        notices = []
        if self._stash_commits:
            for commit in self._stash_commits - self._list_stash_commits():
                self._stash_commits.remove(commit)
                self._lost_commits.add(commit)
                notices.append(
                    f"A stash entry was dropped or popped. To recover it: `git stash apply {self._get_pin(commit)}`."
                )
        for ref, commit in list(self._branch_commits.items()):
            current_commit = self._repo.git.resolve_object(ref)
            if current_commit and self._repo.is_ancestor(commit, current_commit):
                continue
            del self._branch_commits[ref]
            self._lost_commits.add(commit)
            branch = ref.removeprefix("refs/heads/")
            notices.append(f"The branch {branch} was deleted or rewritten. Its commits are at {self._get_pin(commit)}.")
        return notices

    def _list_stash_commits(self) -> set[str]:
        if not self._repo.git.resolve_object(_STASH_REF):
            return set()
        return set(self._repo.git("rev-list", "--walk-reflogs", _STASH_REF).split())

    def _get_pin(self, commit: str) -> str:
        return self._pin_prefix + commit[:12]

    def _update_refs(self, instructions: list[str]) -> None:
        if instructions:
            self._repo.git("update-ref", "--stdin", stdin="".join(f"{line}\n" for line in instructions).encode())
