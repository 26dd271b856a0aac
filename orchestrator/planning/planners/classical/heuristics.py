"""Heuristics that estimate the number of steps from a state to a set of goals. Infinity proves unreachability."""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from operator import and_

from orchestrator.planning.planners.classical.problem import Facts, Problem, iter_facts

Estimator = Callable[[Facts, Facts], float]  # The arguments are the state and the goals.
Heuristic = Callable[[Problem], Estimator]


def build_landmark_estimator(problem: Problem) -> Estimator:
    """Build an estimator that counts landmarks: missing facts that every plan must add.

    Landmarks that a single action could add together count once, so the estimate is admissible.
    """
    action_bits = {action.name: 1 << index for index, action in enumerate(problem.actions)}
    achiever_info = {}  # By fact: the bitmask of the actions that add it, and their common preconditions.
    for fact, actions in problem.map_achievers().items():
        if actions:
            achiever_mask = sum(action_bits[action.name] for action in actions)
            common_preconditions = reduce(and_, (action.preconditions for action in actions))
            achiever_info[fact] = (achiever_mask, common_preconditions)

    def estimate_steps(state: Facts, goals: Facts) -> float:
        landmark_count = 0
        counted_achievers = 0
        visited_facts = state
        pending_facts = goals & ~state
        while pending_facts:
            fact = pending_facts & -pending_facts
            if fact not in achiever_info:
                return math.inf
            achiever_mask, common_preconditions = achiever_info[fact]
            if not achiever_mask & counted_achievers:
                landmark_count += 1
                counted_achievers |= achiever_mask
            visited_facts |= fact
            pending_facts = (pending_facts | common_preconditions) & ~visited_facts
        return landmark_count

    return estimate_steps


def _build_relaxed_estimator(problem: Problem, combine: Callable[[list[float]], float]) -> Estimator:
    """Build an estimator for the delete relaxation of `problem`. `combine` aggregates the costs of a set of facts."""
    actions = [
        (action, list(iter_facts(action.preconditions)), list(iter_facts(action.adds))) for action in problem.actions
    ]

    @lru_cache(maxsize=256)
    def compute_fact_costs(state: Facts) -> dict[Facts, float]:
        costs: dict[Facts, float] = dict.fromkeys(iter_facts(state), 0)
        reached_facts = state
        has_improved = True
        while has_improved:
            has_improved = False
            for action, preconditions, added_facts in actions:
                if not action.is_applicable(reached_facts):
                    continue
                reached_facts |= action.adds
                cost = 1 + combine([0, *(costs[fact] for fact in preconditions)])
                for fact in added_facts:
                    if cost < costs.get(fact, math.inf):
                        costs[fact] = cost
                        has_improved = True
        return costs

    def estimate_steps(state: Facts, goals: Facts) -> float:
        costs = compute_fact_costs(state)
        return combine([0, *(costs.get(fact, math.inf) for fact in iter_facts(goals))])

    return estimate_steps


def build_max_estimator(problem: Problem) -> Estimator:
    """Build the h_max estimator: the highest relaxed cost of any goal."""
    return _build_relaxed_estimator(problem, max)


def build_additive_estimator(problem: Problem) -> Estimator:
    """Build the h_add estimator: the sum of the relaxed costs of the goals.

    Only this heuristic can overestimate. It makes A* fast, but the plan may not be the shortest.
    """
    return _build_relaxed_estimator(problem, sum)


def build_blind_estimator(problem: Problem) -> Estimator:
    """Build the blind estimator: 0 if the goals hold, and otherwise 1."""
    return lambda state, goals: bool(goals & ~state)


HEURISTICS: dict[str, Heuristic] = {
    "landmarks": build_landmark_estimator,
    "max": build_max_estimator,
    "additive": build_additive_estimator,
    "blind": build_blind_estimator,
}
