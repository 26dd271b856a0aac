"""Check that the user's Python planners and loop code are deterministic."""

import ast
from collections.abc import Iterator
from pathlib import Path

from orchestrator.planning.planners.reach import find_source_file
from orchestrator.planning.planners.registry import discover_planner_plugins
from orchestrator.preflight.findings import SettingLocation, Severity, VerifyFinding
from orchestrator.preflight.impurity import find_impure_uses
from orchestrator.preflight.project import Project
from orchestrator.state.layout import OVERRIDES_DIRECTORY
from orchestrator.system.files import decode_text, read_bytes
from orchestrator.system.globs import matches_any

ALLOW_COMMENT = "# verify: allow"


def check_project(project: Project) -> Iterator[VerifyFinding]:
    root, patterns = project.repo.root, project.config.loop_code
    repository_paths = project.repo.git.list_paths("ls-files", "--cached", "--others", "--exclude-standard")
    python_paths = sorted({path for path in repository_paths if path.endswith(".py") and (root / path).is_file()})
    severity_by_file: dict[Path, Severity] = {
        root / path: "error" for path in python_paths if matches_any(path, (f"{OVERRIDES_DIRECTORY}/", *patterns))
    }
    for index, pattern in enumerate(patterns):
        if not any(matches_any(path, [pattern.removeprefix("!")]) for path in python_paths):
            yield project.locate_setting("loop_code", index).build_finding(
                "warning", f'"{pattern}" in `loop_code` matches no Python file', "fix the path, or remove it."
            )
    for name, entry in discover_planner_plugins().items():
        if source := find_source_file(entry):
            severity = project.get_severity("planner", "plan") if name == project.planner else "warning"
            severity_by_file.setdefault(source, severity)
        else:
            yield SettingLocation().build_unanalysed_finding(
                f'the planner "{name}" has no Python source', "fix or uninstall its package."
            )
    if not (severity_by_file or discover_planner_plugins()):
        yield SettingLocation().build_unanalysed_finding(
            "there is no Python planner or loop code", "if the project has any, list it in `loop_code`."
        )
    for file, severity in severity_by_file.items():
        yield from _check_file(file, project.repo.get_relative_path(file) or str(file), severity)


def _check_file(file: Path, name: str, severity: Severity) -> Iterator[VerifyFinding]:
    source = read_bytes(file) or b""
    try:
        uses = find_impure_uses(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError) as error:
        location = SettingLocation(name, getattr(error, "lineno", None))
        yield location.build_unanalysed_finding(
            "this Python cannot parse the file", "fix it, or verify with the Python that runs it."
        )
        return
    lines = decode_text(source).split("\n")
    for use in uses:
        if ALLOW_COMMENT in lines[use.line - 1]:
            continue
        if use.impurity is None:
            yield SettingLocation(name, use.line).build_unanalysed_finding(
                f"`{use.name}` prevents static analysis of the calls", "import each name explicitly."
            )
        else:
            yield SettingLocation(name, use.line).build_finding(
                severity,
                f"`{use.name}` {use.impurity} outside `ctx.decide`",
                f"move it into a decider; if no result depends on it, end the line with `{ALLOW_COMMENT}`.",
            )
