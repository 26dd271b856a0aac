"""Compare the packages of Python environments with the manifests and lock files of a change.

Environments are inspected by reading their metadata. No code of the project's is executed.
"""

import csv
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.checks.file_categories import is_test_file
from orchestrator.system.files import read_text
from orchestrator.system.relocation import Relocation
from orchestrator.workspace.inventory import UndeclaredPackage
from orchestrator.workspace.packages.model import PackageContext

if TYPE_CHECKING:
    from orchestrator.workspace.packages.python_manifests import Declaration

_MANIFEST_PATH = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|tox\.ini|Pipfile(\.lock)?|(uv|poetry|pdm)\.lock|pylock(\.[\w-]+)?\.toml"
    r"|[^/]*(requirements|constraints)[^/]*(/[^/]+)?\.(txt|in|lock))$"
)
_INSTALLER_NAMES = ("pip", "setuptools", "wheel", "uv")  # They come with an environment.
_ENVIRONMENT_PATH = re.compile(r"([\w./-]+)/bin/[\w.]+")
_ENVIRONMENT_MANAGER = re.compile(r"\b(uv|poetry|pdm|pipenv|hatch|tox|nox)\b")
_PROBE_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class _Distribution:
    """An installed package, with its `.dist-info` or `.egg-info` directory."""

    name: str
    version: str
    directory: Path

    def list_requirements(self) -> Iterator["Declaration"]:
        from orchestrator.workspace.packages.python_manifests import parse_requirements

        headers = (read_text(self.directory / "METADATA") or "").partition("\n\n")[0]
        return parse_requirements("", re.findall(r"^Requires-Dist: *(.*)", headers, re.M))

    def read_record(self) -> list[str]:
        """Return the paths that the installer wrote, relative to the site directory."""
        return [row[0] for row in csv.reader((read_text(self.directory / "RECORD") or "").splitlines()) if row]

    def list_files(self) -> list[Path]:
        return [Path(os.path.normpath(self.directory.parent / path)) for path in self.read_record()]

    def is_installed_from(self, roots: Iterable[Path]) -> bool:
        """Return whether the package was installed from a path under one of `roots`, as the project itself is."""
        url = read_text(self.directory / "direct_url.json") or ""
        return any(re.search(rf'"{re.escape(root.as_uri())}["/]', url) for root in roots)


_Environment = Mapping[str, _Distribution]


def find_undeclared_packages(context: PackageContext) -> list[UndeclaredPackage]:
    """Return the packages in the checkout that no manifest needs, and that the agent installed or made unneeded."""
    packages = []
    changed_manifests = list(filter(_MANIFEST_PATH.search, context.changed_paths))
    for prefix in _list_local_prefixes(context, context.repo.root):
        environment = _read_environment(_list_site_directories(prefix))
        undeclared_distributions = dict(_list_undeclared_distributions(context, environment))
        if not undeclared_distributions:
            continue
        declared_distributions = (item for item in environment.values() if item not in undeclared_distributions)
        shared_paths = {path for item in declared_distributions for path in _list_top_level_paths(item)}
        for distribution, is_removed in undeclared_distributions.items():
            files = [file for file in distribution.list_files() if file.is_relative_to(prefix)]
            # An empty directory would still be importable, as a namespace package.
            directories = [path for path in _list_top_level_paths(distribution) if path not in shared_paths]
            paths = dict.fromkeys((*directories, *files, distribution.directory))
            packages.append(context.describe_package(distribution.name, paths, changed_manifests if is_removed else ()))
    return packages


def find_mismatches(context: PackageContext, root: Path) -> Iterator[str]:
    """Describe each package that the check loads in the checkout `root`, and that differs from the declarations."""
    if not any(path.endswith(".py") or _MANIFEST_PATH.search(path) for path in context.changed_paths):
        return
    environments = [_read_environment(directories) for directories in _list_check_environments(context, root)]
    workspace_environments = map(_read_environment, _list_check_environments(context, context.repo.root))
    agent_names = {name for environment in workspace_environments for name in _list_agent_names(context, environment)}
    if not environments or not (agent_names or any(map(_MANIFEST_PATH.search, context.changed_paths))):
        return

    base_declarations = set(_read_declarations(context, context.base_tree))
    declarations = _read_declarations(context, context.head_tree)
    for declaration in declarations:
        installed = [environment[declaration.name] for environment in environments if declaration.name in environment]
        is_reinstalled = declaration.name in agent_names and "/" not in declaration.path
        if is_reinstalled or declaration not in base_declarations:
            yield from _compare_declaration(declaration, installed)

    # A package outside the checkout cannot be removed for the check, so the imports show whether it is used.
    for environment in environments:
        for distribution, _ in _list_undeclared_distributions(context, environment):
            is_external = not distribution.directory.is_relative_to(root)
            if is_external and _is_imported(context, distribution):
                yield f"the code imports {distribution.name}, which is installed and which no manifest declares"


def _compare_declaration(declaration: "Declaration", distributions: Sequence[_Distribution]) -> Iterator[str]:
    from packaging.markers import Marker
    from packaging.specifiers import SpecifierSet

    with suppress(ValueError, KeyError):  # A specifier, a version or a marker is not standard.
        if declaration.marker and not Marker(declaration.marker).evaluate(_get_marker_values(distributions)):
            return
        requirement = f"{declaration.path} requires {declaration.name}{' or '.join(declaration.specifiers)}"
        if not distributions:
            if declaration.is_required:
                yield f"{requirement}, which is not installed"
            return
        specifiers = list(map(SpecifierSet, declaration.specifiers))
        if not any(specifier.contains(item.version, True) for specifier in specifiers for item in distributions):
            yield f"{requirement}, but {distributions[0].version} is installed"


def _get_marker_values(distributions: Sequence[_Distribution]) -> dict[str, str]:
    """Return the marker variables in which the environment of `distributions` may differ from this process."""
    match = re.search(r"/python(\d\.\d+)", str(distributions[0].directory)) if distributions else None
    return {"python_version": match[1], "python_full_version": f"{match[1]}.99"} if match else {}


def _list_undeclared_distributions(
    context: PackageContext, environment: _Environment
) -> Iterator[tuple[_Distribution, bool]]:
    """Yield each affected distribution that the head does not need, and whether the base needs it."""
    agent_names = _list_agent_names(context, environment)
    if not agent_names and not any(map(_MANIFEST_PATH.search, context.changed_paths)):
        return
    base_names = _find_reachable_names(_read_declarations(context, context.base_tree), environment)
    head_names = _find_reachable_names(_read_declarations(context, context.head_tree), environment)
    for name in sorted((agent_names | base_names).difference(head_names, _INSTALLER_NAMES)):
        if not environment[name].is_installed_from((context.repo.root, *context.repo.source_roots)):
            yield environment[name], name in base_names


def _list_agent_names(context: PackageContext, environment: _Environment) -> set[str]:
    return {name for name, item in environment.items() if context.is_written_by_agent(item.directory / "RECORD")}


def _read_declarations(context: PackageContext, tree: str) -> list["Declaration"]:
    from orchestrator.workspace.packages.python_manifests import parse_declarations

    def is_manifest(path: str) -> bool:
        return bool(_MANIFEST_PATH.search(path)) and not is_test_file(path.rpartition("/")[0])

    files = context.read_files(tree, is_manifest)
    return [declaration for path, text in files.items() for declaration in parse_declarations(path, text)]


def _find_reachable_names(declarations: Iterable["Declaration"], environment: _Environment) -> set[str]:
    """Return the packages of `environment` that `declarations` need, directly or not."""
    pending_declarations = list(declarations)
    visited = set()
    while pending_declarations:
        declaration = pending_declarations.pop()
        if declaration.name not in environment or (declaration.name, declaration.extras) in visited:
            continue
        visited.add((declaration.name, declaration.extras))
        for requirement in environment[declaration.name].list_requirements():
            extras = set(map(_normalize_name, re.findall(r'extra == "([^"]+)"', requirement.marker)))
            if not extras or extras & declaration.extras:
                pending_declarations.append(requirement)
    return {name for name, _ in visited}


def _list_top_level_paths(distribution: _Distribution) -> list[Path]:
    """Return the modules and packages of `distribution` that are directly in its site directory."""
    names = {path.partition("/")[0] for path in distribution.read_record()} - {"", ".", ".."}
    return [distribution.directory.parent / name for name in sorted(names)]


def _is_imported(context: PackageContext, distribution: _Distribution) -> bool:
    names = {path.name.partition(".")[0] for path in _list_top_level_paths(distribution)}
    if not (modules := "|".join(filter(str.isidentifier, names))):
        return False
    pattern = rf"^[[:space:]]*(from|import([^#]*,)?)[[:space:]]+({modules})([^[:alnum:]_]|$)"
    arguments = ("grep", "-l", "-E", pattern, context.head_tree, "--", "*.py")
    return bool(context.repo.git(*arguments, env={"GIT_LITERAL_PATHSPECS": "0"}, codes=(0, 1)))


def _list_local_prefixes(context: PackageContext, root: Path) -> list[Path]:
    """Return the environments among the dependency directories of the checkout `root`."""
    directories = sorted(context.untracked_files.dependency_directories)
    return [root / directory for directory in directories if _is_environment(root / directory)]


def _list_check_environments(context: PackageContext, root: Path) -> list[Sequence[Path]]:
    """Return the package directories of each environment that the check may use in the checkout `root`."""
    relocation = Relocation(root, (context.repo.root, *context.repo.source_roots))
    local_prefixes = _list_local_prefixes(context, root)
    prefixes = []
    for path in _ENVIRONMENT_PATH.findall(relocation.translate_paths(context.check_text)):
        prefixes += [root / path, *(prefix for prefix in local_prefixes if prefix.name == Path(path).name)]
    prefixes = list(filter(_is_environment, prefixes))
    if not prefixes and _ENVIRONMENT_MANAGER.search(context.check_text):
        prefixes = [*local_prefixes, *filter(_is_environment, sorted(root.glob(".[tn]ox/*")))]
    if prefixes:
        return [_list_site_directories(prefix) for prefix in dict.fromkeys(prefixes)]

    interpreter = shutil.which("python") or shutil.which("python3")
    if interpreter is None:
        return [_list_site_directories(prefix) for prefix in local_prefixes]
    prefix = Path(relocation.translate_paths(interpreter)).parent.parent
    # An environment outside the checkout may include others, through `.pth` files or the system's packages.
    return [_list_site_directories(prefix) if prefix in local_prefixes else _probe_search_path(interpreter)]


def _is_environment(prefix: Path) -> bool:
    return os.access(prefix / "pyvenv.cfg", os.F_OK) or os.access(prefix / "conda-meta", os.F_OK)


def _list_site_directories(prefix: Path) -> list[Path]:
    return sorted(prefix.glob("lib/*/site-packages"))


@cache
def _probe_search_path(interpreter: str) -> tuple[Path, ...]:
    """Return the `sys.path` of `interpreter`, without the directories of any project."""
    argv = [interpreter, "-E", "-c", "import sys; print(*sys.path, sep='\\n')"]
    with suppress(OSError, subprocess.SubprocessError):
        output = subprocess.check_output(
            argv, cwd="/", stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=_PROBE_TIMEOUT_SECONDS
        )
        return tuple(Path(line) for line in os.fsdecode(output).splitlines() if line)
    return ()


def _read_environment(site_directories: Sequence[Path]) -> _Environment:
    """Map each name to its distribution. An earlier one of `site_directories` takes precedence."""
    environment: dict[str, _Distribution] = {}
    for site_directory in site_directories:
        for directory in (*site_directory.glob("*.dist-info"), *site_directory.glob("*.egg-info")):
            name, version, *_ = (*directory.stem.split("-"), "")
            environment.setdefault(_normalize_name(name), _Distribution(_normalize_name(name), version, directory))
    return environment


def _normalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
