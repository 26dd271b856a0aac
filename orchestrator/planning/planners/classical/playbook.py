"""The playbook file format: facts, the operators that change them, and the methods that decompose tasks."""

from pathlib import Path

from orchestrator.config.schema import FormatVersion, Seconds, StrictModel, Text, TextList, validate_document
from orchestrator.config.yaml_file import YamlDocument, read_yaml
from orchestrator.planning.plan.model import Priority
from orchestrator.system.errors import OrchestratorError, suggest_choice


class Operator(StrictModel):
    """A STRIPS operator, with the fields of the task that it becomes. `needs` lists its preconditions."""

    name: Text
    needs: TextList = ()
    adds: TextList = ()
    removes: TextList = ()
    description: str = ""  # `{goal}` is replaced with the goal of the plan.
    check: TextList = ()
    duration: Seconds | None = None
    priority: Priority = "medium"
    tools: TextList = ()


class Method(StrictModel):
    """A decomstep_index of `task` into `steps`, which applies if the facts in `needs` hold."""

    task: Text
    needs: TextList = ()
    steps: TextList = ()


class Playbook(StrictModel):
    """The content of a playbook file. `root` is the task to decompose, and `match` lists keywords of goals."""

    format: FormatVersion = 1
    initial: TextList
    goals: TextList
    operators: tuple[Operator, ...]
    methods: tuple[Method, ...] = ()
    root: Text | None = None
    match: TextList = ()


def read_playbook(file: Path, display_name: str) -> Playbook:
    """Read and validate the playbook in `file`. Error messages refer to it as `display_name`."""
    document = read_yaml(file, display_name)
    if document is None:
        raise OrchestratorError(f"there is no playbook {display_name}.", "check the path.")
    playbook = validate_document(Playbook, document)
    if not playbook.goals:
        raise document.build_error(["goals"], "`goals` is empty", "list the facts that must hold at the end.")
    _check_operators(playbook, document)
    _check_methods(playbook, document)
    return playbook


def _check_operators(playbook: Playbook, document: YamlDocument) -> None:
    first_indexes: dict[str, int] = {}
    for index, operator in enumerate(playbook.operators):
        if first_indexes.setdefault(operator.name, index) != index:
            line = document.get_line_number(["operators", first_indexes[operator.name], "name"])
            message = f'the operator "{operator.name}" is given twice, first on line {line}'
            raise document.build_error(["operators", index, "name"], message, "rename one of them.")


def _check_methods(playbook: Playbook, document: YamlDocument) -> None:
    operator_names = {operator.name for operator in playbook.operators}
    task_names = {method.task for method in playbook.methods}
    defined_names = operator_names | task_names
    for index, method in enumerate(playbook.methods):
        if method.task in operator_names:
            message = f'"{method.task}" names both a task and an operator'
            raise document.build_error(["methods", index, "task"], message, "rename one of them.")
        for step_index, step in enumerate(method.steps):
            if step not in defined_names:
                message = f'the step "{step}" is neither an operator nor the task of a method'
                raise document.build_error(
                    ["methods", index, "steps", step_index], message, suggest_choice(step, defined_names)
                )
    if playbook.root is not None and playbook.root not in defined_names:
        message = f'the root "{playbook.root}" is not the task of any method'
        raise document.build_error(["root"], message, suggest_choice(playbook.root, task_names))
