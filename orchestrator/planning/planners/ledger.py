"""The cost ledger of `plan new` and `plan revise`.

Each model call is committed to the ledger, so that repeating a command cannot exceed the budget.
"""

from pydantic import BaseModel, ValidationError

from orchestrator.config.schema import FormatVersion
from orchestrator.config.settings import format_commit_message
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.layout import PLAN_USAGE_FILE
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.units import format_timestamp


class _Charge(BaseModel):
    """One line of the ledger. Field names are stored keys."""

    format: FormatVersion = 1
    time: str
    goal: str  # The digest of the goal.
    cost_usd: float | None
    tokens: int | None


def read_planning_usage(
    repo: Repo, goal_digest: str | None = None, path: str = PLAN_USAGE_FILE, since: str | None = None
) -> ResourceUsage:
    """Return the total usage in the ledger at `path` for `goal_digest`, or for all goals if that is None.

    Charges that are already present in the revision `since` are excluded.
    """
    excluded_lines = set(_read_ledger(repo, since, path).splitlines()) if since else set()
    lines = [line for line in _read_ledger(repo, "HEAD", path).splitlines() if line not in excluded_lines]
    try:
        charges = [_Charge.model_validate_json(line) for line in lines if line.strip()]
    except ValidationError as error:
        hint = "restore it from git, or upgrade loop-orchestrator."
        raise OrchestratorError(f"{path} cannot be read.", hint) from error
    matching_charges = [charge for charge in charges if goal_digest in (None, charge.goal)]
    return sum(
        (
            ResourceUsage(charge.cost_usd, charge.tokens, has_unpriced_calls=charge.cost_usd is None)
            for charge in matching_charges
        ),
        ResourceUsage(),
    )


def commit_charge(repo: Repo, goal_digest: str, usage: ResourceUsage) -> None:
    """Append `usage` to the ledger under `goal_digest` and commit it. Do nothing if `usage` is zero or unknown."""
    if not (usage.cost_usd or usage.tokens):
        return
    charge = _Charge(time=format_timestamp(), goal=goal_digest, cost_usd=usage.cost_usd, tokens=usage.tokens)
    repo.write_file(PLAN_USAGE_FILE, f"{_read_ledger(repo, 'HEAD', PLAN_USAGE_FILE)}{charge.model_dump_json()}\n")
    repo.commit_paths(
        format_commit_message(repo.root, "plan: charge a call of the planner"),
        [PLAN_USAGE_FILE],
        new_paths=[PLAN_USAGE_FILE],
    )


def _read_ledger(repo: Repo, revision: str, path: str) -> str:
    return decode_text(repo.read_committed_file(revision, path) or b"")
