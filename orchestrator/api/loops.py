"""Run a loop whose `act` and `observe` steps are Python callables."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orchestrator.agents.protocol import Reply
from orchestrator.checks.findings import Finding, Observation
from orchestrator.config.settings import Config, parse_flag_settings
from orchestrator.loop.protocols import StepContext
from orchestrator.runtime.definition import build_definition
from orchestrator.runtime.launcher import LoopOptions, run_loop
from orchestrator.state.definition import LoopDefinition, LoopType
from orchestrator.state.model import LoopState
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.worktrees import check_out_loop
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn


@dataclass(frozen=True, kw_only=True)
class Turn:
    """The argument of `act` and `observe`. Iteration 0 is the baseline observation."""

    root: Path
    goal: str
    iteration: int
    findings: tuple[Finding, ...]
    guidance: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """The optional return value of `act`. A `cost_usd` or `tokens` of None means unknown."""

    cost_usd: float | None = None
    tokens: int | None = None
    notes: str = ""
    blocked: str = ""


@dataclass(frozen=True, kw_only=True)
class Result:
    """The return value of `Loop.run`. `path` is the state file, or None if the baseline passed and none was written."""

    id: str
    status: Literal["active", "done", "escalated"]
    iteration: int
    stop_rule: str | None
    cost_usd: float | None
    path: Path | None
    has_unknown_cost: bool = False


@dataclass(frozen=True, kw_only=True)
class Loop:
    """A bounded, committed, resumable loop. It is done when `observe` returns no findings."""

    id: str
    act: Callable[[Turn], Attempt | None]
    observe: Callable[[Turn], Iterable[Finding | str]]
    goal: str = ""
    cap: int = 3
    no_progress: int = 2
    max_cost: float | None = None
    max_tokens: int | None = None
    max_time: float | None = None

    def run(self, repo: str | os.PathLike[str] = ".") -> Result:
        """Arm or resume the loop in `repo`. A resumed loop keeps the limits that it was armed with."""
        setting_keys = ("id", "cap", "no_progress", "max_cost", "max_tokens", "max_time")
        settings = parse_flag_settings({key: getattr(self, key) for key in setting_keys}, format_key=str)
        with Repo.discover(Path(repo).resolve()) as repository:
            require_outside_turn(repository, "Loop.run")
            loop_id, location = LoopCatalog(repository).find_current_loop(self.id)
            worktree = check_out_loop(location).repo if location else repository
            strategy = _CallbackStrategy(self, worktree.root)
            options = LoopOptions(lambda _: strategy, lambda _: None, goal=self.goal, loop_type=LoopType.PYTHON)
            base_definition = LoopDefinition(loop_id, self.goal, loop_type=LoopType.PYTHON)
            definition = build_definition(base_definition, settings, Config())
            state = run_loop(options, worktree, loop_id, lambda: definition)
            return _build_result(loop_id, repository, state)


class _CallbackStrategy:
    """The `LoopStrategy` that calls the `act` and `observe` of `loop`."""

    def __init__(self, loop: Loop, root: Path) -> None:
        self._loop = loop
        self._root = root

    def act(self, step: StepContext) -> Reply:
        attempt = self._loop.act(self._build_turn(step))
        if not isinstance(attempt, Attempt):
            return Reply()
        if not all(amount is None or amount >= 0 for amount in (attempt.cost_usd, attempt.tokens)):
            raise OrchestratorError("`act` reported a negative cost or token count.", "pass None if it is unknown.")
        return Reply(notes=attempt.notes, blocked=attempt.blocked, cost_usd=attempt.cost_usd, tokens=attempt.tokens)

    def observe(self, step: StepContext) -> Observation:
        findings = self._loop.observe(self._build_turn(step))
        if isinstance(findings, str) and findings:
            findings = [findings]  # A string is one finding, not an iterable of characters.
        return Observation(tuple(Finding(item) if isinstance(item, str) else item for item in findings))

    def _build_turn(self, step: StepContext) -> Turn:
        state = step.state
        return Turn(
            root=self._root,
            goal=state.definition.goal,
            iteration=state.iteration,
            findings=step.findings,
            guidance=state.guidance,
        )


def _build_result(loop_id: str, repo: Repo, state: LoopState | None) -> Result:
    if state is None:
        return Result(id=loop_id, status="done", iteration=0, stop_rule=None, cost_usd=0.0, path=None)
    return Result(
        id=loop_id,
        status=state.status,
        iteration=state.iteration,
        stop_rule=state.stop_rule,
        cost_usd=state.usage.cost_usd,
        path=repo.root / state.path,
        has_unknown_cost=state.usage.has_unknown_cost,
    )
