"""The static description of a project, which every rule reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.config.settings import Config, Settings
from orchestrator.config.toggles import Toggles
from orchestrator.config.yaml_file import YamlDocument
from orchestrator.planning.plan.files import PlanFile
from orchestrator.planning.planners.protocol import Capability
from orchestrator.preflight.findings import SettingLocation, Severity
from orchestrator.preflight.flows import Flow
from orchestrator.state.model import LoopState
from orchestrator.state.summary import LoopSummary
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo

WorkKind = Literal["loop", "plan", "pipeline", "planner"]


@dataclass(frozen=True)
class StartRequest:
    """The work that a command is about to begin."""

    kind: WorkKind
    name: str = ""  # The name of the loop or the planner.
    flags: Settings = field(default_factory=Settings)
    plan: PlanFile | None = None  # A plan to run instead of the current one.
    goal: str | None = None


@dataclass(frozen=True)
class StateFile:
    """A loop's state file.

    `state` is set if the orchestrator wrote it, `summary` if it is readable, and otherwise `error`.
    """

    id: str
    path: str
    state: LoopState | None = None
    summary: LoopSummary | None = None
    error: OrchestratorError | None = None

    @property
    def is_active(self) -> bool:
        return self.summary is not None and self.summary.status == "active"


@dataclass(frozen=True)
class Project:
    repo: Repo
    environ: Mapping[str, str]
    start: StartRequest | None  # None unless a command is being verified before it starts.
    config: Config
    document: YamlDocument
    toggles: Toggles
    tools: Mapping[str, Capability]
    state_files: tuple[StateFile, ...]
    plan: PlanFile | None
    plan_error: OrchestratorError | None
    planner: str  # The name of the planner that would be called.
    flows: tuple[Flow, ...] = ()

    def locate_setting(self, *key_path: str | int) -> SettingLocation:
        return SettingLocation.from_document(self.document, *key_path)

    def is_starting(self, *kinds: WorkKind) -> bool:
        """Return whether work of one of `kinds` is about to start. With no `start`, any kind may."""
        return self.start is None or self.start.kind in kinds

    def get_severity(self, *kinds: WorkKind) -> Severity:
        return "error" if self.is_starting(*kinds) else "warning"

    @property
    def tasks(self) -> list[Flow]:
        """The flows of the plan's unfinished tasks."""
        return [flow for flow in self.flows if flow.kind == "task"]
