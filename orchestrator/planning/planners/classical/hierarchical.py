"""Hierarchical task network search: replace a task with the steps of its first applicable method, with backtracking."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from orchestrator.planning.planners.classical.budget import SearchBudget, SearchError
from orchestrator.planning.planners.classical.heuristics import Heuristic
from orchestrator.planning.planners.classical.playbook import Method
from orchestrator.planning.planners.classical.problem import Action, Facts, Problem

MAX_REENTRIES = 16


@dataclass(frozen=True)
class _AgendaItem:
    """A task or operator that remains to be processed."""

    name: str
    # The preconditions of the enclosing methods.
    conditions: Facts = field(default=0, compare=False)
    # The task of each enclosing method, with the state in which it was decomposed.
    ancestors: tuple[tuple[str, Facts], ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class _SearchNode:
    state: Facts
    agenda: tuple[_AgendaItem, ...]
    unmatched_finished: tuple[str, ...]  # The finished operators that are not yet matched to an agenda item.
    steps: tuple[Action, ...] = field(default=(), compare=False)


def search_hierarchical(problem: Problem, heuristic: Heuristic | None, budget: SearchBudget) -> list[Action]:
    """Decompose the root task of `problem` into actions. `heuristic` is unused.

    A task that re-enters itself in an unchanged state could recurse forever, so the search uses iterative deepening
    on the number of re-entries.
    """
    for max_reentries in range(MAX_REENTRIES + 1):
        search = _DecompositionSearch(problem, max_reentries)
        steps = search.find_steps(budget)
        if steps is not None:
            return steps
        if not search.has_reached_limit:
            cause = f'no decomposition of "{problem.playbook.root}" reaches {problem.format_facts(problem.goals)}'
            message = f"no plan exists by these methods: {cause}; in the first, {search.first_failure}"
            raise SearchError("no-plan", message)
    message = f"the search stopped at a task nested in itself {MAX_REENTRIES} times; a plan may still exist"
    raise SearchError("limit-reached", message)


class _DecompositionSearch:
    """One depth-first search, in which a task re-enters itself in the same state at most `max_reentries` times."""

    def __init__(self, problem: Problem, max_reentries: int) -> None:
        self._problem = problem
        self._max_reentries = max_reentries
        self._actions = {action.name: action for action in problem.actions}
        self._methods: defaultdict[str, list[Method]] = defaultdict(list)
        for method in problem.playbook.methods:
            self._methods[method.task].append(method)
        self._previously_true_facts = problem.initial_state
        for action in problem.finished_actions:
            self._previously_true_facts |= action.adds
        self.has_reached_limit = False
        self.first_failure = ""

    def find_steps(self, budget: SearchBudget) -> list[Action] | None:
        """Return the steps of the first decomposition that achieves the goals, or None if there is none."""
        problem = self._problem
        assert problem.playbook.root is not None
        finished_names = tuple(action.name for action in problem.finished_actions)
        root = _AgendaItem(problem.playbook.root)
        stack = [_SearchNode(problem.start_state, (root,), finished_names)]
        visited_nodes = set()
        while stack:
            node = stack.pop()
            if node in visited_nodes:
                continue
            visited_nodes.add(node)
            budget.count_state()
            if not node.agenda and not problem.goals & ~node.state:
                return list(node.steps)
            successors = list(self._iter_successors(node)) if node.agenda else []
            if not successors and not self.first_failure:
                self.first_failure = self._describe_failure(node)
            stack += reversed(successors)
        self.first_failure = self.first_failure or "the steps form a cycle"
        return None

    def _iter_successors(self, node: _SearchNode) -> Iterator[_SearchNode]:
        item = node.agenda[0]
        remaining_agenda = node.agenda[1:]
        finished = node.unmatched_finished
        if item.name in finished:
            index = finished.index(item.name)
            yield replace(node, agenda=remaining_agenda, unmatched_finished=finished[:index] + finished[index + 1 :])
        action = self._actions.get(item.name)
        if action and action.is_applicable(node.state):
            # The step inherits the preconditions of its methods, so that it depends on the steps that achieved them.
            step = replace(action, preconditions=action.preconditions | (item.conditions & node.state))
            yield _SearchNode(action.apply_to(node.state), remaining_agenda, finished, (*node.steps, step))
        if item.ancestors.count((item.name, node.state)) > self._max_reentries:
            self.has_reached_limit = True
            return
        for method in self._methods.get(item.name, ()):
            preconditions = self._problem.encode_facts(method.needs)
            if self._is_applicable(method, preconditions, node):
                ancestors = (*item.ancestors, (item.name, node.state))
                subitems = tuple(_AgendaItem(name, item.conditions | preconditions, ancestors) for name in method.steps)
                yield replace(node, agenda=subitems + remaining_agenda)

    def _is_applicable(self, method: Method, preconditions: Facts, node: _SearchNode) -> bool:
        unmet_preconditions = preconditions & ~node.state
        if not unmet_preconditions:
            return True
        if unmet_preconditions & ~self._previously_true_facts:
            return False
        # A method that is already in progress may have removed the preconditions under which it started.
        return self._is_in_progress(method, node.unmatched_finished)

    def _is_in_progress(self, method: Method, finished_names: tuple[str, ...]) -> bool:
        """Return whether any of `finished_names` is a direct or nested step of `method`."""
        descendants = set()
        pending_names = list(method.steps)
        while pending_names:
            name = pending_names.pop()
            if name in descendants:
                continue
            descendants.add(name)
            for submethod in self._methods.get(name, ()):
                pending_names += submethod.steps
        return not descendants.isdisjoint(finished_names)

    def _describe_failure(self, node: _SearchNode) -> str:
        format_facts = self._problem.format_facts
        if not node.agenda:
            return f"the steps end without {format_facts(self._problem.goals & ~node.state)}"
        name = node.agenda[0].name
        if name in self._actions:
            return f'"{name}" lacks {format_facts(self._actions[name].preconditions & ~node.state)}'
        if name in self._methods:
            return f'no method of "{name}" has its needs met'
        return f'"{name}" may not be used'
