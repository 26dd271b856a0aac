"""Detection of tested functions that used their arguments and now return a constant."""

import re
from collections import defaultdict
from collections.abc import Iterator

from orchestrator.proof.analyzers.heuristics.code import Function, get_statements
from orchestrator.proof.analyzers.heuristics.examples import ExampleIndex
from orchestrator.proof.analyzers.heuristics.files import ChangedFiles, SourceEdit
from orchestrator.proof.analyzers.heuristics.model import HeuristicWarning
from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.literals import Values, get_short_text, parse_constant

KIND = "hard-codes"


def find_warnings(files: ChangedFiles) -> Iterator[HeuristicWarning]:
    stubs = [(edit.after.path, *stub) for edit in files.sources for stub in _find_new_stubs(edit)]
    if not stubs:
        return
    examples = ExampleIndex(files.baseline_examples, {value for _, _, values in stubs for value in values})
    for path, function, values in stubs:
        if examples.has_call(function.name, values):
            detail = f"makes `{function.name}` return a constant, regardless of its arguments"
            yield HeuristicWarning(path, syntax.get_line(function.node), KIND, detail)


def _find_new_stubs(edit: SourceEdit) -> Iterator[tuple[Function, Values]]:
    depended_on_arguments: dict[str, bool] = defaultdict(lambda: True)
    for function in edit.before.functions:
        depended_on_arguments[function.name] &= (
            _has_parameter_reference(function) and _get_constant_result(function, edit.before.language) is None
        )
    for function in edit.after.functions:
        if function.name and depended_on_arguments.get(function.name) and _get_parameter_names(function):
            values = _get_constant_result(function, edit.after.language)
            if values is not None:
                yield function, values


def _get_constant_result(function: Function, language: str) -> Values | None:
    """Return the literals that `function` returns immediately: empty for a boolean, None if not constant."""
    first_statement = next(iter(get_statements(function.body)), None)
    result = function.return_values[0] if function.return_values else None
    if not first_statement or not result:
        return None
    text = get_short_text(result)
    if get_short_text(first_statement).removeprefix("return").strip(" ;") != text:
        return None
    if text.lower() in ("true", "false"):
        return ()
    return parse_constant(text, language) or None


def _has_parameter_reference(function: Function) -> bool:
    return not _get_parameter_names(function).isdisjoint(re.findall(r"\w+", get_short_text(function.body)))


def _get_parameter_names(function: Function) -> set[str]:
    parameters = syntax.get_field(function.node, "parameters") or syntax.get_field(function.node, "parameter")
    return set(re.findall(r"\w+", get_short_text(parameters))) - {"self", "cls"}
