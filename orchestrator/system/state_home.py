"""The location of data that must be outside both the repository and its git directory."""

import hashlib
import os
from pathlib import Path

from orchestrator.system.git.repo import Repo


def get_state_directory(repo: Repo, purpose: str) -> Path:
    """Return the directory for `purpose` under XDG_STATE_HOME. All work trees of the clone `repo` share it.

    Agents refuse to write under `.git`, and test runners search parent directories, so it is inside neither.
    """
    state_home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    clone_digest = hashlib.sha256(os.fsencode(repo.common_dir)).hexdigest()[:8]
    return state_home / "orchestrator" / purpose / f"{repo.common_dir.parent.name}-{clone_digest}"
