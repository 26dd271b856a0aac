"""The `hooks` commands."""

import click

from orchestrator.cli.hook_handlers import handle_pre_commit, handle_pre_write
from orchestrator.cli.output import print_line
from orchestrator.ratchet.hooks import agent_hooks, git_hook
from orchestrator.system.git.repo import Repo

agent_option = click.option(
    "--agent",
    "agents",
    multiple=True,
    type=click.Choice(list(agent_hooks.HOOK_SPECS)),
    help="Select this agent's pre-write hook. Repeatable.",
)


@click.group("hooks")
def command() -> None:
    """Manage the git and agent hooks that report a weakened test before it is committed."""


@command.command()
@agent_option
@click.option("--shared", is_flag=True, help="Allow a core.hooksPath outside this repository.")
def install(agents: tuple[str, ...], shared: bool) -> None:
    """Install the git hook, and each named agent's pre-write hook."""
    with Repo.discover() as repo:
        print_line(f"Installed {git_hook.install_git_hook(repo, shared=shared)}")
        for agent in agents:
            print_line(f"Added the orchestrator hook to {agent_hooks.install_agent_hook(repo, agent)}")
    if "codex" in agents:
        print_line("Codex skips a project's hooks until you trust them in Codex.")


@command.command()
@agent_option
def uninstall(agents: tuple[str, ...]) -> None:
    """Remove the named agents' hooks. Without --agent, remove every orchestrator hook."""
    with Repo.discover() as repo:
        changed_files = [] if agents else git_hook.uninstall_git_hook(repo)
        for agent in agents or agent_hooks.HOOK_SPECS:
            changed_files += agent_hooks.uninstall_agent_hook(repo, agent)
    for file in changed_files:
        print_line(f"Removed the orchestrator hook from {file}")
    if not changed_files:
        print_line("No orchestrator hook is installed.")


@command.command("pre-write")
def pre_write() -> int:
    """Check an agent's tool call, given as JSON on stdin. Exit 2 blocks it."""
    return handle_pre_write()


@command.command("pre-commit")
def pre_commit() -> int:
    """Check the pending commit. Exit 1 blocks it."""
    return handle_pre_commit()
