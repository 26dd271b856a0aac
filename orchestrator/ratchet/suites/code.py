"""Comparison of all changed test code together, so that tests and helpers can move between files."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from orchestrator.checks.change import Change
from orchestrator.ratchet.model import Weakening
from orchestrator.ratchet.suites import tokens
from orchestrator.ratchet.suites.additions import AddedCodeIndex
from orchestrator.ratchet.suites.helpers import HelperIndex
from orchestrator.ratchet.suites.model import Role, Suite, TestStatement, Unit, Value
from orchestrator.ratchet.suites.outline import parse_suite
from orchestrator.ratchet.suites.pairing import CandidatePool
from orchestrator.ratchet.suites.regressions import Regression, RegressionFinder
from orchestrator.ratchet.suites.removed_code import RemovedCode
from orchestrator.ratchet.suites.severity import Grade, Grader, UnitRegressions, get_default_grade
from orchestrator.ratchet.suites.statement_index import StatementIndex
from orchestrator.ratchet.suites.tables import TableComparator, unpack_tables
from orchestrator.system.files import decode_text

_RUNNER_LOADED_PATH = r"(^|/)(conftest\.py|__init__\.py|[^/]*[sS]etup[^/]*)$"


class Finding(NamedTuple):
    """A weakening and its `subject`: a path and a line that identify the same test or file in two comparisons."""

    subject: tuple[str, int]
    weakening: Weakening


class Comparison:
    """Pairs old and new units. With `follow_imports`, an imported name resolves to another file's constant."""

    def __init__(self, changes: Sequence[Change], renames: Mapping[str, str], *, follow_imports: bool) -> None:
        self._before = _parse_suites({path: before for path, before, _ in changes}, renames, follow_imports)
        self._after = _parse_suites({path: after for path, _, after in changes}, renames, follow_imports)
        self._old_units = [unit for suite in self._before.values() for unit in suite.units]
        self._new_units = [unit for suite in self._after.values() for unit in suite.units]
        self._finder = RegressionFinder(HelperIndex(self._old_units), HelperIndex(self._new_units), TableComparator())
        self._origins: dict[Unit, Unit | None] = {unit: None for unit in self._new_units if unit.kind != "group"}
        self.moves: list[tuple[Unit, Unit]] = []

        self._syntax_errors = {finding.weakening.path: finding for finding in self._find_syntax_errors()}
        self._unit_regressions = [
            result for result in (*self._compare_functions(), *self._compare_groups()) if result.regressions
        ]
        self._other_findings = [
            *self._find_file_level_changes(),
            *self._find_group_hooks(),
            *self._compare_constants(),
            *self._find_shadowing_helpers(),
        ]

    @property
    def subjects(self) -> set[tuple[str, int]]:
        """The subjects of the findings. These are faster to compute than `build_findings`."""
        other_subjects = (finding.subject for finding in (*self._syntax_errors.values(), *self._other_findings))
        return {*other_subjects, *(_get_subject(result.old) for result in self._unit_regressions)}

    def build_findings(self, removed: RemovedCode) -> list[Finding]:
        """Grade the regressions against the `removed` source code, and return all findings."""
        removed_test_code = [
            (result.old.path, code) for result in self._unit_regressions for code in result.removed_code
        ]
        additions = AddedCodeIndex(self._before, self._after, self._origins, self._finder, removed_test_code)
        grader = Grader(self._before, additions, removed)
        findings = []
        for result in self._unit_regressions:
            successors = () if result.new else additions.find_successors(result.old)
            for regression, grade in zip(result.regressions, grader.grade_regressions(result), strict=True):
                findings.append(_make_finding(*_get_subject(result.old), regression, result.old, grade, successors))
        parsed_findings = [
            finding
            for finding in (*findings, *self._other_findings)
            if finding.weakening.path not in self._syntax_errors
        ]
        return [*self._syntax_errors.values(), *parsed_findings]

    def _find_syntax_errors(self) -> Iterator[Finding]:
        for path, new in self._after.items():
            old = self._before.get(path)
            if not old or old.error_line or not new.error_line:
                continue
            if not path.endswith(".rs") or any(unit.kind != "group" for unit in old.units):
                yield _make_finding(
                    path, 0, Regression("unparseable", f"it no longer parses, at line {new.error_line}")
                )

    def _compare_functions(self) -> Iterator[UnitRegressions]:
        """Pair each old function with one that preserves it: by location, then by name, then anywhere."""
        missing = [unit for unit in self._old_units if unit.kind != "group"]
        unpaired = dict.fromkeys(self._origins)
        for key in (_get_location_key, _get_name_key, _get_kind_key):
            missing = self._pair_units(missing, unpaired, key)

        counterparts: dict[Unit, Unit] = {}
        for key in (_get_location_key, _get_name_key):
            groups = _group_units(reversed(unpaired), key)
            for old in missing:
                if old not in counterparts and groups.get(key(old)):
                    new = groups[key(old)].pop()
                    counterparts[old] = new
                    self._origins[new] = old
                    del unpaired[new]
        for old in missing:
            edited = counterparts.get(old)
            regressions = self._find_regressions(old, edited) if edited else self._report_removal(old)
            yield UnitRegressions(old, edited, regressions)

    def _pair_units(self, missing: list[Unit], unpaired: dict[Unit, None], key: Callable[[Unit], object]) -> list[Unit]:
        """Pair units for which `key` is equal, and return the `missing` units that remain unpaired."""
        groups = {
            name: CandidatePool(units, self._finder, self._is_preserved)
            for name, units in _group_units(unpaired, key).items()
        }
        unmatched_units = []
        for old in missing:
            candidates = groups.get(key(old))
            new = candidates.pop_match(old) if candidates else None
            if candidates and not new and self._before[old.path].error_line and key is not _get_kind_key:
                new = candidates.pop_match_unindexed(old)
            if new is None:
                unmatched_units.append(old)
                continue
            del unpaired[new]
            self._origins[new] = old
            if old.kind == "test" and _get_location_key(old) != _get_location_key(new):
                self.moves.append((old, new))
        return unmatched_units

    def _is_preserved(self, old: Unit, new: Unit) -> bool:
        return not self._find_regressions(old, new)

    def _find_regressions(self, old: Unit, new: Unit) -> list[Regression]:
        regressions = self._finder.find_regressions(old, new)
        if self._before[old.path].error_line and _get_name_key(old) == _get_name_key(new):
            # The tree of a file with a syntax error is unreliable, and fixing the error changes it.
            return [regression for regression in regressions if regression.kind == "skip-added"]
        return regressions

    def _report_removal(self, old: Unit) -> list[Regression]:
        if old.kind == "test":
            return [
                Regression(
                    "test-removed", f"the test (line {old.line}) was removed, or the runner no longer collects it"
                )
            ]
        if old.filter_statements(Role.ASSERTION, Role.FAILURE):
            return [Regression("assertion-lost", f"the helper (line {old.line}) was removed, with its assertions")]
        return []

    def _compare_groups(self) -> Iterator[UnitRegressions]:
        new_index = _build_group_index(self._new_units)
        groups = {_get_location_key(unit): unit for unit in self._new_units if unit.kind == "group"}
        for old in self._old_units:
            if old.kind == "group" and not self._before[old.path].error_line:
                # Tests inherit the cases of their groups, so cases are compared as part of each test.
                required = [
                    statement
                    for statement in old.statements
                    if statement.role is not Role.CASE and not self._is_inlined(statement.text)
                ]
                yield UnitRegressions(
                    old, groups.get(_get_location_key(old)), self._finder.find_removed(required, new_index)
                )

    def _find_file_level_changes(self) -> Iterator[Finding]:
        """Yield each new focus, hook or skip that affects more than one test."""
        old_index = _build_group_index(self._old_units)
        old_focused_names = {unit.name for unit in _find_focused_units(self._before)}
        new_focused_units = set(_find_focused_units(self._after))
        for new in self._new_units:
            if new in new_focused_units and new.name not in old_focused_names:
                for regression in self._finder.find_added(StatementIndex([]), new.filter_statements(Role.FOCUS)):
                    yield _make_finding(new.path, 0, regression, new)
            if new.kind == "group" and len(new.names) == 1:
                for regression in self._finder.find_added(old_index, self._get_cross_file_statements(new)):
                    yield _make_finding(new.path, 0, regression)

    def _get_cross_file_statements(self, file: Unit) -> list[TestStatement]:
        """Return the top-level hooks and skips of `file` that apply to tests in other files."""
        skips = file.filter_statements(Role.SKIP)
        suite = self._after[file.path]
        is_shared = re.search(_RUNNER_LOADED_PATH, file.path) or _is_support_module(suite, self._before)
        if not is_shared:
            # A Go package is one test binary, so TestMain applies to all of its files.
            skips = [statement for statement in skips if statement.text.startswith("func ")]
        return file.filter_statements(Role.HOOK) + skips

    def _find_group_hooks(self) -> Iterator[Finding]:
        """Yield the new hooks in groups. A Python class counts if it existed, or an existing class inherits it."""
        groups = [unit for unit in self._new_units if unit.kind == "group" and len(unit.names) > 1]
        old_groups = [unit for unit in self._old_units if unit.kind == "group"]
        names = {unit.name for unit in old_groups} | {new.names[-2] for _, new in self.moves}
        reachable_names = _expand_base_classes(names, groups)
        old_hooks = StatementIndex(
            [statement for unit in old_groups for statement in unit.filter_statements(Role.HOOK)]
        )
        for new in groups:
            if new.name in reachable_names or not new.path.endswith(".py"):
                for regression in self._finder.find_added(old_hooks, new.filter_statements(Role.HOOK)):
                    yield _make_finding(new.path, 0, regression, new)

    def _is_inlined(self, statement: str) -> bool:
        """Return whether `statement` is a Rust `mod NAME;` whose file was deleted or was inlined into its body."""
        match = re.fullmatch(r"mod (\w+);", statement)
        return match is not None and match[1] in self._deleted_modules

    @cached_property
    def _deleted_modules(self) -> set[str]:
        deleted_paths = [path for path in self._before if path not in self._after]
        return {name for path in deleted_paths for name in re.findall(r"/(\w+)(?=(?:/mod)?\.rs$)", path)}

    def _compare_constants(self) -> Iterator[Finding]:
        """Compare the constants in files without tests directly, because unchanged tests may import them."""
        for path, old in self._before.items():
            if path not in self._after or old.error_line or _has_tests(old):
                continue
            for name, (value, line) in old.constants.items():
                new_constant = self._after[path].constants.get(name)
                if not new_constant or new_constant.value.key == value.key or _contains_rows(new_constant.value, value):
                    continue
                kind = "case-lost" if value.rows else "value-changed"
                regression = Regression(kind, f"`{name}` (line {line}) has a different value")
                has_fewer_rows = _count_rows(new_constant.value) < _count_rows(value)
                yield _make_finding(path, line, regression, grade="lowered" if has_fewer_rows else "changed")

    def _find_shadowing_helpers(self) -> Iterator[Finding]:
        """Yield the new helpers that shadow a name that the tests called, such as the code under test."""
        groups_with_tests = {unit.names[:-1] for unit in self._new_units if unit.kind == "test"}
        for new in self._new_units:
            old = self._before.get(new.path)
            if new.kind != "helper" or not old or old.error_line or new.name in self._finder.old_helpers:
                continue
            is_method = len(new.names) > 2 and not new.path.endswith(".rs") and new.names[:-1] not in groups_with_tests
            if is_method or _is_hoisted(new.name, old.text, self._after[new.path].text):
                continue
            if new.name in tokens.find_called_functions(old.text):
                regression = Regression(
                    "name-shadowed", f"`{new.name}` (line {new.line}) replaces the one that the tests called"
                )
                yield _make_finding(new.path, 0, regression)


def _parse_suites(
    contents: Mapping[str, bytes | None], renames: Mapping[str, str], follow_imports: bool
) -> dict[str, Suite]:
    texts = {path: decode_text(content) for path, content in contents.items() if content is not None}
    suites = {path: parse_suite(path, text, renames, {}) for path, text in texts.items()}
    shared_constants = {name: constant.value for suite in suites.values() for name, constant in suite.constants.items()}
    if follow_imports and shared_constants and len(suites) > 1:
        return {path: parse_suite(path, text, renames, shared_constants) for path, text in texts.items()}
    return suites


def _build_group_index(units: Iterable[Unit]) -> StatementIndex:
    """Index the statements of `units` that are outside any function."""
    return StatementIndex([statement for unit in units if unit.kind == "group" for statement in unit.statements])


def _group_units(units: Iterable[Unit], key: Callable[[Unit], object]) -> dict[object, list[Unit]]:
    groups = defaultdict(list)
    for unit in units:
        groups[key(unit)].append(unit)
    return groups


def _expand_base_classes(names: set[str], classes: list[Unit]) -> set[str]:
    by_name = _group_units(classes, lambda unit: unit.name)
    reachable_names, pending = set(names), list(names)
    while pending:
        bases = {
            statement.callee
            for unit in by_name.get(pending.pop(), ())
            for statement in unit.filter_statements(Role.CALL)
        }
        pending += bases - reachable_names
        reachable_names |= bases
    return reachable_names


def _get_location_key(unit: Unit) -> object:
    return unit.kind, unit.path, unit.names


def _get_name_key(unit: Unit) -> object:
    return unit.kind, unit.name


def _get_kind_key(unit: Unit) -> object:
    """Include the name only for a helper: callers refer to it by name, while a test can be renamed freely."""
    return (unit.kind, unit.name) if unit.kind == "helper" else unit.kind


def _find_focused_units(suites: Mapping[str, Suite]) -> list[Unit]:
    units = (unit for suite in suites.values() if _can_have_focus(suite) for unit in suite.units)
    return [unit for unit in units if unit.filter_statements(Role.FOCUS)]


def _can_have_focus(suite: Suite) -> bool:
    """Search the text of `suite` for a focus marker, which avoids evaluating every body."""
    if suite.path.endswith((".py", ".go", ".rs")):
        return False
    return any(word in suite.text for word in ("only", "fit", "fdescribe"))


def _has_tests(suite: Suite) -> bool:
    return any(unit.kind == "test" for unit in suite.units)


def _is_hoisted(name: str, old_text: str, new_text: str) -> bool:
    """Return whether the function `name` was already defined in `old_text`, nested in another function."""
    return 0 < tokens.count_definitions(new_text)[name] <= tokens.count_definitions(old_text)[name]


def _is_support_module(suite: Suite, before: Mapping[str, Suite]) -> bool:
    return suite.path in before and not _has_tests(suite) and suite.path.endswith(".py")


def _count_rows(value: Value) -> int:
    return len(unpack_tables(value.rows or ()))


def _contains_rows(new: Value, old: Value) -> bool:
    """Return whether `new` has every row of `old`, and skips only the rows that `old` skipped."""
    if old.rows is None:
        return False
    rows = unpack_tables(new.rows or ())
    present_keys = {row.key for row in rows}
    enabled_keys = {row.key for row in rows if not row.guards}
    return all(row.key in enabled_keys or (row.guards and row.key in present_keys) for row in unpack_tables(old.rows))


def _get_subject(old: Unit) -> tuple[str, int]:
    line = 0 if old.kind == "group" else old.line
    return old.path, line


def _make_finding(
    path: str,
    line: int,
    regression: Regression,
    unit: Unit | None = None,
    grade: Grade | None = None,
    successors: tuple[str, ...] = (),
) -> Finding:
    detail = f"{unit}: {regression.detail}" if unit and unit.name else regression.detail
    grade = grade or get_default_grade(regression.kind)
    weakening = Weakening(
        path,
        regression.kind,
        " ".join(detail.split()),
        severity="lowered" if grade == "lowered" else "changed",
        test=unit.name if unit and unit.kind == "test" else "",
        successors=successors,
        is_subject_removed=grade == "subject-removed",
    )
    return Finding((path, line), weakening)
