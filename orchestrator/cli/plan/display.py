"""Plan loading and printing, shared by the `plan` commands."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import click

from orchestrator.cli.output import print_json, print_line
from orchestrator.planning.plan.files import NoPlanError, PlanFile, read_plan
from orchestrator.planning.plan.graph import compute_critical_path_ms
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.progress import load_task_progress
from orchestrator.planning.plan.validate import PlanFinding
from orchestrator.planning.plan.views import render_tree
from orchestrator.state.layout import PLAN_FILE
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import format_count, to_single_line
from orchestrator.system.units import format_duration

_STATUS_COLORS = {"done": "green", "escalated": "red", "active": "cyan", "blocked": "yellow"}

file_argument = click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))


def load_plan_file(repo: Repo, file: Path | None) -> PlanFile:
    """Read `file`, or the current plan if it is None. Raise `NoPlanError` if there is no plan."""
    file = file or repo.root / PLAN_FILE
    plan_file = read_plan(file, repo.get_relative_path(file) or str(file.absolute()))
    if plan_file is None:
        raise NoPlanError
    return plan_file


def load_task_statuses(repo: Repo, plan: Plan) -> dict[str, str]:
    return {task_id: progress.status for task_id, progress in load_task_progress(repo, plan).items()}


def print_tree(plan: Plan, statuses: Mapping[str, str], *, err: bool = False) -> None:
    """Print a heading for `plan` and its task tree, colored by `statuses`."""
    details = [format_count(len(plan.tasks), "task")]
    if duration_ms := compute_critical_path_ms(plan):
        details.append(f"about {format_duration(duration_ms / 1000)}")
    if plan.metadata.confidence is not None:
        details.append(f"confidence {plan.metadata.confidence:.2f}")
    print_line(f"{plan.id}: {to_single_line(plan.goal)} ({', '.join(details)})", bold=True, err=err)
    for line, status in render_tree(plan, statuses):
        print_line(line, err=err, fg=_STATUS_COLORS.get(status or ""))


def print_plan(repo: Repo, plan: Plan, as_json: bool) -> None:
    if as_json:
        print_json(plan.model_dump(mode="json"))
    else:
        print_tree(plan, load_task_statuses(repo, plan))


def print_findings(findings: Iterable[PlanFinding]) -> None:
    for finding in findings:
        color = "red" if finding.severity == "error" else "yellow"
        message = to_single_line(finding.message, 2000)
        print_line(f"{finding.severity.title()}: {message} ({finding.code})", err=True, fg=color)
