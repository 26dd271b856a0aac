"""An index of the changed source files, by the imports that refer to them and by the names that they define."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from orchestrator.checks import path_patterns
from orchestrator.checks.change import Change
from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.languages.import_lists import Import, parse_imports
from orchestrator.system.files import decode_text

if TYPE_CHECKING:
    from tree_sitter import Node

_DEFINITION_TYPE = r".*(_definition|_declaration|_declarator|_item)|assignment(_expression)?"


class FileVersion:
    """One version of a file, parsed lazily."""

    def __init__(self, path: str, content: bytes | None) -> None:
        self.path = path
        self.exists = content is not None
        self._content = content or b""
        self._tokens_by_name: dict[str, frozenset[str]] = {}

    @cached_property
    def text(self) -> str:
        return decode_text(self._content)

    @cached_property
    def imports(self) -> list[Import]:
        return parse_imports(self.path, self.text)

    @cached_property
    def origins(self) -> dict[str, list[str]]:
        """For each imported name, the modules that it comes from."""
        modules_by_name = defaultdict(list)
        for imported in self.imports:
            modules_by_name[imported.name].append(imported.module)
        return modules_by_name

    @cached_property
    def originals(self) -> set[tuple[str, str]]:
        """The module and the original name of each import."""
        return {(imported.module, imported.original) for imported in self.imports}

    @cached_property
    def definitions(self) -> dict[str, list["Node"]]:
        language = path_patterns.get_language(self.path)
        assert language
        nodes_by_name = defaultdict(list)
        for node in syntax.iter_descendants(syntax.parse_source(language, self.text)):
            if re.fullmatch(_DEFINITION_TYPE, node.type):
                nodes_by_name[_get_defined_name(node)].append(node)
        return nodes_by_name

    def get_definition_tokens(self, name: str) -> frozenset[str]:
        """Return the normalized source of each definition of `name`."""
        if name not in self._tokens_by_name:
            self._tokens_by_name[name] = frozenset(map(syntax.join_tokens, self.definitions.get(name, ())))
        return self._tokens_by_name[name]


class SourceFile:
    def __init__(self, change: Change) -> None:
        self.path = change.path
        self.before = FileVersion(change.path, change.before)
        self.after = FileVersion(change.path, change.after)


class SourceIndex:
    def __init__(self, changes: Sequence[Change]) -> None:
        self.by_path = {change.path: SourceFile(change) for change in changes if path_patterns.is_source(change.path)}

    def resolve_import(self, importer: str, imported: Import) -> list[SourceFile]:
        """Return the files that `imported` in the file `importer` can refer to, sorted by path."""
        matching_paths = {path for key in _get_import_keys(importer, imported) for path in self._by_key.get(key, ())}
        return [self.by_path[path] for path in sorted(matching_paths)]

    def find_by_old_definition(self, name: str) -> list[SourceFile]:
        return self._by_old_definition.get(name, [])

    @cached_property
    def _by_key(self) -> dict[tuple[str, str], list[str]]:
        paths_by_key = defaultdict(list)
        for path in self.by_path:
            for key in _get_file_keys(path):
                paths_by_key[key].append(path)
        return paths_by_key

    @cached_property
    def _by_old_definition(self) -> dict[str, list[SourceFile]]:
        files_by_name = defaultdict(list)
        for source in self.by_path.values():
            for name in source.before.definitions:
                files_by_name[name].append(source)
        return files_by_name


def _get_file_keys(path: str) -> Iterator[tuple[str, str]]:
    """Yield each lookup key by which an import can refer to `path`."""
    stem = re.sub(r"(/(__init__|index|mod))?\.\w+$", "", path)
    yield "directory", posixpath.dirname(path)
    yield "path", stem
    for suffix in _get_path_suffixes(stem):
        yield "module", suffix


def _get_import_keys(importer: str, imported: Import) -> list[tuple[str, str]]:
    module = imported.module
    if importer.endswith(".go"):
        return [("directory", suffix) for suffix in _get_path_suffixes(module)]
    if importer.endswith((".py", ".rs")):
        name = re.sub(r"^(crate|super|self)::", "", module).replace("::", "/").replace(".", "/").strip("/")
        as_submodule = f"{name}/{imported.original}".removeprefix("/")
        return [("module", name), ("module", as_submodule)]
    resolved_path = posixpath.normpath(posixpath.join(posixpath.dirname(importer), module))
    return [("path", re.sub(r"(/index)?(\.[cm]?[jt]sx?)?$", "", resolved_path))]


def _get_path_suffixes(path: str) -> list[str]:
    """Return the trailing subpaths of `path`: `a/b` and `b` for `a/b`."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _get_defined_name(definition: "Node") -> str:
    target = syntax.get_field(definition, "name") or syntax.get_field(definition, "left")
    return syntax.get_text(target).rpartition(".")[2]
