"""The verification that the config file's `verify:` key enables before a command starts work."""

from typing import TYPE_CHECKING

from orchestrator.config.settings import Config, Settings
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import format_count

if TYPE_CHECKING:
    from orchestrator.planning.plan.files import PlanFile
    from orchestrator.preflight.project import WorkKind


def run_preflight(
    repo: Repo,
    config: Config,
    cli_settings: Settings,
    kind: "WorkKind",
    name: str = "",
    *,
    plan: "PlanFile | None" = None,
    goal: str | None = None,
) -> None:
    """Verify the work that `kind` and `name` identify, and print any problems. In `error` mode, raise on an error."""
    if config.verify.mode == "off":
        return  # The imports below are slow, so they follow this check.
    from orchestrator.cli.verify import print_problems
    from orchestrator.preflight.engine import verify
    from orchestrator.preflight.project import StartRequest

    verification = verify(repo, start=StartRequest(kind, name, cli_settings, plan, goal))
    print_problems(verification)
    if config.verify.mode == "error" and not verification.ok:
        raise OrchestratorError(
            f"verification found {format_count(verification.count('error'), 'error')}, so nothing was started.",
            "fix the errors above, or set `verify: warn` in the config file.",
        )
