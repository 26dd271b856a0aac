"""Lookup of built-in and plugin planners by name."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from orchestrator.config.settings import Config
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.planners.protocol import Planner
from orchestrator.planning.planners.reach import PluginPlanner
from orchestrator.system.errors import OrchestratorError, suggest_choice

ENTRY_POINT_GROUP = "orchestrator.planners"
BUILTIN_PLANNERS = ("classical", "model")


@cache
def discover_planner_plugins() -> dict[str, EntryPoint]:
    """Return the entry points of the installed planner plugins, by name."""
    return {entry_point.name: entry_point for entry_point in entry_points(group=ENTRY_POINT_GROUP)}


def create_planner(
    name: str, root: Path, config: Config, playbook: Path | None = None, algorithm: str | None = None
) -> Planner:
    """Create the planner `name` for the repository at `root`. Only "classical" accepts `playbook` and `algorithm`."""
    if name == "classical":
        from orchestrator.planning.planners.classical.planner import ClassicalPlanner

        return ClassicalPlanner(root, playbook, algorithm)
    if playbook or algorithm:
        raise OrchestratorError(
            f'--playbook and --algorithm are not for the planner "{name}".', "use `--planner classical`."
        )
    if name == "model":
        from orchestrator.planning.planners.model.planner import ModelPlanner

        return ModelPlanner(root, config.planner)
    if name not in discover_planner_plugins():
        raise OrchestratorError(
            f'there is no planner "{name}".', suggest_choice(name, [*BUILTIN_PLANNERS, *discover_planner_plugins()])
        )
    return PluginPlanner(discover_planner_plugins()[name])


def choose_revision_planner(plan: Plan, config: Config) -> str:
    """Return the name of the planner that created `plan` if it is installed, or else the default from `config`."""
    planner_name = plan.metadata.plannerType
    if planner_name and planner_name in (*BUILTIN_PLANNERS, *discover_planner_plugins()):
        return planner_name
    return config.planner.use or "model"
