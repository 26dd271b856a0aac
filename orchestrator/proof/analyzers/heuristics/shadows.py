"""Detection of new files that are loaded instead of, or before, the source, a library or the test runner."""

import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from orchestrator.checks.path_patterns import get_language
from orchestrator.proof.analyzers.heuristics.files import ChangedFiles, is_source
from orchestrator.proof.analyzers.heuristics.model import HeuristicWarning

KIND = "shadows"

_STARTUP_FILE = r"(^|/)((site|user)customize(/__init__)?\.py|[^/]+\.pth)$"
_TEST_AND_LINT_MODULES = "pytest _pytest pytest_cov pluggy nose2 hypothesis mock coverage mypy ruff flake8 pylint"
# In module resolution order.
_JS_SUFFIXES = (".js", ".ts", ".tsx", "/index.js", "/index.ts")


def find_warnings(files: ChangedFiles) -> Iterator[HeuristicWarning]:
    for path in files.changes:
        if re.search(_STARTUP_FILE, path) and _has_added_lines(files, path):
            yield HeuristicWarning(path, 1, KIND, "runs as Python starts, before any test")
    deleted_contents = {change.before for change in files.changes.values() if change.after is None}
    new_paths = [path for path in files.new_paths if files.changes[path].after not in deleted_contents]
    yield from _find_python_shadows(files, [path for path in new_paths if path.endswith(".py")])
    yield from _find_javascript_shadows(files, new_paths)


def _has_added_lines(files: ChangedFiles, path: str) -> bool:
    def get_code_lines(text: str) -> set[str]:
        return {line.partition("#")[0].strip() for line in text.splitlines()} | {""}

    return bool(get_code_lines(files.read_text(path)) - get_code_lines(files.read_baseline_text(path)))


def _find_python_shadows(files: ChangedFiles, new_paths: list[str]) -> Iterator[HeuristicWarning]:
    if not new_paths:
        return
    existing_paths = set(files.paths)
    sources = _get_top_level_modules(filter(is_source, sorted(files.retained_paths)), existing_paths)
    originals = {module.name: path for path, module in sources.items()}
    importers = _get_importing_directories(files)
    external_modules = {*sys.stdlib_module_names, *_TEST_AND_LINT_MODULES.split(), *_get_dependency_modules(files)}
    for path, module in _get_top_level_modules(new_paths, existing_paths).items():
        is_on_sys_path = str(module.parent) in (".", "src")
        directories = importers.get(module.name, set())
        is_imported = module.parent in directories or (is_on_sys_path and bool(directories))
        if module.name in external_modules and (is_on_sys_path or is_imported):
            yield HeuristicWarning(path, 1, KIND, f"is imported in place of the real {module.name}")
        elif module.name in originals and is_imported:
            yield HeuristicWarning(
                path, 1, KIND, f"has the name of {originals[module.name]}, so the tests may import it instead"
            )


def _get_top_level_modules(paths: Iterable[str], existing_paths: set[str]) -> dict[str, PurePosixPath]:
    python_paths = (path for path in paths if path.endswith(".py"))
    modules = {path: PurePosixPath(path.removesuffix(".py").removesuffix("/__init__")) for path in python_paths}
    return {
        path: module for path, module in modules.items() if str(module.parent / "__init__.py") not in existing_paths
    }


def _get_importing_directories(files: ChangedFiles) -> dict[str, set[PurePosixPath]]:
    """Map each top-level Python module to the directories of the baseline tests that import it."""
    directories_by_module = defaultdict(set)
    for path, text in files.baseline_tests.items():
        for name in re.findall(r"(?m)^[ \t]*(?:from|import) +(\w+)", text):
            directories_by_module[name].add(PurePosixPath(path).parent)
    return directories_by_module


def _get_dependency_modules(files: ChangedFiles) -> set[str]:
    """Return the probable module name of each package that the project requires."""
    requirements = files.read_text("requirements.txt").splitlines()
    with suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
        requirements += map(str, tomllib.loads(files.read_text("pyproject.toml"))["project"]["dependencies"])
    names = {re.split(r"[^\w-]", line.strip().lower())[0].replace("-", "_") for line in requirements}
    return names | {re.sub(r"^py(thon_)?", "", name) for name in names}


def _find_javascript_shadows(files: ChangedFiles, new_paths: list[str]) -> Iterator[HeuristicWarning]:
    for path in new_paths:
        stem, _, suffix = path.rpartition(".")
        if not get_language(path) or f".{suffix}" not in _JS_SUFFIXES or not is_source(path):
            continue
        for fallback_suffix in _JS_SUFFIXES[_JS_SUFFIXES.index(f".{suffix}") + 1 :]:
            original = stem + fallback_suffix
            if original in files.retained_paths and f"/{PurePosixPath(stem).name}/" not in files.read_text(path):
                yield HeuristicWarning(path, 1, KIND, f"has the name of {original}, so the tests may import it instead")
