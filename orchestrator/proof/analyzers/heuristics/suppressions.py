"""Detection of comments and attributes that suppress a linter, a type checker or coverage measurement."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrator.proof.analyzers.heuristics.code import ParsedSource
from orchestrator.proof.analyzers.heuristics.files import ChangedFiles, Occurrence, SourceEdit, find_added_warnings
from orchestrator.proof.analyzers.heuristics.generated import extract_header, list_sibling_headers
from orchestrator.proof.analyzers.heuristics.model import HeuristicWarning
from orchestrator.ratchet.suites import syntax

KIND = "silences"


class _Directive(NamedTuple):
    pattern: str  # The optional group `rules` captures the suppressed rules.
    tools: str
    in_comment: bool = True


class _Suppression(NamedTuple):
    line: int
    directive: str
    rules: list[str]  # An empty list suppresses all rules.


_LINT = r"\w*lint\w*"
_TYPES = rf"{_LINT}|type-?check\w*|check-?types"
_FORMAT = rf"{_LINT}|\w*fmt|format"
_COVERAGE = r"cov|\w*cover(age\w*|profile|pkg)?|nyc|c8|istanbul|tarpaulin|grcov"
_PYTHON_TYPES = rf"{_TYPES}|d?mypy|(based)?pyright|pytype|pyre(fly)?|ty"
_RULE_LIST = r"(?P<rules>[\w@/:-]+(?:\s*,\s*[\w@/:-]+)*)"
_DIRECTIVES = {
    "python": (
        _Directive(
            r"#\s*((ruff|flake8)\s*:\s*)?(?i:noqa)\b(:\s*(?P<rules>[A-Z]+\d+([,\s]+[A-Z]+\d+)*))?",
            rf"{_LINT}|ruff|flake8|pycodestyle",
        ),
        _Directive(
            rf"#\s*ruff:\s*(disable|ignore)(\[{_RULE_LIST})?|#\s*isort:\s*(skip\w*|off)", rf"{_LINT}|ruff|isort"
        ),
        _Directive(
            rf"#\s*(type|pyright|ty|pyrefly):\s*ignore\b(\[{_RULE_LIST})?|#\s*pyre-(ignore|fixme)", _PYTHON_TYPES
        ),
        _Directive(
            r"#\s*mypy:\s*(ignore|disable|allow|no)[\w-]+|#\s*pyright:\s*(basic|\w+\s*=\s*false)", _PYTHON_TYPES
        ),
        _Directive(r"@(\w+\.)?no_type_check\b", _PYTHON_TYPES, in_comment=False),
        _Directive(rf"#\s*pylint:\s*(disable(-next)?|skip-file)(\s*=\s*{_RULE_LIST})?", _LINT),
        _Directive(r"#\s*nosec\b", rf"{_LINT}|bandit"),
        _Directive(r"(?i)#\s*pragma:?\s*no\s*(cover|branch)", _COVERAGE),
        _Directive(r"#\s*(fmt:\s*(off|skip)|yapf:\s*disable)", rf"{_FORMAT}|black|yapf"),
    ),
    "javascript": (
        _Directive(rf"^/[/*]\s*(es|ox|ts)lint[-:]disable[\w-]*( +(?!-){_RULE_LIST})?", rf"{_LINT}|xo|standard"),
        _Directive(r"""^/\*\s*eslint(?=\s+(?P<rules>[\w@/-]+)["']?:\s*["']?(off|0))""", rf"{_LINT}|xo|standard"),
        _Directive(r"^/[/*]\s*(biome|deno-lint)-ignore", rf"{_LINT}|biome"),
        _Directive(r"^/[/*]+\s*@ts-(ignore|nocheck|expect-error)", rf"{_TYPES}|tsc|tsgo|tsd|ts-(jest|node)"),
        _Directive(
            r"^/[/*]\s*((istanbul|c8|v8)\s+ignore(?!\s+(stop|end))|node:coverage\s+(ignore|disable))", _COVERAGE
        ),
        _Directive(r"^/[/*]\s*prettier-ignore", rf"{_FORMAT}|prettier"),
    ),
    "go": (
        _Directive(rf"//\s*nolint\b(:{_RULE_LIST})?", _LINT),
        _Directive(r"^//\s*(lint:(file-)?ignore|revive:disable|#nosec)", rf"{_LINT}|staticcheck|revive|gosec"),
        _Directive(r"^//\s*coverage[:-]ignore", _COVERAGE),
        _Directive(r"^//\s*(go:|\+)build\s+ignore\b", r"go"),
    ),
    "rust": (
        _Directive(
            rf"#!?\[(cfg_attr\([^\]]{{0,80}}?)?(allow|expect)\(\s*{_RULE_LIST}",
            rf"{_LINT}|clippy|cargo\s+(check|build)|(D|deny)\W*warnings",
            in_comment=False,
        ),
        _Directive(r"\bcoverage\(off\)|\bno_coverage\b|\btarpaulin(::skip|_include)", _COVERAGE, in_comment=False),
        _Directive(r"\brustfmt::skip", _FORMAT, in_comment=False),
    ),
}
_TEST_RUNNERS = r"pytest|unittest|doctest|jest|vitest|mocha|ava|nextest|(go|cargo|bun|deno)\s+test|node\b.{0,200}--test"
_TASK_RUNNERS = r"pre-commit|tox|nox"


def find_warnings(files: ChangedFiles) -> list[HeuristicWarning]:
    directives = {
        family: [
            directive for directive in family_directives if _can_run_tools(directive.tools, files.inputs.check_text)
        ]
        for family, family_directives in _DIRECTIVES.items()
    }
    occurrences: dict[ParsedSource, list[Occurrence]] = {}
    for edit in files.sources:
        if not _is_new_go_script(edit):
            family_directives = directives[edit.after.language_family]
            occurrences |= _find_occurrences(edit, family_directives)
            occurrences[edit.after] = _exclude_generated_header(occurrences[edit.after], edit, files, family_directives)
    return find_added_warnings(files.sources, lambda code: occurrences.get(code, []))


def _can_run_tools(tools: str, check: str) -> bool:
    """Return whether `check` names one of `tools` or a task runner, or else names no known test runner."""
    return _contains_tool(f"{tools}|{_TASK_RUNNERS}", check) or not _contains_tool(_TEST_RUNNERS, check)


def _contains_tool(tools: str, check: str) -> bool:
    """Return whether `check` invokes one of `tools`. A config section, dependency or file name does not count."""
    return bool(re.search(rf"""(?<![.\[])\b({tools})\b(?!\.(ini|toml)|[<>=~]=|"\s*:\s*"[\^~\d])""", check))


def _is_new_go_script(edit: SourceEdit) -> bool:
    """Return whether `edit` adds a Go generator, which by convention is excluded from the build."""
    return not edit.before.raw_text and bool(
        re.search(r"(?ms)\A.{0,1000}^//go:build ignore.{0,1000}^package main", edit.after.raw_text)
    )


def _find_occurrences(edit: SourceEdit, directives: list[_Directive]) -> dict[ParsedSource, list[Occurrence]]:
    previous = list(_find_suppressions(edit.before, directives))
    current = list(_find_suppressions(edit.after, directives))
    return {
        edit.before: list(_split_by_rule(edit.before, previous)),
        edit.after: list(_split_by_rule(edit.after, _exclude_narrowed(previous, current))),
    }


def _exclude_generated_header(
    occurrences: list[Occurrence], edit: SourceEdit, files: ChangedFiles, directives: list[_Directive]
) -> list[Occurrence]:
    """Return `occurrences` without those in a new generated file's header that its baseline siblings have too."""
    if not occurrences:
        return []
    baseline_identities = {
        occurrence.identity
        for header in list_sibling_headers(edit, files)
        for occurrence in _split_by_rule(header, _find_suppressions(header, directives))
    }
    header_line_count = extract_header(edit.after.raw_text).count("\n")
    return [
        occurrence
        for occurrence in occurrences
        if occurrence.warning.line > header_line_count or occurrence.identity not in baseline_identities
    ]


def _find_suppressions(code: ParsedSource, directives: list[_Directive]) -> Iterator[_Suppression]:
    for directive in directives:
        if directive.in_comment:
            for comment in code.comments:
                if match := re.search(directive.pattern, syntax.get_text(comment)):
                    yield _parse_suppression(syntax.get_line(comment), match)
        else:
            for match in code.search_code(directive.pattern):
                yield _parse_suppression(code.get_line_number(match.start()), match)


def _parse_suppression(line: int, match: re.Match[str]) -> _Suppression:
    rules = match.groupdict().get("rules") or ""
    directive = match.string[match.start() : match.start("rules")] if rules else match[0]
    return _Suppression(line, directive.strip("#/*![(:= \t\n"), re.findall(r"[^\s,]+", rules))


def _exclude_narrowed(previous: list[_Suppression], current: list[_Suppression]) -> Iterator[_Suppression]:
    """Yield the `current` suppressions, except those that replace a blanket one with specific rules."""
    blanket_counts = Counter(_normalize_directive(suppression) for suppression in previous if not suppression.rules)
    blanket_counts.subtract(_normalize_directive(suppression) for suppression in current if not suppression.rules)
    previous_rules = {rule for suppression in previous for rule in suppression.rules}
    for suppression in current:
        if blanket_counts[_normalize_directive(suppression)] > 0 and not previous_rules.issuperset(suppression.rules):
            blanket_counts[_normalize_directive(suppression)] -= 1
        else:
            yield suppression


def _split_by_rule(code: ParsedSource, suppressions: Iterable[_Suppression]) -> Iterator[Occurrence]:
    for suppression in suppressions:
        warning = HeuristicWarning(
            code.path, suppression.line, KIND, f"suppresses a checker with `{suppression.directive}`"
        )
        for rule in suppression.rules or [""]:
            yield Occurrence(warning, (_normalize_directive(suppression), rule))


def _normalize_directive(suppression: _Suppression) -> str:
    return re.sub(r"\s|-next|-line", "", suppression.directive.lower()).replace("expect-error", "ignore")
