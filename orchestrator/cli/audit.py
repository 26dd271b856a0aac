"""The `audit` command."""

import click

from orchestrator.cli import exit_codes
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.delivery.audit import audit_deliveries
from orchestrator.store.audit import audit_loops
from orchestrator.store.locations import get_branch_prefix
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import format_count, strip_control_characters


@click.command("audit")
@click.option("--base", metavar="REV", help="Audit only the loops that changed since this commit.")
@json_option
def command(base: str | None, as_json: bool) -> int:
    """Verify from git history each loop's records, limits and test baseline. Exit 1 on a violation."""
    with Repo.discover() as repo:
        base_commit = repo.resolve_commit(base) if base else None
        results = [*audit_loops(repo, base_commit), *audit_deliveries(repo, base_commit)]
        unmerged_branches = repo.git.try_run(
            "branch", "--list", "--format=%(refname:short)", "--no-merged", "HEAD", f"{get_branch_prefix(repo)}*"
        )
    if unmerged_branches:
        branch_names = ", ".join(unmerged_branches.split())
        print_line(f"Not audited, since they are not in this branch: {branch_names}", err=True, fg="yellow")
    if as_json:
        print_json([result.to_json() for result in results])
    else:
        for result in results:
            if result.problem:
                problem = strip_control_characters(result.problem)
                print_line(f"{result.id}: broken at commit {result.commit}: {problem}", fg="red")
            else:
                print_line(f"{result.id}: sound, {format_count(result.record_count, 'record')}", fg="green")
            for note in result.notes:
                print_line(f"  {strip_control_characters(note)}")
        if not results:
            print_line("There is no loop to audit.")
    return exit_codes.FINDINGS if any(result.problem for result in results) else exit_codes.OK
