"""The planner protocol: a PlanRequest goes in, and a PlanResult with operations, never a plan, comes out.

The classes and fields in this module are public API.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from orchestrator.config.planning import SENSITIVITY_CLASSES
from orchestrator.planning.plan.model import Plan, Task
from orchestrator.planning.plan.operations import Locks, Operation
from orchestrator.planning.plan.validate import PlanFinding


@dataclass(frozen=True, kw_only=True)
class TaskType:
    """A category that a planner may assign to a task."""

    description: str = ""
    properties: tuple[str, ...] = ()  # The keys that a task of this type may have in `metadata.custom`.


@dataclass(frozen=True, kw_only=True)
class Capability:
    """A tool that a task may be bound to."""

    name: str
    description: str = ""
    input_schema: Mapping[str, Any] = field(default_factory=dict)
    output_schema: Mapping[str, Any] | None = None
    sample: Any = None  # One real output. It is included in the prompt but not in the decision id.
    sensitivity: str | None = None
    effect: str = "read"


@dataclass(frozen=True, kw_only=True)
class Drift:
    """A change in `tool` since `task` was bound to it."""

    task: str
    tool: str
    change: Literal["schema", "output-shape", "removed"]


@dataclass(frozen=True, kw_only=True)
class PlanRequest:
    """The input of `Planner.compose` and `Planner.revise`."""

    goal: str = ""
    plan: Plan = field(default_factory=Plan)  # The plan that the operations apply to. It has no tasks in `compose`.

    # Inputs of `revise`. A finished task has `done` set and is in `locks`.
    feedback: str = ""
    performance: str = ""  # A description of the results of the plan's run so far.
    adaptations: tuple[str, ...] = ()  # Short named changes, such as `avoid:OPERATOR`.
    failed: tuple[str, ...] = ()  # The ids of the tasks that escalated.
    scope: tuple[str, ...] = ()  # Task ids. If not empty, every other existing task is in `locks`.
    locks: Locks = frozenset()

    # Constraints and context.
    checks: Mapping[str, str] = field(default_factory=dict)  # The project's named checks.
    tools: tuple[str, ...] | None = None  # The tools that tasks may use. None allows any tool.
    timebox_ms: int | None = None  # The maximum duration of the critical path.
    previous_plans: tuple[Plan, ...] = ()
    context: Mapping[str, Any] = field(default_factory=dict)

    # Data that a model may receive and use.
    task_types: Mapping[str, TaskType] = field(default_factory=dict)
    capabilities: tuple[Capability, ...] = ()
    repo_summary: str = ""
    classes: tuple[str, ...] = SENSITIVITY_CLASSES  # Sensitivity classes, least strict first.
    context_class: str | None = None  # The sensitivity class of any input that declares none.
    guidance: str = ""  # A project-specific line for the system prompt.
    drift: tuple[Drift, ...] = ()  # The drift that `revise` must repair.

    unit: str | None = None  # The user or team for which a variant is chosen. If None, the goal is the unit.

    # Options. None selects the planner's default.
    parallel: bool = True
    heuristic: str | None = None
    max_iterations: int | None = None
    timeout_ms: int | None = None


@dataclass(frozen=True, kw_only=True)
class PlanReport:
    """The provenance and resource usage of a PlanResult."""

    planner: str
    attempts: int = 1
    model: str | None = None
    decision: str | None = None  # The id of the recorded decision.
    variant: str | None = None  # The id of the recorded decision that chose the guidance variant.
    replayed: bool = False
    cost_usd: float | None = None  # The total of all attempts.
    tokens: int | None = None
    details: Mapping[str, Any] = field(default_factory=dict)  # JSON values for display to the user.


@dataclass(frozen=True, kw_only=True)
class PlanResult:
    """The output of a planner. If `findings` contains an error, `operations` is empty."""

    operations: tuple[Operation, ...] = ()
    findings: tuple[PlanFinding, ...] = ()
    report: PlanReport
    summary: str | None = None  # Untrusted text that the planner wrote.
    summary_class: str | None = None  # The strictest sensitivity class among the planner's inputs.


@dataclass(frozen=True, kw_only=True)
class Answer:
    """The reply of a model. A non-empty `error` means that the call failed and may be retried."""

    text: str = ""
    error: str = ""
    model: str = ""
    cost_usd: float | None = None
    tokens: int | None = None


class Scope(Protocol):
    """Access to a model. Each call is charged to the budget of the deciding loop, and is cancelled with that loop."""

    def ask(
        self,
        system: str,
        prompt: str,
        *,
        schema: Mapping[str, Any] | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        timeout_ms: int | None = None,
        on_text: Callable[[str], None] | None = None,
    ) -> Answer:
        """Send the `system` prompt and the user message `prompt` to the model, streaming the reply to `on_text`.

        Raise OrchestratorError if the budget, a quota or lack of access prevents the call. Cancellation also raises.
        """


@dataclass(frozen=True, kw_only=True)
class Decision:
    """The result of `PlanContext.decide`. `replayed` is true if `value` was read from an existing record."""

    id: str
    value: Any
    replayed: bool


class PlanContext(Protocol):
    """The services that a planner can use during `compose` or `revise`."""

    def decide(self, kind: str, inputs: Any, decider: Callable[[Scope], Any]) -> Decision:
        """Return the recorded decision for `kind` and `inputs`, or call `decider` and commit its return value.

        Nothing is committed if `decider` raises. `inputs` and the value must be JSON-serializable. Only a digest of
        `inputs` is stored, and the context includes the identity of its model in that digest.
        """

    def check_cancelled(self) -> None:
        """Raise if planning has been cancelled. Call this periodically during a long search."""

    def show_task(self, task: Task | None) -> None:
        """Display `task` as part of the draft. None clears the displayed tasks before another attempt."""


class Planner(Protocol):
    """The interface of a planner.

    A plugin also declares its permissions in a class attribute such as `reach = ("model", "TOOL_NAME")`. Without
    that attribute, it can use no model and no tool.
    """

    def compose(self, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        """Return the operations that build a plan for `request.goal`."""

    def revise(self, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        """Return the operations that revise `request.plan`."""
