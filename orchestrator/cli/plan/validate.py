"""The `plan validate` command."""

from pathlib import Path

import click

from orchestrator.cli import exit_codes
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.cli.plan.display import file_argument, load_plan_file, load_task_statuses
from orchestrator.config.settings import load_config
from orchestrator.planning.plan.files import NoPlanError, read_plan
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.validate import PlanFinding, filter_errors, validate_plan
from orchestrator.planning.planners.drift import build_drift_findings, detect_drift
from orchestrator.planning.planners.inputs import load_capabilities
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import format_count, strip_control_characters


@click.command("validate")
@file_argument
@json_option
def command(file: Path | None, as_json: bool) -> int:
    """List the errors and warnings of the current plan, or the one in FILE. Exit 1 if there are any."""
    plan_file = None
    try:
        drift_findings = []
        if file:
            plan_file = read_plan(file, str(file))
        if plan_file is None:
            with Repo.discover() as repo:
                plan_file = load_plan_file(repo, None)
                drift_findings = _find_tool_drift(repo, plan_file.plan)
        problems = [
            {
                "code": finding.code,
                "severity": finding.severity,
                "message": f"{plan_file.format_location(finding)}: {finding.message}",
            }
            for finding in (*validate_plan(plan_file.plan), *drift_findings)
        ]
    except NoPlanError:
        raise
    except OrchestratorError as error:
        problems = [{"code": "unreadable", "severity": "error", "message": f"{error.message} Hint: {error.hint}"}]
    if as_json:
        print_json({"valid": not problems, "findings": problems})
    else:
        for problem in problems:
            color = "red" if problem["severity"] == "error" else "yellow"
            print_line(strip_control_characters(f"{problem['message']} ({problem['code']})"), fg=color)
        if plan_file and not problems:
            print_line(f"The plan is valid: {format_count(len(plan_file.plan.tasks), 'task')}.", fg="green")
    return exit_codes.FINDINGS if problems else exit_codes.OK


def _find_tool_drift(repo: Repo, plan: Plan) -> list[PlanFinding]:
    """Return findings for the unfinished tasks whose pinned tools have changed. An invalid `plan` is not checked."""
    if filter_errors(validate_plan(plan)) or not any(task.metadata.pins for task in plan.tasks):
        return []
    finished_ids = {task_id for task_id, status in load_task_statuses(repo, plan).items() if status == "done"}
    capabilities = load_capabilities(repo.root, load_config(repo.root))
    return list(build_drift_findings(plan, detect_drift(plan, capabilities, finished_ids)))
