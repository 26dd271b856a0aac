"""Generate the command and settings references from the code. `make docs` writes them."""

import typing
from pathlib import Path

import click
from pydantic import BaseModel

from orchestrator.cli.app import app
from orchestrator.config.settings import Config, Settings

DOCS = Path(__file__).resolve().parents[2] / "docs"
GENERATED_NOTE = "Written by `make docs` from the code. Do not edit it."


def format_cell(text):
    return " ".join(text.split()).replace("|", "\\|")


def render_commands(command=app, parent=None, name="orchestrator"):
    context = click.Context(command, parent, name)
    if isinstance(command, click.Group):
        for subcommand_name in command.list_commands(context):
            yield from render_commands(command.get_command(context, subcommand_name), context, subcommand_name)
        return
    paragraphs = "\n\n".join(" ".join(part.split()) for part in command.help.split("\n\n"))
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"## {context.command_path.removeprefix('orchestrator ')}\n\n`{usage}`\n\n{paragraphs}\n"
    options = [param.get_help_record(context) for param in command.params if isinstance(param, click.Option)]
    if options:
        yield "| Option | Meaning |\n|---|---|\n" + "".join(
            f"| `{format_cell(flag)}` | {format_cell(text)} |\n" for flag, text in options
        )


def find_models(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for part in typing.get_args(annotation) for model in find_models(part)]


def render_key_rows(model=Config, prefix=""):
    for name, field in model.model_fields.items():
        if prefix and issubclass(model, Settings) and name in Settings.model_fields:
            continue  # A loop accepts the same keys as the top level.
        yield f"| `{prefix}{name}` | {format_cell(field.description or '')} |"
        for nested_model in find_models(field.annotation):
            placeholder = "NAME." if typing.get_origin(field.annotation) is dict else ""
            yield from render_key_rows(nested_model, f"{prefix}{name}.{placeholder}")


def render_pages():
    table = "\n".join(["| Key | Meaning, and default |", "|---|---|", *render_key_rows()])
    return {
        "commands.md": f"# Commands\n\n{GENERATED_NOTE}\n\n" + "\n".join(render_commands()),
        "settings.md": f"# Settings\n\nThe keys of the [config file](configuration.md). {GENERATED_NOTE}\n\n{table}\n",
    }


if __name__ == "__main__":
    for page, text in render_pages().items():
        (DOCS / page).write_text(text)
