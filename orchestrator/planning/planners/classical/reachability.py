"""Proofs that need no search: that facts are unreachable, mutually exclusive, or unreachable within the timebox."""

import math
from collections.abc import Mapping

from orchestrator.planning.planners.classical.budget import SearchBudget, SearchError
from orchestrator.planning.planners.classical.problem import Facts, Problem, iter_facts
from orchestrator.system.units import format_duration


class ReachablePairs:
    """The pairs of facts that might hold in one state (the h² relaxation). Any other pair is mutually exclusive."""

    def __init__(self, problem: Problem, budget: SearchBudget) -> None:
        start_state = problem.start_state
        self.reachable_facts = start_state
        self._compatible_facts = {fact: start_state if fact & start_state else 0 for fact in problem.fact_bits.values()}
        has_changed = True
        while has_changed:
            has_changed = False
            for action in problem.actions:
                budget.check_deadline()
                if not action.is_applicable(self.reachable_facts):
                    continue
                possible_facts = self.find_compatible(action.preconditions)
                if action.is_applicable(possible_facts):
                    has_changed |= self._add_pairs(action.adds, action.apply_to(possible_facts))

    def find_compatible(self, facts: Facts) -> Facts:
        """Return the facts that might hold together with each of `facts`."""
        compatible_facts = self.reachable_facts
        for fact in iter_facts(facts):
            compatible_facts &= self._compatible_facts[fact]
        return compatible_facts

    def find_conflicts(self, facts: Facts) -> Facts:
        """Return the members of `facts` that prevent the set from holding in any state."""
        return facts & ~self.find_compatible(facts)

    def _add_pairs(self, added_facts: Facts, state: Facts) -> bool:
        """Pair each of `added_facts` with each fact in `state`, and return whether any pair is new."""
        self.reachable_facts |= added_facts
        has_changed = False
        for fact in iter_facts(added_facts):
            for other_fact in iter_facts(state & ~self._compatible_facts[fact]):
                self._compatible_facts[fact] |= other_fact
                self._compatible_facts[other_fact] |= fact
                has_changed = True
        return has_changed


def require_reachable(problem: Problem, exclusion_reasons: Mapping[str, str], budget: SearchBudget) -> None:
    """Raise SearchError if a goal is unreachable or the goals are mutually exclusive.

    `exclusion_reasons` maps each operator that was excluded from `problem` to the reason, for the error message.
    """
    pairs = ReachablePairs(problem, budget)
    if goal := next(iter_facts(problem.goals & ~pairs.reachable_facts), 0):
        cause = _explain_unreachable_fact(problem, pairs, goal, exclusion_reasons)
        raise SearchError(
            "no-plan", f"no plan exists: the goal {problem.format_facts(goal)} is unreachable, as {cause}"
        )
    if conflicts := pairs.find_conflicts(problem.goals):
        message = f"no plan exists: the goals {problem.format_facts(conflicts)} can never hold together"
        raise SearchError("no-plan", message)


def _explain_unreachable_fact(
    problem: Problem, pairs: ReachablePairs, fact: Facts, exclusion_reasons: Mapping[str, str]
) -> str:
    """Follow unreachable preconditions back from `fact`, and describe the root cause."""
    achievers = problem.map_achievers()
    visited_facts = 0
    consumer = ""
    while not fact & visited_facts:
        visited_facts |= fact
        subject = f"{problem.format_facts(fact)}, which {consumer} needs" if consumer else "it"
        if not achievers[fact]:
            reasons = "; ".join(
                f'"{operator.name}" {exclusion_reasons[operator.name]}'
                for operator in problem.playbook.operators
                if problem.encode_facts(operator.adds) & fact and operator.name in exclusion_reasons
            )
            return f"no usable operator adds {subject} ({reasons})" if reasons else f"no operator adds {subject}"
        action = achievers[fact][0]
        consumer = f'"{action.name}"'
        if action.is_applicable(pairs.reachable_facts):
            conflicts = problem.format_facts(pairs.find_conflicts(action.preconditions))
            return f"{consumer} needs {conflicts}, which can never hold together"
        fact = next(iter_facts(action.preconditions & ~pairs.reachable_facts))
    return f"{consumer} needs {problem.format_facts(fact)}, and the operator that adds it needs {consumer} first"


def prune_to_timebox(problem: Problem, timebox_ms: int, budget: SearchBudget) -> Problem:
    """Return `problem` without the actions that cannot end within `timebox_ms`. Raise SearchError if a goal cannot.

    The lower bound for each action assumes that no fact is removed and that parallelism is unlimited.
    """
    earliest_fact_ms: dict[Facts, float] = dict.fromkeys(iter_facts(problem.start_state), 0)
    earliest_end_ms: dict[str, float] = {}
    has_improved = True
    while has_improved:
        has_improved = False
        for action in problem.actions:
            budget.check_deadline()
            start_ms = max(
                (earliest_fact_ms.get(fact, math.inf) for fact in iter_facts(action.preconditions)), default=0
            )
            end_ms = start_ms + action.duration_ms
            earliest_end_ms[action.name] = end_ms
            for fact in iter_facts(action.adds):
                if end_ms < earliest_fact_ms.get(fact, math.inf):
                    earliest_fact_ms[fact] = end_ms
                    has_improved = True
    slowest_goal = max(iter_facts(problem.goals), key=earliest_fact_ms.__getitem__)
    if earliest_fact_ms[slowest_goal] > timebox_ms:
        timebox = format_duration(timebox_ms / 1000)
        min_duration = format_duration(earliest_fact_ms[slowest_goal] / 1000)
        cause = f"the goal {problem.format_facts(slowest_goal)} takes at least {min_duration}"
        raise SearchError("no-plan", f"no plan exists within the timebox of {timebox}: {cause}")
    return problem.replace_actions(action for action in problem.actions if earliest_end_ms[action.name] <= timebox_ms)
