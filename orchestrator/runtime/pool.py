"""Run child loops under one budget and one concurrency limit.

Each loop's state file stores its usage, so the total survives a kill with no separate record. A call starts only if
the budget covers every call in flight, so the total overshoots by about one call, however many loops run.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Self

from orchestrator.state.budget import ResourceUsage, get_max_usage
from orchestrator.state.cost_estimation import estimate_usage
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.model import LoopState


class SharedBudget:
    """The budget of `definition`, divided into one account for each loop that spends from it. It is thread-safe."""

    def __init__(self, definition: LoopDefinition, is_pause_requested: Callable[[], bool] = lambda: False) -> None:
        self.limits = definition.budget
        self._definition = definition
        self._is_pause_requested = is_pause_requested
        self._usage_by_account: dict[str, ResourceUsage] = {}
        self._loops_in_flight: set[str] = set()
        self._max_call_usage = ResourceUsage()
        self._unmetered_reason: str | None = None
        self._condition = threading.Condition()

    @property
    def total(self) -> ResourceUsage:
        with self._condition:
            return sum(self._usage_by_account.values(), ResourceUsage())

    @property
    def exhaustion_reason(self) -> str | None:
        """The reason that no further call may start, or None."""
        return self.limits.describe_exhausted_limit(self.total) or self._unmetered_reason

    @property
    def remaining_cost_usd(self) -> float | None:
        return self.limits.subtract_usage(self.total).cost_usd

    def is_pause_requested(self) -> bool:
        return self._is_pause_requested()

    def is_exhausted_after(self, usage: ResourceUsage) -> bool:
        return bool(self.exhaustion_reason or self.limits.describe_exhausted_limit(self.total + usage))

    def load_usage(self, states: Iterable[LoopState]) -> None:
        """Charge what `states` spent in earlier runs, with an estimate for each iteration that was left open."""
        for state in states:
            self._update_account(state, has_open_call=state.has_open_call)

    def charge_account(self, account: str, usage: ResourceUsage) -> None:
        """Add `usage` that belongs to no loop, such as a planner's call, to `account`."""
        with self._condition:
            self._usage_by_account[account] = self._usage_by_account.get(account, ResourceUsage()) + usage

    def record_usage(self, state: LoopState) -> None:
        """Update the loop's account from `state`, and release its reservation."""
        with self._condition:
            self._update_account(state)
            self._unmetered_reason = self._unmetered_reason or self.limits.describe_unmetered_limit(
                state.last_record.unreported_usage_keys
            )
            self.release_call(state.definition.id)

    def reserve_call(self, loop_id: str) -> bool:
        """Wait until the budget has capacity for a call of `loop_id`. Return False if it is exhausted or paused."""
        with self._condition:
            while not (self.exhaustion_reason or self.is_pause_requested()):
                if self.limits.has_capacity(self.total, len(self._loops_in_flight), self._max_call_usage):
                    self._loops_in_flight.add(loop_id)
                    return True
                self._condition.wait(0.1)
        return False

    def release_call(self, loop_id: str) -> None:
        """Release the reservation of `loop_id`, if it has one."""
        with self._condition:
            self._loops_in_flight.discard(loop_id)
            self._condition.notify_all()

    def _update_account(self, state: LoopState, *, has_open_call: bool = False) -> None:
        self._max_call_usage = get_max_usage(self._max_call_usage, state.max_call_usage)
        estimated_usage = estimate_usage(self._definition, self._max_call_usage)
        usage = state.usage
        if has_open_call:
            is_priced = estimated_usage.cost_usd is not None
            usage += replace(estimated_usage, has_unpriced_calls=not is_priced, has_estimated_cost=is_priced)
        # A child loop has no budget, and so recorded no estimate for a call that ended before reporting its usage.
        for record in state.records:
            if record.call and record.call.outcome in ("interrupted", "timeout"):
                cost = estimated_usage.cost_usd if record.usage.cost_usd is None else None
                tokens = estimated_usage.tokens if record.usage.tokens is None else None
                usage += ResourceUsage(cost, tokens)
        self._usage_by_account[state.definition.id] = usage


class LoopPool:
    """Runs up to `max_jobs` loops at a time, each in a thread. On exit it waits for those that are running."""

    def __init__(self, budget: SharedBudget, max_jobs: int) -> None:
        self._budget = budget
        self._max_jobs = max_jobs
        self._executor = ThreadPoolExecutor(max_jobs)
        self._loop_ids: dict[Future[LoopState | None], str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()

    @property
    def capacity(self) -> int:
        """The number of loops that may start now. It is 0 if the budget is exhausted or a pause was requested."""
        if self._budget.exhaustion_reason or self._budget.is_pause_requested():
            return 0
        return self._max_jobs - len(self._loop_ids)

    @property
    def is_idle(self) -> bool:
        return not self._loop_ids

    def start_loop(self, loop_id: str, run: Callable[[], LoopState | None]) -> None:
        """Call `run` in a thread, and release the budget reservation of `loop_id` when it returns."""

        def run_and_release() -> LoopState | None:
            try:
                return run()
            finally:
                self._budget.release_call(loop_id)

        self._loop_ids[self._executor.submit(run_and_release)] = loop_id

    def collect_finished(self) -> Iterator[tuple[str, LoopState | None]]:
        """Wait briefly for a loop to end, and yield the id and the result of each one that has."""
        for future in wait(self._loop_ids, timeout=0.2, return_when=FIRST_COMPLETED).done:
            yield self._loop_ids.pop(future), future.result()
