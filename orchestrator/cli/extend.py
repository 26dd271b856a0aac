"""The `extend` command."""

from typing import Any

import click

from orchestrator.cli.completion import complete_loop_ids
from orchestrator.cli.options import add_setting_options
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.cli.progress import ProgressPrinter
from orchestrator.config.settings import load_config, parse_flag_settings
from orchestrator.runtime import amend
from orchestrator.runtime.session import open_session
from orchestrator.state import record_text
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.escalation import format_resume_command
from orchestrator.store.locations import summarize_state
from orchestrator.store.worktrees import check_out_loop
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn
from orchestrator.workspace.lifecycle import clean_up_worktrees


@click.command("extend")
@click.argument("loop_id", metavar="ID", shell_complete=complete_loop_ids)
@click.option("--reason", metavar="TEXT", required=True, help="The reason, which is added to the next prompt.")
@add_setting_options(exclude=("base", "id", "dry_run"))
@add_setting_options("target")
@json_option
def command(loop_id: str, reason: str, as_json: bool, **flags: Any) -> None:
    """Amend a loop's definition and reactivate it.

    A limit is the new total: after 5 iterations, --cap 8 allows 3 more.
    """
    cli_settings = parse_flag_settings(flags)
    if not reason.strip():
        raise OrchestratorError("--reason is empty.", "give guidance for the agent, or the reason for the new limit.")
    with Repo.discover() as repo:
        require_outside_turn(repo, "extend")
        clean_up_worktrees(repo, ProgressPrinter())
        loop = check_out_loop(LoopCatalog(repo).find_loop(loop_id))
        with open_session(loop.repo, loop.id, ProgressPrinter()) as session:
            state = amend.extend_loop(session, reason, cli_settings, load_config(repo.root))
    print_line(f"Extended {loop.id}: {record_text.format_limits(state.definition)}.", err=as_json)
    print_line(f"Continue with {format_resume_command(state)}.", err=as_json)
    if as_json:
        print_json(summarize_state(state, loop.display_path).to_json())
