"""The `close` command."""

import click

from orchestrator.cli.completion import complete_loop_ids
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.cli.progress import ProgressPrinter
from orchestrator.runtime import amend
from orchestrator.runtime.session import open_session
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.locations import summarize_state
from orchestrator.store.worktrees import check_out_loop
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn
from orchestrator.workspace.lifecycle import clean_up_worktrees


@click.command("close")
@click.argument("loop_id", metavar="ID", shell_complete=complete_loop_ids)
@click.option("--reason", metavar="TEXT", default="no reason given", help="The reason to record.")
@json_option
def command(loop_id: str, reason: str, as_json: bool) -> None:
    """Abandon a loop. Its final status is escalated, and its commits remain."""
    with Repo.discover() as repo:
        require_outside_turn(repo, "close")
        clean_up_worktrees(repo, ProgressPrinter())
        loop = check_out_loop(LoopCatalog(repo).find_loop(loop_id))
        if loop.is_external:
            amend.close_external_loop(loop, reason)
            summary = loop.read_summary()
        else:
            with open_session(loop.repo, loop.id, ProgressPrinter()) as session:
                summary = summarize_state(amend.close_loop(session, reason), loop.display_path)
    print_line(f"Closed {loop.id}.", err=as_json)
    if as_json:
        print_json(summary.to_json())
