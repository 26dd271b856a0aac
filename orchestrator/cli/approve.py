"""The `approve` command."""

import click

from orchestrator.cli.output import print_line
from orchestrator.cli.progress import ProgressPrinter
from orchestrator.pipeline import gates
from orchestrator.runtime.session import open_session
from orchestrator.state.layout import PIPELINE_ID
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn


@click.command("approve")
@click.option("--reject", is_flag=True, help="Reject the phase instead, so that it runs again.")
@click.option("--reason", metavar="TEXT", default="", help="Requested changes or answers, passed to the agent.")
def command(reject: bool, reason: str) -> None:
    """Approve the pipeline's pending gate. The approval applies only to the files as they were shown."""
    has_reason = bool(reason.strip())
    if reject != has_reason:
        raise click.UsageError("--reject and --reason must be used together.")
    with Repo.discover() as repo:
        require_outside_turn(repo, "approve")
        with open_session(repo, PIPELINE_ID, ProgressPrinter()) as session:
            if reject:
                message = f"Rejected {gates.reject_gate(session, reason)}"
            else:
                message = f"Approved {gates.approve_gate(session).name}"
    print_line(f"{message}. Continue with `orchestrator pipeline run`.")
