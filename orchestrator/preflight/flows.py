"""A common description of loops, tasks, the pipeline and the planner: their agents, commands and declarations."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from orchestrator.agents.registry import resolve_profile
from orchestrator.config.agents import AgentSettings
from orchestrator.config.settings import Config, Settings
from orchestrator.preflight.findings import SettingLocation, Severity
from orchestrator.state.definition import AgentProfile, LoopDefinition

Role = Literal["agent", "fallback", "reviewer"]


@dataclass(frozen=True)
class AgentBinding:
    """An agent or a model, in its role in one flow."""

    role: Role
    name: str
    profile: AgentProfile
    settings: AgentSettings | None  # Set only for a named agent.
    location: SettingLocation

    @property
    def tools(self) -> tuple[str, ...]:
        return self.settings.tools if self.settings else ()


@dataclass(frozen=True)
class Flow:
    """A loop, a task, the pipeline or the planner, with its resolved settings."""

    title: str
    kind: Literal["loop", "task", "pipeline", "planner"]
    definition: LoopDefinition
    will_run: bool  # False if the command that is being verified starts a different flow.
    default_location: SettingLocation = SettingLocation()
    locations: Mapping[str, SettingLocation] = field(default_factory=dict)  # By setting name.
    settings: Settings = field(default_factory=Settings)  # Holds the commands of which `definition` has only digests.
    is_reviewed: bool = False
    tools: tuple[str, ...] = ()
    effect: str | None = None
    queue: str | None = None
    task_budget: float | None = None  # In US dollars. The budget in a task's `definition` is that of the whole plan.

    @property
    def severity(self) -> Severity:
        """A problem in one flow must not block another flow, especially the plan revision that would fix it."""
        return "error" if self.will_run else "warning"

    def locate_setting(self, key: str) -> SettingLocation:
        return self.locations.get(key, self.default_location)

    def iterate_agents(self, config: Config) -> Iterator[AgentBinding]:
        """Yield the agents that the flow calls.

        With no reviewer configured, the coding agent also reviews. A report-only loop calls no coding agent.
        """
        definition = self.definition

        def bind_agent(role: Role, name: str, key: str) -> AgentBinding:
            profile = resolve_profile(name, definition.agents)
            if key == "agent":
                profile = replace(profile, model=definition.model or profile.model)
            return AgentBinding(role, name, profile, config.agents.get(name), self.locate_setting(key))

        if definition.agent and not definition.report_only:
            yield bind_agent("agent", definition.agent, "agent")
            yield from (bind_agent("fallback", name, "fallback") for name in definition.fallback)
        if self.is_reviewed and definition.reviewer:
            yield bind_agent("reviewer", definition.reviewer, "reviewer")
        elif self.is_reviewed and definition.agent:
            yield bind_agent("reviewer", definition.agent, "agent")

    def iterate_commands(self) -> Iterator[tuple[str, str]]:
        """Yield the setting name and the text of each shell command, except the agents' commands."""
        yield from (("check", command) for command in self.definition.check)
        optional_commands = {
            "setup": self.definition.setup,
            "hidden_check": self.settings.hidden_check if self.definition.check else None,
            "notify": self.settings.notify,
            "metric": self.definition.metric,
        }
        for key, command in optional_commands.items():
            if command:
                yield key, command
