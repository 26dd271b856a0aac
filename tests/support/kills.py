"""Kill a runner at a point that the test chooses: when a command that it started reaches `HANG`."""

from contextlib import suppress

import psutil

from tests.support.project import wait_for_exit, wait_until

HANG = 'echo $$ > "$OUT/pid"; exec sleep 600'


def start_and_kill_loop(project, script, *flags):
    """Start a loop, and kill its runner when the agent hangs. Return the command's arguments and the agent's pid."""
    args = project.build_run_args(script, *flags)
    return args, kill_when_hanging(project, *args)


def kill_when_hanging(project, *args):
    """Start the command with `args`, kill it when a child reaches `HANG`, and return that child's pid."""
    (project.external_directory / "pid").unlink(missing_ok=True)
    child = project.start(*args)
    agent_pid = project.wait_for_file("pid")
    child.kill()
    wait_for_exit(child)
    wait_until(lambda: any(project.root.glob(".git/orchestrator/journal/*.died")))
    return agent_pid


def kill_process_tree(child):
    """Kill `child` and all its descendants at once, as a power failure does."""
    for process in suspend_process_tree(child.pid):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_for_exit(child)


def suspend_process_tree(pid):
    """Suspend `pid` and its descendants, repeating until none is left to fork. Return the suspended processes."""
    root_process = psutil.Process(pid)
    suspended = []
    running = [root_process]
    while running:
        for process in running:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        suspended += running
        running = [process for process in root_process.children(recursive=True) if process not in suspended]
    return suspended
