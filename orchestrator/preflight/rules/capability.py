"""Check that every agent, tool, check, planner and loop that the configuration names is available."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from orchestrator.agents import registry
from orchestrator.config.toggles import BUILT_IN_LOOPS, normalize_toggle_key
from orchestrator.planning.planners.reach import ALL_TOOLS_PERMISSION, MODEL_PERMISSION
from orchestrator.planning.planners.registry import discover_planner_plugins
from orchestrator.preflight.findings import SettingLocation, Severity, VerifyFinding, convert_error
from orchestrator.preflight.flows import Flow
from orchestrator.preflight.plugins import BUILT_IN_PLANNER_REACH, get_planner_reach
from orchestrator.preflight.programs import find_required_programs, is_installed
from orchestrator.preflight.project import Project
from orchestrator.preflight.project_loader import get_loop_name
from orchestrator.state.layout import LOOP_ID_PATTERN, TOGGLES_FILE
from orchestrator.system.errors import OrchestratorError, suggest_choice


def check_project(project: Project) -> Iterator[VerifyFinding]:
    # A playbook's tools are arbitrary labels, which need no grant.
    is_from_playbook = project.plan is not None and project.plan.plan.metadata.plannerType == "classical"
    for flow in project.flows:
        yield from _check_agents(project, flow)
        severity = "warning" if is_from_playbook and flow.kind == "task" else flow.severity
        for tool in flow.tools:
            if tool not in project.tools:
                message = f'{flow.title} needs the tool "{tool}", which is not granted'
                yield flow.locate_setting("tools").build_finding(severity, message, _build_tool_hint(project, tool))
        if flow.kind == "task":
            yield from _check_task_checks(project, flow)
    yield from _check_planner(project)
    yield from _check_toggles(project)


def _check_task_checks(project: Project, task: Flow) -> Iterator[VerifyFinding]:
    named_checks = project.config.checks
    for name in task.definition.check:
        if _is_unknown(project, name, named_checks):
            message = f'{task.title} needs the check "{name}", which is neither in `checks` nor a program'
            yield task.locate_setting("check").build_finding(
                task.severity, message, _build_config_hint(name, "checks", named_checks)
            )


def _check_agents(project: Project, flow: Flow) -> Iterator[VerifyFinding]:
    valid_names = [
        *project.config.agents,
        *registry.BUILT_IN_AND_PRESET_NAMES,
        *registry.find_adapter_plugins(),
        *flow.definition.agents,
    ]
    for binding in flow.iterate_agents(project.config):
        if binding.role == "agent" and flow.kind != "planner" and registry.is_direct(binding.profile):
            message = f'the agent "{binding.name}" is a direct model call, which cannot edit files'
            yield binding.location.build_finding(flow.severity, message, "use it as a reviewer or a planner.")
        elif not registry.is_direct(binding.profile) and _is_unknown(project, binding.name, valid_names):
            message = f'the {binding.role} "{binding.name}" is neither in `agents` nor a program'
            yield binding.location.build_finding(
                flow.severity, message, _build_config_hint(binding.name, "agents", valid_names)
            )
        for tool in binding.tools:
            if tool not in project.tools:
                message = f'the agent "{binding.name}" has the tool "{tool}", which is not granted'
                yield project.locate_setting("agents", binding.name, "tools").build_finding(
                    flow.severity, message, _build_tool_hint(project, tool)
                )


def _check_planner(project: Project) -> Iterator[VerifyFinding]:
    name = project.planner
    location = project.locate_setting("planner", "use") if name == project.config.planner.use else SettingLocation()
    reach = get_planner_reach(name)
    valid_names = [*BUILT_IN_PLANNER_REACH, *discover_planner_plugins()]
    if name not in valid_names:
        yield location.build_finding(
            project.get_severity("planner"), f'there is no planner "{name}"', suggest_choice(name, valid_names)
        )
    elif reach is None:
        yield location.build_unanalysed_finding(
            f'the planner "{name}" has no literal `reach`, so it is granted nothing', "declare one in its class."
        )
    for tool in reach or ():
        if tool not in (MODEL_PERMISSION, ALL_TOOLS_PERMISSION, *project.tools):
            message = f'the planner "{name}" reaches "{tool}", which is not granted'
            # `--tool` can still grant the tool for one command. Without it, the planner fails by itself.
            severity: Severity = "warning" if project.start else "error"
            yield location.build_finding(severity, message, _build_tool_hint(project, tool))
    lacks_model = any(flow.kind == "planner" and not flow.definition.agent for flow in project.flows)
    if reach and MODEL_PERMISSION in reach and lacks_model:
        yield location.build_finding(
            "warning", f'the planner "{name}" needs a model, and none is configured', "set `planner.agent`."
        )


def _check_toggles(project: Project) -> Iterator[VerifyFinding]:
    config, toggles = project.config, project.toggles
    if toggles.default.is_explicit:
        error = OrchestratorError(
            toggles.default.source.removeprefix("unreadable: "), "fix the file: until then every loop is off."
        )
        yield convert_error(error, TOGGLES_FILE)
    names = [*BUILT_IN_LOOPS, "validate", *config.loops]
    for file in project.state_files:
        names += [file.id, get_loop_name(file.id, config)]
    names += [flow.definition.id for flow in project.flows]
    valid_names = {normalize_toggle_key(name) for name in names}
    for key, toggle in toggles.entries.items():
        line = int(toggle.source.rpartition(" ")[2])
        location = SettingLocation(TOGGLES_FILE, line)
        if key not in valid_names:
            # A key that resembles no loop's name may be for a loop that `run --id` has not started yet.
            severity = project.get_severity("loop", "pipeline") if get_close_matches(key, valid_names) else "warning"
            yield location.build_finding(
                severity, f'the toggle "{key}" names no loop', suggest_choice(key, valid_names)
            )
        elif toggle.warning:
            yield location.build_finding(
                "warning",
                f'the toggle "{key}" has an invalid value, so its loop is off',
                "write off, report-only or on.",
            )


def _is_unknown(project: Project, word: str, names: Collection[str]) -> bool:
    """Return whether `word` is a bare name that is not in `names`, and is neither a shell builtin nor a program."""
    is_name = bool(LOOP_ID_PATTERN.fullmatch(word) and find_required_programs(word).programs)
    return is_name and word not in names and not is_installed(word, project.repo.root, project.environ)


def _build_tool_hint(project: Project, tool: str) -> str:
    return _build_config_hint(tool, "capabilities", project.tools)


def _build_config_hint(name: str, key: str, valid_names: Collection[str]) -> str:
    close_matches = get_close_matches(name, valid_names, n=1)
    return f'did you mean "{close_matches[0]}"?' if close_matches else f"add it under `{key}` in the config file."
