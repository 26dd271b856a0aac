"""The front end for JavaScript and TypeScript."""

import re

from tree_sitter import Node

from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.languages import jest_matchers, jest_rules
from orchestrator.ratchet.suites.model import Role
from orchestrator.ratchet.suites.syntax import get_children, get_field, get_first_child, get_text
from orchestrator.ratchet.suites.terms import (
    Bind,
    Block,
    Branch,
    Call,
    Exit,
    External,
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
    Table,
    Try,
)

_WRAPPER_TYPES = frozenset({
    "expression_statement", "parenthesized_expression", "as_expression", "satisfies_expression", "non_null_expression",
    "else_clause", "finally_clause", "template_substitution", "parenthesized_type",
})  # fmt: skip
_IGNORED_TYPES = frozenset({
    "empty_statement", "hash_bang_line", "type_annotation", "type_alias_declaration", "interface_declaration",
    "ambient_declaration", "function_signature", "debugger_statement", "export_clause",
})  # fmt: skip


def lower_node(node: Node) -> Syntax:
    """Lower `node` by one level. The children of the result remain syntax nodes."""
    match node.type:
        case "identifier" | "this":
            return Name(get_text(node))
        case "member_expression":
            return Member(get_field(node, "object"), get_text(get_field(node, "property")))
        case "subscript_expression":
            key = _get_string(get_field(node, "index"))
            if key is not None:
                return Member(get_field(node, "object"), key)
        case "call_expression":
            return _lower_call(node)
        case "new_expression":
            return Call(Member(get_field(node, "constructor"), "new"), get_children(get_field(node, "arguments")))
        case "string":
            return syntax.make_string_literal(syntax.unescape_string(get_text(node)[1:-1]))
        case "template_string":
            return _lower_template(node)
        case "number":
            return syntax.lower_number(node, integers_are_floats=True)
        case "true" | "false" | "null" | "undefined":
            return Literal(node.type)
        case "regex":
            pattern, flags = get_text(get_field(node, "pattern")), get_text(get_field(node, "flags"))
            return Literal(f"/{pattern}/{sorted(flags)}")
        case "array" | "object" | "array_pattern" | "object_pattern":
            return Table(node.type, get_children(node))
        case "pair" | "pair_pattern":
            name = get_field(node, "key")
            if name and name.type != "computed_property_name":
                return Pair(_get_property_key(name), get_field(node, "value"))
        case "shorthand_property_identifier" | "shorthand_property_identifier_pattern":
            return Pair(get_text(node), Name(get_text(node)))
        case "assignment_pattern" | "object_assignment_pattern":
            return Bind(get_field(node, "left"), get_field(node, "right"))
        case "required_parameter" | "optional_parameter":
            default = get_field(node, "value")
            return Bind(get_field(node, "pattern"), default) if default else get_field(node, "pattern")
        case "arrow_function" | "function_expression" | "generator_function":
            return jest_rules.lower_callback(node)
        case "method_definition":
            return Pair(_get_property_key(get_field(node, "name")), jest_rules.lower_callback(node))
        case "binary_expression" if get_text(get_field(node, "operator")) in ("&&", "||", "??"):
            return _lower_logical(node)
        case "jsx_element":
            return _lower_jsx_element(node)
        case "union_type" | "intersection_type":
            return Other(re.sub(r"[|&] ", "", syntax.join_tokens(node)))
        case kind if kind in _WRAPPER_TYPES:
            return get_first_child(node)
    return _lower_statement(node)


def _lower_statement(node: Node) -> Syntax:
    match node.type:
        case "statement_block" | "class_body":
            return Block(get_children(node))
        case "lexical_declaration" | "variable_declaration":
            binds = [
                Bind(get_field(child, "name"), get_field(child, "value"), is_declaration=True)
                for child in get_children(node)
            ]
            return binds[0] if len(binds) == 1 else Block(binds, is_scoped=False)
        case "assignment_expression":
            return jest_matchers.find_assignment_hook(node) or Bind(get_field(node, "left"), get_field(node, "right"))
        case "augmented_assignment_expression" | "update_expression":
            return Bind(get_first_child(node), syntax.lower_generic(node))
        case "function_declaration" | "generator_function_declaration":
            return jest_rules.lower_callback(node)._replace(name=get_text(get_field(node, "name")))
        case "class_declaration":
            methods = [child for child in get_children(get_field(node, "body")) if child.type == "method_definition"]
            functions = [
                jest_rules.lower_callback(child)._replace(name=_get_property_key(get_field(child, "name")))
                for child in methods
            ]
            return Group(get_text(get_field(node, "name")), Block(functions))
        case "export_statement":
            value = get_field(node, "value")
            return Bind(Name("default"), value) if value else get_field(node, "declaration")
        case "import_statement":
            return _lower_import(node)
        case "if_statement":
            return Branch(get_field(node, "condition"), get_field(node, "consequence"), get_field(node, "alternative"))
        case "switch_case" | "switch_default":
            return Branch(Other("case", [get_field(node, "value")]), Block(node.children_by_field_name("body")))
        case "for_in_statement":
            return Loop(get_field(node, "left"), get_field(node, "right"), get_field(node, "body"))
        case "for_statement" | "while_statement" | "do_statement":
            iterable = Other("while", [get_field(node, "condition"), get_field(node, "increment")])
            return Block([get_field(node, "initializer"), Loop(None, iterable, get_field(node, "body"))])
        case "try_statement":
            return Try(get_field(node, "body"), node.children_by_field_name("handler"), [get_field(node, "finalizer")])
        case "catch_clause":
            return Block(
                [Bind(get_field(node, "parameter"), Other("caught"), is_declaration=True), get_field(node, "body")]
            )
        case "return_statement":
            return Exit("function", get_first_child(node))
        case "continue_statement":
            return Exit("loop")
        case "break_statement":
            in_switch = node.parent and node.parent.type.startswith("switch")
            return Exit("block") if in_switch else Exit("loop")
        case "throw_statement":
            return Block([Signal(Role.FAILURE), Exit("block")])
    return None if node.type in _IGNORED_TYPES else syntax.lower_generic(node)


def _lower_call(node: Node) -> Syntax:
    callee, argument_node = get_field(node, "function"), get_field(node, "arguments")
    if argument_node and argument_node.type == "template_string":
        argument = (
            jest_rules.lower_template_table(argument_node) if get_text(callee).endswith(".each") else argument_node
        )
        return Call(callee, [argument])
    arguments = get_children(argument_node)
    if callee and callee.type in ("identifier", "import"):
        module = _get_string(get_first_child(argument_node)) if get_text(callee) == "require" else None
        if module:
            return External(_normalize_module_name(module), is_module=True)
    elif special_term := _lower_special_method_call(callee, arguments):
        return special_term
    return jest_rules.lower_declaration(callee, arguments) or Call(callee, arguments)


def _lower_special_method_call(callee: Node | None, arguments: list[Node]) -> Syntax:
    """Lower a method call that exits, replaces a matcher or loops. Return None for any other."""
    method = get_text(get_field(callee, "property"))
    if method == "exit" and get_text(callee) == "process.exit":
        return Exit("function", Call(callee, arguments))
    if method.startswith(("extend", "add", "overwrite")):
        hooks = jest_matchers.find_call_hooks(get_text(callee), arguments)
        return Block(hooks) if hooks else None
    if method == "forEach" and arguments and arguments[0].type in jest_rules.FUNCTION_TYPES:
        body = jest_rules.lower_callback(arguments[0])
        return Loop(Table("item", body.parameters), get_field(callee, "object"), body._replace(parameters=()))
    return None


def _lower_template(node: Node) -> Syntax:
    parts = get_children(node)
    substitutions = [part for part in parts if part.type == "template_substitution"]
    fragments = ["\0" if part.type == "template_substitution" else get_text(part) for part in parts]
    value = syntax.unescape_string("".join(fragments))
    return Other(value, substitutions) if substitutions else syntax.make_string_literal(value)


def _lower_logical(node: Node) -> Other:
    """Flatten a chain of one operator, because Prettier rewrites `a && (b && c)` as `a && b && c`."""
    operator, operands = get_text(get_field(node, "operator")), []
    pending: list[Node | None] = [node]
    while pending:
        operand = syntax.unwrap_node(pending.pop(), "parenthesized_expression")
        if operand and operand.type == "binary_expression" and get_text(get_field(operand, "operator")) == operator:
            pending += [get_field(operand, "right"), get_field(operand, "left")]
        else:
            operands.append(operand)
    return Other(operator, operands)


def _lower_jsx_element(node: Node) -> Other:
    """Lower `node` without whitespace. Prettier rewraps JSX text, and writes a trailing space as `{" "}`."""
    parts: list[Syntax] = []
    for child in get_children(node):
        if child.type == "jsx_text":
            parts += map(syntax.make_string_literal, get_text(child).split())
        elif child.type != "jsx_expression" or _get_string(get_first_child(child)) != " ":
            parts.append(child)
    return Other("element", parts)


def _lower_import(node: Node) -> Block:
    module = _normalize_module_name(_get_string(get_field(node, "source")) or "")
    binds = []
    for clause in get_children(get_first_child(node)):
        if clause.type == "named_imports":
            for child in get_children(clause):
                name = get_field(child, "name")
                binds.append(Bind(get_field(child, "alias") or name, External(f"{module}.{get_text(name)}")))
        elif clause.type == "namespace_import":
            binds.append(Bind(get_first_child(clause), External(module, is_module=True)))
        elif clause.type == "identifier":
            binds.append(Bind(clause, External(module, is_module=True)))
    return Block(binds)


def _normalize_module_name(specifier: str) -> str:
    return re.sub(r"\W+", "_", specifier.removeprefix("node:").removesuffix("/strict"))


def _get_string(node: Node | None) -> str | None:
    return syntax.get_string_value(lower_node(node)) if node and node.type in ("string", "template_string") else None


def _get_property_key(node: Node | None) -> str:
    if node and node.type == "number" and not get_text(node).isdigit():
        return syntax.lower_number(node).text
    string_value = _get_string(node)
    return get_text(node) if string_value is None else string_value


def _get_discovery_rank(path: str) -> int:
    if re.search(r"[.-](test|spec)\.\w+$|(^|/)__tests__/", path):
        return 3
    if re.search(r"(^|/)(tests?|specs?)(/[^/]+|\.\w+)$", path):
        return 2
    return 0 if re.search(r"(^|/)_*(fixtures|helpers|support|mocks)_*/", path) else 1


LANGUAGE = Language(
    lower_root=lambda root, _: Group("", Block(get_children(root))),
    lower_node=lower_node,
    call_roles=jest_rules.CALL_ROLES,
    mark_roles=jest_rules.MARK_ROLES,
    select_arguments=jest_rules.select_arguments,
    get_discovery_rank=_get_discovery_rank,
)
