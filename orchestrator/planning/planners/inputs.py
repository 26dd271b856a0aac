"""The planner inputs that come from a repository and its config file."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from orchestrator.config.settings import Config
from orchestrator.planning.planners.protocol import Capability, PlanRequest, TaskType
from orchestrator.state.layout import OVERRIDES_DIRECTORY
from orchestrator.surface.loader import read_spec
from orchestrator.surface.overlay import load_overlay
from orchestrator.surface.schemas import build_display_schema
from orchestrator.surface.tools import build_tools
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo

MAX_LISTED_FILES = 200
MAX_README_CHARS = 2000

_DEFAULT_TASK_TYPES = {
    "code": TaskType(description="Change behaviour, with its tests", properties=("files",)),
    "refactor": TaskType(description="Change structure and keep behaviour", properties=("files",)),
    "test": TaskType(description="Add tests that pass", properties=("files",)),
    "docs": TaskType(description="Write documentation", properties=("files", "audience")),
}


def load_capabilities(root: Path, config: Config) -> tuple[Capability, ...]:
    """Return the capabilities that `config` declares, followed by the enabled tools of its surfaces."""
    result = [Capability(name=name, **dict(settings)) for name, settings in config.capabilities.items()]
    for surface in config.surfaces.values():
        spec = read_spec(root / surface.spec)
        overlay, _ = load_overlay(root, spec)
        result += [
            Capability(
                name=tool.name,
                description=tool.description,
                input_schema=build_display_schema(tool.arguments, tool.definitions, brief=True),
                sensitivity=surface.sensitivity,
                effect=tool.operation.effect,
            )
            for tool in build_tools(spec, overlay)
            if tool.enabled
        ]
    return tuple(result)


def add_project_inputs(request: PlanRequest, repo: Repo, config: Config) -> PlanRequest:
    """Return `request` with the checks, task types, capabilities and defaults of `config`, and a summary of `repo`."""
    tools = [
        tool for tool in load_capabilities(repo.root, config) if request.tools is None or tool.name in request.tools
    ]
    task_types = {name: TaskType(**dict(settings)) for name, settings in config.task_types.items()}
    timeout_ms = round(config.planner.timeout * 1000) if config.planner.timeout else None
    return replace(
        request,
        checks=config.checks,
        task_types=task_types or _DEFAULT_TASK_TYPES,
        capabilities=(*request.capabilities, *tools),
        repo_summary=summarize_repo(repo),
        classes=config.sensitivity_classes,
        context_class=request.context_class or config.planner.context_class,
        timeout_ms=request.timeout_ms or timeout_ms,
    )


def summarize_repo(repo: Repo) -> str:
    """Return a file listing of HEAD and the start of the README.

    Managed files are omitted: the summary is part of a decision id, so committing a decision must not change it.
    """
    paths = repo.git.list_paths("ls-tree", "-r", "--name-only", "HEAD") if repo.get_head() else []
    paths = [path for path in paths if not path.startswith(("plan/", f"{OVERRIDES_DIRECTORY}/"))]
    paths_by_depth = sorted(paths, key=lambda path: (path.count("/"), path))
    omitted_counts = Counter(path.partition("/")[0] for path in paths_by_depth[MAX_LISTED_FILES:])
    lines = sorted(paths_by_depth[:MAX_LISTED_FILES])
    lines += [f"{directory}: {count} more" for directory, count in omitted_counts.most_common(30)]
    summary = "Files:\n" + "\n".join(line[:200] for line in lines)
    readme_path = next((path for path in paths_by_depth if path.lower().startswith("readme")), None)
    if readme_path is None:
        return summary
    excerpt = decode_text(repo.read_committed_file("HEAD", readme_path) or b"")[:MAX_README_CHARS]
    return f"{summary}\n\n{readme_path} begins:\n{excerpt}"
