"""The solver, which repeats a search until its plan fits the timebox."""

from collections import deque
from collections.abc import Callable

from orchestrator.planning.plan.graph import compute_remaining_ms
from orchestrator.planning.plan.validate import filter_errors, validate_plan
from orchestrator.planning.planners.classical.budget import SearchBudget, SearchError
from orchestrator.planning.planners.classical.heuristics import Heuristic
from orchestrator.planning.planners.classical.problem import Action, Problem
from orchestrator.planning.planners.classical.reachability import prune_to_timebox, require_reachable
from orchestrator.planning.planners.classical.search_input import SearchInput
from orchestrator.planning.planners.classical.solution import Solution, build_solution
from orchestrator.system.units import format_duration

DEFAULT_MAX_SEARCHES = 10

SearchFunction = Callable[[Problem, Heuristic | None, SearchBudget], list[Action]]


class Solver:
    """A driver for one search algorithm.

    A search counts steps and ignores durations. If its plan exceeds the timebox, the solver searches again with one of
    the plan's operators excluded, slowest first.
    """

    def __init__(
        self, inputs: SearchInput, search: SearchFunction, heuristic: Heuristic | None, budget: SearchBudget
    ) -> None:
        self._inputs = inputs
        self._search = search
        self._heuristic = heuristic
        self._budget = budget
        self.search_count = 0

    def find_solution(self) -> Solution:
        """Return a solution that fits the request's timebox, if it has one. Raise SearchError if none is found."""
        problem = self._inputs.problem
        timebox_ms = self._inputs.request.timebox_ms
        require_reachable(problem, self._inputs.exclusion_reasons, self._budget)
        if timebox_ms is None:
            return self._run_search(problem)
        problem = prune_to_timebox(problem, timebox_ms, self._budget)
        return self._solve_in_timebox(problem, timebox_ms)

    def _run_search(self, problem: Problem) -> Solution:
        self.search_count += 1
        steps = self._search(problem, self._heuristic, self._budget)
        return build_solution(self._inputs, steps)

    def _solve_in_timebox(self, problem: Problem, timebox_ms: int) -> Solution:
        timebox = format_duration(timebox_ms / 1000)
        max_searches = self._inputs.request.max_iterations or DEFAULT_MAX_SEARCHES
        exclusion_queue: deque[frozenset[str]] = deque([frozenset()])
        queued_exclusions = set(exclusion_queue)
        durations_ms = []
        while exclusion_queue and self.search_count < max_searches:
            excluded_names = exclusion_queue.popleft()
            subproblem = problem.replace_actions(
                action for action in problem.actions if action.name not in excluded_names
            )
            try:
                if excluded_names:  # A provably unsolvable subproblem does not count towards `max_searches`.
                    require_reachable(subproblem, {}, self._budget)
                solution = self._run_search(subproblem)
            except SearchError as error:
                if excluded_names and error.code != "out-of-time":
                    continue
                message = error.message.replace("no plan exists", f"no plan exists within the timebox of {timebox}")
                raise SearchError(error.code, message) from error
            if filter_errors(validate_plan(solution.plan)):
                return solution
            duration_ms = compute_remaining_ms(solution.plan)
            if duration_ms <= timebox_ms:
                return solution
            durations_ms.append(duration_ms)
            for name in _list_slowest_tasks(solution):
                exclusion = excluded_names | {name}
                if exclusion not in queued_exclusions:
                    queued_exclusions.add(exclusion)
                    exclusion_queue.append(exclusion)
        min_duration = format_duration(min(durations_ms) / 1000)
        raise SearchError(
            "limit-reached",
            f"after {self.search_count} of at most {max_searches} searches, the quickest plan found takes "
            f"{min_duration}, which is over the timebox of {timebox}",
        )


def _list_slowest_tasks(solution: Solution) -> list[str]:
    """Return the names of the unfinished tasks in `solution`, in descending order of duration."""
    unfinished_tasks = [task for task in solution.plan.tasks if not task.done]
    unfinished_tasks.sort(key=lambda task: -(task.estimated_duration_ms or 0))
    return [task.name for task in unfinished_tasks]
