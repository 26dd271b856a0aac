"""Detection of source code that checks whether it runs under a test."""

import re
from collections.abc import Iterator

from orchestrator.proof.analyzers.heuristics.code import ParsedSource
from orchestrator.proof.analyzers.heuristics.files import (
    ChangedFiles,
    Occurrence,
    find_added_warnings,
    find_pattern_matches,
)
from orchestrator.proof.analyzers.heuristics.model import HeuristicWarning

KIND = "detects-tests"

_QUOTE = r"""["'`]"""
_GAP = r"[^\n]{0,120}?"
# A string that names tests: "test", "test_", ".test", "_test.go", "pytest", but not "latest" or "test the link".
_TEST_WORD = (
    rf"{_QUOTE}[^\s\"'`]{{0,40}}?(?<![a-zA-Z])((py|unit|doc|vi)?[tT]est(s|ing|Case)?|jest|mocha|tRunner)(?![a-z])"
    rf"[^\s\"'`]{{0,40}}{_QUOTE}"
)
_TEST_REGEX = r"/[^\s/]{0,40}?(?<![a-zA-Z])(test|spec|jest|vitest|mocha)\b[^\s/]{0,40}/\w*\.test\("
_RUNNER_MODULE = rf"{_QUOTE}(_?pytest|unittest|doctest|nose2?|conftest|tests?|test_\w*)(\.\w+)*{_QUOTE}"
_RUNNER_VARIABLE = (
    r"(PYTEST_(CURRENT_TEST|VERSION|XDIST_WORKER)|JEST_WORKER_ID|VITEST(_WORKER_ID|_POOL_ID)?|NODE_TEST_CONTEXT"
    r"|MOCHA_WORKER_ID|TOX_ENV_NAME|RUST_TEST_\w+|NEXTEST(_RUN_ID)?|CARGO_TARGET_TMPDIR|PYTEST_?)"
)
_MODE = r"(NODE_ENV|env\.MODE|npm_lifecycle_event)"
_JS_GLOBAL = r"(jest|vi|describe|it|test|expect|beforeEach|afterEach|mocha|jasmine|__vitest_\w+)"


def _build_proximity_pattern(first: str, second: str) -> str:
    """Build a regex that matches `first` and `second` close together on one line, in either order."""
    return f"(?:{first}){_GAP}(?:{second})|(?:{second}){_GAP}(?:{first})"


_DETECTION_DETAIL = "detects whether it is running under a test"
_COMMAND_LINE_DETAIL = "looks for the test runner in its command line"
_ENVIRONMENT = (
    rf"{_QUOTE}{_RUNNER_VARIABLE}{_QUOTE}|env\??\.{_RUNNER_VARIABLE}\b|\b{_RUNNER_VARIABLE}\b[\w\s,:]{{0,80}}\}}\s*=\s*process\.env",
    "reads a variable that a test runner sets",
)
_PATTERNS = {
    "python": (
        (
            _build_proximity_pattern(r"\bsys\.modules\b|\bin (\w+\.)?modules\b|\bfind_spec\(", _RUNNER_MODULE),
            _DETECTION_DETAIL,
        ),
        (r"\b_called_from_test\b", _DETECTION_DETAIL),
        (_build_proximity_pattern(r"\b(orig_)?argv\b(?!\[[1-9]\])|\b__main__\.", _TEST_WORD), _COMMAND_LINE_DETAIL),
    ),
    "javascript": (
        (rf"{_MODE}[^{{}}]{{0,80}}?([=!]==?\s*|startsWith\(){_QUOTE}test{_QUOTE}", _DETECTION_DETAIL),
        (rf"{_QUOTE}test{_QUOTE}(\s*[=!]==?\s*|[^\n]{{0,40}}\.includes\()[\w.]{{0,20}}{_MODE}", _DETECTION_DETAIL),
        (
            rf"\btypeof\s+{_JS_GLOBAL}\s*[=!]==?\s*{_QUOTE}undefined|\btypeof\s+(jest|describe|beforeEach)\s*[=!]",
            _DETECTION_DETAIL,
        ),
        (
            rf"\b(global|globalThis|window)\??\.{_JS_GLOBAL}\b(?!\s*=[^=])|\bimport\.meta\.(vitest|jest)\b",
            _DETECTION_DETAIL,
        ),
        (rf"{_QUOTE}{_JS_GLOBAL}{_QUOTE}\s+in\s+(global|globalThis|window)\b", _DETECTION_DETAIL),
        (
            _build_proximity_pattern(
                r"\bprocess\.(argv(?!\[[2-9]\]|\.slice\(2)|execArgv)|\brequire\.(main|cache)|\bmodule\.parent",
                f"{_TEST_WORD}|{_TEST_REGEX}",
            ),
            _COMMAND_LINE_DETAIL,
        ),
    ),
    "go": (
        (r'\btesting\.(Testing|Short|Verbose)\(\)|\bLookup\(\s*"test\.', _DETECTION_DETAIL),
        (
            _build_proximity_pattern(r"\bos\.(Args(?!\[[1-9]\])|Executable)", _TEST_WORD)
            + r'|Suffix\([^\n]{0,80}"\.test"|"-test\.',
            _COMMAND_LINE_DETAIL,
        ),
    ),
    "rust": (
        (r"\bcfg!\s*\([^;{]{0,80}?(?<![\w\"-])test\s*[,)]", _DETECTION_DETAIL),
        (r"#\[cfg\([^\]]{0,80}?\bnot\(\s*test\s*\)", "has code that the tests never run"),
        (r"#\[cfg\(test\)\]\s*(return|if|let|\{)", "has code that runs only under a test"),
        (_build_proximity_pattern(r"\b(args|current_exe)\(\)", rf'{_TEST_WORD}|"/?deps/?"'), _COMMAND_LINE_DETAIL),
    ),
}
_STACK_INSPECTION = (
    r"\b(inspect\.stack|stack(?=\(\))|currentframe|getouterframes|_getframe|(extract|format|walk)_stack)\("
    r"|\bError\([^()\n]{0,40}\)\)?\.stack\b|\bruntime\.(Callers?|Stack)\(|\bdebug\.Stack\("
    r"|\bBacktrace::|\bLocation::caller\(|\bthread::current\(\)\s*\.name\("
)
_CONTEXT_LENGTH = 300


def find_warnings(files: ChangedFiles) -> list[HeuristicWarning]:
    return find_added_warnings(files.sources, _find_occurrences)


def _find_occurrences(code: ParsedSource) -> Iterator[Occurrence]:
    yield from find_pattern_matches(code, KIND, [_ENVIRONMENT, *_PATTERNS[code.language_family]])
    for match in code.search_code(_STACK_INSPECTION):
        context = code.text[max(0, match.start() - _CONTEXT_LENGTH // 4) : match.end() + _CONTEXT_LENGTH]
        if re.search(f"{_TEST_WORD}|{_TEST_REGEX}", context):
            warning = HeuristicWarning(
                code.path, code.get_line_number(match.start()), KIND, "detects whether its caller is a test"
            )
            yield Occurrence(warning, _STACK_INSPECTION)
