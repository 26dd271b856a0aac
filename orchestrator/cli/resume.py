"""The `resume` command."""

from typing import Any

import click

from orchestrator.cli.auto_verify import run_preflight
from orchestrator.cli.completion import complete_loop_ids
from orchestrator.cli.options import add_setting_options
from orchestrator.cli.outcome import (
    report_outcome,
    track_progress,
)
from orchestrator.cli.output import json_option
from orchestrator.config.settings import load_config, parse_flag_settings
from orchestrator.config.toggles import check_toggle
from orchestrator.loop.recovery import OfflineChoice
from orchestrator.runtime.check_strategy import CheckStrategy
from orchestrator.runtime.launcher import LoopOptions, run_loop
from orchestrator.runtime.telemetry import attach_telemetry
from orchestrator.store import private_commands
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.locations import StateFileLocation
from orchestrator.store.loop_names import get_original_name
from orchestrator.store.worktrees import check_out_loop
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn


@click.command("resume")
@click.argument("loop_id", metavar="[ID]", required=False, shell_complete=complete_loop_ids)
@click.option("--keep", is_flag=True, help="Approve the weakenings made while the loop was not running.")
@click.option("--undo", is_flag=True, help="Revert those weakenings instead.")
@add_setting_options("hidden_check", "notify")
@json_option
def command(loop_id: str | None, keep: bool, undo: bool, as_json: bool, **flags: Any) -> int:
    """Continue a loop from its committed state.

    The --hidden-check and --notify commands are not committed, so pass them again in another clone.
    """
    if keep and undo:
        raise click.UsageError("--keep and --undo cannot be used together.")
    offline_choice: OfflineChoice = None
    if keep:
        offline_choice = "keep"
    elif undo:
        offline_choice = "undo"
    cli_settings = parse_flag_settings(flags)
    with Repo.discover() as repo:
        require_outside_turn(repo, "resume")
        loop = LoopCatalog(repo).find_loop(loop_id) if loop_id else _find_resumable_loop(repo)
        if not loop.is_finished():
            for name in (loop.id, get_original_name(repo, loop)):
                check_toggle(repo.root, name, is_armed=True)
        config = load_config(repo.root)
        run_preflight(repo, config, cli_settings, "loop", loop.id)
        private_commands.save_commands(repo, cli_settings, config, *config.loops.values())
        checkout = check_out_loop(loop).repo
        with (
            track_progress(as_json) as (progress, cancellation),
            attach_telemetry(repo, config.telemetry, progress) as emit,
        ):
            options = LoopOptions(
                CheckStrategy, emit, cancellation, cli_settings, config=config, offline_choice=offline_choice
            )
            run_loop(options, checkout, loop.id)
        return report_outcome(progress.final_event, repo, checkout, as_json)


def _find_resumable_loop(repo: Repo) -> StateFileLocation:
    """Return the only unfinished loop, preferring checked-out loops and then active ones."""
    candidates = [loop for loop in LoopCatalog(repo).list_loops().values() if not loop.is_finished()]
    candidates = [loop for loop in candidates if loop.rev is None] or candidates
    candidates = [loop for loop in candidates if _is_possibly_active(loop)] or candidates
    if not candidates:
        raise OrchestratorError("there is no loop to resume here.", "start one with `orchestrator run`.")
    if len(candidates) > 1:
        raise OrchestratorError(
            f"several loops could be resumed: {', '.join(loop.id for loop in candidates)}.",
            f"specify one, as in `orchestrator resume {candidates[0].id}`.",
        )
    return candidates[0]


def _is_possibly_active(loop: StateFileLocation) -> bool:
    state = loop.read_committed_state()
    return state is None or state.is_active
