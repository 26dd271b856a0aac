"""Scores of guidance variants, aggregated from the runs of their plans."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from orchestrator.planning.plan.progress import TaskProgress
from orchestrator.planning.plan.store import PlanStore
from orchestrator.planning.planners.decisions import read_decision
from orchestrator.state.layout import get_decision_path
from orchestrator.state.model import LoopState
from orchestrator.store.catalog import LoopCatalog
from orchestrator.system.git.repo import Repo


@dataclass(frozen=True)
class Score:
    """The totals over all runs of one variant's plans. Field names are keys of `plan variants --json`."""

    runs: int = 0
    tasks: int = 0
    finished: int = 0
    cost_usd: float | None = 0.0  # None if the cost of any run is unknown.

    @property
    def tasks_per_dollar(self) -> float | None:
        return self.finished / self.cost_usd if self.cost_usd else None


def compute_scores(repo: Repo) -> dict[str, Score]:
    """Return the score of each variant by name, over the plan runs in `repo` that are no longer active."""
    scores: dict[str, Score] = {}
    for run in _load_plan_runs(repo):
        variant = run.annotations.get("variant")
        if not variant or run.is_active:
            continue
        previous_score = scores.get(variant, Score())
        total_cost = None
        if run.usage.cost_usd is not None and not run.usage.has_unknown_cost and previous_score.cost_usd is not None:
            total_cost = previous_score.cost_usd + run.usage.cost_usd
        scores[variant] = Score(
            runs=previous_score.runs + 1,
            tasks=previous_score.tasks + int(run.annotations["tasks"]),
            finished=previous_score.finished + int(run.annotations["finished"]),
            cost_usd=total_cost,
        )
    return scores


def build_score_entries(repo: Repo, progress: Mapping[str, TaskProgress]) -> dict[str, str]:
    """Return the task counts of `progress` and the plan's variant, as entries for the run's state file.

    `compute_scores` reads these entries to calculate the reward of the variant.
    """
    finished_count = sum(task.status == "done" for task in progress.values())
    entries = {"tasks": str(len(progress)), "finished": str(finished_count)}
    decision_ids = [entry.author.variant for entry in PlanStore(repo).read_history().entries if entry.author.variant]
    if decision_ids and (record := read_decision(repo, get_decision_path(decision_ids[0]))):
        entries |= {"choice": decision_ids[0], "variant": record["value"]["variant"]}
    return entries


def _load_plan_runs(repo: Repo) -> Iterable[LoopState]:
    """Return the state of every plan run, including archived and unmerged runs, from its copy with the most records."""
    locations = [location for location in LoopCatalog(repo).list_committed() if location.id.startswith("plan-")]
    states = sorted(
        filter(None, (location.read_state() for location in locations)), key=lambda state: len(state.records)
    )
    return {(state.definition.id, state.armed_record.time): state for state in states}.values()
