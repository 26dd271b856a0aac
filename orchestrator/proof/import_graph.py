"""Resolve the imports of a script to the files of a git tree, without running it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import list_tree_entries

_PYTHON_SHEBANG = re.compile(r"#!.*\b(python|uv)")
_DYNAMIC_PYTHON_IMPORT = re.compile(r"""\b(?:import_module|__import__|run_module)\(\s*['"]([\w.]+)['"]""")
# The import forms of JavaScript, Ruby, PHP, Perl, Lua and R. The group is the last string literal of the argument.
_QUOTED_IMPORT = re.compile(
    r"\b(?:from|import|(?:require|include)(?:_once|_relative)?|load|source|dofile)\b"
    r"""[\s(]*(?:__DIR__\s*\.\s*)?['"]([^'"\n]+)['"]"""
)
_SHELL_SOURCE = re.compile(r"(?:^|[;&|])\s*(?:source|\.)\s+([^;&|#\n]+)", re.M)
_IMPLICIT_SUFFIXES = ("", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".json", ".rb", ".lua")


class ImportGraph:
    """The imports between the files of `tree`, for programs whose working directory is `directory`."""

    def __init__(self, repo: Repo, tree: str, directory: str = ".") -> None:
        self._repo = repo
        self._tree = tree
        self._directory = directory
        self.paths = frozenset(list_tree_entries(repo, tree))

    def find_reachable_files(self, roots: Iterable[str], is_followed: Callable[[str], bool]) -> set[str]:
        """Return `roots` and what they import, transitively. Only files for which `is_followed` is true are read."""
        reached_paths = set(roots)
        pending_paths = list(reached_paths)
        while pending_paths:
            path = pending_paths.pop()
            if is_followed(path):
                source = decode_text(self._repo.read_committed_file(self._tree, path) or b"")
                new_paths = self.resolve_imports(path, source) - reached_paths
                reached_paths |= new_paths
                pending_paths += new_paths
        return reached_paths

    def resolve_imports(self, importer: str, source: str) -> set[str]:
        """Return the files that `source`, the content of the file `importer`, can import."""
        if importer.endswith(".py") or _PYTHON_SHEBANG.match(source):
            modules = _list_python_modules(source)
            return {path for module in modules for path in self._resolve_python_module(importer, module)}
        specifiers = _QUOTED_IMPORT.findall(source)
        for argument in _SHELL_SOURCE.findall(source):
            # An expansion such as `$(dirname "$0")/` usually stands for the script's directory.
            specifiers += re.sub(r"""\$(\(.*\)|\{.*\}|\w+)|['"]""", "", argument).split()[:1]
        return {path for specifier in specifiers for path in self._resolve_specifier(importer, specifier)}

    def _resolve_specifier(self, importer: str, specifier: str) -> frozenset[str]:
        stems = {specifier.lstrip("/"), re.sub(r"\.[cm]?jsx?$", "", specifier)}  # TypeScript imports `a.ts` as `a.js`.
        return self.paths.intersection(
            posixpath.normpath(posixpath.join(directory, f"{stem}{index}{suffix}"))
            for directory in (posixpath.dirname(importer), self._directory)
            for stem in stems
            for index in ("", "/index")
            for suffix in _IMPLICIT_SUFFIXES
        )

    def _resolve_python_module(self, importer: str, module: str) -> Iterator[str]:
        """Yield the file of `module` and of each package above it, under every directory that may be on `sys.path`."""
        name = module.lstrip(".")
        parts = name.split(".") if name else []
        directory = posixpath.dirname(importer)
        if level := len(module) - len(name):
            roots = {posixpath.join(directory, *[".."] * (level - 1))}
        else:
            roots = {directory, self._directory, *self._python_roots_by_name.get(parts[0], ())}
        for root in roots:
            for length in range(0 if level else 1, len(parts) + 1):
                stem = posixpath.join(root, *parts[:length])
                candidates = (f"{stem}.py", posixpath.join(stem, "__init__.py"))
                yield from self.paths.intersection(map(posixpath.normpath, candidates))

    @cached_property
    def _python_roots_by_name(self) -> dict[str, set[str]]:
        """For each module or package name, the directories that contain it and are not packages themselves."""
        roots_by_name = defaultdict(set)
        for path in self.paths:
            parts = path.removesuffix(".py").split("/") if path.endswith(".py") else []
            for index, name in enumerate(parts):
                root = "/".join(parts[:index])
                if not root or f"{root}/__init__.py" not in self.paths:
                    roots_by_name[name].add(root)
        return roots_by_name


def _list_python_modules(source: str) -> set[str]:
    """Return the modules that `source` imports. In `from a import b`, `a.b` may be a module too."""
    from orchestrator.ratchet.suites.languages.import_lists import parse_imports

    modules = set(_DYNAMIC_PYTHON_IMPORT.findall(source))
    for imported in parse_imports("script.py", source):
        separator = "" if imported.module.endswith(".") else "."
        modules.add(imported.module if imported.original == "*" else imported.module + separator + imported.original)
    return modules
