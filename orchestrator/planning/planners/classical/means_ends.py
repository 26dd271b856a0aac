"""Means-ends analysis: select an unmet goal, select an action that achieves it, and first achieve its preconditions.

The search pursues one subgoal at a time, so it can miss a plan whose subplans must interleave. Its failure does not
prove that no plan exists.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush

from orchestrator.planning.planners.classical.budget import SearchBudget, SearchError
from orchestrator.planning.planners.classical.heuristics import (
    Estimator,
    Heuristic,
    build_additive_estimator,
)
from orchestrator.planning.planners.classical.problem import Action, Facts, Problem, iter_facts


@dataclass(frozen=True)
class _SearchNode:
    state: Facts
    action_stack: tuple[Action, ...] = ()  # Each action waits for those above it to achieve its preconditions.
    subgoals: tuple[Facts, ...] = ()  # The fact that each action in `action_stack` was selected to achieve.
    steps: tuple[Action, ...] = ()

    def push_action(self, action: Action, subgoal: Facts) -> "_SearchNode":
        """Return a new node: push `action` for `subgoal`, then pop and apply the top action while it is applicable."""
        state = self.state
        steps = self.steps
        action_stack = [*self.action_stack, action]
        while action_stack and action_stack[-1].is_applicable(state):
            top_action = action_stack.pop()
            steps += (top_action,)
            state = top_action.apply_to(state)
        subgoals = (*self.subgoals, subgoal)[: len(action_stack)]
        return _SearchNode(state, tuple(action_stack), subgoals, steps)


def search_means_ends(problem: Problem, heuristic: Heuristic | None, budget: SearchBudget) -> list[Action]:
    """Solve `problem` by best-first means-ends analysis. `heuristic` defaults to additive."""
    problem = problem.prune_irrelevant_actions()
    estimate = (heuristic or build_additive_estimator)(problem)
    achievers = problem.map_achievers()

    def iter_successors(node: _SearchNode) -> Iterator[_SearchNode]:
        required_facts = node.action_stack[-1].preconditions if node.action_stack else problem.goals
        open_subgoals = sum(set(node.subgoals)) & ~node.state
        for subgoal in iter_facts(required_facts & ~node.state):
            for action in achievers[subgoal]:
                # An action that requires a subgoal that is still being pursued would create a cycle.
                if not action.preconditions & (open_subgoals | subgoal):
                    yield node.push_action(action, subgoal)

    visited_keys = set()
    # Each entry is (estimated remaining steps, negated depth, insertion order, node).
    frontier = [(0.0, 0, 0, _SearchNode(problem.start_state))]
    while frontier:
        node = heappop(frontier)[-1]
        if not node.action_stack and not problem.goals & ~node.state:
            return _remove_redundant_steps(problem, list(node.steps), budget)
        for successor in iter_successors(node):
            key = (successor.state, successor.subgoals, *(action.name for action in successor.action_stack))
            if key in visited_keys:
                continue
            visited_keys.add(key)
            budget.count_state()
            remaining_steps = _estimate_remaining_steps(successor, problem.goals, estimate)
            if remaining_steps < math.inf:
                depth = len(successor.steps) + len(successor.action_stack)
                heappush(frontier, (remaining_steps, -depth, budget.state_count, successor))
    message = "means-ends analysis found no plan; a plan may still exist, so try forward-chaining"
    raise SearchError("limit-reached", message)


def _estimate_remaining_steps(node: _SearchNode, goals: Facts, estimate: Estimator) -> float:
    """Return the size of the action stack, plus the estimated steps to the unmet preconditions and `goals`."""
    provided_facts = node.state
    unmet_facts = 0
    for action in reversed(node.action_stack):
        unmet_facts |= action.preconditions & ~provided_facts
        provided_facts |= action.adds
    return len(node.action_stack) + estimate(node.state, unmet_facts | (goals & ~provided_facts))


def _remove_redundant_steps(problem: Problem, steps: list[Action], budget: SearchBudget) -> list[Action]:
    """Remove each of `steps`, together with the steps that then become inapplicable, if the goals still hold."""
    index = 0
    while index < len(steps):
        budget.check_deadline()
        state = problem.start_state
        retained_steps = []
        for action in steps[:index] + steps[index + 1 :]:
            if action.is_applicable(state):
                retained_steps.append(action)
                state = action.apply_to(state)
        if problem.goals & ~state:
            index += 1
        else:
            steps = retained_steps
    return steps
