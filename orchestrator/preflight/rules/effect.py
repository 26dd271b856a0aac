"""Check that no flow or agent has a tool with a more severe effect class than it declares."""

from collections.abc import Iterable, Iterator

from orchestrator.preflight.findings import SettingLocation, VerifyFinding
from orchestrator.preflight.flows import Flow
from orchestrator.preflight.project import Project
from orchestrator.system.errors import suggest_choice


def check_project(project: Project) -> Iterator[VerifyFinding]:
    classes = project.config.effect_classes
    for name, tool in project.tools.items():
        if tool.effect not in classes:
            yield _build_unknown_class_finding(
                project, tool.effect, project.locate_setting("capabilities", name, "effect")
            )
    for flow in project.flows:
        bindings = list(flow.iterate_agents(project.config))
        declared_effect = flow.effect
        if not declared_effect and flow.definition.report_only:
            declared_effect = classes[0]  # A report-only flow is limited to the least severe class.
        if declared_effect:
            agent_tools = [tool for binding in bindings for tool in binding.tools]
            yield from _check_effects(
                project, flow, flow.title, declared_effect, [*flow.tools, *agent_tools], flow.locate_setting("effect")
            )
        for binding in bindings:
            if binding.settings and (binding.role == "reviewer" or binding.settings.effect):
                title = f'the {binding.role} "{binding.name}"'
                location = project.locate_setting("agents", binding.name, "effect")
                yield from _check_effects(
                    project, flow, title, binding.settings.effect or classes[0], binding.tools, location
                )


def _check_effects(
    project: Project, flow: Flow, title: str, declared_effect: str, tools: Iterable[str], location: SettingLocation
) -> Iterator[VerifyFinding]:
    classes = project.config.effect_classes
    if declared_effect not in classes:
        yield _build_unknown_class_finding(project, declared_effect, location, flow)
        return
    higher_classes = classes[classes.index(declared_effect) + 1 :]
    for name in tools:
        if name not in project.tools:
            yield location.build_unanalysed_finding(
                f'the effect of the tool "{name}" is unknown', "describe it under `capabilities`."
            )
            continue
        effect = project.tools[name].effect
        if effect in higher_classes:
            message = f'{title} is limited to "{declared_effect}", and can reach "{effect}" through the tool "{name}"'
            yield location.build_finding(flow.severity, message, f"remove the tool, or declare `effect: {effect}`.")


def _build_unknown_class_finding(
    project: Project, label: str, location: SettingLocation, flow: Flow | None = None
) -> VerifyFinding:
    message = f'the effect "{label}" is not one of `effect_classes`'
    severity = flow.severity if flow else "error"
    return location.build_finding(severity, message, suggest_choice(label, project.config.effect_classes))
