"""The `pipeline` commands."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from orchestrator.application.review import find_proposals
from orchestrator.cli import exit_codes
from orchestrator.cli.auto_verify import run_preflight
from orchestrator.cli.dry_run import print_definition
from orchestrator.cli.finish import FinishOptions, finish_and_report
from orchestrator.cli.options import add_setting_options
from orchestrator.cli.outcome import (
    report_escalation,
    report_next_step,
    report_proof,
    report_proposals,
    track_progress,
)
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.cli.progress import ProgressPrinter
from orchestrator.cli.toggles import print_toggles
from orchestrator.config.settings import load_config, parse_flag_settings
from orchestrator.config.toggles import BUILT_IN_LOOPS
from orchestrator.pipeline.build_report import write_build_report
from orchestrator.pipeline.driver import Brief, Pipeline, PipelineResult
from orchestrator.pipeline.gates import Gate
from orchestrator.pipeline.phases import PHASES
from orchestrator.pipeline.skips import read_skipped_phases
from orchestrator.runtime.check_strategy import CheckStrategy
from orchestrator.runtime.definition import build_definition, require_runnable
from orchestrator.runtime.launcher import LoopOptions
from orchestrator.runtime.telemetry import attach_telemetry
from orchestrator.state import record_text
from orchestrator.state.definition import LoopContext, LoopDefinition, LoopType
from orchestrator.state.layout import PIPELINE_ID, get_state_path
from orchestrator.state.records import truncate_lines
from orchestrator.store import private_commands
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.locations import summarize_state
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn
from orchestrator.system.text import to_single_line

_FIRST_PHASE_CHOICE = click.Choice(list(PHASES), case_sensitive=False)
_LAST_PHASE_CHOICE = click.Choice([*PHASES, "P8", "P9"], case_sensitive=False)


@click.group("pipeline")
def command() -> None:
    """Take a feature from its brief to reviewed, verified, archived code."""


@command.command()
@click.argument("file", metavar="[BRIEF]", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--from", "first_phase", type=_FIRST_PHASE_CHOICE, default="P0", help="The first phase of a new feature.")
@click.option("--to", "last_phase", type=_LAST_PHASE_CHOICE, default="P7", help="The last phase to run. Default: P7.")
@click.option("--jobs", type=click.IntRange(1), default=1, metavar="N", help="Concurrent tasks in P3. Default: 1.")
@add_setting_options(exclude=("base", "id", "report_only", "worktree", "allow_failing"))
@json_option
def run(file: Path | None, first_phase: str, last_phase: str, jobs: int, as_json: bool, **flags: Any) -> int:
    """Run phases P0 to P7, or up to P9. Repeat the command to resume. A budget covers the entire feature."""
    cli_settings = parse_flag_settings(flags)
    if first_phase > last_phase:
        raise click.UsageError(f"--from {first_phase} comes after --to {last_phase}.")
    brief = Brief(file.stem, read_text(file) or "") if file else None
    if brief and not brief.text.strip():
        raise OrchestratorError(f"{file} is empty.", "describe the feature and its users in it.")
    with Repo.discover() as repo:
        require_outside_turn(repo, "pipeline run")
        config = load_config(repo.root)
        settings = cli_settings.merge_onto(config)

        def create_definition() -> LoopDefinition:
            base = LoopDefinition(PIPELINE_ID, context=LoopContext(has_explicit_cap=bool(settings.cap)))
            return require_runnable(repo, build_definition(base, settings, config, report_only=False, worktree=False))

        print_toggles(repo, BUILT_IN_LOOPS)
        skipped = read_skipped_phases(repo.root)
        if settings.dry_run:
            armed_state = LoopCatalog(repo).read_state(PIPELINE_ID)
            if armed_state:
                first_phase = armed_state.annotations.get("phase", first_phase)
            phases = [
                phase
                for phase in _LAST_PHASE_CHOICE.choices
                if first_phase <= phase <= last_phase and phase not in skipped
            ]
            print_definition(armed_state.definition if armed_state else create_definition(), as_json, phases=phases)
            return exit_codes.OK
        run_preflight(repo, config, cli_settings, "pipeline")
        private_commands.save_commands(repo, settings)
        with track_progress() as (progress, cancellation), attach_telemetry(repo, config.telemetry, progress) as emit:
            options = LoopOptions(
                CheckStrategy, emit, cancellation, cli_settings, loop_type=LoopType.PIPELINE, config=config
            )
            is_interactive = sys.stdin.isatty() and sys.stderr.isatty() and not as_json
            confirm_gate = partial(_confirm_gate, progress) if is_interactive else None
            pipeline = Pipeline(repo, options, progress.create_child, confirm_gate, first_phase, last_phase, jobs)
            result = pipeline.run(brief, create_definition)
        if last_phase > "P7" and result.state.status == "done":
            return _run_post_archive_phases(repo, result, last_phase, as_json)
        return _report_result(repo, result, last_phase, as_json)


def _run_post_archive_phases(repo: Repo, result: PipelineResult, last_phase: str, as_json: bool) -> int:
    """Write the build report (P8), then create the branch (P9) unless `last_phase` is P8."""
    report_path = write_build_report(repo, result.state, Path(result.path).parent.as_posix())
    print_line(f"P8: Wrote {report_path}", err=as_json)
    if last_phase == "P8":
        return _report_result(repo, result, last_phase, as_json)
    report_proof(result.state.proof, as_json)
    json_fields = summarize_state(result.state, result.path).to_json() | {"phase": last_phase, "gate": None}
    return finish_and_report(repo, PIPELINE_ID, FinishOptions(), json_fields if as_json else None)


def _confirm_gate(progress: ProgressPrinter, gate: Gate) -> bool:
    with progress.suspend_for_prompt():
        _print_gate(gate, err=True)
        return click.confirm("Approve?", err=True)


def _print_gate(gate: Gate, *, err: bool) -> None:
    print_line(f"{gate.name}: Waiting for approval: {gate.question}", err=err, fg="yellow")
    print_line("\n".join(f"  {path}" for path in gate.files), err=err)
    if gate.previous_commit:
        changed_paths = ", ".join(truncate_lines(20, gate.changed_paths)) or "nothing"
        print_line(f"Changed since the last gate: {changed_paths}.", err=err)
        print_line(
            f"To see the diff: `git diff {gate.previous_commit[:8]} HEAD -- :/ ':/!{get_state_path('*')}'`", err=err
        )
    if gate.open_questions:
        lines = ["The design has questions for you:", *map(to_single_line, gate.open_questions)]
        print_line("\n  ".join(lines), err=err, fg="yellow")


def _report_result(repo: Repo, result: PipelineResult, last_phase: str, as_json: bool) -> int:
    """Print where the pipeline stopped and why, and return the exit code."""
    state = result.state
    stop = result.stopped
    proposed_paths = []
    if stop:
        proposed_paths = sorted({path for proposal in find_proposals(repo, PIPELINE_ID) for path in proposal.paths})
    if as_json:
        summary = summarize_state(state, result.path).to_json() | {"proposals": proposed_paths}
        if stop and stop.loop:
            summary |= {"status": "escalated", "stop_rule": stop.loop.stop_rule}
        if stop and stop.gate:
            summary |= {"changed": stop.gate.changed_paths, "questions": stop.gate.open_questions}
        print_json(summary | {"phase": state.annotations.get("phase"), "gate": state.annotations.get("gate") or None})

    print_message = partial(print_line, err=as_json)
    if stop is None:
        is_archived = state.status == "done"
        outcome = f"archived at {Path(result.path).parent}" if is_archived else f"reached the end of {last_phase}"
        usage_text = record_text.format_total_usage(state.usage)
        print_message(f"{last_phase}: Done (pipeline): {outcome}. Spent: {usage_text}.", fg="green")
        report_proof(state.proof, as_json)
        if is_archived:
            report_next_step(PIPELINE_ID, as_json)
        return exit_codes.OK
    if stop.loop:
        location = LoopCatalog(repo).list_loops().get(stop.loop.definition.id)
        report_escalation(stop.loop, location.display_path if location else stop.loop.path, as_json)
        return exit_codes.ESCALATED
    if stop.gate:
        _print_gate(stop.gate, err=as_json)
        print_message("Review these files, run `orchestrator approve`, then run this command again.")
        print_message('To answer a question or request a change: `orchestrator approve --reject --reason "..."`.')
    else:
        print_message(f"{state.annotations['phase']}: Paused (pipeline): {stop.reason}.", fg="yellow")
        report_proposals(PIPELINE_ID, proposed_paths, as_json)
    return exit_codes.PAUSED
