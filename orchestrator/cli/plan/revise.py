"""The `plan revise` command."""

from dataclasses import replace
from typing import Any

import click

from orchestrator.cli import exit_codes
from orchestrator.cli.output import print_line
from orchestrator.cli.plan.display import print_plan
from orchestrator.cli.plan.planner_options import add_planner_options, run_planner
from orchestrator.config.settings import load_config
from orchestrator.planning.plan.progress import load_task_progress
from orchestrator.planning.plan.store import PlanStore
from orchestrator.planning.planners.drift import detect_drift
from orchestrator.planning.planners.inputs import load_capabilities
from orchestrator.planning.planners.protocol import PlanRequest
from orchestrator.planning.planners.registry import choose_revision_planner
from orchestrator.planning.planners.requests import PlannerClient, Proposal
from orchestrator.system.git.repo import Repo


@click.command("revise")
@click.argument("feedback", required=False)
@click.option("--avoid", multiple=True, metavar="OPERATOR", help="Plan without this operator. Repeatable.")
@click.option("--drift", is_flag=True, help="Adapt tasks to the tools that have changed, in one call.")
@click.option("--task", "scope", multiple=True, metavar="ID", help="Change only these existing tasks. Repeatable.")
@add_planner_options
def command(feedback: str | None, avoid: tuple[str, ...], drift: bool, scope: tuple[str, ...], **flags: Any) -> int:
    """Ask the planner to apply FEEDBACK, and to replan any escalated task.

    Finished tasks and your manual edits do not change.
    """
    with Repo.discover() as repo:
        config = load_config(repo.root)
        plan = PlanStore(repo).read_history().plan
        task_progress = load_task_progress(repo, plan)
        request_fields: dict[str, Any] = {
            "feedback": feedback or "",
            "adaptations": tuple(f"avoid:{operator}" for operator in avoid),
        }
        if drift:
            finished_ids = {task_id for task_id, progress in task_progress.items() if progress.status == "done"}
            request_fields["drift"] = tuple(detect_drift(plan, load_capabilities(repo.root, config), finished_ids))
            if not (request_fields["drift"] or feedback or avoid):
                print_line("No tool has drifted.", err=True)
                print_plan(repo, plan, flags["as_json"])
                return exit_codes.OK

        def send_request(client: PlannerClient, request: PlanRequest) -> Proposal:
            return client.request_revision(replace(request, scope=scope, **request_fields), task_progress)

        planner_name = flags["planner"] or choose_revision_planner(plan, config)
        return run_planner(repo, config, planner_name, plan.goal, flags, send_request)
