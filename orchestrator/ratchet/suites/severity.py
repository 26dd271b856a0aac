"""Grading of regressions. One is `lowered` if nothing replaces it and the code under test still exists.

Erring toward `changed` is safe in a loop, because the runner then runs the baseline test on the new code.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from orchestrator.ratchet.suites import syntax, tokens
from orchestrator.ratchet.suites.additions import AddedCodeIndex, get_statement_text
from orchestrator.ratchet.suites.assertion_strength import is_looser
from orchestrator.ratchet.suites.model import UNCONDITIONAL_KEY, Role, Suite, TestStatement, Unit
from orchestrator.ratchet.suites.regressions import Regression
from orchestrator.ratchet.suites.removed_code import RemovedCode

Grade = Literal["lowered", "changed", "subject-removed"]

_CHANGE_KINDS = ("value-changed", "step-lost", "name-shadowed", "exception-supplied", "unparseable")
_REMOVAL_KINDS = ("test-removed", "assertion-lost", "case-lost")
_CONDITIONAL_CONSTRUCT = r"(if|elif|else|while|switch|match|try|def)\b|for\b.*\b(in|of) (\[\]|\(\)|range\(0\))"
_ALWAYS_TRUE = r"\b[Tt]rue\b|\(\s*1\s*[,)]|any\(\)|\bignore\b"
_MAX_COMPARED_ASSERTIONS = 50  # The number of a test's new assertions that each old one is compared with.


class UnitRegressions(NamedTuple):
    """The regressions of a test, a helper or a file's top level. `new` is None if the unit was removed."""

    old: Unit
    new: Unit | None
    regressions: list[Regression]

    @property
    def removed_code(self) -> list[str]:
        if self.new is None and self.old.kind != "group":
            return [syntax.get_text(self.old.node)]
        return [get_statement_text(regression.statement) for regression in self.regressions if regression.statement]


def get_default_grade(kind: str) -> Grade:
    return "changed" if kind in _CHANGE_KINDS else "lowered"


class Grader(NamedTuple):
    """Grades regressions from the test code that a change added and the source code that it removed."""

    before: Mapping[str, Suite]
    additions: AddedCodeIndex
    removed: RemovedCode

    def grade_regressions(self, comparison: UnitRegressions) -> list[Grade]:
        """Return one grade for each regression in `comparison`."""
        added_statements = self.additions.get_added_statements(comparison.new) if comparison.new else []
        is_replaced = _find_replaced(comparison.regressions, added_statements)
        return [
            "changed" if replaced else self._grade_regression(regression, comparison, added_statements)
            for regression, replaced in zip(comparison.regressions, is_replaced, strict=True)
        ]

    def _grade_regression(
        self, regression: Regression, comparison: UnitRegressions, added_statements: Sequence[TestStatement]
    ) -> Grade:
        old = comparison.old
        if _has_equivalent_old_guard(regression):
            return "changed"
        if regression.kind == "assertion-guarded":
            return _grade_guarded_assertion(regression, added_statements)
        if regression.kind == "skip-added" and comparison.new and _has_different_skip_conditions(old, comparison.new):
            return "changed"
        is_uncollected = regression.kind == "test-removed" and comparison.new is not None
        if regression.kind not in _REMOVAL_KINDS or is_uncollected:
            return get_default_grade(regression.kind)
        code = get_statement_text(regression.statement) if regression.statement else syntax.get_text(old.node)
        if self.removed.is_tested_by(code, old.path, self.before[old.path].text):
            return "subject-removed"
        if regression.statement is None:
            has_replacement = self.additions.is_covered(code, old.path, old.name) or self.additions.find_successors(old)
            return "changed" if has_replacement or old.kind != "test" else "lowered"
        if any(
            is_looser(code, get_statement_text(statement)) for statement in added_statements[:_MAX_COMPARED_ASSERTIONS]
        ):
            return "lowered"
        has_moved = self.additions.has_equivalent(regression.statement)
        is_merged = (added_statements or regression.statement.role is not Role.ASSERTION) and self.additions.is_covered(
            code, old.path
        )
        is_restructured = (
            added_statements and comparison.new and not tokens.find_variables(code) <= _get_identifiers(comparison.new)
        )
        return "changed" if has_moved or is_merged or is_restructured else "lowered"


@lru_cache(maxsize=1)
def _get_identifiers(unit: Unit) -> set[str]:
    return tokens.find_identifiers(syntax.get_text(unit.node))


@lru_cache(maxsize=1)
def _has_different_skip_conditions(old: Unit, new: Unit) -> bool:
    """Return whether `new` replaces the skip conditions of `old` with no more conditions.

    Only running the test can show which conditions are stricter.
    """
    old_skips, new_skips = old.filter_statements(Role.SKIP), new.filter_statements(Role.SKIP)
    is_unconditional = any(
        (statement.key == UNCONDITIONAL_KEY and not statement.guards) or re.search(_ALWAYS_TRUE, statement.text)
        for statement in new_skips
    )
    return 0 < len(new_skips) <= len(old_skips) and not is_unconditional


def _find_replaced(regressions: Sequence[Regression], added_statements: Sequence[TestStatement]) -> list[bool]:
    """Return, for each of `regressions`, whether `added_statements` contains a replacement."""
    added_texts = Counter(map(get_statement_text, added_statements))
    rekeyed_indexes = set()  # These have the same text, but depend on a changed value.
    removals = {}
    for index, regression in enumerate(regressions):
        if regression.statement and not regression.guard and regression.kind != "step-lost":
            if added_texts[text := get_statement_text(regression.statement)] > 0:
                added_texts[text] -= 1
                rekeyed_indexes.add(index)
            else:
                removals[index] = text
    new_texts = list(added_texts.elements())
    has_new_helper_call = any(
        statement.role in (Role.STEP, Role.CALL) and added_texts[get_statement_text(statement)]
        for statement in added_statements
    )
    loosened_indexes = {
        index for index, old in removals.items() if _is_loosened(old, new_texts[:_MAX_COMPARED_ASSERTIONS], removals)
    }
    has_enough_additions = has_new_helper_call or len(new_texts) >= len(removals)
    replaced_indexes = set(rekeyed_indexes)
    if has_enough_additions:
        replaced_indexes |= removals.keys() - loosened_indexes
    return [index in replaced_indexes for index in range(len(regressions))]


def _is_loosened(old: str, new_texts: Sequence[str], removals: Mapping[int, str]) -> bool:
    """Return whether `old` was replaced by a looser assertion.

    A looser assertion counts as an addition if the other `new_texts` can replace all `removals`.
    """
    looser_count = sum(is_looser(old, new) for new in new_texts)
    return looser_count > 0 and len(new_texts) - looser_count < min(len(removals), _MAX_COMPARED_ASSERTIONS)


def _has_equivalent_old_guard(regression: Regression) -> bool:
    """Return whether the condition's text is unchanged, and only a value that it reads has changed."""
    if not (regression.statement and regression.guard and regression.guard.text.startswith("if ")):
        return False
    conditions = [re.split(r" \{|:( |$)", guard.text)[0] for guard in (regression.guard, *regression.statement.guards)]
    return conditions[0] in conditions[1:]


def _grade_guarded_assertion(regression: Regression, added_statements: Sequence[TestStatement]) -> Grade:
    """Grade a newly guarded assertion.

    A loop or a callback extends a test. A condition narrows it, unless its other branch also asserts.
    """
    assert regression.guard is not None
    if not re.match(_CONDITIONAL_CONSTRUCT, regression.guard.text):
        return "changed"
    guards = (guard for statement in added_statements for guard in statement.guards)
    has_other_branch = any(
        guard.line == regression.guard.line and guard.key != regression.guard.key for guard in guards
    )
    return "changed" if has_other_branch else "lowered"
