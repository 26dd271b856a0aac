"""The `run` command."""

from typing import Any, BinaryIO

import click

from orchestrator.agents.registry import create_agent, resolve_profile
from orchestrator.application.run import execute_run, resolve_run_request
from orchestrator.checks.findings import Finding
from orchestrator.cli import exit_codes
from orchestrator.cli.auto_verify import run_preflight
from orchestrator.cli.dry_run import print_definition
from orchestrator.cli.finish import FinishOptions, add_pull_request_options, finish_and_report, resolve_forge_remote
from orchestrator.cli.goal import goal_file_option, read_goal
from orchestrator.cli.help import GroupedCommand
from orchestrator.cli.options import METRIC_FLAGS, RUN_FLAGS, add_setting_options
from orchestrator.cli.outcome import (
    report_outcome,
    track_progress,
)
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.config.settings import Settings, parse_flag_settings
from orchestrator.runtime.definition import DEFAULT_RUN_CAP
from orchestrator.runtime.prompt import render_agent_prompt
from orchestrator.state.model import LoopState
from orchestrator.state.records import Record
from orchestrator.state.summary import LoopSummary
from orchestrator.store.catalog import LoopCatalog
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn
from orchestrator.system.templates import Templates


@click.command("run", cls=GroupedCommand)
@click.argument("goal", required=False)
@goal_file_option
@add_setting_options(*RUN_FLAGS, *METRIC_FLAGS)
@click.option("--finish", "should_finish", is_flag=True, help="When the loop is done, create a clean branch.")
@add_pull_request_options
@json_option
def command(
    goal: str | None,
    goal_file: BinaryIO | None,
    should_finish: bool,
    pr: bool,
    watch: bool,
    forge: str | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Loop until the check passes or a stop rule fires.

    Without a GOAL, the goal is to make the check pass. Repeat the command to resume the loop.
    """
    cli_settings = parse_flag_settings(flags)
    with Repo.discover() as repo:
        remote = resolve_forge_remote(repo, forge) if pr or watch else None
        finish_options = FinishOptions(remote, watch) if should_finish or remote else None
        return run_and_report(repo, read_goal(goal, goal_file), cli_settings, as_json, finish_options=finish_options)


def run_and_report(
    repo: Repo,
    goal: str | None,
    cli_settings: Settings,
    as_json: bool,
    default_cap: int = DEFAULT_RUN_CAP,
    finish_options: FinishOptions | None = None,
) -> int:
    """Start or resume the loop for `goal`, and return the exit code. With `finish_options`, also deliver its work."""
    require_outside_turn(repo, "run")
    request = resolve_run_request(repo, goal, cli_settings, default_cap, produces_branch=finish_options is not None)
    settings = request.settings
    if finish_options and not settings.dry_run:
        completed_loop = request.find_completed_loop()
        if completed_loop:
            json_fields = completed_loop.read_summary().to_json() if as_json else None
            return finish_and_report(repo, completed_loop.id, finish_options, json_fields)
    request.check_toggle()
    if settings.dry_run:
        armed_state = request.existing_loop.read_state() if request.existing_loop else None
        _print_dry_run(repo, armed_state or LoopState(request.build_definition()), as_json)
        return exit_codes.OK

    run_preflight(repo, request.config, cli_settings, "loop", request.name, goal=goal)
    excluded_variables = finish_options.excluded_variables if finish_options else ()
    with track_progress(as_json) as (progress, cancellation):
        state, checkout = execute_run(request, progress, cancellation, excluded_variables)
    if state is None:
        exception = " except for the excused tests" if settings.allow_failing else ""
        reason = "the metric is at its target" if settings.metric else "there is no goal"
        print_line(f"The check already passes{exception}, and {reason}: nothing to do.", err=as_json, fg="green")
        if as_json:
            summary = LoopSummary(request.loop_id, "", "done", False, 0, request.build_definition().cap, None, 0.0)
            print_json(summary.to_json() | {"path": None})
        return exit_codes.OK
    if finish_options is None or state.status != "done":
        return report_outcome(progress.final_event, repo, checkout, as_json)
    report_outcome(progress.final_event, repo, checkout, as_json, include_json=False, include_next_step=False)
    json_fields = LoopCatalog(repo).find_loop(request.loop_id).read_summary().to_json() if as_json else None
    return finish_and_report(repo, request.loop_id, finish_options, json_fields)


def _print_dry_run(repo: Repo, state: LoopState, as_json: bool) -> None:
    """Print the definition of `state`, and the prompt that its next iteration would use."""
    definition = state.definition
    if not state.records:
        state = state.apply_record(Record("Armed", "", charges_next_call=True, definition=definition))
    finding_lines = state.observation.findings or ["(the check's findings will appear here)"]
    findings = [Finding(line) for line in finding_lines]
    agent = create_agent(resolve_profile(definition.agent or "", definition.agents))
    print_definition(definition, as_json, prompt=render_agent_prompt(Templates(repo.root), state, findings, agent))
