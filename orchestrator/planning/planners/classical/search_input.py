"""The combination of a playbook and a request: the state to plan from, and the operators that may be used."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.planning.plan.graph import sort_topologically
from orchestrator.planning.plan.model import Task
from orchestrator.planning.plan.validate import PlanFinding
from orchestrator.planning.planners.classical.feedback import Feedback
from orchestrator.planning.planners.classical.playbook import Operator, Playbook
from orchestrator.planning.planners.classical.problem import Problem
from orchestrator.planning.planners.protocol import PlanRequest
from orchestrator.system.errors import OrchestratorError, suggest_choice
from orchestrator.system.text import make_slug

_ADAPTATION_VERBS = ("avoid", "allow")


@dataclass(frozen=True)
class SearchInput:
    """A search problem, with the data that is needed to convert its solution back to tasks."""

    request: PlanRequest
    problem: Problem
    operator_names: Mapping[str, str]  # By task id, for each task of `request.plan` that corresponds to an operator.
    finished_tasks: tuple[Task, ...]  # One for each of `problem.finished_actions`.
    avoided_operators: frozenset[str]
    exclusion_reasons: Mapping[str, str]  # By name, for each operator that is excluded from `problem`.
    feedback: Feedback

    @classmethod
    def from_request(cls, playbook: Playbook, request: PlanRequest) -> "SearchInput":
        """Apply the finished tasks, facts, feedback and tool limits of `request` to `playbook`."""
        previous_tasks = {task.name: task for plan in request.previous_plans for task in plan.tasks}
        operators = [_inherit_duration(operator, previous_tasks.get(operator.name)) for operator in playbook.operators]
        # The operators that a previous plan used come first, so that they win ties.
        operators.sort(key=lambda operator: operator.name not in previous_tasks)
        problem = Problem.from_playbook(playbook.model_copy(update={"operators": tuple(operators)}))

        actions = {action.name: action for action in problem.actions}
        tasks = request.plan.by_id()
        operator_names = _map_tasks_to_operators(request, playbook)
        finished_tasks = tuple(
            tasks[task_id]
            for task_id in sort_topologically(request.plan)
            if task_id in operator_names and tasks[task_id].done
        )
        unfinished_operators = {task_id: name for task_id, name in operator_names.items() if not tasks[task_id].done}
        feedback = Feedback.from_text(request.feedback, unfinished_operators)
        avoided_names = _collect_avoided_operators(request, operator_names) | feedback.avoided_operators
        avoided_operators = frozenset(avoided_names & actions.keys())
        exclusion_reasons = {}
        for operator in operators:
            if reason := _get_exclusion_reason(operator, avoided_operators, request.tools):
                exclusion_reasons[operator.name] = reason
        problem = replace(
            problem,
            initial_state=problem.initial_state | problem.encode_facts(_get_context_facts(request, problem)),
            actions=tuple(action for action in problem.actions if action.name not in exclusion_reasons),
            finished_actions=tuple(actions[operator_names[task.id]] for task in finished_tasks),
        )
        return cls(request, problem, operator_names, finished_tasks, avoided_operators, exclusion_reasons, feedback)

    def report_ignored_inputs(self) -> Iterator[PlanFinding]:
        """Yield a warning for each input in the request that the classical planner cannot use."""
        is_feedback_used = self.feedback.avoided_operators or self.feedback.notes
        unused_feedback = "" if is_feedback_used else self.request.feedback
        for input_name, text in (("feedback", unused_feedback), ("performance", self.request.performance)):
            if text.strip():
                message = f"the classical planner reads only feedback that names a task, so the {input_name} is unused"
                yield PlanFinding(f"{input_name}-ignored", message, "warning")
        valid_names = {operator.name for operator in self.problem.playbook.operators}
        for adaptation in self.request.adaptations:
            verb, name = _parse_adaptation(adaptation)
            if verb not in _ADAPTATION_VERBS:
                message = f'the adaptation "{adaptation}" is neither `avoid:OPERATOR` nor `allow:OPERATOR`'
                yield PlanFinding("adaptation-ignored", message, "warning")
            elif name not in valid_names:
                message = f'the adaptation "{adaptation}" names no operator; {suggest_choice(name, valid_names)}'
                yield PlanFinding("adaptation-ignored", message.removesuffix("."), "warning")


def _inherit_duration(operator: Operator, previous_task: Task | None) -> Operator:
    if operator.duration is None and previous_task and previous_task.estimated_duration_ms:
        return operator.model_copy(update={"duration": previous_task.estimated_duration_ms / 1000})
    return operator


def _map_tasks_to_operators(request: PlanRequest, playbook: Playbook) -> dict[str, str]:
    """Map task ids to operator names. A task is matched by its name or, if the user renamed it, by its id."""
    valid_names = {operator.name for operator in playbook.operators}
    renamed_ids = {task_id for task_id, field in request.locks if field == "name"}
    original_names = {make_slug(name): name for name in sorted(valid_names) if make_slug(name) in renamed_ids}
    names = {task.id: original_names.get(task.id, task.name) for task in request.plan.tasks}
    return {task_id: name for task_id, name in names.items() if name in valid_names}


def _collect_avoided_operators(request: PlanRequest, operator_names: Mapping[str, str]) -> set[str]:
    """Return the operators that failed, that an adaptation avoids, or that a previous revision avoided.

    Avoidance persists across revisions; otherwise, revisions would alternate between two failing operators forever.
    """
    avoided_names = set(_parse_string_list(request.plan.metadata.context.get("avoid")))
    avoided_names |= {operator_names[task_id] for task_id in request.failed if task_id in operator_names}
    for verb, name in map(_parse_adaptation, request.adaptations):
        if verb == "avoid":
            avoided_names.add(name)
        elif verb == "allow":
            avoided_names.discard(name)
    return avoided_names


def _get_exclusion_reason(
    operator: Operator, avoided_operators: frozenset[str], allowed_tools: tuple[str, ...] | None
) -> str | None:
    if operator.name in avoided_operators:
        return "failed or is to be avoided"
    if allowed_tools is None:
        return None
    missing_tools = [tool for tool in operator.tools if tool not in allowed_tools]
    return f"needs the tool {missing_tools[0]}" if missing_tools else None


def _get_context_facts(request: PlanRequest, problem: Problem) -> list[str]:
    """Return the additional initial facts under the context key `facts`. Raise OrchestratorError for an unknown one."""
    context = {**request.plan.metadata.context, **request.context}
    names = _parse_string_list(context.get("facts"))
    for name in names:
        if name not in problem.fact_bits:
            raise OrchestratorError(f'the playbook has no fact "{name}".', suggest_choice(name, problem.fact_bits))
    return names


def _parse_adaptation(adaptation: str) -> tuple[str, str]:
    verb, _, operator_name = adaptation.partition(":")
    return verb.strip().lower(), operator_name.strip()


def _parse_string_list(value: Any) -> list[str]:
    """Return the non-empty items of `value`, which is a sequence or a comma-separated string from the command line."""
    items = value if isinstance(value, list | tuple) else str(value or "").split(",")
    strings = (str(item).strip() for item in items)
    return [string for string in strings if string]
