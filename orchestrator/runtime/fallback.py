"""Choose which of a loop's agents takes a turn: the first that has not failed over and is not waiting for a quota."""

import time
from dataclasses import dataclass, field, replace

from orchestrator.agents.protocol import Reply
from orchestrator.state.model import LoopState


@dataclass
class FallbackChain:
    """The quota status of each agent, by its index in the definition.

    It is not stored: a new process detects an exhausted quota from a rejected call, which is not billed.
    """

    _quota_reset_times: dict[int, float] = field(default_factory=dict)
    _rejected_indexes: set[int] = field(default_factory=set)  # The agents that hit a quota since the last wait.

    def select_agent(self, state: LoopState) -> int:
        """Return the index of the first available agent, or else of the one whose quota resets first."""
        if available_indexes := self._list_available(state):
            return available_indexes[0]
        return min(state.remaining_agent_indexes, key=lambda index: self._quota_reset_times.get(index, 0))

    def record_reply(self, state: LoopState, agent_index: int, reply: Reply) -> Reply:
        """Return `reply` with its agent's index and, after a quota error, with the fallback or the shortest wait."""
        if not state.definition.fallback:
            return reply
        reply = replace(reply, agent_index=agent_index)
        if reply.outcome == "quota":
            self._rejected_indexes.add(agent_index)
            self._quota_reset_times[agent_index] = time.time() + (reply.retry_after or 0)
            if self._list_available(state):
                return replace(reply, has_fallback=True)
            wait_seconds = min(self._quota_reset_times[index] for index in state.remaining_agent_indexes) - time.time()
            reply = replace(reply, retry_after=wait_seconds if wait_seconds > 0 else None)
        self._rejected_indexes.clear()
        return reply

    def _list_available(self, state: LoopState) -> list[int]:
        return [
            index
            for index in state.remaining_agent_indexes
            if index not in self._rejected_indexes and self._quota_reset_times.get(index, 0) <= time.time()
        ]
