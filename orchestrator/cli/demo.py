"""The `demo` command."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from orchestrator.cli import exit_codes
from orchestrator.cli.options import add_setting_options
from orchestrator.cli.output import print_line
from orchestrator.cli.run import run_and_report
from orchestrator.config.settings import Settings, parse_flag_settings
from orchestrator.state.layout import get_state_path
from orchestrator.system.git.command import Git
from orchestrator.system.git.repo import Repo
from orchestrator.system.resources import get_data_directory

_CHECK_COMMAND = shlex.join([sys.executable, "-m", "unittest"])
_GIT_CONFIG = {"user.name": "Demo", "user.email": "demo@example.invalid", "commit.gpgsign": "false"}


@click.command("demo")
@click.option(
    "--pipeline", is_flag=True, help="Run a brief through every pipeline phase instead, with scripted agents."
)
@add_setting_options("agent", "model", "max_cost")
def command(pipeline: bool, **flags: Any) -> int:
    """Run a loop that fixes a failing test suite in a temporary repository."""
    cli_settings = parse_flag_settings(flags)
    demo_directory = get_data_directory("templates") / "demo"
    if not pipeline:
        return _run_loop_demo(demo_directory, cli_settings)
    if cli_settings.get_explicit_values():
        raise click.UsageError("--pipeline is scripted, and takes no other option.")
    return _run_pipeline_demo(demo_directory / "pipeline")


def _run_loop_demo(demo_directory: Path, cli_settings: Settings) -> int:
    scripted_agent = shlex.join([sys.executable, str(demo_directory / "agent.py")])
    settings = cli_settings.merge_onto(Settings(agent=scripted_agent, check=(_CHECK_COMMAND,)))
    with _create_temporary_repo(demo_directory / "project") as repo:
        print_line(f"A temporary repository with three bugs: {repo.root}", bold=True)
        if cli_settings.agent is None:
            print_line("The agent is a script, not a model, and its cost is simulated.")
            print_line("To use a real agent: `orchestrator demo --agent claude`.")
        print_line()
        exit_code = run_and_report(repo, None, settings, as_json=False)
        print_line("\n$ git log --oneline", bold=True)
        print_line(repo.git("log", "--oneline", "--no-color", "--no-show-signature"))
        print_line(f"\nThe state file: {repo.root / get_state_path('validate')}")
    return exit_code


def _run_pipeline_demo(demo_directory: Path) -> int:
    coding_agent = shlex.join([sys.executable, "-B", str(demo_directory / "maker.py")])
    reviewer = shlex.join([sys.executable, "-B", str(demo_directory / "reviewer.py")])
    flags = ["--agent", coding_agent, "--reviewer", reviewer, "--check", _CHECK_COMMAND]
    with _create_temporary_repo(demo_directory / "project") as repo, tempfile.TemporaryDirectory() as state_directory:
        print_line(f"A temporary repository with a brief, and every loop enabled: {repo.root}", bold=True)
        print_line(
            "The coding agent and the reviewer are scripts, not models. They kill the runner once in each phase."
        )

        def run_subcommand(*args: str, hidden_args: Sequence[str] = ()) -> int:
            print_line(f"\n$ orchestrator {' '.join(args)}", bold=True)
            argv = [sys.executable, "-P", "-m", "orchestrator", *args, *hidden_args]
            env = {**os.environ, "DEMO_KILLS": state_directory, "XDG_STATE_HOME": state_directory}
            with subprocess.Popen(argv, cwd=repo.root, env=env, stdin=subprocess.DEVNULL) as process:
                Path(state_directory, "runner").write_text(str(process.pid))  # The scripts kill this process.
            return process.returncode

        while True:
            exit_code = run_subcommand("pipeline", "run", "brief.md", hidden_args=flags)
            if exit_code == -signal.SIGKILL:
                print_line("Killed with SIGKILL.", fg="red")
            elif exit_code != exit_codes.PAUSED or run_subcommand("approve") != exit_codes.OK:
                break
        if exit_code == exit_codes.OK:
            exit_code = run_subcommand("finish")
        print_line(f"\nFor the full history, run `git log` in {repo.root}")
    return exit_code


def _create_temporary_repo(source_directory: Path) -> Repo:
    """Commit a copy of `source_directory` to a new repository, which remains for the user to inspect."""
    root = Path(tempfile.mkdtemp(prefix="orchestrator-demo-"))
    shutil.copytree(source_directory, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    git = Git(root)
    git("init", "--quiet", "--initial-branch=main")
    for key, value in _GIT_CONFIG.items():
        git("config", key, value)
    git("add", "--all")
    git("commit", "--quiet", "-m", "Start the project")
    return Repo.discover(root)
