"""Compare `node_modules` with `package.json` and the lock file of npm, pnpm or Yarn."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from orchestrator.checks.file_categories import is_test_file
from orchestrator.workspace.artifacts import NODE_INSTALL_MARKERS
from orchestrator.workspace.inventory import UndeclaredPackage
from orchestrator.workspace.packages.model import PackageContext

_LOCK_NAMES = ("npm-shrinkwrap.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock")
_REQUIRED_SECTIONS = ("dependencies", "devDependencies")
_RUNTIME_SECTIONS = ("peerDependencies", "dependencies", "optionalDependencies")
_ALL_SECTIONS = (*_RUNTIME_SECTIONS, "devDependencies")
_NAME = r"(?:@[\w.-]+/)?[\w.-]+"
_PNPM_ENTRY = re.compile(rf"^  ['\"]?/?({_NAME})[@/](\d+\.\d+\.\d+[a-zA-Z\d.+-]*)", re.M)
_YARN_ENTRY = re.compile(rf'^"?({_NAME})@(?:npm:({_NAME})@)?.*:\r?\n  version:? "?([^"\s]+)', re.M)

_Manifest = Mapping[str, Any]
_LockedVersions = dict[str, set[str]]


def find_undeclared_packages(context: PackageContext) -> list[UndeclaredPackage]:
    """Return the packages that no manifest needs, and that the agent installed or the change stopped declaring."""
    root = context.repo.root
    packages = _list_top_level_packages(context)
    agent_packages = {package for package in packages if _is_installed_by_agent(context, package)}
    changed_manifests = list(filter(_is_manifest, context.changed_paths))
    if not packages or not (agent_packages or changed_manifests):
        return []
    head_manifests = _read_manifests(context, context.head_tree)
    declared_directories = _find_reachable_packages(root, head_manifests)
    declared_directories |= {_resolve_links((root / path).parent) for path in head_manifests}  # Workspace links.
    base_directories = _find_reachable_packages(root, _read_manifests(context, context.base_tree))
    undeclared_packages = []
    for package in packages:
        directory = _resolve_links(package)
        if directory not in declared_directories and (package in agent_packages or directory in base_directories):
            name = str(package).rpartition("/node_modules/")[2]
            base_manifests = changed_manifests if directory in base_directories else ()
            undeclared_packages.append(context.describe_package(name, [package], base_manifests))
    return undeclared_packages


def find_mismatches(context: PackageContext, root: Path) -> Iterator[str]:
    """Describe each package in the checkout `root` that differs from what the change declares."""
    has_changed_files = any(_is_manifest(path) or _is_lock_file(path) for path in context.changed_paths)
    agent_packages = {path for path in _list_top_level_packages(context) if _is_installed_by_agent(context, path)}
    if not (has_changed_files or agent_packages):
        return
    agent_names = {str(package).rpartition("/node_modules/")[2] for package in agent_packages}
    base_manifests, base_locks = _read_manifests(context, context.base_tree), _read_locks(context, context.base_tree)
    head_locks = _read_locks(context, context.head_tree)
    manifests_by_lock: dict[str, dict[str, _Manifest]] = defaultdict(dict)

    for path, manifest in _read_manifests(context, context.head_tree).items():
        directories = PurePosixPath(path).parents
        if any((root / directory / ".pnp.cjs").exists() for directory in directories):
            continue  # Yarn's Plug'n'Play has no node_modules, and rejects an outdated install itself.
        candidates = (str(directory / name) for directory in directories for name in _LOCK_NAMES)
        lock_path = next((candidate for candidate in candidates if candidate in head_locks), "")
        manifests_by_lock[lock_path][path] = manifest
        base_ranges = _get_ranges(base_manifests.get(path, {}), _ALL_SECTIONS)
        for name, version_range in _get_ranges(manifest, _ALL_SECTIONS).items():
            is_changed = base_ranges.get(name) != version_range
            if is_changed or name in agent_names:
                yield from _compare_dependency(root, path, manifest, name, head_locks.get(lock_path))

    for lock_path in manifests_by_lock.keys() & head_locks.keys():
        locked_versions, base_versions = head_locks[lock_path], base_locks.get(lock_path, {})
        for directory in sorted(_find_reachable_packages(root, manifests_by_lock[lock_path])):
            name, version = _read_identity(directory)
            versions = locked_versions.get(name)
            is_affected = versions != base_versions.get(name) or name in agent_names
            if versions and is_affected and version not in versions and "node_modules" in directory.parts:
                yield f"{lock_path} has {name} {', '.join(sorted(versions))}, but {version} is installed"


def _compare_dependency(
    root: Path, path: str, manifest: _Manifest, name: str, locked_versions: _LockedVersions | None
) -> Iterator[str]:
    """Compare the dependency `name` of `manifest`, which is at `path`, with the installed and locked versions."""
    from semantic_version import NpmSpec, Version

    version_range = _get_ranges(manifest, _ALL_SECTIONS)[name]
    directory = _resolve_package(_resolve_links((root / path).parent), name)
    if directory is None:
        if name in _get_ranges(manifest, _REQUIRED_SECTIONS):
            yield f"{path} requires {name} {version_range}, which is not installed"
        return
    if "node_modules" not in directory.parts:
        return  # A workspace package, which is source.
    real_name, version = _read_identity(directory)
    with suppress(ValueError):  # A tag, a path or a URL has no version to compare.
        normalized_range = re.sub(rf"^npm:{_NAME}@|(?<=[<>=~^]) +", "", version_range)
        if not NpmSpec(normalized_range).match(Version(version)):
            yield f"{path} requires {name} {version_range}, but {version} is installed"
        elif locked_versions is not None and version not in locked_versions.get(real_name, ()):
            yield f"{path} requires {name} {version_range}, but the lock file lacks the installed {version}"


def _is_manifest(path: str) -> bool:
    return path.rpartition("/")[2] == "package.json" and "node_modules/" not in path and not _is_fixture(path)


def _is_lock_file(path: str) -> bool:
    return path.rpartition("/")[2] in _LOCK_NAMES and not _is_fixture(path)


def _is_fixture(path: str) -> bool:
    """Return whether `path` is nested in a test directory. A test directory can itself be a workspace package."""
    return is_test_file(str(PurePosixPath(path).parent))


def _list_top_level_packages(context: PackageContext) -> list[Path]:
    directories = context.untracked_files.dependency_directories
    stores = [context.repo.root / path for path in sorted(directories) if path.endswith("node_modules")]
    return [package for store in stores for pattern in ("[!.@]*", "@*/*") for package in sorted(store.glob(pattern))]


def _is_installed_by_agent(context: PackageContext, package: Path) -> bool:
    if package.is_symlink():
        return context.is_written_by_agent(package)
    if package.is_file():
        return package.name not in NODE_INSTALL_MARKERS and context.is_written_by_agent(package)
    manifest = package / "package.json"
    return context.is_written_by_agent(manifest if manifest.exists() else package)


def _read_manifests(context: PackageContext, tree: str) -> dict[str, _Manifest]:
    return {path: _parse_object(text) for path, text in context.read_files(tree, _is_manifest).items()}


def _read_locks(context: PackageContext, tree: str) -> dict[str, _LockedVersions]:
    locks: dict[str, _LockedVersions] = {}
    for path, text in context.read_files(tree, _is_lock_file).items():
        locks[path] = {}
        for name, version in _parse_lock_file(path, text):
            locks[path].setdefault(name, set()).add(version)
    return locks


def _parse_lock_file(path: str, text: str) -> list[tuple[str, str]]:
    """Return the name and version of each package in `text`, the content of the lock file `path`."""
    if path.endswith("pnpm-lock.yaml"):
        return _PNPM_ENTRY.findall(text)
    if path.endswith("yarn.lock"):
        return [(real_name or name, version) for name, real_name, version in _YARN_ENTRY.findall(text)]
    lock = _parse_object(text)
    return list(_list_npm_entries(lock.get("packages") or lock.get("dependencies")))


def _list_npm_entries(entries: object) -> Iterator[tuple[str, str]]:
    for key, entry in entries.items() if isinstance(entries, dict) else ():
        if isinstance(entry, dict) and "version" in entry:
            yield str(entry.get("name") or key.rpartition("node_modules/")[2]), str(entry["version"])
            yield from _list_npm_entries(entry.get("dependencies"))  # Version 1 of the format is nested.


def _find_reachable_packages(root: Path, manifests: Mapping[str, _Manifest]) -> set[Path]:
    """Return the real directory of each installed package that `manifests` depend on, directly or not."""
    pending_dependencies = [
        (_resolve_links((root / path).parent), name)
        for path, manifest in manifests.items()
        for name in _get_ranges(manifest, _ALL_SECTIONS)
    ]
    directories = set()
    while pending_dependencies:
        directory = _resolve_package(*pending_dependencies.pop())
        if directory and directory not in directories:
            directories.add(directory)
            if "node_modules" in directory.parts:  # The manifest of a workspace package is in `manifests`.
                names = _get_ranges(_read_installed_manifest(directory), _RUNTIME_SECTIONS)
                pending_dependencies += ((directory, name) for name in names)
    return directories


def _resolve_package(start: Path, name: str) -> Path | None:
    """Return the real directory from which Node loads the package `name` for a module in `start`."""
    candidates = (directory / "node_modules" / name for directory in (start, *start.parents))
    return next((_resolve_links(candidate) for candidate in candidates if os.path.isdir(candidate)), None)  # noqa: PTH112


def _resolve_links(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _get_ranges(manifest: _Manifest, sections: tuple[str, ...]) -> dict[str, str]:
    tables = (manifest[section] for section in sections if isinstance(manifest.get(section), dict))
    return {name: str(version_range) for table in tables for name, version_range in table.items()}


def _read_identity(directory: Path) -> tuple[str, str]:
    manifest = _read_installed_manifest(directory)
    return str(manifest.get("name", directory.name)), str(manifest.get("version", ""))


def _read_installed_manifest(directory: Path) -> _Manifest:
    try:
        return _parse_object((directory / "package.json").read_text(encoding="utf-8-sig", errors="replace"))
    except OSError:
        return {}


def _parse_object(text: str) -> _Manifest:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
