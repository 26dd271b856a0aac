"""Check that committed state files and decisions are readable, and still agree with the config file."""

import re
from collections.abc import Iterator
from typing import Any

from orchestrator.config.settings import Config, Settings
from orchestrator.planning.planners.decisions import DecisionKey, read_decision
from orchestrator.preflight.findings import SettingLocation, Severity, VerifyFinding, convert_error
from orchestrator.preflight.project import Project
from orchestrator.preflight.project_loader import get_loop_name
from orchestrator.runtime.definition import find_differing_keys, format_flags, resolve_agents
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.layout import DECISIONS_DIRECTORY, get_decision_path
from orchestrator.system.errors import OrchestratorError

# A loop of any kind other than `run` sets these itself.
_SET_BY_KIND = ("check", "hidden_check", "allow_edit", "report_only", "worktree")
# The pipeline's decisions have plain ids. A planner's ids end in a digest, which depends on the key.
_PLANNER_DECISION_ID = re.compile(r".+-k?[0-9a-f]{32}")


def check_project(project: Project) -> Iterator[VerifyFinding]:
    for file in project.state_files:
        if file.error:
            yield convert_error(file.error, file.path)
        elif file.state and file.is_active and not file.state.definition.parent:
            yield from _check_definition(file.state.definition, project.config, SettingLocation(file.path))
        elif file.is_active and not file.state:
            yield SettingLocation(file.path).build_unanalysed_finding(
                f'the loop "{file.id}" has no committed definition',
                "let the program that wrote this file finish the loop.",
            )
    decisions = []
    for path in project.repo.git.list_directory("HEAD", DECISIONS_DIRECTORY):
        if not path.endswith(".json"):
            continue
        try:
            if decision := read_decision(project.repo, path):
                decisions.append(decision)
        except OrchestratorError as error:
            yield convert_error(error, path, project.get_severity("planner", "plan", "pipeline"))
    yield from _check_decision_key(project, decisions)


def _check_definition(definition: LoopDefinition, config: Config, location: SettingLocation) -> Iterator[VerifyFinding]:
    """Warn where the committed `definition` differs from `config`.

    This is never an error: flags and `extend` create such differences on purpose, and the loop still runs.
    """
    if definition.loop_type == "python":
        return
    name = get_loop_name(definition.id, config)
    current_settings: Settings = config.get_loop_settings(name)
    keys = [
        key
        for key in find_differing_keys(definition, current_settings)
        if definition.loop_type == "run" or key not in _SET_BY_KIND
    ]
    if keys:
        # The text of a hidden check must not appear in the output.
        flags = format_flags(current_settings.model_copy(update={"hidden_check": "CMD", "notify": "CMD"}), keys)
        yield location.build_finding(
            "warning",
            f'the active loop "{definition.id}" keeps its committed {", ".join(keys)}, and the config file now differs',
            f'to apply the change: `orchestrator extend {definition.id} {flags} --reason "..."`.',
        )
    current_definition = resolve_agents(definition, config)
    goal = config.loops[name].goal if name in config.loops else None
    # `extend` cannot change these.
    fixed_settings = {
        "goal": goal or definition.goal,
        "agents": current_definition.agents,
        "prices": current_definition.prices,
    }
    for key, value in fixed_settings.items():
        if value == getattr(definition, key):
            continue
        yield location.build_finding(
            "warning",
            f'the active loop "{definition.id}" keeps its committed {key}, and the config file now differs',
            f"let it finish, or start again after `orchestrator close {definition.id}`.",
        )


def _check_decision_key(project: Project, decisions: list[dict[str, Any]]) -> Iterator[VerifyFinding]:
    variable = project.config.planner.key_env
    try:
        current_key = DecisionKey.from_environment(variable).key_id
    except OrchestratorError as error:
        yield convert_error(error, None, project.get_severity("planner"))
        return
    planner_decisions = [decision for decision in decisions if _PLANNER_DECISION_ID.fullmatch(str(decision.get("id")))]
    used_keys = [decision.get("key") for decision in planner_decisions]
    if not project.tasks or not planner_decisions or current_key in used_keys:
        return
    # A machine that only verifies the project does not need the key.
    severity: Severity = "error" if current_key and project.start is None else "warning"
    problem = "has changed" if current_key else "is not set"
    yield SettingLocation(get_decision_path(str(planner_decisions[-1].get("id")))).build_finding(
        severity,
        f"the decision key in {variable} {problem} while the plan is in progress, "
        "so its decisions would be paid for again",
        f"restore the previous value of {variable}, or plan again with this key.",
    )
