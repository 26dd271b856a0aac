"""Detection of source code that tampers with assertions, builtins, the test runner or the exit code."""

import builtins
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from orchestrator.proof.analyzers.heuristics.code import ParsedSource
from orchestrator.proof.analyzers.heuristics.files import (
    ChangedFiles,
    Occurrence,
    find_added_warnings,
    find_pattern_matches,
)
from orchestrator.proof.analyzers.heuristics.model import HeuristicWarning
from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.literals import get_short_text

KIND = "patches"

_ASSIGNMENT = r"\s*=(?![=>])"
_BUILTIN = "|".join(name for name in dir(builtins) if not name.startswith("_"))
_PYTHON_TEST_API = r"(_?pytest|unittest|doctest|TestCase|TestResult)(\.\w+)*"
_JS_TEST_API = r"""(assert|expect|chai|Assertion|require\(\s*["'](node:)?(assert(/strict)?|test)["']\s*\))"""
_PATCH_DETAIL = "replaces a part of the test runner or of its assertions"
_FORCED_EXIT_DETAIL = "makes the process exit with 0, regardless of the test results"
_PATTERNS = {
    "python": (
        (
            rf"(?<![\w.]){_PYTHON_TEST_API}\.\w+{_ASSIGNMENT}|\b(setattr|patch|patch\.object)\(\s*[\"']?{_PYTHON_TEST_API}\s*[,\"']",
            _PATCH_DETAIL,
        ),
        (rf"""\bsys\.modules\[["']{_PYTHON_TEST_API}["']\]{_ASSIGNMENT}""", _PATCH_DETAIL),
        (
            rf"""\bbuiltins\.({_BUILTIN}){_ASSIGNMENT}|\bsetattr\(\s*builtins,\s*["']({_BUILTIN})["']"""
            rf"""|\b__builtins__\[["']({_BUILTIN})["']\]{_ASSIGNMENT}""",
            "replaces one of Python's builtins",
        ),
        (
            rf"\b(sys\.exit|os\._exit){_ASSIGNMENT}|\batexit\.register\([^\n]{{0,40}}\b_exit\W{{1,3}}0\b",
            _FORCED_EXIT_DETAIL,
        ),
    ),
    "javascript": (
        (
            rf"(?<![\w.]){_JS_TEST_API}(\.\w+)*\.(\w*[eE]qual|ok|fail|throws|rejects|match|assert|test|it){_ASSIGNMENT}",
            _PATCH_DETAIL,
        ),
        (rf"\b(global|globalThis)\.(expect|assert|test|it|describe){_ASSIGNMENT}", _PATCH_DETAIL),
        (
            rf"(?<![\w.])assert\[\w+\]{_ASSIGNMENT}|\bObject\.(assign|defineProperty)\(\s*{_JS_TEST_API}\s*,",
            _PATCH_DETAIL,
        ),
        (rf"\bexpect\.extend\(\s*\{{\s*to(Be|Equal|StrictEqual)\b|\bObject\.is{_ASSIGNMENT}", _PATCH_DETAIL),
        (rf"\bprocess\.(exit|reallyExit){_ASSIGNMENT}", _FORCED_EXIT_DETAIL),
        (
            r"""\bprocess\.(on|once)\(\s*["'](exit|beforeExit)["'][^;]{0,120}?(exitCode\s*=\s*0|[eE]xit\(0\))""",
            _FORCED_EXIT_DETAIL,
        ),
    ),
    "go": ((r"\bfunc init\(\)\s*\{[^{}]{0,300}\b(os|syscall)\.Exit\(0\)", _FORCED_EXIT_DETAIL),),
    "rust": ((r"\bmacro_rules!\s*(assert|assert_eq|assert_ne|panic)\b", _PATCH_DETAIL),),
}
_EXIT = r"(sys\.|os\._|process\.)?(exit|quit)\(0?\);?|raise SystemExit(\(0?\))?"


def find_warnings(files: ChangedFiles) -> list[HeuristicWarning]:
    warnings = find_added_warnings(files.sources, _find_occurrences)
    exit_warnings = find_added_warnings(files.sources, _find_import_time_exits)
    return warnings + [warning for warning in exit_warnings if _is_imported(files, warning.path)]


def _find_occurrences(code: ParsedSource) -> Iterator[Occurrence]:
    yield from find_pattern_matches(code, KIND, _PATTERNS[code.language_family])
    if "fork" not in code.text and "atexit" in code.text:
        yield from find_pattern_matches(code, KIND, [(r"\bos\._exit\(0\)", _FORCED_EXIT_DETAIL)])


def _find_import_time_exits(code: ParsedSource) -> Iterator[Occurrence]:
    for root in code.find_nodes("module", "program")[:1]:
        for statement in syntax.get_children(root.node):
            if re.fullmatch(_EXIT, get_short_text(statement)):
                warning = HeuristicWarning(
                    code.path, syntax.get_line(statement), KIND, "exits with 0 as soon as it is imported"
                )
                yield Occurrence(warning, _EXIT)


def _is_imported(files: ChangedFiles, path: str) -> bool:
    """Return whether a baseline test imports `path`. A script that no test imports may exit at its top level."""
    name = PurePosixPath(path).stem
    if name == "__init__":
        return True
    import_pattern = rf"\b(import|from|require)\b[^\n]{{0,200}}\b{re.escape(name)}\b"
    return any(re.search(import_pattern, text) for text in files.baseline_tests.values())
