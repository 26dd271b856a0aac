"""The click options that are generated from the settings in `state/definition.py`.

The values reach a command as strings. `parse_flag_settings` validates them with the rules of the config file.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from orchestrator.cli.completion import complete_agent_names
from orchestrator.config.settings import format_flag
from orchestrator.state.definition import SETTINGS
from orchestrator.state.setting import Setting, ValueType
from orchestrator.system.git.repo import find_worktree_root

F = TypeVar("F", bound=Callable[..., Any])

SANDBOX_FLAGS = tuple(key for key in SETTINGS if key.startswith("sandbox"))
PROOF_FLAGS = ("require_proof", "no_proof", "second_opinion")
METRIC_FLAGS = ("metric", "metric_name", "maximize", "target")
RUN_FLAGS = tuple(key for key, setting in SETTINGS.items() if setting.has_flag and key not in METRIC_FLAGS)


def add_setting_options(*keys: str, exclude: tuple[str, ...] = ()) -> Callable[[F], F]:
    """Return a decorator that adds an option for each setting in `keys` (default: `RUN_FLAGS`) not in `exclude`."""
    settings = [SETTINGS[key] for key in keys or RUN_FLAGS if key not in exclude]

    def add_options(function: F) -> F:
        for setting in reversed(settings):
            function = _build_option(setting)(function)
        return function

    return add_options


def _build_option(setting: Setting) -> Callable[[F], F]:
    value_type = setting.value_type
    if value_type in (ValueType.BOOLEAN, ValueType.SANDBOX_MODE):
        flag = format_flag(setting.name)
        if setting.has_negation:
            flag += f"/{format_flag(f'no_{setting.name}')}"
        return click.option(flag, is_flag=True, default=None, help=setting.description)
    return click.option(
        format_flag(setting.name),
        metavar=setting.metavar,
        type=click.Path(readable=False) if value_type is ValueType.FILE else None,
        multiple=value_type.is_list,
        shell_complete=complete_agent_names if value_type in (ValueType.AGENT, ValueType.AGENT_LIST) else None,
        callback=_resolve_directory if value_type is ValueType.DIRECTORY else None,
        help=f"{setting.description} Repeatable." if value_type.is_list else setting.description,
    )


def _resolve_directory(_context: click.Context, _parameter: click.Parameter, directory: str | None) -> str | None:
    """Make `directory` relative to the repository root. It may be given relative to the root or to the cwd."""
    if directory is None or not Path(directory).is_dir():
        return directory
    return os.path.relpath(Path(directory).resolve(), find_worktree_root(Path.cwd()))
