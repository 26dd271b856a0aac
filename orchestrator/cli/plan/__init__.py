"""The `plan` command group."""

import click

from orchestrator.cli.app import LazyGroup

COMMAND_SUMMARIES = {
    "new": "Create a plan for a goal, or import one.",
    "revise": "Ask the planner to change the plan.",
    "edit": "Change the plan manually.",
    "validate": "List a plan's errors and warnings.",
    "show": "Show the plan, with each task's status.",
    "explain": "Show who added a task, and who changed it.",
    "variants": "Show the results of each variant of the planning guidance.",
    "run": "Run each of the plan's tasks as a loop.",
}


@click.group("plan", cls=LazyGroup, package=__name__, summaries=COMMAND_SUMMARIES)
def command() -> None:
    """Split a goal into tasks, and run them in parallel."""
