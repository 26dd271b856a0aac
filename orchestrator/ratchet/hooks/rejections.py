"""The hooks' decisions. Each check returns a rejection message, or an empty string to allow the operation."""

import json
from collections.abc import Callable
from pathlib import Path

from orchestrator.ratchet.hooks.entry_points import Ratchet
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo, find_worktree_root


def get_working_directory(tool_call: bytes) -> Path | None:
    """Return the `cwd` in the JSON `tool_call`, or None if it is missing or is not a directory."""
    try:
        directory = Path(json.loads(tool_call)["cwd"])
    except (ValueError, KeyError, TypeError):
        return None
    return directory if directory.is_dir() else None


def check_write(directory: Path, tool_call: bytes) -> str:
    """Check the writes that `tool_call` would make in the repository that contains `directory`."""

    def get_reason(repo: Repo, ratchet: Ratchet) -> str:
        from orchestrator.ratchet.hooks.tool_calls import simulate_writes

        contents = {}
        for file, text in simulate_writes(json.loads(tool_call)).items():
            if path := repo.get_relative_path(file):
                contents[path] = None if text is None else text.encode(errors="replace")
        unapproved, _ = ratchet.split_by_approval(ratchet.filter_blocking(ratchet.check_writes(contents)))
        return ratchet.explain_weakenings(unapproved) if unapproved else ""

    return _run_hook("write", directory, get_reason)


def check_commit(directory: Path) -> str:
    """Check the index of the repository that contains `directory`. An allowed commit consumes its approvals."""

    def get_reason(_: Repo, ratchet: Ratchet) -> str:
        unapproved, used_approvals = ratchet.split_by_approval(ratchet.check_index(only_new=True))
        if blocking := ratchet.filter_blocking(unapproved):
            return ratchet.explain_weakenings(blocking)
        ratchet.consume_approvals(used_approvals)
        return ""

    return _run_hook("commit", directory, get_reason)


def _run_hook(operation: str, directory: Path, get_reason: Callable[[Repo, Ratchet], str]) -> str:
    """Return the rejection message for `operation`. While a loop is active, any error fails closed."""
    try:
        with Repo.discover(directory) as repo:
            ratchet = Ratchet(repo)
            reason = get_reason(repo, ratchet) if ratchet.active_state_files else ""
    except Exception as error:
        if not _can_have_active_loop(directory):
            return ""
        cause = f"{error.message} {error.hint}" if isinstance(error, OrchestratorError) else repr(error)
        reason = f"A loop is active, and the {operation} could not be checked: {cause}"
    return f"The ratchet blocks this {operation}.\n{reason}" if reason else ""


def _can_have_active_loop(directory: Path) -> bool:
    """Look for an active loop without git, which may be what failed. An unreadable state file counts as active."""
    from orchestrator.state.layout import list_state_paths
    from orchestrator.state.summary import parse_status
    from orchestrator.system.files import read_text

    root = find_worktree_root(directory)
    try:
        return any(
            parse_status(read_text(root / path) or "") not in ("done", "escalated") for path in list_state_paths(root)
        )
    except OrchestratorError:
        return True
