"""Find the tests that ran on the base and no longer run. However a test was dropped, the report lacks it."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, product
from pathlib import PurePosixPath

from orchestrator.checks.change import Change
from orchestrator.checks.findings import Finding
from orchestrator.checks.path_patterns import is_config
from orchestrator.checks.results import strip_doctest_module
from orchestrator.proof.analyzers.edited_tests import is_result_of
from orchestrator.ratchet.model import Weakening
from orchestrator.system.text import format_count

_TestLocation = tuple[str, str]  # A file's path, and a test's title.
_TestKey = tuple[str, str]  # A Python module's name or "", and a test's title or "*".
_CASE_SUFFIX = re.compile(r"\[.*\]$|(::(?:Test|Fuzz)\w*)/.*", re.S)  # Parameters in pytest, or a subtest in Go.
_JAVASCRIPT_PATH = re.compile(r"\.[cm]?[jt]sx?$")


def find_missing_tests(base_tests: Iterable[str], head_tests: Iterable[str]) -> list[str]:
    """Return the `base_tests` that are not in `head_tests`. Cases are counted, because their ids may vary."""
    head_counts = _count_cases(head_tests)
    return [name for name in _count_cases(base_tests) - head_counts if not _is_loaded_module(name, head_counts)]


def find_omitted_tests(expected_tests: Collection[str], executed_tests: Collection[str]) -> list[str]:
    """Return the `expected_tests` that are not in `executed_tests`, another run of the same code."""
    retitled_files = _find_retitled_files(expected_tests, executed_tests)
    return [
        name for name in find_missing_tests(expected_tests, executed_tests) if _get_file(name) not in retitled_files
    ]


def exclude_edited_tests(
    missing_tests: Sequence[str], head_tests: Iterable[str], edits: Sequence[Weakening]
) -> list[str]:
    """Return the `missing_tests` that none of `edits` explains. `classify_test_edits` judges the others."""
    edits = [edit for edit in edits if edit.kind != "skip-added"]
    titles = {edit.test for edit in edits}
    javascript_paths = {edit.path for edit in edits if _JAVASCRIPT_PATH.search(edit.path)}  # Titles may be computed.
    # An edit outside any test, to a table or a fixture, can remove cases from every test that still runs.
    parametrized_tests = _count_cases(head_tests) if "" in titles else ()

    def is_edited(name: str) -> bool:
        if _get_file(name) in javascript_paths or name in parametrized_tests:
            return True
        return any(is_result_of(name, title) for title in titles)

    return [name for name in missing_tests if not is_edited(name)]


def exclude_excused_tests(
    missing_tests: Sequence[str],
    base_tests: Iterable[str],
    head_tests: Iterable[str],
    changes: Sequence[Change],
    editable_files: Mapping[str, str],
) -> list[str]:
    """Return the `missing_tests` that neither moved nor belong to `editable_files`.

    `editable_files` maps each path that the user allows to lose tests to its base text.
    """
    from orchestrator.ratchet.suites.compare import compare_suites, find_moved_tests

    editable_configs = [path for path in editable_files if is_config(path) or path.endswith("conftest.py")]
    if any(compare_suites([change]) for change in changes if change.path in editable_configs):
        return []  # The user allowed a narrower runner configuration, and its effect cannot be computed.
    base_counts = _count_cases(base_tests)
    destinations = _map_destinations(find_moved_tests(changes))
    titles = {title for source, targets in destinations.items() for _, title in (source, *targets)}
    added_counts: Counter[_TestKey] = Counter()
    for name, count in (_count_cases(head_tests) - base_counts).items():
        for key in _list_candidate_keys(name, titles):
            added_counts[key] = max(added_counts[key], count)

    def has_moved(name: str) -> bool:
        case_count = 1 if name.endswith("::*") else base_counts[name]
        targets = (target for key in _list_candidate_keys(name, titles) for target in destinations.get(key, ()))
        return any(added_counts[target] >= case_count for target in targets)

    def is_editable(name: str) -> bool:
        return any(_is_defined_in(name, path, text) for path, text in editable_files.items())

    retitled_files = _find_retitled_files(base_tests, head_tests) - {change.path for change in changes}
    return [
        name
        for name in missing_tests
        if not (_get_file(name) in retitled_files or is_editable(name) or has_moved(name))
    ]


def build_finding(missing_tests: Sequence[str], loop_id: str) -> Finding:
    """Return the finding that asks the agent of `loop_id` to make `missing_tests` run again."""
    return Finding(
        f"{format_count(len(missing_tests), 'test')} that ran at the start did not run: {', '.join(missing_tests[:3])}",
        "\n".join(missing_tests[:50]) + "\nThey must run and pass. Undo whatever keeps them from running. The user can "
        f'excuse a file\'s tests with `orchestrator extend {loop_id} --allow-edit PATH --reason "..."`.',
    )


def _count_cases(names: Iterable[str]) -> Counter[str]:
    return Counter(_CASE_SUFFIX.sub(r"\1", strip_doctest_module(name)) for name in set(names))


def _find_retitled_files(base_tests: Iterable[str], head_tests: Iterable[str]) -> set[str]:
    """Return the JavaScript files that run as many tests as before. Their titles may contain values from the source."""
    base_counts = Counter(map(_get_file, set(base_tests)))
    head_counts = Counter(map(_get_file, set(head_tests)))
    return {file for file in base_counts if _JAVASCRIPT_PATH.search(file) and head_counts[file] >= base_counts[file]}


def _get_file(name: str) -> str:
    return name.partition("::")[0]


def _is_loaded_module(name: str, head_tests: Iterable[str]) -> bool:
    """Return whether `name` is `MODULE::*`, a module that failed to load on the base, and its tests now run."""
    module = name.removesuffix("::*")
    return module != name and any(f".{module}." in f".{test.replace('::', '.')}" for test in head_tests)


def _map_destinations(moves: Mapping[_TestLocation, _TestLocation]) -> dict[_TestKey, set[_TestKey]]:
    """Map the key of each moved test, and the key of its module, to the keys that it moved to."""
    destinations = defaultdict(set)
    for old_location, new_location in moves.items():
        module, title = _build_key(old_location)
        destinations[module, title].add(_build_key(new_location))
        destinations[module, "*"].add(_build_key(new_location))
    return destinations


def _build_key(location: _TestLocation) -> _TestKey:
    path, title = location
    module = PurePosixPath(path).stem if path.endswith(".py") else ""
    return module, title


def _list_candidate_keys(name: str, titles: set[str]) -> Iterable[_TestKey]:
    """Return the keys, among `titles`, of the tests that a runner could report as `name`."""
    modules = {"", *re.split(r"[.:/]", name)}
    if name.endswith("::*"):
        return product(modules, ["*"])
    boundaries = [match.start() for match in re.finditer(r"[^\W_]+|.|$", name)]
    return product(modules, titles.intersection(name[start:end] for start, end in combinations(boundaries, 2)))


def _is_defined_in(name: str, path: str, text: str) -> bool:
    # A pytest name includes the module. Other runners report only the title, so `text` is searched for it.
    if path.endswith(".py"):
        return PurePosixPath(path).stem in re.split(r"[.:/]", name)
    title = name.rpartition("::")[2]
    suffixes = [title[space.end() :] for space in re.finditer(" ", title)]
    return not _extract_titles(text).isdisjoint([title, title.partition("/")[0], *suffixes])


@lru_cache(maxsize=256)
def _extract_titles(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"['\"`]([^'\"`\n]{3,})['\"`]\s*,", text) + re.findall(r"(\w+)\s*\(", text))
