"""Inspect planners and agent adapters without importing third-party code."""

from orchestrator.agents import registry
from orchestrator.agents.adapter import Adapter
from orchestrator.planning.planners import registry as planner_registry
from orchestrator.planning.planners.reach import ALL_TOOLS_PERMISSION, MODEL_PERMISSION, read_declared_reach

BUILT_IN_PLANNER_REACH = {"classical": (), "model": (MODEL_PERMISSION, ALL_TOOLS_PERMISSION)}


def get_planner_reach(planner: str) -> tuple[str, ...] | None:
    """Return the `reach` that `planner` declares, or None if it does not exist or its source has no literal `reach`."""
    if planner in BUILT_IN_PLANNER_REACH:
        return BUILT_IN_PLANNER_REACH[planner]
    entry = planner_registry.discover_planner_plugins().get(planner)
    return read_declared_reach(entry) if entry else None


def load_built_in_adapter(name: str) -> Adapter | None:
    return registry.load_adapter(name) if name in registry.BUILT_IN else None


def is_plugin_adapter(name: str) -> bool:
    return name not in registry.BUILT_IN and name in registry.find_adapter_plugins()
