"""Sum the usage of loops, counting only once what a plan or a pipeline also recorded for its children."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.report.model import CostCategory
from orchestrator.report.sources import LoopSource
from orchestrator.state.budget import ResourceUsage, get_max_usage
from orchestrator.state.layout import PARENT_LOOP_TYPES
from orchestrator.state.records import Record


def compute_total_usage(sources: Sequence[LoopSource]) -> ResourceUsage:
    loop_keys = {(source.directory, source.id) for source in sources}
    roots = (source for source in sources if (source.directory, source.parent_id) not in loop_keys)
    return sum((compute_loop_usage(source, sources) for source in roots), ResourceUsage())


def compute_loop_usage(source: LoopSource, sources: Sequence[LoopSource]) -> ResourceUsage:
    """Return the usage of `source`, including its descendants in `sources`."""
    state = source.state
    if not _is_parent_loop(source):
        return state.usage
    siblings = [other for other in sources if other is not source and other.directory == source.directory]
    child_usages = [compute_loop_usage(other, siblings) for other in siblings if other.parent_id == source.id]
    direct_usages = [record.direct_usage for record in state.records]
    summed_usage = sum(child_usages + direct_usages, ResourceUsage())
    if source.parent_id:  # A nested parent records the total of the shared budget, not its own usage.
        return summed_usage
    # The recorded total lags behind the children's, but only it includes the estimates for interrupted calls.
    max_usage = get_max_usage(summed_usage, state.usage)
    seconds = max(summed_usage.seconds, state.usage.seconds)
    return replace(summed_usage + state.usage, cost_usd=max_usage.cost_usd, tokens=max_usage.tokens, seconds=seconds)


def split_cost(sources: Sequence[LoopSource], standalone_planning_usage: ResourceUsage) -> tuple[CostCategory, ...]:
    """Split the total cost by category. `standalone_planning_usage` covers the planner calls outside any loop."""
    agent_cost = 0.0
    planner_cost = 0.0
    for source in sources:
        for record in source.state.records:
            planner_cost += record.direct_usage.cost_usd or 0
            is_estimated = record.call and record.call.is_usage_estimated
            if not _is_parent_loop(source) and not is_estimated:
                agent_cost += record.usage.cost_usd or 0
    # No loop records a shared budget's estimate for an interrupted call, so the estimates are the remainder.
    estimated_cost = (compute_total_usage(sources).cost_usd or 0) - agent_cost - planner_cost
    costs = {
        "agents and reviewers": agent_cost,
        "planners": planner_cost + (standalone_planning_usage.cost_usd or 0),
        "estimated, for calls that were cut off": estimated_cost,
    }
    return tuple(CostCategory(label, round(cost, 6)) for label, cost in costs.items() if cost > 1e-6)


def count_unpriced_calls(sources: Sequence[LoopSource]) -> int:
    return sum(_is_unpriced_call(record) for source in sources for record in source.state.records)


def _is_parent_loop(source: LoopSource) -> bool:
    return source.state.definition.loop_type in PARENT_LOOP_TYPES


def _is_unpriced_call(record: Record) -> bool:
    if not record.call:
        return False
    if "cost_usd" in record.unreported_usage_keys or record.call.is_usage_estimated:
        return True
    return record.usage.cost_usd is None and record.call.outcome not in ("idle", "quota")
