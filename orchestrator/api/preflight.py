"""Detect the problems that would make a run fail, before any agent call."""

import os
from collections.abc import Collection
from pathlib import Path

from orchestrator.preflight import engine
from orchestrator.preflight.findings import Verification
from orchestrator.system.git.repo import Repo


def verify(repo: str | os.PathLike[str] = ".", *, rules: Collection[str] = ()) -> Verification:
    """Apply the named `rules`, by default all, to `repo`. This runs no agent, check or plug-in, and writes nothing."""
    with Repo.discover(Path(repo).resolve()) as repository:
        return engine.verify(repository, [rules] if isinstance(rules, str) else rules)
