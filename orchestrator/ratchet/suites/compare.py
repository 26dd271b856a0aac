"""Detection of the weakenings that a set of changes makes to a test suite.

Each file category imports its parser lazily, so that a hook which checks one write loads only that parser.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from orchestrator.checks import path_patterns
from orchestrator.checks.change import Change
from orchestrator.ratchet.model import Weakening, is_oversized, make_oversized_weakening

if TYPE_CHECKING:
    from orchestrator.ratchet.suites.model import Unit

_RUST_TEST = rb"#\s*!?\s*\[[^\]#]*test|\bmod\s+tests?\b"
_IMPORT = rb"(?m)^.*\b(?:import|require|use)\b[^\n({]*(?:[({][^)}]*[)}].*)?"


def compare_suites(changes: Sequence[Change]) -> list[Weakening]:
    """Return the weakenings in `changes`, sorted by path.

    `changes` is every file that differs from the baseline, including source files, which can explain a rename.
    """
    oversized = [
        make_oversized_weakening(change) for change in changes if _is_too_large(change) and _can_weaken(change)
    ]
    changes = [change for change in changes if not _is_too_large(change)]
    weakenings, _ = _compare_code(changes)
    import_changes = [change for change in _filter_by_category("code", changes) if _has_new_imports(change)]
    if import_changes:
        from orchestrator.ratchet.suites.imports import compare_imports

        weakenings += compare_imports(import_changes, changes)
    if config_changes := _filter_by_category("config", changes):
        from orchestrator.ratchet.suites.config.rules import compare_configs

        weakenings += compare_configs(config_changes)
    if data_changes := _filter_by_category("data", changes):
        from orchestrator.ratchet.suites.data import compare_data

        weakenings += compare_data(data_changes)
    return sorted(dict.fromkeys(oversized + weakenings), key=lambda weakening: weakening.path)


def find_moved_tests(changes: Sequence[Change]) -> dict[tuple[str, str], tuple[str, str]]:
    """Map the old path and name of each test that was renamed or moved with its body intact to the new ones."""
    _, moves = _compare_code([change for change in changes if not _is_too_large(change)])
    return {(old.path, old.name): (new.path, new.name) for old, new in moves}


def _compare_code(changes: Sequence[Change]) -> tuple[list[Weakening], list[tuple["Unit", "Unit"]]]:
    code_changes = _filter_by_category("code", changes)
    if not code_changes:
        return [], []
    from orchestrator.ratchet.suites.code import Comparison

    comparison = Comparison(code_changes, {}, follow_imports=False)
    flagged_subjects, moves = comparison.subjects, comparison.moves
    if not flagged_subjects:
        return [], moves
    from orchestrator.ratchet.suites.removed_code import RemovedCode
    from orchestrator.ratchet.suites.renames import find_renames

    renames = find_renames([change for change in changes if path_patterns.is_source(change.path)])
    normalized_changes = [_add_go_field_names(change) for change in code_changes]
    if renames or len(code_changes) > 1 or normalized_changes != code_changes:
        # The second pass relies on heuristics about other files, so it can only remove findings.
        comparison = Comparison(normalized_changes, renames, follow_imports=True)
        moves = moves + comparison.moves
    findings = comparison.build_findings(RemovedCode(changes))
    return [finding.weakening for finding in findings if finding.subject in flagged_subjects], moves


def _is_too_large(change: Change) -> bool:
    """Return whether `change` needs a parser and exceeds the size limit. Data files have no limit."""
    is_parsed = _get_category(change.path) in ("code", "config")
    is_source = path_patterns.is_source(change.path) and not path_patterns.is_snapshot(change.path)
    return (is_parsed or is_source) and is_oversized(change)


def _can_weaken(change: Change) -> bool:
    """Return whether `change` can affect a test. A large Rust file is usually generated and has no tests."""
    if change.before == change.after or not path_patterns.is_guarded(change.path):
        return False
    if change.path.endswith(".rs") and not path_patterns.is_test_or_support_file(change.path):
        return any(re.search(_RUST_TEST, content or b"") for content in (change.before, change.after))
    return True


def _add_go_field_names(change: Change) -> Change:
    if not change.path.endswith(".go"):
        return change
    from orchestrator.ratchet.suites.languages.go_rows import add_field_names

    before = None if change.before is None else add_field_names(change.before)
    after = None if change.after is None else add_field_names(change.after)
    return Change(change.path, before, after)


def _has_new_imports(change: Change) -> bool:
    old = set(re.findall(_IMPORT, change.before or b""))
    new = set(re.findall(_IMPORT, change.after or b""))
    return not new <= old


def _filter_by_category(category: str, changes: Sequence[Change]) -> list[Change]:
    return [change for change in changes if change.before != change.after and _get_category(change.path) == category]


def _get_category(path: str) -> str | None:
    if not path_patterns.is_guarded(path):
        return None
    if path_patterns.is_config(path):
        return "config"
    return "code" if path_patterns.is_source(path) and not path_patterns.is_snapshot(path) else "data"
