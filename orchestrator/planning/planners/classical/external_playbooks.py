"""References to playbooks outside the repository.

A plan records such a playbook as `.../FILE`. Its absolute path is stored under `.git`, so it is never committed.
"""

import os
from contextlib import suppress
from pathlib import Path

from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_bytes, write_atomic
from orchestrator.system.git.repo import Repo

_ELIDED_DIRECTORY = "..."


def register_playbook(root: Path, file: Path) -> str:
    """Store the path `file` in the repository at `root`, and return the name to record in the plan."""
    with suppress(OrchestratorError):  # A planner can be used outside a repository.
        write_atomic(_get_pointer_path(root, file.name), os.fsencode(file))
    return f"{_ELIDED_DIRECTORY}/{file.name}"


def resolve_playbook(root: Path, recorded_path: Path) -> Path:
    """Return the stored path for a `recorded_path` of the form `.../FILE`, and any other `recorded_path` unchanged."""
    if recorded_path.parent != Path(_ELIDED_DIRECTORY):
        return recorded_path
    with suppress(OrchestratorError):
        if stored_path := read_bytes(_get_pointer_path(root, recorded_path.name)):
            return Path(os.fsdecode(stored_path))
    raise OrchestratorError(
        f"the plan was made from {recorded_path.name}, a playbook that is not in this repository.",
        "give its path with `--playbook`.",
    )


def _get_pointer_path(root: Path, file_name: str) -> Path:
    with Repo.discover(root) as repo:
        return repo.common_dir / "orchestrator" / "playbooks" / file_name
