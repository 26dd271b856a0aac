"""Detection of a nested invocation: the orchestrator being run by an agent during its turn."""

import os

from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo

# An agent's environment has this variable, set to the git directory of the repository that it works in.
TURN_VARIABLE = "ORCHESTRATOR_TURN"


def is_inside_turn(repo: Repo) -> bool:
    return os.environ.get(TURN_VARIABLE) == str(repo.common_dir)


def require_outside_turn(repo: Repo, command: str) -> None:
    """Raise an error if an agent working in `repo` is running `command`, which is reserved for the user."""
    if is_inside_turn(repo):
        raise OrchestratorError(
            f"`{command}` is reserved for the user, and cannot run during an agent's turn in this repository.",
            "if you are the agent and cannot continue, report that you are blocked.",
        )
