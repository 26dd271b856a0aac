"""The `plan show` command."""

from pathlib import Path

import click

from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.cli.plan.display import file_argument, load_plan_file, load_task_statuses, print_tree
from orchestrator.planning.plan import views
from orchestrator.system.git.repo import Repo


@click.command("show")
@file_argument
@click.option("--mermaid", is_flag=True, help="Print a Mermaid flowchart.")
@json_option
def command(file: Path | None, mermaid: bool, as_json: bool) -> None:
    """Show the current plan, or the one in FILE, with each task's status."""
    with Repo.discover() as repo:
        plan = load_plan_file(repo, file).require_valid_plan()
        statuses = load_task_statuses(repo, plan)
    if as_json:
        document = plan.model_dump(mode="json")
        for task in document["tasks"]:
            task["status"] = statuses[task["id"]]
        print_json(document)
    elif mermaid:
        print_line("\n".join(views.render_mermaid(plan, statuses)))
    else:
        print_tree(plan, statuses)
