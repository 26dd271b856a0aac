"""A fake planner context, which stores decisions in memory and records every call that a planner makes."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from orchestrator.planning.plan.model import Task
from orchestrator.planning.planners.protocol import Answer, Decision, Scope

ModelFunction = Callable[[str, str], str]  # Maps a system prompt and a user message to the reply.

COST_PER_CALL_USD = 0.25
TOKENS_PER_CALL = 100
_CHUNK_CHARS = 7


@dataclass
class FakeContext:
    """An implementation of `PlanContext` and `Scope` whose replies come from `model`."""

    model: ModelFunction
    is_streaming: bool = False
    ask_error: BaseException | None = None  # If set, every call to `ask` raises it.
    decisions: dict[str, str] = field(default_factory=dict)
    calls: list[tuple[str, str]] = field(default_factory=list)
    displayed_tasks: list[Task] = field(default_factory=list)

    def copy_for_rerun(self) -> "FakeContext":
        """Return a new context that has the decisions of this one, as a subsequent run would."""
        return FakeContext(self.model, decisions=dict(self.decisions))

    def decide(self, kind: str, inputs: Any, decider: Callable[[Scope], Any]) -> Decision:
        """Return the stored decision for `kind` and `inputs`, or call `decider` and store its value."""
        key = json.dumps([kind, inputs], sort_keys=True)
        is_replayed = key in self.decisions
        if not is_replayed:
            self.decisions[key] = json.dumps(decider(self))
        decision_id = f"{kind}-{list(self.decisions).index(key)}"
        return Decision(id=decision_id, value=json.loads(self.decisions[key]), replayed=is_replayed)

    def check_cancelled(self) -> None:
        """Do nothing: this context is never cancelled."""

    def show_task(self, task: Task | None) -> None:
        """Append `task` to `displayed_tasks`, or clear the list if `task` is None."""
        self.displayed_tasks = [*self.displayed_tasks, task] if task else []

    def ask(self, system: str, prompt: str, *, on_text: Callable[[str], None] | None = None, **_options: Any) -> Answer:
        """Record the call and return the reply of `model`. If `is_streaming`, also pass it to `on_text` in chunks."""
        self.calls.append((system, prompt))
        if self.ask_error:
            raise self.ask_error
        text = self.model(system, prompt)
        if self.is_streaming and on_text:
            for start in range(0, len(text), _CHUNK_CHARS):
                on_text(text[start : start + _CHUNK_CHARS])
        return Answer(text=text, model="probe", cost_usd=COST_PER_CALL_USD, tokens=TOKENS_PER_CALL)
