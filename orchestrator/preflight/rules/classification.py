"""Check that secrets are masked, and that sensitive tools are exposed only to agents with enough clearance."""

import re
from collections.abc import Iterator

from orchestrator.preflight.findings import SettingLocation, VerifyFinding
from orchestrator.preflight.flows import AgentBinding, Flow
from orchestrator.preflight.project import Project
from orchestrator.state.layout import CONFIG_FILE, PLAN_FILE
from orchestrator.system.errors import suggest_choice
from orchestrator.system.files import read_text
from orchestrator.system.secrets import MIN_SECRET_LENGTH

_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*")


def check_project(project: Project) -> Iterator[VerifyFinding]:
    config, classes = project.config, project.config.sensitivity_classes
    labels = {("capabilities", name, "sensitivity"): tool.sensitivity for name, tool in project.tools.items()}
    labels |= {("agents", name, "clearance"): agent.clearance for name, agent in config.agents.items()}
    for key_path, label in labels.items():
        if label and label not in classes:
            message = f'"{label}" is not one of `sensitivity_classes`'
            yield project.locate_setting(*key_path).build_finding("error", message, suggest_choice(label, classes))
    for flow in project.flows:
        for name in flow.definition.secrets:
            yield from _check_secret(project, flow, name)
        for binding in flow.iterate_agents(config):
            yield from _check_clearance(project, flow, binding)


def _check_secret(project: Project, flow: Flow, name: str) -> Iterator[VerifyFinding]:
    location = flow.locate_setting("secrets")
    if not _VARIABLE_NAME.fullmatch(name):  # The entry may be the secret's value, so the message omits it.
        yield location.build_finding(
            flow.severity, "an entry of `secrets` is not a variable name", "write the bare name: DB_URL."
        )
        return
    environments = [project.environ]
    environments += [
        binding.settings.build_environment() for binding in flow.iterate_agents(project.config) if binding.settings
    ]
    values = {environ[name] for environ in environments if environ.get(name)}
    if not values:
        yield location.build_unanalysed_finding(
            f"the secret {name} is not set here", "check its spelling, or verify where it is set."
        )
    for value in values:
        if len(value) < MIN_SECRET_LENGTH:
            message = f"the secret {name} has fewer than {MIN_SECRET_LENGTH} characters, so it is never masked"
            yield location.build_finding(flow.severity, message, "give it a longer value.")
            continue
        for path in (CONFIG_FILE, PLAN_FILE):
            text = read_text(project.repo.root / path) or ""
            preceding_text, occurrence, _ = text.partition(value)
            if occurrence:
                message = f"the value of the secret {name} is written in a file that is committed unmasked"
                yield SettingLocation(path, preceding_text.count("\n") + 1).build_finding(
                    flow.severity, message, f"write ${{{name}}} instead."
                )


def _check_clearance(project: Project, flow: Flow, binding: AgentBinding) -> Iterator[VerifyFinding]:
    classes = project.config.sensitivity_classes
    clearance = binding.settings.clearance if binding.settings else None
    for name in (*flow.tools, *binding.tools):
        tool = project.tools.get(name)
        if tool is None or tool.sensitivity not in classes[1:]:
            continue
        if clearance is None:
            yield binding.location.build_unanalysed_finding(
                f'the tool "{tool.name}" is {tool.sensitivity}, and the {binding.role} has no `clearance`',
                "name it under `agents`, with a `clearance`.",
            )
        elif clearance in classes and tool.sensitivity in classes[classes.index(clearance) + 1 :]:
            location = (
                flow.locate_setting("tools")
                if tool.name in flow.tools
                else project.locate_setting("agents", binding.name, "tools")
            )
            yield location.build_finding(
                flow.severity,
                f'{flow.title} exposes the {tool.sensitivity} tool "{tool.name}" to "{binding.name}", '
                f"which is cleared only for {clearance}",
                "use a model with a higher `clearance`, or remove the tool.",
            )
