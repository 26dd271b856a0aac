"""The `loop` command."""

from functools import partial
from typing import Any

import click

from orchestrator.cli import exit_codes
from orchestrator.cli.auto_verify import run_preflight
from orchestrator.cli.completion import complete_toggle_names
from orchestrator.cli.dry_run import print_definition
from orchestrator.cli.options import PROOF_FLAGS, add_setting_options
from orchestrator.cli.outcome import (
    report_outcome,
    track_progress,
)
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.cli.run import run_and_report
from orchestrator.cli.toggles import print_toggles
from orchestrator.config.settings import Config, Settings, load_config, parse_flag_settings
from orchestrator.config.toggles import load_toggles
from orchestrator.pipeline.artifacts import ADRS, DEFECT_REPORTS, REQUIREMENTS, read_documents
from orchestrator.pipeline.assessment import AssessmentStrategy, get_assessment_name
from orchestrator.pipeline.loops import OWNING_PHASE, derive_phase_definition, get_strategy_factory
from orchestrator.runtime.definition import build_definition, require_runnable
from orchestrator.runtime.launcher import LoopOptions, StrategyFactory, run_loop
from orchestrator.runtime.telemetry import attach_telemetry
from orchestrator.state.definition import LoopDefinition, LoopType
from orchestrator.state.layout import PLAN_DIRECTORY, get_decision_path
from orchestrator.store import private_commands
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.worktrees import check_out_loop
from orchestrator.system.errors import OrchestratorError, suggest_choice
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn


@click.command("loop")
@click.argument("name", metavar="ID", shell_complete=complete_toggle_names)
@add_setting_options(exclude=("base", "id", "worktree", "setup", *PROOF_FLAGS))
@json_option
def command(name: str, as_json: bool, **flags: Any) -> int:
    """Run a built-in loop, or one from `loops:` in the config file, at its toggle's level."""
    cli_settings = parse_flag_settings(flags)
    with Repo.discover() as repo:
        require_outside_turn(repo, "loop")
        config = load_config(repo.root)
        loop_names = [*OWNING_PHASE, *config.loops]
        if name not in loop_names:
            raise OrchestratorError(f'there is no loop "{name}".', suggest_choice(name, loop_names))
        if name == "validate":
            return run_and_report(repo, None, Settings(id=name).merge_onto(cli_settings), as_json)
        print_toggles(repo, [name])
        level = load_toggles(repo.root)[name].level
        if level == "off":
            print_line(f"The loop {name} is off.", err=as_json)
            if as_json:
                print_json({"id": name, "status": "off"})
            return exit_codes.OK
        if name not in OWNING_PHASE:
            settings = Settings(id=name).merge_onto(cli_settings)
            return run_and_report(repo, None, settings, as_json, default_cap=LoopDefinition.cap)
        return _run_review_loop(repo, name, config, cli_settings, as_json, report_only=level == "report-only")


def _run_review_loop(
    repo: Repo, name: str, config: Config, cli_settings: Settings, as_json: bool, *, report_only: bool
) -> int:
    """Run the built-in review loop `name` outside the pipeline, and return the exit code."""
    settings = cli_settings.merge_onto(config.get_loop_settings(name))
    phase = OWNING_PHASE[name]
    if name == "design_critic" and not any(repo.root.glob(ADRS)):
        phase = "P1"
    if not read_documents(repo.root):
        raise OrchestratorError(
            f"{PLAN_DIRECTORY}/ contains no document for {name} to review.", f"write a design, or {REQUIREMENTS}."
        )
    strategy_factory = _select_strategy_factory(repo, name, phase, config)
    loop_id, existing_loop = LoopCatalog(repo).find_current_loop(name)

    def create_definition() -> LoopDefinition:
        base = build_definition(LoopDefinition(loop_id), settings, config, worktree=False)
        definition = derive_phase_definition(base, name, phase, report_only=report_only or base.report_only)
        is_reviewer_only = definition.report_only and definition.reviewer
        return require_runnable(repo, definition, optional=["check", "agent"] if is_reviewer_only else ["check"])

    if settings.dry_run:
        armed_state = existing_loop.read_state() if existing_loop else None
        print_definition(armed_state.definition if armed_state else create_definition(), as_json)
        return exit_codes.OK
    run_preflight(repo, config, cli_settings, "loop", name)
    private_commands.save_commands(repo, settings)
    checkout = check_out_loop(existing_loop).repo if existing_loop else repo
    with (
        track_progress(as_json) as (progress, cancellation),
        attach_telemetry(repo, config.telemetry, progress) as emit,
    ):
        # A review loop overrides these two settings, so they cannot be compared with an armed definition.
        comparable_settings = cli_settings.model_copy(update={"allow_edit": None, "check": None})
        options = LoopOptions(
            strategy_factory, emit, cancellation, comparable_settings, loop_type=LoopType.REVIEW, config=config
        )
        run_loop(options, checkout, loop_id, create_definition)
    return report_outcome(progress.final_event, repo, checkout, as_json)


def _select_strategy_factory(repo: Repo, name: str, phase: str, config: Config) -> StrategyFactory:
    if name == "reversal_protocol":
        return partial(AssessmentStrategy, report_path=_find_unassessed_report(repo))
    return get_strategy_factory(name, phase, config)


def _find_unassessed_report(repo: Repo) -> str:
    """Return the path of the first defect report that has no recorded assessment."""
    for file in sorted((repo.root / DEFECT_REPORTS).glob("*.md")):
        path = f"{DEFECT_REPORTS}/{file.name}"
        if not (repo.root / get_decision_path(get_assessment_name(path))).exists():
            return path
    raise OrchestratorError(f"{DEFECT_REPORTS}/ contains no unassessed defect report.", "there is nothing to do.")
