"""The front end for Rust. Tests share a file with the code under test, and only the tests are lowered."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from orchestrator.checks import path_patterns
from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.inline_tests import TEST_MACRO
from orchestrator.ratchet.suites.model import Role
from orchestrator.ratchet.suites.syntax import get_children, get_field, get_first_child, get_text
from orchestrator.ratchet.suites.terms import (
    Bind,
    Block,
    Branch,
    Call,
    Exit,
    External,
    Function,
    Group,
    Language,
    Literal,
    Loop,
    Member,
    Name,
    Other,
    Pair,
    Signal,
    Syntax,
    SyntaxList,
    Table,
)

_CALL_ROLES = (
    (r"(^|\.)\w*assert\w*!?$|\.(unwrap|expect)_err$", Role.ASSERTION),
    (r"^(panic|unreachable)!$", Role.FAILURE),
    (r"^(e?print(ln)?|dbg)!$|(^|\.)sleep$", Role.NOISE),
)
_TEST_ONLY_CFG = r"cfg\((?!.*not\(test\)).*\btest\b"
_MAX_MODULE_DEPTH = 30


def lower_node(node: Node) -> Syntax:
    """Lower `node` by one level. The children of the result remain syntax nodes."""
    match node.type:
        case "identifier" | "type_identifier" | "self":
            return Name(get_text(node))
        case "field_expression":
            return Member(get_field(node, "value"), get_text(get_field(node, "field")))
        case "scoped_identifier" | "scoped_type_identifier":
            path, name = get_field(node, "path"), get_field(node, "name")
            # Modules are lower case, and `use` may shorten a path through them.
            is_lower_case = re.fullmatch(r"[a-z_0-9:]*", get_text(path))
            is_module = is_lower_case and not re.fullmatch(r"[iuf](\d+|size)", get_text(path))
            return External(get_text(name)) if is_module else Member(path, get_text(name))
        case "call_expression":
            call = Call(get_field(node, "function"), get_children(get_field(node, "arguments")))
            return Exit("function", call) if get_text(get_field(node, "function")).endswith("process::exit") else call
        case "macro_invocation":
            return _lower_macro(node)
        case "string_literal":
            return syntax.make_string_literal(syntax.unescape_string(re.sub(r"\\\n\s*", "", get_text(node))))
        case "integer_literal" | "float_literal":
            return syntax.lower_number(node)
        case "boolean_literal" | "char_literal" | "raw_string_literal":
            return Literal(get_text(node))
        case "array_expression" if not get_field(node, "length"):
            return Table("array", get_children(node))
        case "tuple_expression" | "tuple_pattern" | "field_initializer_list":
            return Table("tuple", get_children(node))
        case "field_initializer":
            return Pair(get_text(get_field(node, "field")), get_field(node, "value"))
        case "shorthand_field_initializer":
            return Pair(get_text(node), get_first_child(node))
        case "field_pattern":
            return Pair(
                get_text(get_field(node, "name")), get_field(node, "pattern") or Name(get_text(get_field(node, "name")))
            )
        case "tuple_struct_pattern" | "struct_pattern":
            return Table(syntax.join_tokens(get_field(node, "type")), get_children(node)[1:])
        case "match_pattern" if get_text(node)[:1].isupper() and len(node.children) == 1 and "(" not in get_text(node):
            return Literal(syntax.join_tokens(node))
        case "reference_expression" | "mut_pattern" | "reference_pattern":
            return get_children(node)[-1]
        case "expression_statement" | "parenthesized_expression" | "else_clause":
            return get_first_child(node)
        case "closure_expression":
            return Function("", _get_parameters(node), _strip_braces(get_field(node, "body")))
    return _lower_statement(node)


def _lower_statement(node: Node) -> Syntax:
    match node.type:
        case "block" | "declaration_list":
            return Block(_lower_items(node))
        case "let_declaration" | "let_condition":
            bind = Bind(get_field(node, "pattern"), get_field(node, "value"), is_declaration=True)
            otherwise = get_field(node, "alternative")
            return Block([bind, Branch(bind, otherwise)], is_scoped=False) if otherwise else bind
        case "const_item" | "static_item":
            return Bind(get_field(node, "name"), get_field(node, "value"), is_declaration=True)
        case "assignment_expression":
            return Bind(get_field(node, "left"), get_field(node, "right"))
        case "compound_assignment_expr":
            return Bind(get_field(node, "left"), syntax.lower_generic(node))
        case "function_item":
            return _lower_function(node)
        case "mod_item":
            return _lower_module(node, is_in_tests=True)
        case "impl_item":
            return Group(syntax.join_tokens(get_field(node, "type")), get_field(node, "body"))
        case "macro_definition":
            role = Role.ASSERTION if re.search(r"assert|panic!|#\[test\]", get_text(node)) else Role.NOISE
            return Function(
                get_text(get_field(node, "name")) + "!", (), Signal(role, Literal(syntax.join_tokens(node)))
            )
        case "if_expression":
            return Branch(get_field(node, "condition"), get_field(node, "consequence"), get_field(node, "alternative"))
        case "match_expression":
            arms = [arm for arm in get_children(get_field(node, "body")) if arm.type == "match_arm"]
            return Block([_lower_match_arm(arm, get_field(node, "value")) for arm in arms])
        case "for_expression" | "while_expression" | "loop_expression":
            return Loop(
                get_field(node, "pattern"),
                get_field(node, "value") or get_field(node, "condition"),
                get_field(node, "body"),
            )
        case "return_expression":
            return (
                Signal(Role.FAILURE)
                if get_text(get_first_child(node)).startswith("Err(")
                else Exit("function", get_first_child(node))
            )
        case "break_expression" | "continue_expression":
            return Exit("loop")
        case "use_declaration" | "empty_statement" | "struct_item" | "enum_item" | "type_item" | "attribute_item":
            return None
        case "inner_attribute_item":
            return Block(_lower_attributes([node]))
    return syntax.lower_generic(node)


def _lower_items(block: Node) -> list[Syntax]:
    """Lower a statement with `#[cfg]` to a branch. Functions and modules handle their attributes themselves."""
    items: list[Syntax] = []
    for item, attributes in _iter_items_with_attributes(block):
        conditions = _get_cfg_conditions(item, attributes)
        if conditions:
            items.append(Branch(Literal(" ".join(conditions)), item))
        else:
            items.append(item)
    return items


def _get_cfg_conditions(item: Node, attributes: list[Node]) -> list[str]:
    is_statement = not item.type.endswith(("_item", "use_declaration"))
    if not is_statement:
        return []
    return [attribute for attribute in map(_get_attribute_text, attributes) if attribute.startswith("cfg(")]


def _lower_match_arm(arm: Node, subject: Node | None) -> Branch:
    bind = Bind(get_field(arm, "pattern"), subject, is_declaration=True)
    return Branch(bind, _strip_braces(get_field(arm, "value")))


def _lower_macro(node: Node) -> Syntax:
    """Parse a macro's arguments again, with their original line numbers. The grammar leaves them as tokens."""
    name = get_text(get_field(node, "macro")).rpartition("::")[2] + "!"
    tree = get_children(node)[-1]
    macro_body = get_text(tree)[1:-1]
    row = tree.start_point[0]
    if "#[test]" in macro_body:
        items = syntax.parse_fragment("rust", macro_body, row)
        if not items.has_error:
            return Block(_lower_items(items))
    parsed = syntax.parse_fragment("rust", f"const _: () = [{macro_body}\n];", row)
    array = get_field(get_first_child(parsed), "value")
    if parsed.has_error or array is None:
        tokens = [leaf for leaf in syntax.iter_descendants(tree) if not leaf.child_count and leaf.type != ","]
        return Call(Name(name), [Other("tokens", tokens)])
    return array if name == "vec!" else Call(Name(name), get_children(array))


def _lower_function(node: Node) -> Function:
    attributes = _get_attributes(node)
    kind = "test" if _has_attribute(TEST_MACRO, attributes) else "helper"
    body = get_field(node, "body")
    statements = _lower_items(body) if body else []
    has_return_value = kind == "helper" and get_field(node, "return_type")
    if has_return_value and statements and _has_tail_expression(body):
        statements[-1] = Exit("function", statements[-1])
    return Function(
        get_text(get_field(node, "name")), _get_parameters(node), Block(statements), _lower_attributes(attributes), kind
    )


def _has_tail_expression(block: Node | None) -> bool:
    return not get_text(block)[:-1].rstrip().endswith(";")


def _lower_module(node: Node, *, is_in_tests: bool, depth: int = 0) -> Syntax:
    attributes, body, name = _get_attributes(node), get_field(node, "body"), get_text(get_field(node, "name"))
    is_in_tests = is_in_tests or _has_attribute(_TEST_ONLY_CFG, attributes)
    if body:
        tests = body if is_in_tests else _select_tests(body, depth + 1)
        return Group(name, tests, _lower_attributes(attributes))
    if not is_in_tests and "test" not in name:
        return None
    # The tests in the module's file run only while this declaration exists.
    conditions = [mark.subject for mark in _lower_attributes(attributes)]
    return Signal(Role.ASSERTION, Other(f"mod {name}", conditions), f"mod {name};")


def _select_tests(block: Node, depth: int = 0) -> Block:
    modules = [item for item in get_children(block) if item.type == "mod_item"]
    test_items = [item for item, attributes in _iter_items_with_attributes(block) if _is_test_item(item, attributes)]
    non_modules = [item for item in test_items if item.type != "mod_item"]
    is_too_deep = depth > _MAX_MODULE_DEPTH
    lowered = [_lower_module(item, is_in_tests=is_too_deep, depth=depth) for item in modules]
    return Block([*non_modules, *lowered])


def _is_test_item(item: Node, attributes: list[Node]) -> bool:
    if item.type == "inner_attribute_item" or (item.type == "macro_invocation" and "#[test]" in get_text(item)):
        return True
    return _has_attribute(f"{TEST_MACRO}|{_TEST_ONLY_CFG}", attributes)


def _has_attribute(pattern: str, attributes: list[Node]) -> bool:
    return any(re.match(pattern, _get_attribute_text(attribute)) for attribute in attributes)


def _iter_items_with_attributes(block: Node) -> Iterator[tuple[Node, list[Node]]]:
    """Pair each item in `block` with its attributes, in one pass.

    Sibling lookups would take quadratic time among the flat children of a syntax error.
    """
    attributes: list[Node] = []
    for item in get_children(block):
        if item.type == "attribute_item":
            attributes.append(item)
            yield item, []
        else:
            yield item, attributes[::-1]
            attributes = []


def _get_attributes(item: Node) -> list[Node]:
    attributes = []
    previous = item.prev_named_sibling
    while previous and (previous.type == "attribute_item" or previous.is_extra):
        if not previous.is_extra:
            attributes.append(previous)
        previous = previous.prev_named_sibling
    return attributes


def _get_attribute_text(attribute: Node) -> str:
    """Return the text between `#[` and `]`, without whitespace or trailing commas."""
    code = "".join(get_text(leaf) for leaf in syntax.iter_descendants(attribute) if not leaf.child_count)
    return code.lstrip("#![")[:-1].replace(",)", ")")


def _lower_attributes(attributes: list[Node]) -> list[Signal]:
    marks = []
    for attribute in attributes:
        attribute_text = re.sub(r'\bignore="[^"]*"', "ignore", _get_attribute_text(attribute))
        roles = []
        if re.match(r"ignore$|cfg\((?!test\)$)|cfg_attr\(.*\b(ignore|should_panic)\b", attribute_text):
            roles = [Role.SKIP]
        elif attribute_text.startswith("should_panic"):
            marks.append(Signal(Role.SKIP, Literal("should_panic"), f"#[{attribute_text}]"))
            roles = [Role.ASSERTION]
        elif re.match(r"(test_)?case\b", attribute_text):
            roles = [Role.CASE]
        marks += [Signal(role, Literal(attribute_text), f"#[{attribute_text}]") for role in roles]
    return marks


def _get_parameters(function: Node) -> SyntaxList:
    parameters = [
        parameter for parameter in get_children(get_field(function, "parameters")) if parameter.type != "attribute_item"
    ]
    return [get_field(parameter, "pattern") or parameter for parameter in parameters]


def _strip_braces(body: Node | None) -> Node | None:
    """Remove the braces that rustfmt adds to a `body` that it wraps."""
    return syntax.unwrap_node(body, "block", "expression_statement")


def _lower_root(root: Node, path: str) -> Group:
    is_test_file = path_patterns.is_rust_test_file(path) or "#![cfg(test)]" in get_text(root)
    body = Block(_lower_items(root)) if is_test_file else _select_tests(root)
    return Group("", body)


def _select_arguments(callee: str, arguments: SyntaxList) -> SyntaxList:
    if re.fullmatch(r"(debug_|prop_)?assert(_eq|_ne)?!", callee):
        return arguments[:1] if callee.endswith("assert!") else arguments[:2]
    return [] if callee.endswith((".expect", ".expect_err")) else arguments


def _get_discovery_rank(path: str) -> int:
    return 0 if re.search(r"(^|/)(examples|benches|fixtures|testdata|target)/", path) else 1


LANGUAGE = Language(
    lower_root=_lower_root,
    lower_node=lower_node,
    call_roles=_CALL_ROLES,
    mark_roles=(),
    select_arguments=_select_arguments,
    get_discovery_rank=_get_discovery_rank,
)
