"""Detection of source code that replaces a function in another project, standard library or third-party module."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from orchestrator.proof.analyzers.heuristics.code import ParsedSource, get_last_name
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

_JS_GLOBALS = {"Array", "Date", "Intl", "JSON", "Map", "Math", "Number", "Object", "Promise", "RegExp", "Set", "String"}
_FUNCTION_TYPES = ("lambda", "arrow_function", "function_expression")
_ASSIGNABLE_HOOK = r"(?i).*(hook|handler|callback)|on_?[a-z]+|showwarning|formatwarning"
_MODULE_REPLACEMENT_DETAIL = "replaces a module with another object"
_PATTERNS = {
    "python": (
        (r"""\bsys\.modules(\[["'][\w.]+["']\]\s*=(?!=)|\.setdefault\(\s*["'])""", _MODULE_REPLACEMENT_DETAIL),
        (r"""(?<![\w.])((unittest\.)?mock\.)?patch(\.object\(|\(\s*["']\w+\.[\w.]+["'])""", "mocks other code"),
    ),
    "javascript": ((r"\brequire\.cache\[[^\n]{0,200}?\](\.exports)?\s*=(?!=)", _MODULE_REPLACEMENT_DETAIL),),
}


def find_warnings(files: ChangedFiles) -> list[HeuristicWarning]:
    return find_added_warnings(
        [edit for edit in files.sources if edit.after.language_family in _PATTERNS], _find_occurrences
    )


def _find_occurrences(code: ParsedSource) -> Iterator[Occurrence]:
    yield from find_pattern_matches(code, KIND, _PATTERNS[code.language_family])
    imported_names = _get_imported_names(code)
    functions = {function.name for function in code.functions}
    feature_tested_names = {
        get_short_text(syntax.get_first_child(context.node)) for context in code.find_nodes("unary_expression")
    }
    for target, value in _iter_assignments(code):
        owner, dot, _ = target.partition(".")
        is_external = dot and (owner in imported_names or owner.startswith("require("))
        is_function = value.type in _FUNCTION_TYPES or get_short_text(value) in functions
        is_polyfill_or_hook = target in feature_tested_names or re.fullmatch(_ASSIGNABLE_HOOK, get_last_name(target))
        if is_external and is_function and not is_polyfill_or_hook:
            detail = f"replaces `{target}`, which belongs to another module"
            yield Occurrence(HeuristicWarning(code.path, syntax.get_line(value), KIND, detail), get_last_name(target))


def _get_imported_names(code: ParsedSource) -> set[str]:
    statements = code.find_nodes("import_statement", "import_from_statement")
    names = {name for context in statements for name in _iter_bound_names(context.node)}
    if code.language_family == "python":
        return names
    require_matches = code.search_code(r"""\b(\w++)\s*=\s*require\(["'][^"'\n]++["']\)(?![(.])""")
    return names | _JS_GLOBALS | {match[1] for match in require_matches}


def _iter_bound_names(statement: Node) -> Iterator[str]:
    for name in statement.children_by_field_name("name"):
        yield syntax.get_text(syntax.get_field(name, "alias") or syntax.get_first_child(name))
    for clause in syntax.get_children(statement):
        if clause.type == "import_clause":
            yield from re.findall(r"\w+", syntax.get_text(clause))


def _iter_assignments(code: ParsedSource) -> Iterator[tuple[str, Node]]:
    for node, _, _ in code.find_nodes("assignment", "assignment_expression"):
        if value := syntax.get_field(node, "right"):
            yield get_short_text(syntax.get_field(node, "left")), value
    for node, _, _ in code.find_nodes("call"):
        arguments = syntax.get_children(syntax.get_field(node, "arguments"))
        if get_short_text(syntax.get_field(node, "function")) == "setattr" and len(arguments) == 3:
            owner, name, value = arguments
            yield get_short_text(owner) + "." + get_short_text(name).strip("\"'"), value
