"""The `toggles` command."""

from collections.abc import Iterable

import click

from orchestrator.cli.output import json_option, print_json, print_line, print_table
from orchestrator.config.settings import load_config
from orchestrator.config.toggles import BUILT_IN_LOOPS, load_toggles
from orchestrator.system.git.repo import Repo


@click.command("toggles")
@json_option
def command(as_json: bool) -> None:
    """Show each loop's toggle level, and where it is set."""
    with Repo.discover() as repo:
        toggles = load_toggles(repo.root)
        loop_names = [*BUILT_IN_LOOPS, *load_config(repo.root).loops]
    if "validate" in toggles.entries:
        loop_names.append("validate")
    toggle_by_name = {name: toggles[name] for name in loop_names}
    for toggle in toggle_by_name.values():
        if toggle.warning:
            print_line(f"Warning: {toggle.warning}", err=True, fg="yellow")
    if as_json:
        print_json({name: {"level": toggle.level, "source": toggle.source} for name, toggle in toggle_by_name.items()})
    else:
        rows = [(name, toggle.level, toggle.source) for name, toggle in toggle_by_name.items()]
        print_table(("LOOP", "LEVEL", "SOURCE"), rows)


def print_toggles(repo: Repo, loop_names: Iterable[str]) -> None:
    """Print the level and source of the toggle for each of `loop_names` to stderr."""
    toggles = load_toggles(repo.root)
    for name in loop_names:
        toggle = toggles[name]
        if toggle.warning:
            print_line(f"Warning: {toggle.warning}", err=True, fg="yellow")
        print_line(f"{name}: {toggle.level} ({toggle.source})", err=True)
