"""Resolve the `sandbox` setting for a loop that was given none. Agent programs get `files`; shell commands get none."""

from collections.abc import Iterable
from dataclasses import replace

from orchestrator.agents.registry import is_agent_program, resolve_profile
from orchestrator.config.settings import Config
from orchestrator.state.definition import LoopDefinition


def apply_default_sandbox(definition: LoopDefinition, config: Config) -> LoopDefinition:
    """Return `definition` with the default sandbox for its agents.

    If a coding agent is a program, every command is sandboxed, because the checks execute that agent's code. If only
    the reviewer or the planner of `config` is one, the user's shell commands stay outside.
    """
    has_coding_program = not definition.report_only and has_agent_program(definition, definition.coding_agents)
    planner = config.planner.agent
    if planner in config.agents:
        planner = config.agents[planner].use
    has_other_program = not definition.report_only and has_agent_program(definition, [definition.reviewer, planner])
    return replace(
        definition,
        sandbox=has_coding_program,
        has_open_network=has_coding_program or has_other_program,
        sandboxes_programs_only=has_other_program and not has_coding_program,
    )


def has_agent_program(definition: LoopDefinition, names: Iterable[str | None]) -> bool:
    """Return whether any of the agents `names` of `definition` is a named or ACP agent program."""
    return any(is_agent_program(resolve_profile(name, definition.agents).use) for name in names if name)


def is_sandbox_needed(definition: LoopDefinition) -> bool:
    """Return whether any command of `definition` runs in the sandbox."""
    if definition.sandboxes_programs_only:
        return has_agent_program(definition, [*definition.coding_agents, definition.reviewer])
    return definition.sandbox
