"""The `completion` command, and the shell completion callbacks.

Most commands import this module, so each callback imports its dependencies lazily.
"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.shell_completion import get_completion_class

from orchestrator.cli.output import print_line
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo, find_worktree_root

if TYPE_CHECKING:
    from orchestrator.config.settings import Config


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the shell completion script.

    Add `eval "$(orchestrator completion bash)"` to your shell's startup file. For fish, pipe the script to `source`.
    """
    completion_class = get_completion_class(shell)
    assert completion_class is not None
    completer = completion_class(context.find_root().command, {}, "orchestrator", "_ORCHESTRATOR_COMPLETE")
    print_line(completer.source())


def complete_loop_ids(_context: click.Context, _parameter: click.Parameter, prefix: str) -> list[str]:
    from orchestrator.store.catalog import LoopCatalog

    with suppress(OrchestratorError), Repo.discover() as repo:
        return [loop_id for loop_id in LoopCatalog(repo).list_loops() if loop_id.startswith(prefix)]
    return []


def complete_agent_names(_context: click.Context, _parameter: click.Parameter, prefix: str) -> list[str]:
    from orchestrator.agents.registry import BUILT_IN_AND_PRESET_NAMES, find_adapter_plugins

    names = (*BUILT_IN_AND_PRESET_NAMES, *find_adapter_plugins(), *_load_config_or_default().agents)
    return [name for name in names if name.startswith(prefix)]


def complete_toggle_names(_context: click.Context, _parameter: click.Parameter, prefix: str) -> list[str]:
    from orchestrator.config.toggles import BUILT_IN_LOOPS

    names = ("validate", *BUILT_IN_LOOPS, *_load_config_or_default().loops)
    return [name for name in names if name.startswith(prefix)]


def _load_config_or_default() -> "Config":
    from orchestrator.config.settings import Config, load_config

    with suppress(OrchestratorError):
        return load_config(find_worktree_root(Path.cwd()))
    return Config()
