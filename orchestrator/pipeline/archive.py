"""P7: move `plan/current/` to the archive in one commit."""

import os
from contextlib import suppress

from orchestrator.config.settings import format_commit_message
from orchestrator.state.layout import ARCHIVE_DIRECTORY, PIPELINE_ID, PLAN_DIRECTORY, get_state_path, list_state_paths
from orchestrator.state.model import LoopState
from orchestrator.state.summary import parse_status
from orchestrator.store.catalog import LoopCatalog
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_text
from orchestrator.system.git.repo import Repo
from orchestrator.workspace.workspace import Workspace


def require_no_active_loops(repo: Repo) -> None:
    """Raise `OrchestratorError` if any loop other than the pipeline is active."""
    for path in list_state_paths(repo.root):
        if path != get_state_path(PIPELINE_ID) and parse_status(read_text(repo.root / path) or "") == "active":
            raise OrchestratorError(
                f"{path} is still active, so the feature cannot be archived.", "finish or close that loop."
            )


def archive_feature(workspace: Workspace, pipeline: LoopState) -> str:
    """Move `plan/current/` to the archive, commit the move, and return the archive directory.

    This is idempotent after a crash: the directory name derives from the last record of `pipeline`, and files that
    were already moved stay in the archive.
    """
    repo = workspace.repo
    feature_id = pipeline.definition.context.feature_id
    directory = f"{ARCHIVE_DIRECTORY}/{feature_id}-{pipeline.last_record.time[:10]}"
    while repo.git.resolve_object(f"HEAD:{directory}"):
        directory += "-again"
    source_root = repo.root / PLAN_DIRECTORY
    for source in sorted(source_root.rglob("*"), reverse=True):
        if source.is_dir() and not source.is_symlink():
            source.rmdir()
        else:
            target = repo.root / directory / source.relative_to(source_root)
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
    with suppress(OSError):
        source_root.rmdir()
    moved_paths = _find_paths_to_commit(workspace, directory)
    message = format_commit_message(repo.root, f"pipeline: archive {feature_id}")
    repo.commit_paths(message, [PLAN_DIRECTORY, *moved_paths], new_paths=moved_paths)
    return directory


def _find_paths_to_commit(workspace: Workspace, directory: str) -> set[str]:
    """Return the paths in `directory` that were tracked before the move, or are new and not ignored or excluded."""
    git = workspace.repo.git
    committed_paths = git.list_paths("ls-tree", "-r", "--name-only", "HEAD", "--", PLAN_DIRECTORY)
    tracked_paths = {directory + path.removeprefix(PLAN_DIRECTORY) for path in committed_paths}
    unignored_paths = git.list_paths("ls-files", "--cached", "--others", "--exclude-standard", "--", directory)
    new_paths = workspace.inventory.exclude_generated(unignored_paths) - tracked_paths
    candidates = tracked_paths | (new_paths - workspace.commit_filter.find_exclusions(new_paths).keys())
    return {path for path in candidates if os.path.lexists(workspace.repo.root / path)}


def find_archived_pipeline(repo: Repo, brief_digest: str | None) -> tuple[LoopState, str] | None:
    """Return the state and the state file path of the latest finished pipeline that matches `brief_digest`, if set."""
    matches = []
    for location in LoopCatalog(repo).list_archived():
        if location.id != PIPELINE_ID:
            continue
        state = location.read_committed_state()
        if state and state.status == "done" and brief_digest in (None, state.definition.context.brief_digest):
            matches.append((state, location.path))
    return max(matches, key=lambda match: match[0].last_record.time, default=None)
