"""The front end for Python, with pytest and unittest."""

import re

from tree_sitter import Node

from orchestrator.checks.path_patterns import get_file_name
from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.languages import pytest_rules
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
    Try,
    With,
)

_TABLE_TAGS = {
    **dict.fromkeys(("tuple", "expression_list", "pattern_list", "tuple_pattern", "list_pattern"), "tuple"),
    **{tag: tag for tag in ("list", "set", "dictionary")},
}


def lower_node(node: Node) -> Syntax:
    """Lower `node` by one level. The children of the result remain syntax nodes."""
    match node.type:
        case "identifier":
            return Name(get_text(node))
        case "attribute":
            return Member(
                get_field(node, "object"), pytest_rules.get_canonical_name(get_text(get_field(node, "attribute")))
            )
        case "call":
            return _lower_call(node)
        case "string" | "concatenated_string":
            return _lower_string(node)
        case "integer" | "float":
            return syntax.lower_number(node)
        case "true" | "false" | "none" | "ellipsis":
            return Literal(node.type)
        case "expression_statement" | "parenthesized_expression" | "as_pattern_target" | "decorator":
            children = get_children(node)
            return children[0] if len(children) == 1 else Table("tuple", children)
        case "tuple_pattern" if all(child.type != "," for child in node.children):
            return get_first_child(node)
        case kind if kind in _TABLE_TAGS:
            return Table(_TABLE_TAGS[kind], get_children(node))
        case "keyword_argument":
            return Pair(get_text(get_field(node, "name")), get_field(node, "value"))
        case "lambda":
            return Function("", [Name(name) for name in _get_parameters(node)], get_field(node, "body"))
        case "list_comprehension" | "set_comprehension" | "dictionary_comprehension" | "generator_expression":
            targets = [get_field(clause, "left") for clause in get_children(node) if clause.type == "for_in_clause"]
            return Function("", targets, syntax.lower_generic(node))
        case "named_expression":
            return Bind(get_field(node, "name"), get_field(node, "value"))
        case "yield":
            return Exit("nothing", get_first_child(node))
    return _lower_statement(node)


def _lower_statement(node: Node) -> Syntax:
    match node.type:
        case "block":
            return Block(get_children(node))
        case "assert_statement":
            return Signal(Role.ASSERTION, get_first_child(node))
        case "assignment":
            return _lower_assignment(node)
        case "augmented_assignment":
            left, operator = get_field(node, "left"), get_text(get_field(node, "operator"))[:-1]
            result = Other(f"binary {operator}", [left, get_field(node, "right")])
            return pytest_rules.lower_special_assignment(node) or Bind(left, result)
        case "delete_statement":
            return _lower_delete(node)
        case "function_definition" | "class_definition":
            return _lower_definition(node, [])
        case "decorated_definition":
            return _lower_definition(get_children(node)[-1], get_children(node)[:-1])
        case "if_statement" | "elif_clause":
            return Branch(get_field(node, "condition"), get_field(node, "consequence"), _get_next_clause(node))
        case "else_clause" | "finally_clause":
            return get_children(node)[-1]
        case "for_statement" | "while_statement":
            iterable = get_field(node, "right") or get_field(node, "condition")
            return Block(
                [Loop(get_field(node, "left"), iterable, get_field(node, "body")), get_field(node, "alternative")]
            )
        case "case_clause":
            return Branch(Other("case", get_children(node)[:-1]), get_field(node, "consequence"))
        case "try_statement":
            handlers = [clause for clause in get_children(node) if clause.type.startswith("except")]
            final_blocks = [part for part in get_children(node)[1:] if part not in handlers]
            return Try(get_field(node, "body"), handlers, final_blocks)
        case "except_clause" | "except_group_clause":
            exception_type, target = _split_alias(get_field(node, "value"))
            bind = Bind(target, Other("caught", [exception_type])) if target else None
            return Block([bind, get_children(node)[-1]])
        case "with_statement":
            return _lower_with(node)
        case "return_statement":
            return Exit("function", get_first_child(node))
        case "break_statement" | "continue_statement":
            return Exit("loop")
        case "raise_statement":
            if re.match(r"raise\s+[\w.]*Skip", get_text(node)):
                return Call(Name("skipTest"), [])
            return Block([Signal(Role.FAILURE), Exit("block")])
        case "import_statement" | "import_from_statement":
            return Block([_lower_import(node, name) for name in node.children_by_field_name("name")])
        case "pass_statement" | "global_statement" | "nonlocal_statement" | "future_import_statement":
            return None
    return syntax.lower_generic(node)


def _lower_delete(node: Node) -> Block:
    deleted = syntax.unwrap_node(get_first_child(node), "parenthesized_expression")
    targets: SyntaxList = get_children(deleted) if deleted and deleted.type in _TABLE_TAGS else [deleted]
    return Block([Bind(target, Other("del")) for target in targets])


def _get_next_clause(node: Node) -> Node | None:
    """Return the `elif` or `else` clause that follows the `if` or `elif` in `node`."""
    if node.type == "if_statement":
        parts = get_children(node)
        clause = parts[2] if len(parts) > 2 else None
    else:
        clause = node.next_named_sibling
    while clause and clause.is_extra:
        clause = clause.next_named_sibling
    return clause


def _lower_call(node: Node) -> Syntax:
    callee, arguments = get_field(node, "function"), _get_arguments(node)
    if len(arguments) == 2 and get_text(callee) == "getattr":
        name = syntax.get_string_value(lower_node(arguments[1]))
        if name:
            return Member(arguments[0], name)
    if get_text(callee) in ("sys.exit", "os._exit", "exit", "quit"):
        return Exit("function", Call(callee, arguments))
    return pytest_rules.lower_special_call(get_text(callee), arguments) or Call(callee, arguments)


def _get_arguments(call: Node) -> list[Node]:
    argument_node = get_field(call, "arguments")
    if not argument_node:
        return []
    if argument_node.type == "argument_list":
        return get_children(argument_node)
    return [argument_node]  # A generator expression can be the only argument, without an argument list.


def _lower_string(node: Node) -> Syntax:
    """Lower adjacent string literals as one string, so that a formatter can join or split them."""
    value, interpolations = "", []
    strings = get_children(node) if node.type == "concatenated_string" else [node]
    for string in strings:
        prefix = get_text(string.child(0)).lower()
        for part in string.children[1:-1]:
            if part.type == "interpolation":
                value += (
                    "\0" + get_text(get_field(part, "type_conversion")) + get_text(get_field(part, "format_specifier"))
                )
                interpolations.append(get_field(part, "expression"))
            else:
                body = get_text(part).replace("{{", "{").replace("}}", "}") if "f" in prefix else get_text(part)
                value += body if "r" in prefix else syntax.unescape_string(body)
    if interpolations:
        return Other(value, interpolations)
    return Literal(f"b{value}") if "b" in prefix else syntax.make_string_literal(value)


def _lower_assignment(node: Node) -> Syntax:
    value = get_field(node, "right")
    if value is None:
        return None
    return pytest_rules.lower_special_assignment(node) or Bind(get_field(node, "left"), value)


def _lower_definition(node: Node, decorators: list[Node]) -> Syntax:
    name, body = get_text(get_field(node, "name")), get_field(node, "body")
    if node.type == "class_definition":
        return pytest_rules.lower_class(name, get_children(get_field(node, "superclasses")), body, decorators)
    return pytest_rules.lower_function(node, _get_parameters(node), decorators)


def _get_parameters(function: Node) -> dict[str, Node | None]:
    """Map each parameter name of `function` to its default value."""
    parameters = {}
    for parameter in get_children(get_field(function, "parameters")):
        if name := re.match(r"\**\s*(\w+)", get_text(parameter)):
            parameters[name[1]] = get_field(parameter, "value")
    return parameters


def _lower_with(node: Node) -> Syntax:
    items = [
        syntax.unwrap_node(get_field(item, "value"), "parenthesized_expression")
        for item in get_children(get_first_child(node))
    ]
    if len(items) == 1 and items[0] and items[0].type == "tuple":
        items = list(get_children(items[0]))
    body: Syntax = get_field(node, "body")
    for item in reversed(items):
        body = With(*_split_alias(item), body)
    return body


def _split_alias(node: Node | None) -> tuple[Node | None, Node | None]:
    """Split `value as alias` into its two nodes. The alias is None if there is no `as`."""
    if node and node.type == "as_pattern":
        return get_first_child(node), get_field(node, "alias")
    return node, None


def _lower_import(statement: Node, imported: Node) -> Bind:
    name, alias = get_text(get_field(imported, "name") or imported), get_text(get_field(imported, "alias"))
    if module := get_field(statement, "module_name"):
        return Bind(Name(alias or name), External(f"{get_text(module)}.{name}"))
    name = name if alias else name.partition(".")[0]
    return Bind(Name(alias or name), External(name, is_module=True))


def _get_discovery_rank(path: str) -> int:
    """Return 2 if pytest collects `path` by default, 1 if only unittest does, and otherwise 0."""
    if re.fullmatch(r"test_.*|.*_test\.py", get_file_name(path)):
        return 2
    return 1 if get_file_name(path).startswith("test") else 0


LANGUAGE = Language(
    lower_root=lambda root, _: Group("", Block(get_children(root))),
    lower_node=lower_node,
    call_roles=pytest_rules.CALL_ROLES,
    mark_roles=pytest_rules.MARK_ROLES,
    select_arguments=pytest_rules.select_arguments,
    get_discovery_rank=_get_discovery_rank,
    redefinition_shadows=True,
)
