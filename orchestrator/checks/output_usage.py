"""Decide whether a script tests or measures a command's output. Such a command is source, and no part of the check."""

import posixpath
import re
from collections.abc import Sequence

from orchestrator.checks.programs import find_interpreter
from orchestrator.checks.shell import ShellScript, SimpleCommand

# Piping into one of these only displays the output, and does not test it.
_DISPLAY_FILTERS = frozenset({"tee", "tail", "head", "cat"})
# In a metric's command, these only extract the number from the measuring script's output.
_METRIC_FILTERS = _DISPLAY_FILTERS | {"grep", "awk", "sed", "cut", "jq", "tr"}
_COMPARISON_PROGRAM = re.compile(r"diff|cmp|[ef]?grep|rg|jq|test|\[\[?|\w+sum|git")


def is_output_tested(command: SimpleCommand, pipeline: Sequence[SimpleCommand], script: ShellScript) -> bool:
    """Return whether `script` compares the output of `command`, a member of `pipeline`. Logging it does not count."""
    consumers = pipeline[pipeline.index(command) + 1 :]
    if any(map(_is_comparison, consumers)) and not _has_filter(pipeline, _DISPLAY_FILTERS):
        return True
    output_paths = list_output_paths(command)
    names = {*output_paths, *filter(None, map(posixpath.dirname, output_paths))} - {"/tmp"}
    return any(names.intersection(_list_inputs(other)) for other in _list_comparing_commands(script, command))


def is_substitution_tested(command: SimpleCommand, script: ShellScript, source: str) -> bool:
    """Return whether `script`, parsed from `source`, uses the substitutions in `command` other than to print them."""
    assignment = re.match(r"(\w+)=", command.words[0]) if len(command.words) == 1 else None
    if not assignment:
        return True
    reference = rf"\$\{{?{assignment[1]}\b"
    inputs = [word for other in _list_comparing_commands(script, command) for word in _list_inputs(other)]
    return bool(re.search(reference, " ".join(inputs)) or re.search(rf'\bcase "?{reference}', source))


def is_output_measured(command: SimpleCommand, pipeline: Sequence[SimpleCommand]) -> bool:
    """Return whether the last line of a metric's script times `command`, counts its output or discards it."""
    if "time" in command.words or (command.is_piped and not _has_filter(pipeline, _METRIC_FILTERS)):
        return True
    return any(redirect.operator == ">" and redirect.descriptor != "2" for redirect in command.redirects)


def list_output_paths(command: SimpleCommand) -> list[str]:
    """Return the files to which `command` redirects its output."""
    targets = [redirect.target for redirect in command.redirects if redirect.operator in (">", ">>", ">|", "&>")]
    return [posixpath.normpath(target) for target in targets if not target.startswith("/dev/")]


def _has_filter(pipeline: Sequence[SimpleCommand], filters: frozenset[str]) -> bool:
    return any(filters.intersection(consumer.words[:1]) for consumer in pipeline[1:])


def _is_comparison(command: SimpleCommand) -> bool:
    """Return whether the exit status of `command` depends on its input. `grep -v` only removes lines."""
    program = command.words[0] if command.words else ""
    if program.endswith("grep") and "-v" in command.words:
        return False
    return bool(_COMPARISON_PROGRAM.fullmatch(program) or find_interpreter(program) or program.startswith("./"))


def _list_comparing_commands(script: ShellScript, producer: SimpleCommand) -> list[SimpleCommand]:
    """Return the commands of the pipelines in `script` that compare, except the error handler of `producer`."""
    commands: list[SimpleCommand] = []
    is_error_handler = False
    for pipeline in script.pipelines:
        if producer not in pipeline and not is_error_handler and any(map(_is_comparison, pipeline)):
            commands += pipeline
        is_error_handler = pipeline[-1] is producer and producer.terminator == "||"
    return commands


def _list_inputs(command: SimpleCommand) -> list[str]:
    redirected = [redirect.target for redirect in command.redirects if redirect.operator.startswith("<")]
    substituted = " ".join(command.substitutions).split()
    return [posixpath.normpath(word) for word in (*command.words[1:], *redirected, *substituted)]
