"""Extraction of branches that return a constant for a constant, as in `if number == 14: return "XIV"`."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from orchestrator.proof.analyzers.heuristics.code import Function, ParsedSource, get_statements
from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.literals import Row, Values, get_short_text, parse_constant

_IF_TYPES = ("if_statement", "elif_clause", "if_expression", "ternary_expression", "conditional_expression")
_CASE_TYPES = ("case_clause", "switch_case", "expression_case", "match_arm")
_COLLECTION_TYPES = ("tuple", "list", "set", "array", "array_expression")
_WRAPPER_TYPES = (
    "parenthesized_expression",
    "expression_statement",
    "expression_list",
    "case_pattern",
    "match_pattern",
)
_ASSIGNMENT_TYPES = ("assignment", "assignment_expression", "assignment_statement")
_BOOLEAN = r"(Ok\()?([Tt]rue|[Ff]alse)\)?(, nil)?"
_COMPUTED = r"[%/+]| [*&-] |\blen\b|\.(length|size)\b|\btypeof\b"


def find_branch_rows(code: ParsedSource) -> Iterator[tuple[Function, list[Row]]]:
    """Return each function in `code` with the input and output rows of its branches."""
    parser = _BranchParser(code)
    rows = {function: list(parser.parse_returns(function)) for function in code.functions}
    for node, function, _ in code.find_nodes(*_IF_TYPES, *_CASE_TYPES):
        if function:
            rows[function] += parser.parse_branch(node)
    return iter(rows.items())


class _BranchParser:
    def __init__(self, code: ParsedSource) -> None:
        self._language = code.language
        bound_collections = reversed([context for context in code.find_nodes(*_COLLECTION_TYPES) if context.binding])
        self._collections = {context.binding: context.node for context in bound_collections}

    def parse_returns(self, function: Function) -> Iterator[Row]:
        """Yield a row for each comparison in a return value, such as `return year == 2000 or ...`."""
        for result in filter(None, function.return_values):
            yield from (Row(syntax.get_line(result), inputs, ()) for inputs in self._parse_inputs(result))

    def parse_branch(self, branch: Node) -> list[Row]:
        condition, body = _split_branch(branch)
        outputs = self._parse_outputs(body)
        if outputs is None:
            return []
        choices = (
            self._parse_inputs(condition)
            if branch.type in _IF_TYPES
            else self._parse_constants(_split_pattern(condition))
        )
        return [Row(syntax.get_line(branch), inputs, outputs) for inputs in choices]

    def _parse_outputs(self, body: Node | None) -> Values | None:
        """Return the literals in the result of `body`: empty for a boolean, and None if it is not a constant."""
        text = get_short_text(_get_result(body))
        if re.fullmatch(_BOOLEAN, text):
            return ()
        return parse_constant(text, self._language) or None

    def _parse_inputs(self, condition: Node | None) -> Iterator[Values]:
        for alternative in _flatten_operands(condition, "or", "||"):
            compared = [self._get_compared_constants(part) for part in _flatten_operands(alternative, "and", "&&")]
            compared = [choices for choices in compared if choices]
            if len(compared) == 1:
                yield from compared[0]
            elif compared:
                yield tuple(value for choices in compared for value in choices[0])

    def _get_compared_constants(self, condition: Node) -> list[Values]:
        """Return the constants that `condition` compares a variable with."""
        operator, operands = _split_comparison(condition)
        if len(operands) != 2:
            return []
        left, right = operands
        if operator == "in" and self._is_variable(left):
            # Popping the collection parses it only once, even if many branches refer to it.
            collection = (
                right if right.type in _COLLECTION_TYPES else self._collections.pop(get_short_text(right), None)
            )
            return self._parse_constants(syntax.get_children(collection))
        if operator in ("==", "===", "!=", "!==") and (self._is_variable(left) or self._is_variable(right)):
            return self._parse_constants(operands)
        return []

    def _is_variable(self, node: Node) -> bool:
        text = get_short_text(node)
        return parse_constant(text, self._language) is None and not re.search(_COMPUTED, text)

    def _parse_constants(self, nodes: list[Node]) -> list[Values]:
        return [values for node in nodes if (values := parse_constant(get_short_text(node), self._language))]


def _split_branch(branch: Node) -> tuple[Node | None, Node | None]:
    """Return the condition or pattern of `branch`, and its body."""
    children = syntax.get_children(branch)
    if len(children) < 2:
        return None, None
    if branch.type == "conditional_expression":
        return children[1], children[0]
    if branch.type in _IF_TYPES:
        return syntax.get_field(branch, "condition"), syntax.get_field(branch, "consequence")
    non_break_children = [child for child in children if child.type != "break_statement"]
    return children[0], non_break_children[-1] if len(non_break_children) > 1 else None


def _get_result(body: Node | None) -> Node | None:
    """Return the expression that the last statement of `body` returns, assigns or evaluates to."""
    last = syntax.unwrap_node(next(reversed(get_statements(body)), None), "expression_statement")
    if last and last.type in ("return_statement", "return_expression"):
        return syntax.get_first_child(last)
    if last and last.type in _ASSIGNMENT_TYPES:
        return syntax.get_field(last, "right")
    return last


def _split_pattern(pattern: Node | None) -> list[Node]:
    pattern = syntax.unwrap_node(pattern, *_WRAPPER_TYPES)
    if pattern and pattern.type in ("expression_list", "union_pattern"):
        return syntax.get_children(pattern)
    return _flatten_operands(pattern, "|")


def _flatten_operands(expression: Node | None, *operators: str) -> list[Node]:
    operands = []
    pending = [expression]
    while pending:
        node = syntax.unwrap_node(pending.pop(), *_WRAPPER_TYPES)
        if node and any(child.type in operators for child in node.children):
            pending += reversed(syntax.get_children(node))
        elif node:
            operands.append(node)
    return operands


def _split_comparison(condition: Node) -> tuple[str, list[Node]]:
    """Return the operator and operands of `condition`. A comparison call maps to the equivalent operator."""
    if condition.type != "call_expression":
        operator = next((child.type for child in condition.children if not child.is_named), "")
        return operator, syntax.get_children(condition)
    callee = syntax.get_field(condition, "function")
    arguments = syntax.get_children(syntax.get_field(condition, "arguments"))
    if re.search(r"\.(includes|contains|has)$", get_short_text(callee)):
        return "in", [*arguments, *syntax.get_children(callee)[:1]]
    return "==" if get_short_text(callee).endswith("Equal") else "", arguments
