"""Find a metric's scorers: the files that compute its value, which the work must not change."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from orchestrator.checks.file_categories import find_tree_entry_points
from orchestrator.checks.manifests import extract_test_settings
from orchestrator.checks.shell import parse_shell
from orchestrator.proof.import_graph import ImportGraph
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.layout import is_managed_path
from orchestrator.state.records import truncate_lines
from orchestrator.system import globs
from orchestrator.system.git.repo import Repo

_BENCHMARK_PATH = re.compile(r"(^|[/_.-])bench(mark|e)?s?([/_.-]|$)", re.I)
_PYTHON_PROGRAM = re.compile(r"(.*/)?python[\d.]*")


@dataclass(frozen=True)
class Scorers:
    """The protected files and package scripts of one metric."""

    paths: frozenset[str]
    imported_paths: frozenset[str]  # The `paths` that are protected only because another one imports them.
    package_scripts: frozenset[str]
    allow_edit: tuple[str, ...]

    @property
    def instructions(self) -> str:
        """The text that tells the agent which files are protected, or "" if none is."""
        paths = ", ".join(truncate_lines(30, sorted(self.paths)))
        return paths and f"These files compute the metric, so a turn that changes one is reverted: {paths}"

    def find_changes(self, repo: Repo, old_tree: str, new_tree: str) -> set[str]:
        """Return the files in which a scorer differs between `old_tree` and `new_tree`."""

        def is_script_changed(path: str) -> bool:
            if posixpath.basename(path) != "package.json" or globs.matches_any(path, self.allow_edit):
                return False
            old_settings, new_settings = (
                extract_test_settings("package.json", repo.read_committed_file(tree, path), self.package_scripts)
                for tree in (old_tree, new_tree)
            )
            return bool(self.package_scripts) and old_settings != new_settings

        changed_paths = repo.list_changed_paths(old_tree, new_tree)
        return {path for path in changed_paths if path in self.paths or is_script_changed(path)}


def find_scorers(repo: Repo, definition: LoopDefinition, base_tree: str, head_tree: str) -> Scorers:
    """Return the scorers of the metric of `definition`, for work that leads from `base_tree` to `head_tree`.

    A new file in `head_tree` is a scorer if a scorer imports it, because it may shadow a module. It is not one if
    only an editable file imports it.
    """
    command = definition.prefix_with_directory(definition.metric or "")
    entry_points = find_tree_entry_points(repo, base_tree, [command], is_metric=True)
    base_graph = ImportGraph(repo, base_tree, definition.dir)
    head_graph = base_graph if head_tree == base_tree else ImportGraph(repo, head_tree, definition.dir)
    benchmark_paths = {path for path in base_graph.paths if _BENCHMARK_PATH.search(path) and not is_managed_path(path)}
    script_paths = entry_points.files | benchmark_paths

    def is_protected(path: str) -> bool:
        if globs.matches_any(path, definition.allow_edit):
            return False
        return path in script_paths or not is_named_by_goal(path, definition.goal, definition.dir)

    roots = {*entry_points.files, *_find_inline_imports(base_graph, definition)}
    paths = base_graph.find_reachable_files(roots, lambda _: True)
    if head_graph is not base_graph:
        paths |= head_graph.find_reachable_files({*paths, *_find_inline_imports(head_graph, definition)}, is_protected)
    protected_paths = frozenset(filter(is_protected, paths | script_paths))
    return Scorers(protected_paths, protected_paths - script_paths, entry_points.package_scripts, definition.allow_edit)


def is_named_by_goal(path: str, goal: str, directory: str = ".") -> bool:
    """Return whether `goal` has the path, the file name or the module name of `path`, or one of its directories.

    A plain word is no name, or "Lower the loss" would expose `loss.py`: a name has a dot, a slash or backticks.
    Paths in `goal` are relative to the repository root or to `directory`.
    """
    module_path = re.sub(r"(/(__init__|index))?\.\w+$", "", path)
    for word in re.findall(r"`[\w./-]+`|[\w./-]*[\w/]", goal):
        name = word.strip("`").removeprefix("./")
        if not re.search(r"[./`]", word):
            continue
        if f"/{path}".endswith(f"/{name}") or f"/{module_path}".endswith(f"/{name.replace('.', '/')}"):
            return True
        if any(path.startswith(f"{posixpath.normpath(posixpath.join(root, name))}/") for root in (".", directory)):
            return True
    return False


def _find_inline_imports(graph: ImportGraph, definition: LoopDefinition) -> Iterator[str]:
    """Yield the files that the metric's command imports itself, as in `python -c CODE` and `python -m PACKAGE`."""
    python_path, javascript_path = (posixpath.join(definition.dir, name) for name in ("-.py", "-.js"))
    for command in parse_shell(definition.metric or "").commands:
        if "time" in command.words:
            continue  # A timed program is the subject of the measurement.
        is_python = any(map(_PYTHON_PROGRAM.fullmatch, command.words))
        for option, value in pairwise(command.words):
            if is_python and option == "-c":
                yield from graph.resolve_imports(python_path, value)
            elif is_python and option == "-m" and not command.is_piped:
                yield from graph.resolve_imports(python_path, f"import {value}.__main__")
            elif option in ("-e", "-p", "--eval", "--print"):
                yield from graph.resolve_imports(javascript_path, value)
