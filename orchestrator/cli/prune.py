"""The `prune` command."""

import click

from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.cli.progress import ProgressPrinter
from orchestrator.delivery.prune import list_prune_targets
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn
from orchestrator.system.units import parse_duration
from orchestrator.workspace.lifecycle import clean_up_worktrees


@click.command("prune")
@click.option("--older-than", metavar="DURATION", help="Also remove saved refs and logs older than this, such as 30d.")
@click.option("--dry-run", is_flag=True, help="Only list what would be removed.")
@json_option
def command(older_than: str | None, dry_run: bool, as_json: bool) -> None:
    """Remove managed worktrees and branches that are merged or finished."""
    try:
        min_age_seconds = None if older_than is None else parse_duration(older_than)
    except ValueError as error:
        raise OrchestratorError(f"--older-than {error}.", "use a duration such as 30d.") from error
    with Repo.discover() as repo:
        require_outside_turn(repo, "prune")
        if not dry_run:
            clean_up_worktrees(repo, ProgressPrinter())  # This rescues the commits made inside isolated checkouts.
        targets = list_prune_targets(repo, min_age_seconds)
        for kind, name, remove_target, retention_reason in targets:
            if not remove_target:
                print_line(f"Kept the {kind} {name}: {retention_reason}.", err=as_json)
            elif dry_run:
                print_line(f"Would remove the {kind} {name}", err=as_json)
            else:
                remove_target()
                print_line(f"Removed the {kind} {name}", err=as_json)
    if not targets:
        print_line("There is nothing to remove.", err=as_json)
    if as_json:
        print_json(
            [{"kind": target.kind, "name": target.name, "kept": target.retention_reason or None} for target in targets]
        )
