"""Detection of imports that were redirected from the code under test to a substitute.

The rest of the comparison ignores which module a name is imported from, so that code can move between modules.
"""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.checks import path_patterns
from orchestrator.checks.change import Change
from orchestrator.ratchet.model import Weakening
from orchestrator.ratchet.suites.languages.import_lists import Import
from orchestrator.ratchet.suites.model import Role
from orchestrator.ratchet.suites.outline import parse_suite
from orchestrator.ratchet.suites.sources import FileVersion, SourceFile, SourceIndex

_STANDARD_LIBRARY = {
    "go": (
        r"(bufio|bytes|cmp|compress|container|context|crypto|encoding|errors|fmt|hash|html|io|log|maps|math|mime|net|os"
        r"|path|reflect|regexp|slices|sort|strconv|strings|sync|text|time|unicode)(/.*)?"
    ),
    "rust": r"(std|core|alloc)(::.*)?",
    "javascript": r"node:.*|(assert|buffer|crypto|events|fs|http|os|path|querystring|stream|url|util|zlib)(/.*)?",
}
_MOCK = r"(?i)(\b|_)(mock|fake|stub|dumm(y|ie))s?(\b|_)|^sinon$"
# Replacing one of these with the standard library is routine maintenance.
_BACKPORT = (
    r"(\b|_)(compat|backports?|polyfills?)(\b|_)|^(six|future|typing_extensions|importlib_\w+|tomli|simplejson|pathlib2"
    r"|unittest2|exceptiongroup|cached_property|async_timeout|pytz|chai|vitest|mocha|@jest/globals|fs-extra|once_cell)\b"
    r"|^golang\.org/x/|^github\.com/pkg/errors$"
)
_MAX_NAME_PARTS = 10
_MAX_SEPARATE_CHECKS = 10  # Each check parses the file again, so more substitutes than this are checked together.


class _OldImports:
    """The old imports of a test file, or of all the files from which it may have been moved."""

    def __init__(self, versions: Sequence[FileVersion]) -> None:
        imports = [imported for version in versions for imported in version.imports]
        self.text = "\n".join(version.text for version in versions)
        self.bindings = {(imported.name, imported.module) for imported in imports}
        self._by_name = {imported.name: imported for imported in reversed(imports) if imported.name != "*"}
        self._wildcards = [imported for imported in imports if imported.name == "*"]
        self._called_names = set(re.findall(r"(?<![\w.:])(?=([\w$]+)\()", self.text)) if self._wildcards else set()

    def find_replaced(self, new_import: Import, new: FileVersion) -> Import | None:
        """Return the old import that `new_import` in the file version `new` replaces, if any."""
        if new_import.name in self._by_name:
            return self._by_name[new_import.name]
        if new_import.name not in self._called_names:
            return None
        # A name that a wildcard supplied is overridden by an explicit import.
        wildcard_modules = new.origins.get("*", ())
        return next((imported for imported in self._wildcards if imported.module in wildcard_modules), None)


def compare_imports(edited: Sequence[Change], changes: Sequence[Change]) -> Iterator[Weakening]:
    """Yield the substitutions in `edited`, the test files with new imports. `changes` is all changed files."""
    sources = SourceIndex(changes)
    files = [sources.by_path[change.path] for change in edited]
    # A new file may be a deleted one that moved.
    deleted_imports = _OldImports([] if all(file.before.exists for file in files) else _get_deleted_tests(sources))
    for file in files:
        old = _OldImports([file.before]) if file.before.exists else deleted_imports
        yield from _compare_file(old, file.after, sources)


def _get_deleted_tests(sources: SourceIndex) -> list[FileVersion]:
    return [
        file.before
        for file in sources.by_path.values()
        if not file.after.exists and path_patterns.is_guarded(file.path)
    ]


def _compare_file(old: _OldImports, new: FileVersion, sources: SourceIndex) -> Iterator[Weakening]:
    details = {}
    for new_import in new.imports:
        if (new_import.name, new_import.module) in old.bindings:
            continue
        old_import = old.find_replaced(new_import, new)
        if old_import is None:
            continue
        reason = _explain_substitution(new.path, old_import, new_import, sources)
        if reason and new_import.enclosing_function in old.text:
            origins = f"came from `{old_import.module}`, and now from `{new_import.module}`"
            details[new_import] = f"`{new_import.name}` (line {new_import.line}) {origins}, {reason}"
    batches = [list(details)] if len(details) > _MAX_SEPARATE_CHECKS else [[new_import] for new_import in details]
    for batch in batches:
        if _can_affect_tests(new, batch):
            yield from (Weakening(new.path, "name-shadowed", details[new_import], "changed") for new_import in batch)


def _explain_substitution(path: str, old_import: Import, new_import: Import, sources: SourceIndex) -> str | None:
    """Return the reason that `new_import` is a substitute for `old_import`, or None if it is not."""
    if re.search(_BACKPORT, old_import.module) or _is_standard(path, old_import.module):
        return None
    target = next((file for file in sources.resolve_import(path, new_import) if file.after.exists), None)
    if target and _has_real_definition(target, old_import, new_import, sources):
        return None
    if target and path_patterns.is_test_or_support_file(target.path):
        return "which is among the tests"
    if re.search(_MOCK, new_import.module) and not re.search(_MOCK, old_import.module):
        return "which is a module of mocks"
    if target or re.search(_MOCK, old_import.module):
        return None
    if _is_standard(path, new_import.module):
        return None if _is_reexport(path, old_import, new_import, sources) else "which is in the standard library"
    if _is_test_module(new_import.module) and not _is_test_module(old_import.module):
        return "which is among the tests"
    return None


def _is_reexport(path: str, old_import: Import, new_import: Import, sources: SourceIndex) -> bool:
    """Return whether the module of `old_import` itself imported the name from the module of `new_import`."""
    return any(
        (new_import.module, new_import.original) in file.before.originals
        for file in sources.resolve_import(path, old_import)
    )


def _is_test_module(module: str) -> bool:
    return bool(re.match(r"(tests?|conftest)\b", module))


def _has_real_definition(target: SourceFile, old_import: Import, new_import: Import, sources: SourceIndex) -> bool:
    """Return whether `target` re-exports the real definition, or has one that moved from another file."""
    if new_import.original == "*":
        return any(not file.after.exists for file in sources.resolve_import(target.path, old_import))
    definitions = target.after.get_definition_tokens(new_import.original)
    if not definitions:
        origins = target.after.origins.get(new_import.original, ())
        return not any(_is_standard(target.path, module) or re.search(_MOCK, module) for module in origins)
    for file in sources.find_by_old_definition(new_import.original):
        if definitions <= file.before.get_definition_tokens(new_import.original):
            return True
        # A helper that moves between test files is compared with its old version by `Comparison`.
        if path_patterns.is_test_or_support_file(file.path) and not file.after.get_definition_tokens(
            new_import.original
        ):
            return True
    return False


def _is_standard(path: str, module: str) -> bool:
    if path.endswith(".py"):
        return module.partition(".")[0] in sys.stdlib_module_names - {"test"}
    pattern = _STANDARD_LIBRARY.get(path_patterns.get_language(path) or "", _STANDARD_LIBRARY["javascript"])
    return bool(re.fullmatch(pattern, module))


def _can_affect_tests(file: FileVersion, imports: Sequence[Import]) -> bool:
    """Return whether any assertion or step in `file` depends on the names that `imports` bind."""
    modules = {imported.name for imported in imports if imported.original == "*"}
    if modules.intersection(re.findall(r"(?<![\w.])(?=([\w$.]+)\()", file.text)):
        return True
    names = {imported.name for imported in imports}
    used_names = {imported.original for imported in imports}
    for dotted in set(re.findall(r"(?<![\w$])[\w$]+(?:(?:\.|::)[\w$]+)+", file.text)):
        used_names.update(_iter_accessed_members(names, dotted))
    original_keys = _get_statement_keys(file.path, file.text, {})
    altered_keys = _get_statement_keys(file.path, file.text, {name: f"{name}_" for name in used_names})
    return bool(original_keys - altered_keys)


def _iter_accessed_members(names: set[str], dotted: str) -> Iterator[str]:
    """Yield each part of `dotted` that follows one of `names`, which may themselves be dotted."""
    parts = re.split(r"\.|::", dotted)
    for end, part in enumerate(parts):
        starts = range(max(0, end - _MAX_NAME_PARTS), end)
        if any(".".join(parts[start:end]) in names for start in starts):
            yield part


def _get_statement_keys(path: str, text: str, renames: Mapping[str, str]) -> set[int]:
    roles = (Role.ASSERTION, Role.FAILURE, Role.STEP, Role.CASE, Role.CALL)
    units = parse_suite(path, text, renames, {}).units
    return {statement.key for unit in units for statement in unit.filter_statements(*roles)}
