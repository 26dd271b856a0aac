"""The `stop` command."""

import click

from orchestrator.cli.completion import complete_loop_ids
from orchestrator.cli.output import print_line
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.worktrees import list_managed_worktrees
from orchestrator.system import locks
from orchestrator.system.git.repo import Repo


@click.command("stop")
@click.argument("loop_id", metavar="[ID]", required=False, shell_complete=complete_loop_ids)
def command(loop_id: str | None) -> None:
    """Pause after the current iteration. Without an ID, pause every running loop."""
    with Repo.discover() as repo:
        worktrees = [repo.register_child(Repo.discover(root)) for _, root in list_managed_worktrees(repo)]
        loop_id_by_lock_directory = {}
        for checkout in (repo, *worktrees):
            holder = locks.get_lock_holder(checkout.private_directory)
            if holder and loop_id in (None, holder.loop_id):
                loop_id_by_lock_directory[checkout.private_directory] = holder.loop_id
        for lock_directory, running_id in loop_id_by_lock_directory.items():
            locks.get_stop_file(lock_directory).touch()
            print_line(f"{running_id} will pause after this iteration.")
        if loop_id_by_lock_directory:
            return
        if loop_id:
            print_line(f"{LoopCatalog(repo).find_loop(loop_id).id} is not running.")
        else:
            print_line("No loop is running.")
