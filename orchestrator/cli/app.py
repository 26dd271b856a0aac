"""The root command group, and the conversion of every exception to a message and an exit code."""

import os
import signal
import tempfile
import traceback
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import exit_codes
from orchestrator.cli.output import print_line
from orchestrator.system.errors import (
    EscalatedError,
    NotFoundError,
    OrchestratorError,
    SignalInterrupt,
    SuspendedError,
    suggest_choice,
)

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# The summaries are declared here so that `--help` does not import the commands' modules.
COMMAND_SUMMARIES = {
    "demo": "Run an example loop in a temporary repository.",
    "init": "Detect the agent and the check, and write the config file.",
    "run": "Loop until the check passes or a stop rule fires.",
    "finish": "Turn completed work into a clean branch and a pull request.",
    "status": "List the loops.",
    "log": "Show a loop's records.",
    "report": "Write a report of action items and each loop's results.",
    "review": "Accept or reject the test changes that a loop proposes.",
    "stop": "Pause after the current iteration.",
    "resume": "Continue a loop from its committed state.",
    "extend": "Amend a loop's definition and reactivate it.",
    "close": "Abandon a loop.",
    "prune": "Remove managed worktrees and branches that are merged or finished.",
    "plan": "Split a goal into tasks, and run them in parallel.",
    "pipeline": "Take a feature from its brief to archived code.",
    "approve": "Approve or reject the pipeline's pending gate.",
    "loop": "Run one toggled loop.",
    "surface": "Give the agent a small, reviewed set of an API's tools.",
    "fleet": "Run one loop over many repositories and machines.",
    "ratchet": "Find weakened tests and criteria, or approve a weakening.",
    "hooks": "Manage the ratchet's git and agent hooks.",
    "audit": "Verify from git history that each loop followed its rules.",
    "verify": "Detect problems that would make a run fail, at no cost.",
    "completion": "Print the shell completion script.",
    "toggles": "Show which loops are enabled.",
}
# The sections of the root `--help`, keyed by the first command in each.
_SECTION_HEADINGS = {
    "demo": "Getting started",
    "status": "Managing loops",
    "plan": "Larger workflows",
    "ratchet": "Guards and settings",
}
_EXIT_CODE_BY_ERROR_TYPE = {
    NotFoundError: exit_codes.FINDINGS,
    EscalatedError: exit_codes.ESCALATED,
    SuspendedError: exit_codes.PAUSED,
}


class LazyGroup(click.Group):
    """A group that imports a subcommand on demand: each key of `summaries` names a module of `package`.

    `headings` maps a subcommand to the `--help` section that starts with it.
    """

    def __init__(
        self, *args: Any, package: str, summaries: dict[str, str], headings: dict[str, str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._package = package
        self._summaries = summaries
        self._headings = headings or {}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._summaries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._summaries:
            return None
        try:
            command: click.Command = import_module(f"{self._package}.{cmd_name}").command
        except OrchestratorError:
            if ctx.resilient_parsing:  # Shell completion must not print a missing-extra error into the prompt.
                return click.Command(cmd_name)
            raise
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        subcommand_items = [
            CompletionItem(name, help=summary)
            for name, summary in self._summaries.items()
            if name.startswith(incomplete)
        ]
        return subcommand_items + click.Command.shell_complete(self, ctx, incomplete)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name not in self._summaries and not name.startswith("-") and not ctx.resilient_parsing:
            raise OrchestratorError(f'there is no command "{name}".', suggest_choice(name, self._summaries))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        heading = "Commands"
        for name, summary in self._summaries.items():
            heading = self._headings.get(name, heading)
            sections.setdefault(heading, []).append((name, summary))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


@click.group(
    cls=LazyGroup,
    package="orchestrator.cli",
    summaries=COMMAND_SUMMARIES,
    headings=_SECTION_HEADINGS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="loop-orchestrator")
def app() -> None:
    """Run a coding agent unattended, and verify its result."""


def run_command(argv: list[str]) -> int:
    """Run the command in `argv`, print any error, and return the exit code."""
    try:
        return app.main(argv, "orchestrator", standalone_mode=False) or exit_codes.OK
    except click.exceptions.NoArgsIsHelpError as error:
        print_line(error.format_message(), err=True)
        return exit_codes.ERROR
    except click.UsageError as error:
        if isinstance(error, click.NoSuchOption) and any(map(_is_dash_prefixed_goal, argv)):
            hint = "pass it last, after `--`, or in a file with `--goal-file`."
            return _report_error("a goal that starts with a dash is parsed as a flag.", hint, exit_codes.ERROR)
        command_path = error.ctx.command_path if error.ctx else "orchestrator"
        return _report_error(error.format_message(), f"see `{command_path} --help`.", exit_codes.ERROR)
    except OrchestratorError as error:
        return _report_error(error.message, error.hint, _get_exit_code(error))
    except SignalInterrupt as error:
        message = f"interrupted by {signal.Signals(error.signal).name}."
        hint = error.hint or "run the same command again to continue."
        return _report_error(message, hint, exit_codes.SIGNAL_BASE + error.signal)
    except (click.Abort, KeyboardInterrupt):
        return _report_error("interrupted by SIGINT.", "", exit_codes.SIGNAL_BASE + signal.SIGINT)
    except OSError as error:
        return _report_error(f"{error}.", "fix the cause, then run the same command again.", exit_codes.ERROR)
    except Exception as error:
        descriptor, traceback_path = tempfile.mkstemp(prefix="orchestrator-bug-", suffix=".txt")
        with os.fdopen(descriptor, "w", encoding="utf-8") as traceback_file:
            traceback_file.write(_sanitize_text(traceback.format_exc()))
        message = f"this is a bug in orchestrator ({type(error).__name__}: {error})."
        hint = f"committed work is safe. Please report the bug, with the details in {traceback_path}."
        return _report_error(message, hint, exit_codes.INTERNAL_ERROR)


def _is_dash_prefixed_goal(argument: str) -> bool:
    """Return whether `argument` starts like a flag but has several words before any `=`."""
    return argument.startswith("-") and len(argument.partition("=")[0].split()) > 1


def _get_exit_code(error: OrchestratorError) -> int:
    for error_type, exit_code in _EXIT_CODE_BY_ERROR_TYPE.items():
        if isinstance(error, error_type):
            return exit_code
    return exit_codes.ERROR


def _sanitize_text(text: str) -> str:
    from orchestrator.system.secrets import SecretMasker  # Imported lazily, to keep `--help` fast.

    return SecretMasker(os.environ).sanitize_text(text)


def _report_error(message: str, hint: str, exit_code: int) -> int:
    print_line(f"Error: {_sanitize_text(message)}", err=True, fg="red")
    if hint:
        print_line(f"Hint: {hint}", err=True)
    return exit_code
