"""Describe the public interface as entries of the form `SUBJECT: STATEMENT`, one to a line.

A later release may add entries but not remove any. For `SUBJECT: requires X`, the reverse holds.
"""

import dataclasses
import inspect

import click
from pydantic import BaseModel

import orchestrator
from orchestrator.cli.app import app

REQUIRES = ": requires "
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "list", dict: "object"}
LITERALS = (type(None), bool, int, float, str, tuple)


def read_pinned_entries(release, name):
    return set((release / "surface" / f"{name}.txt").read_text().splitlines())


def find_breaking_changes(old_entries, new_entries):
    """List the removed entries, and the new requirements on subjects that already existed."""
    old_subjects = {_get_subject(entry) for entry in old_entries}
    removed = [f"removed {entry}" for entry in old_entries - new_entries if REQUIRES not in entry]
    added = [
        f"new {entry}"
        for entry in new_entries - old_entries
        if REQUIRES in entry and _get_subject(entry) in old_subjects
    ]
    return sorted(removed + added)


def _get_subject(entry):
    return entry.partition(": ")[0]


def describe_shape(subject, value, path=""):
    """Yield the path and type of every nested field of the JSON `value`. A null yields no type."""
    if path:
        yield f"{subject}: {path}"
    if value is not None:
        yield f"{subject}: {path or '.'} ({JSON_TYPES[type(value)]})"
    if isinstance(value, dict):
        for key, child in value.items():
            yield from describe_shape(subject, child, f"{path}.{key}")
    if isinstance(value, list):
        for child in value:
            yield from describe_shape(subject, child, f"{path}[]")


def describe_commands(command=app, parent=None, name="orchestrator"):
    context = click.Context(command, parent, name, **command.context_settings)
    subject = context.command_path
    params = command.get_params(context)
    yield f"{subject}: is a command"
    for option in (param for param in params if isinstance(param, click.Option)):
        yield from _describe_option(subject, option)
    for number, argument in enumerate((param for param in params if isinstance(param, click.Argument)), 1):
        yield f"{subject}: takes argument {number}"
        yield from _describe_parameter(subject, f"argument {number}", argument)
    if isinstance(command, click.Group):
        for subcommand in command.list_commands(context):
            yield from describe_commands(command.get_command(context, subcommand), context, subcommand)


def _describe_option(subject, option):
    for flag in (*option.opts, *option.secondary_opts):
        yield f"{subject}: takes {flag}" if option.is_flag else f"{subject}: takes {flag} VALUE"
    if option.envvar:
        yield f"{subject}: {option.opts[0]} is read from {option.envvar}"
    yield from _describe_parameter(subject, option.opts[0], option)


def _describe_parameter(subject, name, param):
    if param.required:
        yield f"{subject}{REQUIRES}{name}"
    if param.multiple or param.nargs == -1:
        yield f"{subject}: {name} may be repeated"
    for choice in getattr(param.type, "choices", ()):
        yield f"{subject}: {name} may be {choice}"


def describe_python_api():
    for name in orchestrator.__all__:
        exported = getattr(orchestrator, name)
        yield f"{name}: is exported"
        if inspect.isclass(exported):
            yield from _describe_class(name, exported)
        else:
            yield from _describe_signature(name, exported)


def _describe_class(name, cls):
    if issubclass(cls, BaseModel):
        cls.model_rebuild()  # The signature has no fields until the model is built.
    if not getattr(cls, "_is_protocol", False):
        yield from _describe_signature(name, cls)
    for member in _get_members(cls):
        yield f"{name}: has {member}"
        if inspect.isroutine(getattr(cls, member, None)) and member not in _get_fields(cls):
            yield from _describe_signature(f"{name}.{member}", getattr(cls, member))


def _get_fields(cls):
    if issubclass(cls, BaseModel):
        return set(cls.model_fields)
    if dataclasses.is_dataclass(cls):
        return {field.name for field in dataclasses.fields(cls)}
    return set(inspect.get_annotations(cls))


def _get_members(cls):
    """Return the public members of `cls`, except those from a library, which vary with its version."""
    project_bases = [base for base in cls.__mro__ if base.__module__.startswith("orchestrator.")]
    names = _get_fields(cls).union(*map(vars, project_bases))
    return {name for name in names if not name.startswith(("_", "model_"))}


def _describe_signature(name, function):
    subject = f"{name}()"
    parameters = [
        parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"
    ]
    yield f"{subject}: can be called"
    for position, parameter in enumerate(parameters, 1):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.kind != parameter.POSITIONAL_ONLY:
            yield f"{subject}: takes {parameter.name}="
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{subject}: takes {parameter.name} at position {position}"
        if parameter.default is parameter.empty:
            yield f"{subject}{REQUIRES}{parameter.name}"
        elif isinstance(parameter.default, LITERALS):
            yield f"{subject}: {parameter.name} is {parameter.default!r} by default"


def get_workflow_definitions():
    """Return the workflow definitions that a worker registers, by their Temporal names."""
    from orchestrator.fleet import worker

    definitions = [getattr(value, "__temporal_workflow_definition", None) for value in vars(worker).values()]
    return {definition.name: definition for definition in definitions if definition}


def describe_workflows():
    for name, definition in get_workflow_definitions().items():
        yield f"{name}: is a workflow"
        yield from (f"{name}: has the signal {signal}" for signal in definition.signals)
        yield from (f"{name}: has the update {update}" for update in definition.updates)


DECLARED_INTERFACES = {"commands": describe_commands, "python": describe_python_api, "temporal": describe_workflows}
