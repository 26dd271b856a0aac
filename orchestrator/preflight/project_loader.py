"""Build the `Project` description of a repository, without writing to it."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from orchestrator.config.settings import Config, LoopSettings, Settings, load_config, read_config_document
from orchestrator.config.toggles import BUILT_IN_LOOPS, load_toggles
from orchestrator.pipeline.loops import OWNING_PHASE, derive_phase_definition
from orchestrator.planning.plan.files import read_plan
from orchestrator.planning.plan.progress import find_current_run, load_task_progress
from orchestrator.planning.plan.validate import filter_errors, validate_plan
from orchestrator.planning.planners.context import build_planner_definition
from orchestrator.planning.planners.inputs import load_capabilities
from orchestrator.planning.planners.reach import ALL_TOOLS_PERMISSION, MODEL_PERMISSION
from orchestrator.planning.planners.registry import choose_revision_planner
from orchestrator.preflight.findings import SettingLocation
from orchestrator.preflight.flows import Flow
from orchestrator.preflight.plugins import get_planner_reach
from orchestrator.preflight.project import Project, StartRequest, StateFile, WorkKind
from orchestrator.runtime.definition import build_definition
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.layout import PIPELINE_ID, PLAN_FILE
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.locations import StateFileLocation
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo


def load_project(repo: Repo, start: StartRequest | None) -> Project:
    """Describe `repo`. This raises only if the config file is invalid, since everything else depends on it."""
    document = read_config_document(repo.root)
    config = load_config(repo.root)
    plan = start.plan if start else None
    plan_error = None
    try:
        plan = plan or read_plan(repo.root / PLAN_FILE, PLAN_FILE)
    except OrchestratorError as error:
        plan_error = error
    planner = config.planner.use or (choose_revision_planner(plan.plan, config) if plan else "model")
    project = Project(
        repo=repo,
        environ=dict(os.environ),
        start=start,
        config=config,
        document=document,
        toggles=load_toggles(repo.root),
        tools={tool.name: tool for tool in load_capabilities(repo.root, config)},
        state_files=tuple(map(_load_state_file, LoopCatalog(repo).list_checked_out().values())),
        plan=plan,
        plan_error=plan_error,
        planner=start.name if start and start.kind == "planner" else planner,
    )
    return replace(
        project,
        flows=(
            *_build_loop_flows(project),
            *_build_task_flows(project),
            *_build_pipeline_flows(project),
            *_build_planner_flows(project),
        ),
    )


def get_loop_name(loop_id: str, config: Config) -> str:
    """Return the name of the loop that `loop_id` is an instance of. `lint-2` is an instance of `lint`."""
    return loop_id if loop_id in config.loops else re.sub(r"-\d+$", "", loop_id)


def _load_state_file(loop: StateFileLocation) -> StateFile:
    try:
        if not loop.read_text():  # Only a journal exists, because the loop was killed before it was armed.
            return StateFile(loop.id, loop.display_path)
        return StateFile(loop.id, loop.display_path, loop.read_state(), loop.read_summary())
    except OrchestratorError as error:
        return StateFile(loop.id, loop.display_path, error=error)


def _build_flow(project: Project, kind: WorkKind, name: str) -> Flow:
    """Resolve the flow `name`. Flags override the loop's entry, which overrides the top-level settings."""
    config, start = project.config, project.start
    matching_start = None
    if start and start.kind == kind and (kind != "loop" or start.name == name):
        matching_start = start
    flags = matching_start.flags if matching_start else Settings()
    loop_name = get_loop_name(name, config) if any(file.id == name for file in project.state_files) else name
    loop_settings = config.loops.get(loop_name, LoopSettings()) if kind == "loop" else LoopSettings()
    settings = flags.merge_onto(loop_settings.merge_onto(config))
    goal = (matching_start and matching_start.goal) or loop_settings.goal or ""
    locations = {
        **{key: project.locate_setting(key) for key in config.model_fields_set},
        **{key: project.locate_setting("loops", loop_name, key) for key in loop_settings.model_fields_set},
        **dict.fromkeys(flags.get_explicit_values(), SettingLocation()),
    }
    default_location = SettingLocation()
    if loop_settings.model_fields_set:
        default_location = project.locate_setting("loops", loop_name)
    tools = loop_settings.tools
    if not settings.report_only:
        tools = tuple(dict.fromkeys((*tools, *_list_surface_tools(project))))
    flow = Flow(
        title=f'the loop "{name}"' if kind == "loop" else f"the {kind}",
        kind="task" if kind == "plan" else kind,
        definition=build_definition(LoopDefinition(name, goal), settings, config),
        will_run=start is None or matching_start is not None,
        default_location=default_location,
        locations=locations,
        settings=settings,
        tools=tools,
        effect=loop_settings.effect,
        queue=loop_settings.queue,
    )
    return _apply_committed_definition(project, flow, name) if matching_start else flow


def _list_surface_tools(project: Project) -> tuple[str, ...]:
    """Return the tools of the project's surfaces, which a coding agent receives without declaring them."""
    return tuple(name for name in project.tools if name not in project.config.capabilities)


def _apply_committed_definition(project: Project, flow: Flow, name: str) -> Flow:
    """Use the committed definition if the loop `name` is active, as a command that continues the loop does."""
    for file in project.state_files:
        if file.state and file.is_active and name in (file.id, get_loop_name(file.id, project.config)):
            return replace(
                flow,
                definition=file.state.definition,
                locations={},
                default_location=SettingLocation(file.path),
                settings=Settings(),
            )
    return flow


def _build_loop_flows(project: Project) -> Iterator[Flow]:
    config, start = project.config, project.start
    enabled_loops = [name for name in BUILT_IN_LOOPS if project.toggles[name].level != "off"]
    default_loops = [start.name] if start and start.kind == "loop" else []
    if start is None:
        default_loops = [config.id or "validate"]
    for name in dict.fromkeys([*default_loops, *config.loops, *enabled_loops]):
        flow = _build_flow(project, "loop", name)
        report_only = flow.definition.report_only or project.toggles[name].level == "report-only"
        definition = replace(flow.definition, report_only=report_only)
        if start and start.kind == "pipeline" and name in enabled_loops:
            # Inside the pipeline, a loop uses the pipeline's settings and keeps only its own declarations.
            pipeline_flow = _build_flow(project, "pipeline", PIPELINE_ID)
            definition = replace(pipeline_flow.definition, report_only=report_only)
            flow = replace(
                flow,
                will_run=True,
                locations={**flow.locations, **pipeline_flow.locations},
                settings=pipeline_flow.settings,
            )
        if (
            name in BUILT_IN_LOOPS
            and not derive_phase_definition(definition, name, OWNING_PHASE[name], report_only=report_only).check
        ):
            definition = replace(definition, check=())
        yield replace(flow, definition=definition, is_reviewed=name in BUILT_IN_LOOPS)


def _build_task_flows(project: Project) -> Iterator[Flow]:
    if project.plan is None:
        return
    plan, document = project.plan.plan, project.plan.document
    finished_ids = {task.id for task in plan.tasks if task.done}
    run_id, merged_revision = find_current_run(project.repo, plan.id)
    if not filter_errors(validate_plan(plan)):
        finished_ids = {
            name
            for name, progress in load_task_progress(project.repo, plan, merged_revision).items()
            if progress.status == "done"
        }
    plan_flow = _build_flow(project, "plan", run_id)
    for index, task in enumerate(plan.tasks):
        if task.id in finished_ids:
            continue
        metadata, key_path = task.metadata, ("tasks", index)
        checks = tuple(project.config.checks.get(check, check) for check in task.check)
        metadata_keys = {"tools": "toolIds", "effect": "effect", "task_budget": "maxCostUsd"}
        task_locations = {
            key: SettingLocation.from_document(document, *key_path, "metadata", name)
            for key, name in metadata_keys.items()
        }
        if checks:
            task_locations["check"] = SettingLocation.from_document(document, *key_path, "check")
        yield replace(
            plan_flow,
            title=f'the task "{task.id}"',
            definition=replace(
                plan_flow.definition, goal=task.name, check=checks or plan_flow.definition.check, report_only=False
            ),
            default_location=SettingLocation.from_document(document, *key_path),
            locations={**plan_flow.locations, **task_locations},
            tools=metadata.toolIds or _list_surface_tools(project),
            effect=metadata.effect,
            task_budget=metadata.maxCostUsd,
        )


def _build_pipeline_flows(project: Project) -> Iterator[Flow]:
    """Yield the pipeline's flow, if the project uses the pipeline."""
    start = project.start
    is_active = any(file.id == PIPELINE_ID and file.is_active for file in project.state_files)
    is_configured = project.config.reviewer or any(project.toggles[name].level != "off" for name in BUILT_IN_LOOPS)
    is_in_use = (start.kind == "pipeline") if start else (is_active or is_configured)
    if is_in_use:
        flow = _build_flow(project, "pipeline", PIPELINE_ID)
        definition = replace(flow.definition, goal="a feature", report_only=False)
        yield replace(flow, definition=definition, is_reviewed=bool(definition.reviewer))


def _build_planner_flows(project: Project) -> Iterator[Flow]:
    config, start = project.config, project.start
    is_in_use = start.kind == "planner" if start else config.planner.model_fields_set
    if is_in_use:
        flow = _build_flow(project, "planner", "planning")
        flags = start.flags if start else Settings()
        definition = replace(
            build_planner_definition(flow.definition, config, flags), check=(), setup=None, report_only=False
        )
        locations = (
            {"agent": project.locate_setting("planner", "agent")} if config.planner.agent and not flags.agent else {}
        )
        default_location = project.locate_setting("planner") if config.planner.model_fields_set else SettingLocation()
        reach = get_planner_reach(project.planner) or ()
        yield replace(
            flow,
            definition=definition if MODEL_PERMISSION in reach else replace(definition, agent=None),
            default_location=default_location,
            locations={**flow.locations, **locations},
            settings=Settings(),
            tools=tuple(name for name in project.tools if name in reach or ALL_TOOLS_PERMISSION in reach),
        )
