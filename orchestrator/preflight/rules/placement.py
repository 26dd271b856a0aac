"""Check that this machine has the programs, directories and queues that each flow needs."""

import os
from collections.abc import Iterator, Mapping
from importlib.util import find_spec

from orchestrator.agents.acp.presets import PREFIX, PRESETS
from orchestrator.agents.registry import is_direct
from orchestrator.preflight.findings import SettingLocation, Severity, VerifyFinding, convert_error
from orchestrator.preflight.flows import AgentBinding, Flow
from orchestrator.preflight.plugins import is_plugin_adapter, load_built_in_adapter
from orchestrator.preflight.programs import (
    find_required_programs,
    find_required_scripts,
    find_syntax_error,
    is_installed,
)
from orchestrator.preflight.project import Project
from orchestrator.runtime.sandbox_defaults import is_sandbox_needed
from orchestrator.system.errors import OrchestratorError, suggest_choice
from orchestrator.system.extras import format_install_hint
from orchestrator.system.process.sandbox.registry import create_sandbox
from orchestrator.system.templates import Templates


def check_project(project: Project) -> Iterator[VerifyFinding]:
    yield from _check_sandbox(project)
    yield from _check_git_identity(project)
    yield from _check_templates(project)
    for flow in project.flows:
        bindings = list(flow.iterate_agents(project.config))
        if not (bindings or flow.definition.report_only or flow.kind == "planner"):
            yield SettingLocation().build_unanalysed_finding(
                "no agent is named", "set `agent` in the config file, or give `--agent`."
            )
        for binding in bindings:
            yield from _check_agent(project, flow, binding)
        for key, command in flow.iterate_commands():
            yield from _check_command(project, flow, key, command, flow.locate_setting(key), project.environ)
        if flow.definition.id == "verify_by_execution" and project.config.service:
            yield from _check_command(
                project, flow, "service", project.config.service, project.locate_setting("service"), project.environ
            )
        if not (project.repo.root / flow.definition.dir).is_dir():
            yield flow.locate_setting("dir").build_finding(
                flow.severity, f"there is no directory {flow.definition.dir}", "correct `dir`."
            )
        yield from _check_queue(project, flow)
        if len(bindings) > 1 and bindings[-1].role == "reviewer" and _is_same_model(bindings[0], bindings[-1]):
            yield bindings[-1].location.build_finding(
                "warning",
                f'the reviewer "{bindings[-1].name}" uses the coding agent\'s model, and may miss the same errors',
                "set `reviewer` to another model.",
            )


def _check_git_identity(project: Project) -> Iterator[VerifyFinding]:
    """Report a missing git identity. It is only a warning if no work is starting, as in a CI job that only verifies."""
    try:
        project.repo.require_identity()
    except OrchestratorError as error:
        yield convert_error(error, None, "error" if project.start else "warning")


def _check_templates(project: Project) -> Iterator[VerifyFinding]:
    for error in Templates(project.repo.root).find_broken_overrides():
        yield convert_error(error, None)


def _check_sandbox(project: Project) -> Iterator[VerifyFinding]:
    sandboxed_flows = [flow for flow in project.flows if is_sandbox_needed(flow.definition)]
    if not (sandboxed_flows or project.config.sandbox):
        return
    try:
        create_sandbox(has_open_network=all(flow.definition.has_open_network for flow in sandboxed_flows))
    except OrchestratorError as error:
        if project.start:
            is_needed = any(flow.will_run for flow in sandboxed_flows)
        else:  # A machine such as CI may only verify the config, so the default alone is no error.
            is_needed = bool(project.config.sandbox) or any(flow.settings.sandbox for flow in sandboxed_flows)
        yield project.locate_setting("sandbox").build_finding(
            "error" if is_needed else "warning", error.message.rstrip("."), error.hint
        )


def _check_agent(project: Project, flow: Flow, binding: AgentBinding) -> Iterator[VerifyFinding]:
    profile, location = binding.profile, binding.location
    environ = dict(project.environ)
    if binding.settings:
        environ.update(binding.settings.build_environment())
    # A missing agent program is an error only if work is starting. A machine such as CI may only verify the config.
    missing_severity: Severity = flow.severity if project.start or profile.program else "warning"
    if is_direct(profile):
        yield from _check_direct_model(flow, binding, environ, missing_severity)
    elif adapter := load_built_in_adapter(profile.use) or PRESETS.get(profile.use):
        program = profile.program or adapter.program
        if not is_installed(program, project.repo.root, project.environ):
            message = f"the agent program `{program}` is not installed on this machine"
            yield location.build_finding(missing_severity, message, f"to run loops here, `{adapter.install}`.")
    elif is_plugin_adapter(profile.use):
        if not profile.program:
            yield location.build_unanalysed_finding(
                f'only the plug-in "{profile.use}" knows its program', "name it with `program`."
            )
        elif not is_installed(profile.program, project.repo.root, project.environ):
            yield location.build_finding(
                missing_severity, f"the agent program `{profile.program}` is not installed", "install it."
            )
    else:
        yield from _check_command(project, flow, "agent", profile.use.removeprefix(PREFIX), location, environ)


def _check_direct_model(
    flow: Flow, binding: AgentBinding, environ: Mapping[str, str], missing_severity: Severity
) -> Iterator[VerifyFinding]:
    profile, location = binding.profile, binding.location
    key = f"{profile.use.upper()}_API_KEY"
    if not profile.model:
        yield location.build_finding(flow.severity, f'"{binding.name}" names no model', f"write `{profile.use}:MODEL`.")
    if find_spec(profile.use) is None:
        message = f'"{binding.name}" needs the {profile.use} package, which is not installed'
        yield location.build_finding(missing_severity, message, format_install_hint("llm"))
    if not (profile.base_url or environ.get(key) or environ.get(f"{profile.use.upper()}_BASE_URL")):
        # A recorded decision is replayed without a key.
        severity = "warning" if flow.kind == "planner" else missing_severity
        yield location.build_finding(severity, f'"{binding.name}" has no key on this machine', f"set {key}.")


def _check_command(
    project: Project, flow: Flow, key: str, command: str, location: SettingLocation, environ: Mapping[str, str]
) -> Iterator[VerifyFinding]:
    required, definition = find_required_programs(command), flow.definition
    severity = "warning" if key == "notify" else flow.severity
    if problem := find_syntax_error(command):
        message = f"the {key} command has a shell syntax error: {problem}"
        yield location.build_finding(severity, message, "check its quoting.")
        return
    directory = project.repo.root / (definition.dir if key in ("agent", "check", "hidden_check", "metric") else ".")
    has_setup = definition.setup and key != "setup" and (definition.worktree or flow.kind == "task")
    can_be_generated = (definition.goal and key in ("check", "hidden_check")) or key == "service"
    for script in (script for script in find_required_scripts(command) if not (directory / script).exists()):
        if has_setup or can_be_generated or len(required.programs) > 1:
            yield location.build_finding(
                "warning", f"`{script}` does not exist yet", "make sure that an earlier step creates it."
            )
        else:
            yield location.build_finding(severity, f"the {key} script `{script}` does not exist", "fix its path.")
    if not required.is_complete:
        yield location.build_unanalysed_finding(
            f"the programs of the `{key}` command cannot be determined statically", "move its logic into a script."
        )
    for index, program in enumerate(required.programs):
        if is_installed(program, directory, environ):
            continue
        is_relative_path = "/" in program and not program.startswith(("/", "~"))
        if is_relative_path and (index > 0 or has_setup or can_be_generated):
            yield location.build_unanalysed_finding(
                f"`{program}` does not exist yet", "make sure that an earlier step creates it."
            )
        else:
            problem = "is not executable" if os.access(directory / program, os.F_OK) else "is not installed"
            yield location.build_finding(
                severity, f"the {key} program `{program}` {problem}", "install it, or fix its path."
            )


def _check_queue(project: Project, flow: Flow) -> Iterator[VerifyFinding]:
    queues = project.config.fleet.queues
    if flow.queue and flow.queue not in queues:
        fix = suggest_choice(flow.queue, queues) if queues else "list it in `fleet.queues`."
        message = f'{flow.title} is for the queue "{flow.queue}", which is not configured'
        yield flow.locate_setting("queue").build_finding(flow.severity, message, fix)


def _is_same_model(coding_agent: AgentBinding, reviewer: AgentBinding) -> bool:
    first, second = coding_agent.profile, reviewer.profile
    if first.model and second.model:
        return first.model.rpartition("/")[2] == second.model.rpartition("/")[2]
    return (first.use, first.model, first.args, first.base_url) == (
        second.use,
        second.model,
        second.args,
        second.base_url,
    )
