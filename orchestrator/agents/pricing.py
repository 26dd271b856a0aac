"""Compute the cost of tokens.

The sources, in order, are the user's price, the agent's reported cost and genai-prices.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from orchestrator.agents.protocol import Reply, Usage
from orchestrator.state.definition import Price

# Some models charge more for a very long request. An agent's total covers many requests, so it is priced in slices.
_SLICE_TOKENS = 100_000


def price_reply(
    reply: Reply, agent_price: Price | None, prices: Mapping[str, Price], *, is_single_request: bool
) -> Reply:
    """Return `reply` with `tokens` and `cost_usd` computed from its usage.

    `agent_price` applies to every model and overrides `prices`, which is keyed by model name. The cost is None if any
    model has no price.
    """
    if not reply.usage:
        return reply
    costs = []
    for usage_model, usage in reply.usage.items():
        model = usage_model or reply.model
        if price := agent_price or prices.get(model) or prices.get(model.rpartition("/")[2]):
            costs.append(_compute_cost(price, usage))
        elif usage.cost_usd is not None:
            costs.append(usage.cost_usd)
        elif (cost := look_up_cost(model, usage, is_single_request=is_single_request)) is not None:
            costs.append(cost)
    tokens = sum(usage.tokens for usage in reply.usage.values())
    is_fully_priced = len(costs) == len(reply.usage)
    cost_usd = sum(costs) if is_fully_priced else None
    return replace(reply, tokens=tokens, cost_usd=cost_usd)


def has_price(model: str, prices: Collection[str]) -> bool:
    return model in prices or model.rpartition("/")[2] in prices or look_up_cost(model, Usage(1, 0, 0, 1)) is not None


def look_up_cost(model: str, usage: Usage, *, is_single_request: bool = True) -> float | None:
    """Return the cost of `usage` according to genai-prices, or None if `model` is not listed there."""
    if not model:
        return None
    import genai_prices

    slice_count = 1 if is_single_request else usage.tokens // _SLICE_TOKENS + 1
    cached_tokens = usage.cached_tokens // slice_count
    cache_write_tokens = usage.cache_write_tokens // slice_count
    slice_usage = genai_prices.Usage(
        input_tokens=usage.input_tokens // slice_count + cached_tokens + cache_write_tokens,
        cache_read_tokens=cached_tokens,
        cache_write_tokens=cache_write_tokens,
        output_tokens=usage.output_tokens // slice_count,
    )
    try:
        return float(genai_prices.calc_price(slice_usage, model.rpartition("/")[2]).total_price) * slice_count
    except LookupError:
        return None


def _compute_cost(price: Price, usage: Usage) -> float:
    cached_price = price.input if price.cached_input is None else price.cached_input
    cache_write_price = price.input if price.cache_write is None else price.cache_write
    return (
        usage.input_tokens * price.input
        + usage.cached_tokens * cached_price
        + usage.cache_write_tokens * cache_write_price
        + usage.output_tokens * price.output
    ) / 1e6
