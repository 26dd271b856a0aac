"""The `plan variants` command."""

from dataclasses import asdict

import click

from orchestrator.cli.output import json_option, print_json, print_line, print_table
from orchestrator.config.settings import load_config
from orchestrator.planning.planners.scores import Score, compute_scores
from orchestrator.system.git.repo import Repo
from orchestrator.system.units import format_cost


@click.command("variants")
@json_option
def command(as_json: bool) -> None:
    """Show the run results of each variant of the planning guidance."""
    with Repo.discover() as repo:
        scores = dict.fromkeys(load_config(repo.root).planner.variants, Score()) | compute_scores(repo)
    if as_json:
        print_json(
            {name: asdict(score) | {"tasks_per_dollar": score.tasks_per_dollar} for name, score in scores.items()}
        )
    elif scores:
        rows = [_format_row(name, score) for name, score in scores.items()]
        print_table(("VARIANT", "RUNS", "FINISHED", "COST", "TASKS PER DOLLAR"), rows)
    else:
        print_line("There are no variants. Define them under `planner: variants:` in the config file.")


def _format_row(name: str, score: Score) -> tuple[str, ...]:
    rate_text = "unknown" if score.tasks_per_dollar is None else f"{score.tasks_per_dollar:.2f}"
    return name, str(score.runs), f"{score.finished} of {score.tasks}", format_cost(score.cost_usd), rate_text
