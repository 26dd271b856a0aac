"""The `init` command."""

import json
from functools import partial
from pathlib import Path
from textwrap import indent
from typing import Any

import click

from orchestrator.agents.registry import detect_agent, is_agent_program
from orchestrator.cli.options import add_setting_options
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.config.detect import detect_check, detect_setup, find_enclosing_package
from orchestrator.config.settings import load_config, parse_flag_settings
from orchestrator.state.layout import CONFIG_FILE, TOGGLES_FILE
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.process.sandbox.registry import create_sandbox
from orchestrator.system.resources import get_data_directory
from orchestrator.system.templates import Templates

_NOT_DETECTED = "none found; set one in the config file"


@click.command("init")
@add_setting_options("check", "agent", "dir", "max_cost", "sandbox")
@json_option
def command(as_json: bool, **flags: Any) -> None:
    """Detect the agent and the check, and write the config file."""
    cli_settings = parse_flag_settings(flags)
    with Repo.discover() as repo:
        directory = cli_settings.dir or find_enclosing_package(Path.cwd(), repo.root)
        package_directory = None if directory == "." else directory
        if (repo.root / CONFIG_FILE).exists():
            hint = "edit it, or delete it and run `orchestrator init` again."
            if package_directory:
                hint += f" To work on this package, use `run --dir {package_directory}`."
            raise OrchestratorError(f"{CONFIG_FILE} exists already.", hint)
        if cli_settings.sandbox:
            create_sandbox()  # Raises if this machine has no working sandbox.
        agent = cli_settings.agent or detect_agent()
        sandbox_mode = cli_settings.merge_onto(load_config(repo.root)).sandbox
        if sandbox_mode is None:
            sandbox_mode = "files" if agent and is_agent_program(agent) else False
        checks = cli_settings.check or tuple(filter(None, [detect_check(repo.root, directory)]))
        carry_patterns = _find_ignored_env_files(repo, directory)
        detected_settings = {
            "dir": package_directory,
            "setup": detect_setup(repo.root, directory),
            "carry": carry_patterns,
        }
        config_text = Templates(repo.root).render(
            "orchestrator.yml.j2",
            agent=_to_yaml(agent) if agent else None,
            checks=[_to_yaml(check) for check in checks],
            max_cost=cli_settings.max_cost,
            sandbox=cli_settings.sandbox,
            **{key: _to_yaml(value) if value else value for key, value in detected_settings.items()},
        )
        repo.write_file(CONFIG_FILE, config_text)

    print_message = partial(print_line, err=as_json)
    print_message(f"Wrote {CONFIG_FILE}")
    print_message(f"  agent: {agent or _NOT_DETECTED}")
    print_message(f"  check: {', '.join(checks) or _NOT_DETECTED}")
    for key, value in {**detected_settings, "carry": ", ".join(carry_patterns)}.items():
        if value:
            print_message(f"  {key}: {value}")
    print_message(f"  sandbox: {_describe_sandbox(sandbox_mode)}")
    toggles_template = get_data_directory("templates") / "loop-toggles.template.yml"
    print_message(f"The pipeline's optional loops are off. To enable them, create {TOGGLES_FILE} from this template:")
    print_message(indent(toggles_template.read_text(encoding="utf-8"), "  "))
    print_message('Commit the config, then start with `orchestrator run` or `orchestrator run "your goal"`.')
    if as_json:
        print_json(
            {
                "path": CONFIG_FILE,
                "agent": agent,
                "check": checks,
                "sandbox": bool(sandbox_mode),
                **detected_settings,
            }
        )


def _to_yaml(value: object) -> str:
    """Format `value` as JSON, which is also valid single-line YAML."""
    return json.dumps(value, ensure_ascii=False)


def _find_ignored_env_files(repo: Repo, directory: str) -> list[str]:
    """Return patterns for the git-ignored `.env*` files in the root and in `directory`, which a new worktree lacks."""
    candidate_paths = []
    for parent in dict.fromkeys([repo.root, repo.root / directory]):
        candidate_paths += [str(file.relative_to(repo.root)) for file in parent.glob(".env*") if file.is_file()]
    if not candidate_paths:
        return []
    ignored_paths = repo.git.list_paths(
        "ls-files", "--others", "--ignored", "--exclude-standard", "--", *candidate_paths
    )
    return [f"/{path}" for path in ignored_paths]


def _describe_sandbox(mode: bool | str) -> str:
    if not mode:
        return "off. To enable it, set `sandbox: files` or `sandbox: true` in the config file."
    description = "files; the network is open" if mode == "files" else "on"
    try:
        create_sandbox(has_open_network=mode == "files")
    except OrchestratorError as error:
        return f"{description}, but {error.message} Before the first run, {error.hint}"
    return description
