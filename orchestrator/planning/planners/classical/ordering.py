"""Relaxation of a valid sequence of steps to a partial order whose every linearization is valid.

A step depends on a preceding step for one of two reasons:

- A causal link: the preceding step supplies one of its preconditions.
- A conflict: one step removes a fact that the other adds, or the step removes a precondition of the preceding step.

In any linearization, therefore, no removal comes between the supplier and the consumer of a fact, and the final state
is the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.planning.planners.classical.problem import Action, Facts, Problem, iter_facts


@dataclass(frozen=True)
class PartialOrder:
    """A dependency graph in which each step is identified by its index in the sequence."""

    dependencies: list[list[int]]  # The direct dependencies of each step, without transitive ones.
    goal_suppliers: set[int]


def build_partial_order(problem: Problem, steps: Sequence[Action]) -> PartialOrder:
    """Return the partial order of `steps`, which must be a valid sequence from the initial state of `problem`."""
    suppliers: dict[Facts, int | None] = dict.fromkeys(iter_facts(problem.initial_state))
    dependencies: list[list[int]] = []
    ancestors: list[set[int]] = []
    for index, step in enumerate(steps):
        causal_links = {suppliers.get(fact) for fact in iter_facts(step.preconditions)}
        step_dependencies = []
        step_ancestors: set[int] = set()
        for previous_index in reversed(range(index)):
            if previous_index in step_ancestors:
                continue
            if previous_index in causal_links or _has_conflict(steps[previous_index], step):
                step_dependencies.append(previous_index)
                step_ancestors |= {previous_index} | ancestors[previous_index]
        dependencies.append(step_dependencies[::-1])
        ancestors.append(step_ancestors)
        for fact in iter_facts(step.removes):
            suppliers.pop(fact, None)
        for fact in iter_facts(step.adds):
            suppliers.setdefault(fact, index)
    goal_suppliers = (suppliers.get(fact) for fact in iter_facts(problem.goals))
    return PartialOrder(dependencies, {index for index in goal_suppliers if index is not None})


def _has_conflict(first: Action, second: Action) -> bool:
    return bool(second.removes & (first.preconditions | first.adds) or first.removes & second.adds)
