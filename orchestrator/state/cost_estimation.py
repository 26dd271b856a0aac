"""Usage estimates for agent calls that did not report their usage."""

from orchestrator.state.budget import ResourceUsage
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.records import CallOutcome


def estimate_usage(definition: LoopDefinition, max_call_usage: ResourceUsage) -> ResourceUsage:
    """Estimate the usage of an aborted call: `max_call_usage` if it is known, else an even share of the budget."""
    even_share = definition.budget.divide_evenly(definition.cap)
    return ResourceUsage(max_call_usage.cost_usd or even_share.cost_usd, max_call_usage.tokens or even_share.tokens)


def fill_missing_usage(
    definition: LoopDefinition, max_call_usage: ResourceUsage, outcome: CallOutcome, reported_usage: ResourceUsage
) -> ResourceUsage:
    """Return `reported_usage`, with estimates for the values that an unsuccessful call omitted."""
    if outcome in ("interrupted", "timeout"):
        estimated_usage = estimate_usage(definition, max_call_usage)
    elif outcome == "failed":
        # An agent that has never reported usage may be unable to, so no share of the budget is assumed.
        estimated_usage = max_call_usage
    else:
        return reported_usage
    return ResourceUsage(
        estimated_usage.cost_usd if reported_usage.cost_usd is None else reported_usage.cost_usd,
        estimated_usage.tokens if reported_usage.tokens is None else reported_usage.tokens,
        reported_usage.seconds,
    )


def list_unreported_keys(outcome: CallOutcome, usage: ResourceUsage) -> tuple[str, ...]:
    """Return the stored keys of `usage` that a call omitted although it ran to completion."""
    if outcome not in ("ok", "failed", "limit"):
        return ()
    values = {"cost_usd": usage.cost_usd, "tokens": usage.tokens}
    return tuple(key for key, value in values.items() if value is None)
