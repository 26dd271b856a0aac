"""The `plan run` command."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from orchestrator.cli import exit_codes
from orchestrator.cli.auto_verify import run_preflight
from orchestrator.cli.options import add_setting_options
from orchestrator.cli.outcome import (
    report_best_iteration,
    report_escalation,
    report_next_step,
    report_proof,
    report_proposals,
    track_progress,
)
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.cli.plan.display import file_argument, load_plan_file, load_task_statuses, print_tree
from orchestrator.config.settings import load_config, parse_flag_settings
from orchestrator.planning.execution.coordinator import Coordinator, PlanOutcome
from orchestrator.planning.execution.replanning import Replanner
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.progress import (
    TaskProgress,
    get_base_run_id,
    get_escalated_loops,
    get_task_proofs,
    list_loops_awaiting_review,
    load_task_progress,
)
from orchestrator.planning.plan.store import PlanStore, lock_for_edit
from orchestrator.runtime.check_strategy import CheckStrategy
from orchestrator.runtime.definition import build_definition, require_runnable
from orchestrator.runtime.launcher import LoopOptions
from orchestrator.state import record_text
from orchestrator.state.definition import LoopDefinition, LoopType
from orchestrator.state.layout import PLAN_FILE
from orchestrator.state.records import ProofRecord
from orchestrator.store import private_commands
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.events import Notice
from orchestrator.store.locations import build_proof_fields
from orchestrator.system.git.repo import Repo
from orchestrator.workspace.lifecycle import format_merge_command


@click.command("run")
@file_argument
@click.option("--jobs", type=click.IntRange(1), default=1, metavar="N", help="Concurrent tasks. Default: 1.")
@click.option("--replan", type=click.IntRange(0), metavar="N", help="The maximum number of replans after escalations.")
@add_setting_options(exclude=("base", "id", "report_only", "worktree", "allow_failing"))
@json_option
def command(file: Path | None, jobs: int, replan: int | None, as_json: bool, **flags: Any) -> int:
    """Run each of the plan's tasks as a loop in its own worktree. FILE, if given, first replaces the plan.

    --cap applies to each task, and a budget covers the entire plan. Repeat the command to resume.
    """
    cli_settings = parse_flag_settings(flags)
    with Repo.discover() as repo:
        config = load_config(repo.root)
        settings = cli_settings.merge_onto(config)
        plan_file = load_plan_file(repo, file)
        plan = plan_file.require_valid_plan()

        def create_definition() -> LoopDefinition:
            base = LoopDefinition(plan.id, plan.goal, phase="P3")
            definition = build_definition(base, settings, config, report_only=False)
            all_tasks_have_checks = all(task.check or task.done for task in plan.tasks)
            return require_runnable(repo, definition, optional=["check"] if all_tasks_have_checks else [])

        if settings.dry_run:
            print_line(f"Limits: {record_text.format_limits(create_definition())}", err=as_json)
            print_tree(plan, load_task_statuses(repo, plan), err=as_json)
            if as_json:
                print_json(plan.model_dump(mode="json"))
            return exit_codes.OK
        run_preflight(repo, config, cli_settings, "plan", plan=plan_file)
        with lock_for_edit(repo, "plan run"):
            if file and repo.get_relative_path(file) != PLAN_FILE:
                PlanStore(repo).replace_plan(plan, f"take the plan from {file.name}")
            PlanStore(repo).commit_manual_edits()
        private_commands.save_commands(repo, settings)
        with track_progress() as (progress, cancellation):
            if repo.git("status", "--porcelain", "--untracked-files=no"):
                progress(Notice("Tasks start from your last commit, without your uncommitted changes."))
            options = LoopOptions(
                CheckStrategy, progress, cancellation, cli_settings, loop_type=LoopType.PLAN, config=config
            )
            coordinator = Coordinator(repo, options, progress.create_child, jobs, Replanner(config, replan))
            outcome = coordinator.run_plan(plan, create_definition)
        if outcome is None:
            _report_completed_plan(repo, plan, as_json)
            return exit_codes.OK
        return _report_plan_outcome(repo, outcome, as_json)


def _report_completed_plan(repo: Repo, plan: Plan, as_json: bool) -> None:
    """Print the result for a `plan` that had no task left to run."""
    task_progress = load_task_progress(repo, plan)
    _print_task_tree(plan, task_progress, as_json)
    proof = ProofRecord.from_children(get_task_proofs(task_progress)) if task_progress else None
    print_line("Every task is done already.", err=as_json, fg="green")
    report_proof(proof, as_json)
    if as_json:
        print_json(
            {
                "id": get_base_run_id(plan.id),
                "status": "done",
                "stop_rule": None,
                **build_proof_fields(proof),
                "cost_usd": 0.0,
                "has_unknown_cost": False,
                "branch": None,
                "proposals": [],
                "tasks": _serialize_tasks(plan, task_progress),
            }
        )


def _report_plan_outcome(repo: Repo, outcome: PlanOutcome, as_json: bool) -> int:
    """Print `outcome`, and return the exit code."""
    state = outcome.state
    run_id = state.definition.id
    unmerged_branch = outcome.undelivered_branch
    _print_task_tree(outcome.plan, outcome.tasks, as_json)
    proposed_paths = sorted({path for loop in list_loops_awaiting_review(outcome.tasks) for path in loop.proposals})
    if as_json:
        print_json(
            {
                "id": run_id,
                "status": state.status,
                "stop_rule": state.stop_rule,
                **build_proof_fields(state.proof),
                "proposals": proposed_paths,
                "sandbox": state.definition.sandbox,
                "cost_usd": state.usage.cost_usd,
                "has_unknown_cost": state.usage.has_unknown_cost,
                "branch": unmerged_branch,
                "tasks": _serialize_tasks(outcome.plan, outcome.tasks),
            }
        )
    print_line(f"Spent: {record_text.format_total_usage(state.usage)}", err=as_json)
    if unmerged_branch:
        merge_command = format_merge_command(repo, unmerged_branch)
        print_line(f"The work is on the branch {unmerged_branch}. Merge it with {merge_command}.", err=as_json)
    if outcome.pause_reason:
        print_line(f"P3: Paused ({run_id}): {outcome.pause_reason}", err=as_json, fg="yellow")
        report_proposals(run_id, proposed_paths, as_json)
        return exit_codes.PAUSED
    if state.status == "done":
        print_line(f"P3: Done ({run_id}): {state.last_record.reason}.", err=as_json, fg="green")
        report_proof(state.proof, as_json)
        report_next_step(run_id, as_json)
        return exit_codes.OK

    escalated_states = list(get_escalated_loops(outcome.tasks).values())
    if not escalated_states or state.stop_rule == "budget":
        escalated_states.append(state)
    for escalated_state in escalated_states:
        location = LoopCatalog(repo).list_loops().get(escalated_state.definition.id)
        report_escalation(escalated_state, location.display_path if location else escalated_state.path, as_json)
        if location and location.rev is None and escalated_state is not state:
            report_best_iteration(escalated_state, repo, location.repo, as_json)
    return exit_codes.ESCALATED


def _print_task_tree(plan: Plan, task_progress: Mapping[str, TaskProgress], as_json: bool) -> None:
    print_tree(plan, {task_id: progress.status for task_id, progress in task_progress.items()}, err=as_json)


def _serialize_tasks(plan: Plan, task_progress: Mapping[str, TaskProgress]) -> list[dict[str, Any]]:
    entries = []
    for task in plan.tasks:
        progress = task_progress[task.id]
        entries.append({"id": task.id, "status": progress.status, **build_proof_fields(progress.proof)})
    return entries
