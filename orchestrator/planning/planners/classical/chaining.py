"""A* search in both directions: forward over states, and backward over sets of unachieved goal facts."""

import math
from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush

from orchestrator.planning.planners.classical.budget import SearchBudget, SearchError
from orchestrator.planning.planners.classical.heuristics import Heuristic, build_landmark_estimator
from orchestrator.planning.planners.classical.problem import Action, Facts, Problem
from orchestrator.planning.planners.classical.reachability import ReachablePairs

SuccessorFunction = Callable[[Facts], Iterable[tuple[Action, Facts]]]


def search_forward(problem: Problem, heuristic: Heuristic | None, budget: SearchBudget) -> list[Action]:
    """Search from the start state to the goals of `problem`. `heuristic` defaults to landmarks."""
    problem = problem.prune_irrelevant_actions()
    estimate = (heuristic or build_landmark_estimator)(problem)

    def expand_state(state: Facts) -> Iterator[tuple[Action, Facts]]:
        false_facts = ~state
        return (
            (action, action.apply_to(state)) for action in problem.actions if not action.preconditions & false_facts
        )

    path = _run_a_star(problem.start_state, expand_state, lambda state: estimate(state, problem.goals), budget)
    if path is None:
        raise _build_no_plan_error(problem)
    return path


def search_backward(problem: Problem, heuristic: Heuristic | None, budget: SearchBudget) -> list[Action]:
    """Search by regression from the goals to the start state of `problem`. `heuristic` defaults to landmarks."""
    problem = problem.prune_irrelevant_actions()
    estimate = (heuristic or build_landmark_estimator)(problem)
    start_state = problem.start_state
    pairs = ReachablePairs(problem, budget)
    # Most fact sets that regression can generate describe no reachable state. To prune them, an action is skipped if
    # a goal that it does not add is removed by it, or is mutually exclusive with its preconditions.
    usable_actions = [action for action in problem.actions if not pairs.find_conflicts(action.preconditions)]
    exclusions = [(action, ~action.apply_to(pairs.find_compatible(action.preconditions))) for action in usable_actions]

    def regress_goals(goals: Facts) -> Iterator[tuple[Action, Facts]]:
        for action, excluded_facts in exclusions:
            if action.adds & goals and not excluded_facts & goals:
                yield action, (goals & ~action.adds) | action.preconditions

    path = _run_a_star(problem.goals, regress_goals, lambda goals: estimate(start_state, goals), budget)
    if path is None:
        raise _build_no_plan_error(problem)
    return path[::-1]


def _run_a_star(
    origin: Facts, get_successors: SuccessorFunction, estimate_distance: Callable[[Facts], float], budget: SearchBudget
) -> list[Action] | None:
    """Return the path from `origin` to a node whose estimated distance is zero, or None if there is no such path.

    A node is reopened if a shorter path to it is found.
    """
    path_costs = {origin: 0}
    predecessors: dict[Facts, tuple[Facts, Action]] = {}
    # Each entry is (estimated total cost, estimated remaining cost, insertion order, node).
    frontier = [(estimate_distance(origin), estimate_distance(origin), 0, origin)]
    while frontier:
        total_cost, remaining_cost, _, node = heappop(frontier)
        if remaining_cost == 0:
            return _reconstruct_path(node, predecessors)
        if total_cost > path_costs[node] + remaining_cost:
            continue
        budget.check_deadline()
        path_cost = path_costs[node] + 1
        for action, successor in get_successors(node):
            if path_cost < path_costs.get(successor, math.inf):
                budget.count_state()
                path_costs[successor] = path_cost
                predecessors[successor] = (node, action)
                remaining_cost = estimate_distance(successor)
                if remaining_cost < math.inf:
                    heappush(frontier, (path_cost + remaining_cost, remaining_cost, budget.state_count, successor))
    return None


def _reconstruct_path(node: Facts, predecessors: dict[Facts, tuple[Facts, Action]]) -> list[Action]:
    path = []
    while node in predecessors:
        node, action = predecessors[node]
        path.append(action)
    return path[::-1]


def _build_no_plan_error(problem: Problem) -> SearchError:
    goals = problem.format_facts(problem.goals)
    return SearchError("no-plan", f"no plan exists: no order of the operators reaches {goals}")
