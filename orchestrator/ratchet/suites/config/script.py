"""Static parsing of a configuration file that is a JavaScript or TypeScript program."""

from tree_sitter import Node

from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.syntax import get_children, get_field, get_text

_MAX_DEPTH = 40


def parse_config_script(source: str) -> object:
    """Return a list of the object literals that `source` exports. A computed value is given as its code."""
    root = syntax.parse_source("typescript", source)
    if root.has_error:
        raise ValueError("the configuration script has a syntax error")
    variables = _find_variables(root)
    exports: list[object] = []
    for statement in get_children(root):
        expression = syntax.get_first_child(statement)
        if expression and expression.type == "assignment_expression":
            exported = _evaluate_node(get_field(expression, "right"), variables, 0)
            target = get_text(get_field(expression, "left")).removeprefix("module.")
            for key in reversed(target.split(".")[1:]):
                exported = {key: exported}
            exports.append(exported)
        elif statement.type in ("export_statement", "expression_statement"):
            exports.append(_evaluate_node(expression, variables, 0))
    return exports


def _find_variables(root: Node) -> dict[str, Node]:
    values = {}
    for node in syntax.iter_descendants(root):
        value = get_field(node, "value") if node.type == "variable_declarator" else None
        if value:
            values[get_text(get_field(node, "name"))] = value
    return values


def _evaluate_node(node: Node | None, variables: dict[str, Node], depth: int) -> object:
    if node is None or depth > _MAX_DEPTH:
        return syntax.join_tokens(node)
    match node.type:
        case "string" | "template_string":
            return syntax.unescape_string(get_text(node)[1:-1])
        case "identifier" | "shorthand_property_identifier" if get_text(node) in variables:
            return _evaluate_node(variables[get_text(node)], variables, depth + 1)
        case "pair":
            key = get_text(get_field(node, "key")).strip("'\"")
            return {key: _evaluate_node(get_field(node, "value"), variables, depth + 1)}
        case "object":
            return [_evaluate_property(part, variables, depth + 1) for part in get_children(node)]
        case "array" | "spread_element" | "parenthesized_expression":
            return [_evaluate_node(part, variables, depth + 1) for part in get_children(node)]
    if "{" in get_text(node) or (node.type in ("call_expression", "arguments") and depth < 2):
        return [_evaluate_node(part, variables, depth + 1) for part in get_children(node)]
    return syntax.join_tokens(node).replace("- ", "-")


def _evaluate_property(node: Node, variables: dict[str, Node], depth: int) -> object:
    value = _evaluate_node(node, variables, depth)
    return {get_text(node): value} if node.type.startswith("shorthand") else value
