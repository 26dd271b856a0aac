"""The planner context for `plan new` and `plan revise`, which execute outside any plan run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from orchestrator.config.settings import Config, Settings
from orchestrator.planning.plan.model import Task
from orchestrator.planning.planners.context import RecordingContext, build_planner_definition
from orchestrator.planning.planners.decisions import DecisionKey
from orchestrator.planning.planners.ledger import commit_charge, read_planning_usage
from orchestrator.runtime.definition import build_definition, require_prices
from orchestrator.runtime.pool import SharedBudget
from orchestrator.runtime.sandbox_defaults import apply_default_sandbox
from orchestrator.runtime.session import open_session
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.definition import LoopDefinition
from orchestrator.store.events import Listener
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn
from orchestrator.system.process.cancellation import Cancellation

_SESSION_ID = "planning"


@contextmanager
def open_standalone_context(
    repo: Repo,
    config: Config,
    cli_settings: Settings,
    emit: Listener,
    cancellation: Cancellation,
    goal: str,
    *,
    fresh: bool = False,
    on_task: Callable[[Task | None], None] = lambda _: None,
) -> Iterator[RecordingContext]:
    """Open a session and yield a context for planning `goal`.

    The budget includes the recorded cost of `goal`, so a plan and its revisions share one budget.
    """
    require_outside_turn(repo, "plan")
    key = DecisionKey.from_environment(config.planner.key_env)
    definition = build_definition(LoopDefinition(_SESSION_ID), cli_settings.merge_onto(config), config)
    definition = build_planner_definition(definition, config, cli_settings)
    definition = replace(definition, fallback=(), reviewer=None, report_only=False)
    if cli_settings.merge_onto(config).sandbox is None:
        definition = apply_default_sandbox(definition, config)
    require_prices(definition)
    budget = SharedBudget(definition)
    goal_digest = key.compute_digest(goal.strip())

    def record_usage(usage: ResourceUsage) -> None:
        budget.charge_account(_SESSION_ID, usage)
        commit_charge(repo, goal_digest, usage)

    with open_session(repo, _SESSION_ID, emit, cancellation) as session:
        session = session.configure_environment(definition, config)
        budget.charge_account(_SESSION_ID, read_planning_usage(repo, goal_digest))
        yield RecordingContext(session, definition, budget, record_usage, key, fresh, on_task)
