"""The options and the planner call that `plan new` and `plan revise` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from orchestrator.cli import exit_codes
from orchestrator.cli.auto_verify import run_preflight
from orchestrator.cli.options import SANDBOX_FLAGS, add_setting_options
from orchestrator.cli.outcome import (
    track_progress,
)
from orchestrator.cli.output import json_option, print_line
from orchestrator.cli.plan.display import print_findings, print_plan
from orchestrator.config.settings import Config, parse_flag_settings
from orchestrator.planning.plan.model import Task
from orchestrator.planning.planners.inputs import add_project_inputs
from orchestrator.planning.planners.protocol import PlanRequest
from orchestrator.planning.planners.registry import create_planner
from orchestrator.planning.planners.requests import PlannerClient, Proposal
from orchestrator.planning.planners.standalone import open_standalone_context
from orchestrator.state import record_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import to_single_line
from orchestrator.system.units import parse_duration

F = TypeVar("F", bound=Callable[..., Any])

_SETTING_KEYS = ("agent", "model", "agent_arg", "max_cost", "max_tokens", "timeout", "quota_wait", *SANDBOX_FLAGS)


def _resolve_playbook(name_or_path: str) -> Path:
    path = Path(name_or_path)
    return path.resolve() if path.exists() else path


def _parse_duration_ms(text: str) -> int:
    return round(parse_duration(text) * 1000)


def add_planner_options(function: F) -> F:
    """Add the options that `run_planner` reads to the command `function`."""
    options = [
        click.option("--planner", metavar="NAME", help="The planner: classical, model, or a plugin."),
        click.option(
            "--playbook", type=_resolve_playbook, metavar="FILE|NAME", help="The classical planner's playbook."
        ),
        click.option(
            "--algorithm", metavar="NAME", help="hierarchical, forward-chaining, backward-chaining or means-ends."
        ),
        click.option("--heuristic", metavar="NAME", help="The classical planner's search heuristic."),
        click.option("--max-iterations", type=click.IntRange(1), metavar="N", help="The planner's iteration limit."),
        click.option("--timebox", type=_parse_duration_ms, metavar="DURATION", help="The maximum critical path."),
        click.option("--tool", "tools", multiple=True, metavar="NAME", help="Allow only these tools. Repeatable."),
        click.option("--unit", metavar="ID", help="The user or team for whom a variant is chosen."),
        click.option("--sequential", is_flag=True, help="Plan no parallel tasks."),
        click.option("--fresh", is_flag=True, help="Call the model even if a recorded decision exists."),
        add_setting_options(*_SETTING_KEYS),
        json_option,
    ]
    for option in reversed(options):
        function = option(function)
    return function


def run_planner(
    repo: Repo,
    config: Config,
    planner_name: str,
    goal: str,
    flags: dict[str, Any],
    send_request: Callable[[PlannerClient, PlanRequest], Proposal],
) -> int:
    """Build a request from `flags`, pass it to `send_request`, print the proposal, and return the exit code."""
    cli_settings = parse_flag_settings({key: flags[key] for key in _SETTING_KEYS})
    run_preflight(repo, config, cli_settings, "planner", planner_name)
    planner = create_planner(planner_name, repo.root, config, flags["playbook"], flags["algorithm"])
    request = PlanRequest(
        tools=flags["tools"] or None,
        timebox_ms=flags["timebox"],
        unit=flags["unit"],
        parallel=not flags["sequential"],
        heuristic=flags["heuristic"],
        max_iterations=flags["max_iterations"],
        timeout_ms=round(cli_settings.timeout * 1000) if cli_settings.timeout else None,
    )
    with track_progress() as (progress, cancellation):

        def print_draft_task(task: Task | None) -> None:
            text = f"+ {task.id}: {to_single_line(task.name)}" if task else "The draft is invalid; retrying."
            progress.print_line(f"  {text}", dim=True)

        with open_standalone_context(
            repo, config, cli_settings, progress, cancellation, goal, fresh=flags["fresh"], on_task=print_draft_task
        ) as context:
            proposal = send_request(PlannerClient(repo, planner, context), add_project_inputs(request, repo, config))

    print_findings(proposal.findings)
    result = proposal.result
    if result.report.replayed:
        print_line(f"Replayed the decision {result.report.decision}; `--fresh` calls the model again.", err=True)
    elif result.report.decision:
        usage_text = record_text.format_total_usage(context.spend)
        print_line(f"Recorded the decision {result.report.decision}. Spent: {usage_text}", err=True)
    if proposal.plan is None:
        return exit_codes.FINDINGS
    if result.summary:
        label = f"[{result.summary_class}] " if result.summary_class else ""
        summary = context.session.secrets.sanitize_text(label + result.summary)
        print_line(to_single_line(summary, 600), err=True)
    print_plan(repo, proposal.plan, flags["as_json"])
    return exit_codes.OK
