"""The command line: the only package that prints, prompts or chooses an exit code."""

import gc
import os
import sys


def main(argv: list[str] | None = None) -> int:
    """Run the command in `argv` and return its exit code. With None, use `sys.argv` and expect the process to exit."""
    if argv is None and sys.argv[1:] in (["hooks", "pre-write"], ["hooks", "pre-commit"]):
        gc.disable()  # A hook process runs for milliseconds, most of them spent on imports.
        from orchestrator.cli.hook_handlers import handle_pre_commit, handle_pre_write

        exit_code = handle_pre_write() if sys.argv[2] == "pre-write" else handle_pre_commit()
        sys.stderr.flush()
        os._exit(exit_code)  # Interpreter finalization would add several milliseconds.

    from orchestrator.cli.app import run_command

    exit_code = run_command(sys.argv[1:] if argv is None else argv)
    _flush_output()
    if argv is None:
        gc.freeze()  # The garbage collections at interpreter exit would take about 0.1 seconds.
    return exit_code


def _flush_output() -> None:
    """Flush stdout and stderr, and redirect a broken pipe so that the flush at exit cannot change the exit code."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
