"""The STRIPS encoding of a playbook. A set of facts is an integer bitmask, so a state is cheap to copy and hash."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from orchestrator.planning.planners.classical.playbook import Operator, Playbook

Facts = int


def iter_facts(facts: Facts) -> Iterator[Facts]:
    """Yield each set bit of `facts` as a single-fact bitmask, lowest bit first."""
    while facts:
        fact = facts & -facts
        yield fact
        facts ^= fact


@dataclass(frozen=True, slots=True)
class Action:
    """An operator whose preconditions and effects are encoded as bitmasks."""

    operator: Operator
    preconditions: Facts
    adds: Facts
    removes: Facts

    @property
    def name(self) -> str:
        return self.operator.name

    @property
    def duration_ms(self) -> int:
        return round((self.operator.duration or 0) * 1000)

    def is_applicable(self, state: Facts) -> bool:
        """Return whether every precondition holds in `state`."""
        return not self.preconditions & ~state

    def apply_to(self, state: Facts) -> Facts:
        """Return the successor of `state`. A fact that is both removed and added holds in the successor."""
        return (state & ~self.removes) | self.adds


@dataclass(frozen=True)
class Problem:
    """The input of a search algorithm."""

    playbook: Playbook
    fact_bits: Mapping[str, Facts]  # The bit of each fact, by name.
    initial_state: Facts
    goals: Facts
    actions: tuple[Action, ...]  # The usable actions. In a tie, a search prefers the lower index.
    finished_actions: tuple[Action, ...] = ()

    @classmethod
    def from_playbook(cls, playbook: Playbook) -> "Problem":
        """Assign a bit to each fact in `playbook`, and encode its operators as actions."""
        names = [*playbook.goals, *playbook.initial]
        for operator in playbook.operators:
            names += [*operator.needs, *operator.adds, *operator.removes]
        for method in playbook.methods:
            names += method.needs
        fact_bits = {name: 1 << index for index, name in enumerate(dict.fromkeys(names))}
        encode = cls(playbook, fact_bits, initial_state=0, goals=0, actions=()).encode_facts
        actions = tuple(
            Action(operator, encode(operator.needs), encode(operator.adds), encode(operator.removes))
            for operator in playbook.operators
        )
        return cls(playbook, fact_bits, encode(playbook.initial), encode(playbook.goals), actions)

    @property
    def start_state(self) -> Facts:
        """The state that a search starts from: `initial_state` after `finished_actions`."""
        state = self.initial_state
        for action in self.finished_actions:
            state = action.apply_to(state)
        return state

    def encode_facts(self, names: Iterable[str]) -> Facts:
        """Return the bitmask of the facts with these `names`."""
        return sum({self.fact_bits[name] for name in names})

    def format_facts(self, facts: Facts) -> str:
        """Return the quoted names of `facts`, joined with "and"."""
        return " and ".join(f'"{name}"' for name, fact in self.fact_bits.items() if fact & facts)

    def replace_actions(self, actions: Iterable[Action]) -> "Problem":
        """Return a copy of the problem in which only `actions` are usable."""
        return replace(self, actions=tuple(actions))

    def map_achievers(self) -> dict[Facts, list[Action]]:
        """Map each fact to the actions that add it."""
        achievers: dict[Facts, list[Action]] = {fact: [] for fact in self.fact_bits.values()}
        for action in self.actions:
            for fact in iter_facts(action.adds):
                achievers[fact].append(action)
        return achievers

    def prune_irrelevant_actions(self) -> "Problem":
        """Return the problem without the actions that contribute to no goal.

        There are no negative preconditions, so such an action can never enable another.
        """
        achievers = self.map_achievers()
        relevant_facts = self.goals
        pending_facts = list(iter_facts(self.goals))
        while pending_facts:
            for action in achievers[pending_facts.pop()]:
                pending_facts += iter_facts(action.preconditions & ~relevant_facts)
                relevant_facts |= action.preconditions
        return self.replace_actions(action for action in self.actions if action.adds & relevant_facts)
