"""The output of `--dry-run`."""

from typing import Any

from orchestrator.cli.output import print_json, print_line
from orchestrator.state import formats
from orchestrator.state.definition import LoopDefinition


def print_definition(
    definition: LoopDefinition, as_json: bool, *, prompt: str | None = None, **extra_fields: Any
) -> None:
    """Print `definition` under its stored keys, with `extra_fields` and `prompt`. Text output omits empty values."""
    fields = formats.serialize_value(definition, include_defaults=True)
    if as_json:
        print_json({"definition": fields, "prompt": prompt, **extra_fields})
        return
    for key, value in (fields | extra_fields).items():
        if value:
            print_line(f"{key}: {', '.join(value) if isinstance(value, list) else value}")
    if prompt:
        print_line(f"\n{prompt}")
