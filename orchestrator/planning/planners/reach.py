"""Enforcement of a plugin planner's permissions, which it declares as `reach = ("model", "TOOL_NAME")`.

The plugin receives only the model and tools that it declares. This is not a sandbox: the plugin runs in-process.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.machinery import PathFinder
from importlib.metadata import EntryPoint
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

from orchestrator.planning.plan.model import Plan, Task
from orchestrator.planning.planners.proposals import evaluate_result
from orchestrator.planning.planners.protocol import Decision, PlanContext, Planner, PlanRequest, PlanResult, Scope
from orchestrator.system.errors import OrchestratorError

MODEL_PERMISSION = "model"  # The `reach` entry that permits model calls.
ALL_TOOLS_PERMISSION = "*"  # The `reach` entry that permits every capability in the request.


def find_source_file(entry_point: EntryPoint) -> Path | None:
    """Return the `.py` file of the module of `entry_point`, or None if there is none. Import nothing."""
    # `find_spec` with a dotted name would import the parent packages, so each part is resolved separately.
    top_level_name, *submodule_names = entry_point.module.split(".")
    spec = find_spec(top_level_name)
    for name in submodule_names:
        if spec is None:
            return None
        spec = PathFinder.find_spec(name, list(spec.submodule_search_locations or ()))
    if spec and spec.origin and spec.origin.endswith(".py"):
        return Path(spec.origin)
    return None


def read_declared_reach(entry_point: EntryPoint) -> tuple[str, ...] | None:
    """Read `reach` from the source of `entry_point` without running it. Return None if there is no such literal."""
    source_file = find_source_file(entry_point)
    if source_file is None:
        return None
    try:
        return parse_reach(source_file.read_bytes(), entry_point.attr)
    except (OSError, SyntaxError, ValueError):
        return None


def parse_reach(source: str | bytes, class_name: str) -> tuple[str, ...] | None:
    """Return the literal `reach` of the top-level class `class_name` in `source`, or None if there is none."""
    classes = (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef) and node.name == class_name)
    statements = (statement for node in classes for statement in node.body)
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name("reach")], value) | ast.AnnAssign(ast.Name("reach"), _, ast.expr() as value):
                return _parse_string_sequence(value)
    return None


def _parse_string_sequence(node: ast.expr) -> tuple[str, ...] | None:
    if not isinstance(node, ast.Tuple | ast.List):
        return None
    strings = tuple(item.value for item in node.elts if isinstance(item, ast.Constant) and isinstance(item.value, str))
    return strings if len(strings) == len(node.elts) else None


def find_undeclared_tools(reach: tuple[str, ...], request: PlanRequest, result: PlanResult) -> set[str]:
    """Return the capabilities outside `reach` that `result` binds and that `request.plan` did not already use."""
    new_plan, _ = evaluate_result(request, result)
    added_tools = _collect_bound_tools(new_plan) - _collect_bound_tools(request.plan)
    forbidden_tools = {tool.name for tool in request.capabilities if not _is_tool_permitted(reach, tool.name)}
    return added_tools & forbidden_tools


def _collect_bound_tools(plan: Plan) -> set[str]:
    return {tool for task in plan.tasks for tool in task.metadata.toolIds}


def _is_tool_permitted(reach: tuple[str, ...], tool_name: str) -> bool:
    return tool_name in reach or ALL_TOOLS_PERMISSION in reach


@dataclass(frozen=True)
class PluginPlanner:
    """A proxy for a third-party planner, which is imported only after its `reach` has been granted."""

    entry_point: EntryPoint

    @property
    def reach(self) -> tuple[str, ...]:
        return read_declared_reach(self.entry_point) or ()

    def compose(self, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        """Call the plugin's `compose` with only the permissions in `reach`."""
        return self._call_plugin(lambda planner: planner.compose, request, ctx)

    def revise(self, request: PlanRequest, ctx: PlanContext) -> PlanResult:
        """Call the plugin's `revise` with only the permissions in `reach`."""
        return self._call_plugin(lambda planner: planner.revise, request, ctx)

    def _call_plugin(
        self,
        get_method: Callable[[Planner], Callable[[PlanRequest, PlanContext], PlanResult]],
        request: PlanRequest,
        ctx: PlanContext,
    ) -> PlanResult:
        planner_name = self.entry_point.name
        reach = self.reach
        capability_names = [tool.name for tool in request.capabilities]
        available_permissions = {MODEL_PERMISSION, ALL_TOOLS_PERMISSION, *capability_names, *(request.tools or ())}
        if denied_permissions := set(reach) - available_permissions:
            raise OrchestratorError(
                f'the `reach` of the planner "{planner_name}" includes "{min(denied_permissions)}", which is denied.',
                "declare it under `capabilities:` in the config file, and include it if you pass `--tool`.",
            )
        granted_tools = tuple(tool for tool in request.capabilities if _is_tool_permitted(reach, tool.name))
        granted_request = replace(request, capabilities=granted_tools)
        granted_ctx = ctx if MODEL_PERMISSION in reach else _NoModelContext(ctx, planner_name)
        method = get_method(self._load_planner())
        result = method(granted_request, granted_ctx)
        if undeclared_tools := find_undeclared_tools(reach, request, result):
            _raise_undeclared(planner_name, min(undeclared_tools))
        return result

    def _load_planner(self) -> Planner:
        try:
            planner: Planner = self.entry_point.load()()
        except Exception as error:
            raise OrchestratorError(
                f'the planner "{self.entry_point.name}" cannot be loaded: {error!r}.', "fix or uninstall its package."
            ) from error
        return planner


@dataclass(frozen=True)
class _NoModelContext:
    """A `PlanContext` and `Scope` that forwards to `delegate` but rejects model calls."""

    delegate: PlanContext
    planner_name: str

    def decide(self, kind: str, inputs: Any, decider: Callable[[Scope], Any]) -> Decision:
        return self.delegate.decide(kind, inputs, lambda _: decider(self))

    def ask(self, system: str, prompt: str, **_options: Any) -> NoReturn:
        _raise_undeclared(self.planner_name, MODEL_PERMISSION)

    def check_cancelled(self) -> None:
        self.delegate.check_cancelled()

    def show_task(self, task: Task | None) -> None:
        self.delegate.show_task(task)


def _raise_undeclared(planner_name: str, permission: str) -> NoReturn:
    raise OrchestratorError(
        f'the planner "{planner_name}" used "{permission}", which it does not declare.',
        f'its class needs `reach = ("{permission}",)`, as a literal, in the module that its entry point names.',
    )
