"""The `plan new` command."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from orchestrator.cli import exit_codes
from orchestrator.cli.plan.display import load_plan_file, print_plan
from orchestrator.cli.plan.planner_options import add_planner_options, run_planner
from orchestrator.config.settings import Config, load_config
from orchestrator.planning.plan.store import PlanStore, lock_for_edit
from orchestrator.planning.planners.protocol import PlanRequest
from orchestrator.planning.planners.requests import PlannerClient, Proposal
from orchestrator.system.git.repo import Repo

_EXISTING_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


@click.command("new")
@click.argument("goal", required=False)
@click.option(
    "--from", "--import", "source", type=_EXISTING_FILE, help="Import a checklist, a plan, or another tool's plan."
)
@click.option("--previous", type=_EXISTING_FILE, multiple=True, help="A previous plan for this goal. Repeatable.")
@add_planner_options
def command(goal: str | None, source: Path | None, previous: tuple[Path, ...], **flags: Any) -> int:
    """Create a plan for GOAL, and commit it as plan/current/plan.yml. The previous plan remains in git history."""
    goal = (goal or "").strip()
    with Repo.discover() as repo:
        if source:
            plan = load_plan_file(repo, source).require_valid_plan()
            with lock_for_edit(repo, "plan new"):
                plan = plan.model_copy(update={"goal": goal or plan.goal})
                history = PlanStore(repo).replace_plan(plan, f"import {source.name}")
                print_plan(repo, history.plan, flags["as_json"])
            return exit_codes.OK
        if not (goal or flags["playbook"]):
            raise click.UsageError("give a GOAL, or a file to import with --from.")
        config = load_config(repo.root)
        effective_goal = goal or flags["playbook"].stem
        previous_plans = tuple(load_plan_file(repo, file).require_valid_plan() for file in previous)

        def send_request(client: PlannerClient, request: PlanRequest) -> Proposal:
            return client.request_plan(replace(request, goal=effective_goal, previous_plans=previous_plans))

        planner_name = flags["planner"] or _choose_default_planner(config, flags)
        return run_planner(repo, config, planner_name, effective_goal, flags, send_request)


def _choose_default_planner(config: Config, flags: dict[str, Any]) -> str:
    if flags["playbook"] or flags["algorithm"]:
        return "classical"
    if config.planner.use:
        return config.planner.use
    has_agent = flags["agent"] or config.planner.agent or config.agent
    return "model" if has_agent else "classical"
