"""The `status` command."""

import time
from contextlib import suppress

import click

from orchestrator.cli.output import json_option, print_json, print_line, print_table
from orchestrator.state.metric import Score
from orchestrator.state.summary import LoopSummary
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.locations import summarize_state
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import strip_control_characters

POLL_INTERVAL_SECONDS = 0.5
TABLE_HEADER = ("LOOP", "STATUS", "ITERATION", "COST", "STOP RULE", "STATE FILE")


@click.command("status")
@click.option("--watch", is_flag=True, help="Refresh the list until Ctrl-C.")
@json_option
def command(watch: bool, as_json: bool) -> None:
    """List the loops."""
    if watch and as_json:
        raise click.UsageError("--watch and --json cannot be used together.")
    if watch:
        with suppress(KeyboardInterrupt):
            _watch_loops()
        return
    summaries, warnings = _read_summaries()
    _print_warnings(warnings)
    if as_json:
        print_json([summary.to_json() for summary in summaries])
    elif summaries:
        print_table(TABLE_HEADER, [_format_row(summary) for summary in summaries])
    else:
        print_line("No loops yet. Start one with `orchestrator run`.")


def _watch_loops() -> None:
    """Print the table whenever it changes. A terminal is cleared first."""
    previous_output = None
    while True:
        summaries, warnings = _read_summaries()
        rows = [_format_row(summary)[:-1] for summary in summaries]  # A worktree's state file path would wrap.
        if (rows, warnings) != previous_output:
            click.clear()
            print_table(TABLE_HEADER[:-1], rows)
            _print_warnings(warnings)
            previous_output = rows, warnings
        time.sleep(POLL_INTERVAL_SECONDS)


def _read_summaries() -> tuple[list[LoopSummary], list[str]]:
    """Return the summaries and warnings. An unreadable state file falls back to its committed version."""
    summaries = []
    warnings = []
    with Repo.discover() as repo:
        for loop in LoopCatalog(repo).list_loops().values():
            try:
                summaries.append(loop.read_summary())
            except OrchestratorError as error:
                if loop.repo is not repo and loop.is_deleted:  # Merging a task removes its worktree.
                    continue
                warnings.append(f"Warning: {error.message} To fix that, {error.hint}")
                if state := loop.read_committed_state():
                    summaries.append(summarize_state(state, loop.display_path, loop.is_running))
    return summaries, warnings


def _print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        print_line(warning, err=True, fg="yellow")


def _format_row(summary: LoopSummary) -> list[str]:
    status_text = _format_status(summary)
    if summary.metric:
        status_text += f", {Score(summary.metric['start'], summary.metric['best'], noise=0)}"
    return [
        strip_control_characters(summary.id),
        status_text,
        "?" if summary.iteration is None else f"{summary.iteration} of {summary.cap}",
        summary.cost_text,
        summary.stop_rule or "-",
        summary.path,
    ]


def _format_status(summary: LoopSummary) -> str:
    if summary.running:
        return "running"
    if summary.status == "active":
        return "active, needs review" if summary.proposals else "active, not running"
    if summary.proof:
        return f"done, {summary.proof}"
    return summary.status
