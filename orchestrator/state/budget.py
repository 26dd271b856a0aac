"""The resource usage of agent calls, and the budget arithmetic that loops, plans and fleets share."""

from collections.abc import Collection
from dataclasses import dataclass
from math import ceil
from typing import Annotated

from orchestrator.system.stored_keys import Key
from orchestrator.system.units import format_cost, format_duration


@dataclass(frozen=True)
class ResourceUsage:
    """Cost, tokens and working time. None means unknown, which is never treated as zero."""

    cost_usd: Annotated[float | None, Key("cost_usd")] = None
    tokens: Annotated[int | None, Key("tokens")] = None
    seconds: Annotated[float, Key("seconds")] = 0.0
    # The sum includes a call that reported no cost, which adds either nothing or an estimate to `cost_usd`.
    has_unpriced_calls: Annotated[bool, Key("unpriced", since=2)] = False
    has_estimated_cost: Annotated[bool, Key("estimated", since=2)] = False

    @property
    def has_unknown_cost(self) -> bool:
        return self.has_unpriced_calls or self.has_estimated_cost

    def __add__(self, other: "ResourceUsage") -> "ResourceUsage":
        costs, token_counts = _collect_reported_values(self, other)
        return ResourceUsage(
            round(sum(costs), 9) if costs else None,
            sum(token_counts) if token_counts else None,
            round(self.seconds + other.seconds, 3),
            self.has_unpriced_calls or other.has_unpriced_calls,
            self.has_estimated_cost or other.has_estimated_cost,
        )

    def format_total_cost(self) -> str:
        """Format `cost_usd`, as a lower bound or an approximation if a call's cost is unknown."""
        if self.cost_usd is None or not self.has_unknown_cost:
            return format_cost(self.cost_usd)
        return f"{'at least' if self.has_unpriced_calls else 'about'} {format_cost(self.cost_usd)}"


def get_max_usage(first: ResourceUsage, second: ResourceUsage) -> ResourceUsage:
    """Return the higher cost and the higher token count of `first` and `second`."""
    costs, token_counts = _collect_reported_values(first, second)
    return ResourceUsage(max(costs, default=None), max(token_counts, default=None))


def _collect_reported_values(*usages: ResourceUsage) -> tuple[list[float], list[int]]:
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    token_counts = [usage.tokens for usage in usages if usage.tokens is not None]
    return costs, token_counts


@dataclass(frozen=True)
class Budget:
    """Limits on cost, tokens and working time. None means unlimited."""

    cost_usd: float | None = None
    tokens: int | None = None
    seconds: float | None = None

    def describe_exhausted_limit(self, usage: ResourceUsage) -> str | None:
        """Describe the first limit that `usage` has reached, or return None."""
        if self.cost_usd is not None and (usage.cost_usd or 0) >= self.cost_usd:
            return f"{format_cost(usage.cost_usd)} is spent, of {format_cost(self.cost_usd)}"
        if self.tokens is not None and (usage.tokens or 0) >= self.tokens:
            return f"{usage.tokens:,} tokens are spent, of {self.tokens:,}"
        if self.seconds is not None and usage.seconds >= self.seconds:
            return f"{format_duration(usage.seconds)} of working time is spent, of {format_duration(self.seconds)}"
        return None

    def describe_unmetered_limit(self, unreported_keys: Collection[str]) -> str | None:
        """Describe a limit that cannot be enforced because a call omitted `unreported_keys`, or return None."""
        if self.cost_usd is not None and "cost_usd" in unreported_keys:
            return "a cost budget is set, and the agent's cost is unknown"
        if self.tokens is not None and "tokens" in unreported_keys:
            return "a token budget is set, and the agent reported no tokens"
        return None

    def subtract_usage(self, usage: ResourceUsage) -> "Budget":
        """Return the budget that remains after `usage`."""
        return Budget(
            None if self.cost_usd is None else self.cost_usd - (usage.cost_usd or 0),
            None if self.tokens is None else self.tokens - (usage.tokens or 0),
            None if self.seconds is None else self.seconds - usage.seconds,
        )

    def divide_evenly(self, call_count: int) -> ResourceUsage:
        """Return the usage of one call if `call_count` calls consumed the budget evenly."""
        return ResourceUsage(
            self.cost_usd / call_count if self.cost_usd else None,
            ceil(self.tokens / call_count) if self.tokens else None,
        )

    def has_capacity(self, usage: ResourceUsage, in_flight_count: int, max_call_usage: ResourceUsage) -> bool:
        """Return whether the budget holds if each of `in_flight_count` calls consumes `max_call_usage`.

        Until a call has reported its usage the maximum is unknown, so calls are admitted one at a time.
        """
        if not in_flight_count:
            return True
        remaining = self.subtract_usage(usage)
        dimensions = (remaining.cost_usd, max_call_usage.cost_usd), (remaining.tokens, max_call_usage.tokens)
        return all(
            per_call is not None and in_flight_count * per_call < capacity
            for capacity, per_call in dimensions
            if capacity is not None
        )
