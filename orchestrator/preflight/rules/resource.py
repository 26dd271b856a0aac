"""Check that each flow is bounded, and that its budget can be enforced."""

import os
from collections.abc import Iterator

from orchestrator.agents.pricing import has_price
from orchestrator.agents.registry import is_acp_agent, is_direct
from orchestrator.checks.shell import parse_shell
from orchestrator.preflight.findings import SettingLocation, VerifyFinding
from orchestrator.preflight.flows import AgentBinding, Flow
from orchestrator.preflight.plugins import is_plugin_adapter, load_built_in_adapter
from orchestrator.preflight.project import Project
from orchestrator.system.files import read_text
from orchestrator.system.units import format_cost

RESULT_FILE_VARIABLE = "ORCHESTRATOR_RESULT_FILE"
UNBOUNDED_CAP = 1000
_MAX_SCRIPT_BYTES = 1024 * 1024


def check_project(project: Project) -> Iterator[VerifyFinding]:
    for file in project.state_files:
        if file.is_active and file.summary and not file.summary.cap:
            message = f'the active loop "{file.id}" states no cap'
            yield SettingLocation(file.path).build_finding(
                project.get_severity(), message, "give it a row `| Iteration | 1 of 3 |`."
            )
    for flow in project.flows:
        definition = flow.definition
        if definition.cap >= UNBOUNDED_CAP and not (
            definition.max_cost or definition.max_tokens or definition.max_time
        ):
            message = f"a cap of {definition.cap} with no budget is effectively unlimited"
            yield flow.locate_setting("cap").build_finding("warning", message, "lower it, or set `max_cost`.")
        if definition.max_cost or definition.max_tokens or flow.task_budget:
            for binding in flow.iterate_agents(project.config):
                yield from _check_metering(project, flow, binding)
    yield from _check_task_budgets(project.tasks)


def _check_metering(project: Project, flow: Flow, binding: AgentBinding) -> Iterator[VerifyFinding]:
    profile, prices = binding.profile, flow.definition.prices
    adapter, model = load_built_in_adapter(profile.use), profile.model
    if is_plugin_adapter(profile.use) or is_acp_agent(profile.use):
        kind = "agent" if is_acp_agent(profile.use) else "plug-in"
        yield binding.location.build_unanalysed_finding(
            f'only the {kind} "{profile.use}" knows which usage it reports', "try it with `--cap 1`."
        )
    elif not (adapter or is_direct(profile)):
        metered, definition = project.config.verify.metered_dimensions, flow.definition
        if metered is not None:
            budgets = {"cost": definition.max_cost or flow.task_budget, "tokens": definition.max_tokens}
            for dimension in (name for name, budget in budgets.items() if budget and name not in metered):
                message = f"a budget is set on {dimension}, which is not among the metered dimensions"
                yield project.locate_setting("verify").build_finding(
                    flow.severity, message, "have the agent report it, or drop it."
                )
        elif not _mentions_result_file(project, " ".join([profile.use, *profile.args])):
            yield binding.location.build_finding(
                "warning",
                f"a budget is set, and nothing shows that the {binding.role}'s command reports its usage",
                f"have it write its cost and tokens to ${RESULT_FILE_VARIABLE}, or the loop stops after one call.",
            )
    elif not (flow.definition.max_cost or flow.task_budget) or profile.price or (adapter and adapter.reports_cost):
        return
    elif not model:
        yield binding.location.build_unanalysed_finding(
            f'"{binding.name}" picks its own model, which may have no price', "set `model`."
        )
    elif not has_price(model, prices):
        message = f'a cost budget is set, "{binding.name}" reports only tokens, and "{model}" has no price'
        yield binding.location.build_finding(flow.severity, message, "give it one under `prices`, or use `max_tokens`.")


def _mentions_result_file(project: Project, command: str) -> bool:
    """Return whether `command`, or a script that it names, contains `RESULT_FILE_VARIABLE`."""
    if RESULT_FILE_VARIABLE in command:
        return True
    words = []
    for simple_command in parse_shell(command).commands:
        words += [*simple_command.words, *(redirect.target for redirect in simple_command.redirects)]
    files = (project.repo.root / word for word in words)
    scripts = (file for file in files if os.access(file, os.R_OK) and file.stat().st_size < _MAX_SCRIPT_BYTES)
    return any(RESULT_FILE_VARIABLE in (read_text(file) or "") for file in scripts)


def _check_task_budgets(tasks: list[Flow]) -> Iterator[VerifyFinding]:
    plan_budget = tasks[0].definition.max_cost if tasks else None
    if plan_budget is None:
        return
    excess_text = f"more than the plan's {format_cost(plan_budget)}"
    fix = "lower `maxCostUsd`, or raise `max_cost`."
    budgets = [(task, task.task_budget) for task in tasks if task.task_budget]
    for task, budget in budgets:
        if budget > plan_budget:
            message = f"{task.title} may spend {format_cost(budget)}, {excess_text}"
            yield task.locate_setting("task_budget").build_finding(task.severity, message, fix)
    total = round(sum(budget for _, budget in budgets), 9)
    if len(budgets) > 1 and total > plan_budget:  # Each budget is only a maximum, so the plan may still fit.
        yield (
            tasks[0]
            .locate_setting("max_cost")
            .build_finding("warning", f"task budgets add up to {format_cost(total)}, {excess_text}", fix)
        )
