"""Decide whether a loop may make another call, given signals, `orchestrator stop` and a shared budget."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from orchestrator.state.budget import ResourceUsage
from orchestrator.state.model import LoopState
from orchestrator.system.process.cancellation import Cancellation


class SharedLimit(Protocol):
    """A budget that several loops spend from."""

    @property
    def remaining_cost_usd(self) -> float | None: ...

    def is_pause_requested(self) -> bool: ...

    def is_exhausted_after(self, usage: ResourceUsage) -> bool: ...

    def record_usage(self, state: LoopState) -> None:
        """Record that the loop has spent what `state` says, and has no call in flight."""

    def reserve_call(self, loop_id: str) -> bool:
        """Wait until the budget has capacity for a call. Return False if it never will."""


@dataclass
class LoopControl:
    """The mutable stop state of one running loop."""

    loop_id: str
    cancellation: Cancellation
    stop_file: Path  # `orchestrator stop` creates it.
    shared_limit: SharedLimit | None = None
    remaining_calls: int | None = None  # This process pauses the loop after that many calls.
    waits_for_quota: bool = True  # If False, a quota error pauses the loop, and the caller does the waiting.

    def is_pause_requested(self) -> bool:
        if self.cancellation.signal or self.stop_file.exists():
            return True
        return self.shared_limit is not None and self.shared_limit.is_pause_requested()

    def has_budget_after(self, usage: ResourceUsage) -> bool:
        """Return whether the shared budget, if there is one, still allows a call once `usage` is spent."""
        return self.shared_limit is None or not self.shared_limit.is_exhausted_after(usage)

    def record_usage(self, state: LoopState) -> None:
        """Report the usage in `state` to the shared budget, if there is one."""
        if self.shared_limit:
            self.shared_limit.record_usage(state)

    def reserve_call(self) -> bool:
        """Reserve another agent call. Return False if the loop must pause instead."""
        if self.remaining_calls == 0 or self.is_pause_requested():
            return False
        if self.remaining_calls is not None:
            self.remaining_calls -= 1
        return self.shared_limit is None or self.shared_limit.reserve_call(self.loop_id)
