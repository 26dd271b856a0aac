"""Find the work that an interrupted turn of a metric loop committed, and that no measurement has judged."""

from orchestrator.state.model import LoopState
from orchestrator.store.catalog import find_record_commit
from orchestrator.workspace.workspace import Workspace


def find_unmeasured_work(workspace: Workspace, state: LoopState) -> dict[str, str]:
    """Map each path of that work to the commit with its previous version.

    A file that the user has changed since, in a commit or on disk, is the user's and is omitted.
    """
    repo = workspace.repo
    measured_index = max(index for index, record in enumerate(state.records) if record.measurement)
    start_commit = None
    turn_commits: set[str] = set()
    for index, record in enumerate(state.records):
        if index <= measured_index or not record.call:
            continue
        old_commit, new_commit = find_record_commit(repo, state, index - 1), find_record_commit(repo, state, index)
        if not old_commit or not new_commit:
            continue
        start_commit = start_commit or old_commit
        turn_commits.add(new_commit)
        if record.is_guarded:  # After a kill, a commit between two records may be the user's.
            turn_commits.update(repo.git("rev-list", f"{old_commit}..{new_commit}").split())
    if start_commit is None:
        return {}

    revisions: dict[str, str] = {}
    history = repo.git("rev-list", "--reverse", "--first-parent", "--parents", f"{start_commit}..HEAD")
    for commit, parent, *_ in map(str.split, history.splitlines()):
        for path in workspace.inventory.select_work(repo.list_changed_paths(parent, commit)):
            if commit in turn_commits:
                revisions.setdefault(path, parent)
            else:
                revisions.pop(path, None)
    edited_paths = workspace.current.filter_pending(revisions)
    return {path: revision for path, revision in revisions.items() if path not in edited_paths}
