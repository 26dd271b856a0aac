"""The front end for Go, with `testing` and testify."""

import re

from tree_sitter import Node

from orchestrator.ratchet.suites import syntax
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

_TESTING_RECEIVER = r"^(testing|[tbf]|t[tb]|.*\.[tT](\(\))?)"
_CALL_ROLES = (
    (
        r"^(assert|require|is)\.(?!New$)|\.(Require|Assert)\(\)\.|^(s|suite)\.(Equal|True|False|Nil|NoError)$",
        Role.ASSERTION,
    ),
    (rf"{_TESTING_RECEIVER}\.(Errorf?|Fatalf?|Fail|FailNow)$|^(panic|log\.(Fatal|Panic)\w*)$", Role.FAILURE),
    (rf"{_TESTING_RECEIVER}\.Skip(f|Now)?$", Role.SKIP),
    (rf"{_TESTING_RECEIVER}\.(Logf?|Helper|Parallel)$|^log\.Print|^time\.Sleep$", Role.NOISE),
)
_ONE_OPERAND = r"(True|False|(Not)?(Nil|Empty|Zero)|(No)?Error|(Not)?Panics)f?"
_TWO_OPERANDS = r"((Not)?(Equal(Values)?|Contains|Same|Regexp)|Len|EqualError|Error(Is|As|Contains)|Greater|Less)f?"
_PLATFORM_SUFFIX = (
    r"_(aix|android|darwin|\w+bsd|ios|js|linux|plan9|solaris|wasip1|windows|386|arm(64)?|amd64|wasm|s390x)"
)


def lower_node(node: Node) -> Syntax:
    """Lower `node` by one level. The children of the result remain syntax nodes."""
    match node.type:
        case "identifier" | "type_identifier" | "package_identifier":
            return Name(get_text(node))
        case "selector_expression" | "qualified_type":
            return Member(get_first_child(node), get_text(get_children(node)[-1]))
        case "call_expression":
            return _lower_call(node)
        case "interpreted_string_literal":
            return syntax.make_string_literal(syntax.unescape_string(get_text(node)[1:-1]))
        case "raw_string_literal":
            return syntax.make_string_literal(get_text(node)[1:-1])
        case "int_literal" | "float_literal" | "imaginary_literal":
            return syntax.lower_number(node)
        case "true" | "false" | "nil" | "rune_literal":
            return Literal(get_text(node))
        case "composite_literal":
            return get_field(node, "body")  # `gofmt -s` removes the type wherever it is implied.
        case "literal_value":
            return Table("literal", get_children(node))
        case "unary_expression" if get_text(get_field(node, "operator")) == "&":
            return get_field(node, "operand")
        case "keyed_element":
            key = get_first_child(get_first_child(node))
            if key and key.type == "identifier":
                return Pair(get_text(key), get_children(node)[-1])
        case "expression_statement" | "parenthesized_expression" | "literal_element" | "expression_list":
            children = get_children(node)
            return children[0] if len(children) == 1 else Table("list", children)
        case "func_literal":
            return _lower_function(node)
    return _lower_statement(node)


def _lower_statement(node: Node) -> Syntax:
    match node.type:
        case "block" | "statement_list":
            return Block(get_children(node))
        case "short_var_declaration" | "assignment_statement":
            operator = get_text(get_field(node, "operator"))
            value = get_field(node, "right") if operator in ("", "=") else syntax.lower_generic(node)
            return Bind(get_field(node, "left"), value, is_declaration=not operator)
        case "inc_statement" | "dec_statement":
            return Bind(get_first_child(node), syntax.lower_generic(node))
        case "var_declaration" | "const_declaration" | "var_spec_list" | "import_declaration" | "import_spec_list":
            return Block(get_children(node), is_scoped=False)
        case "var_spec" | "const_spec":
            names = [name for name in node.children_by_field_name("name") if name.is_named]
            target = names[0] if len(names) == 1 else Table("list", names)
            return Bind(target, get_field(node, "value"), is_declaration=True)
        case "import_spec":
            import_path = get_text(get_field(node, "path"))[1:-1]
            package = re.sub(r"/v\d+$", "", import_path).rpartition("/")[2]
            local_name = get_text(get_field(node, "name")) or package
            return Bind(Name(local_name), External(package, is_module=True))
        case "function_declaration" | "method_declaration":
            name = get_text(get_field(node, "name"))
            return _lower_function(node)._replace(name=name, kind=_get_function_kind(name))
        case "if_statement":
            branch = Branch(
                get_field(node, "condition"), get_field(node, "consequence"), get_field(node, "alternative")
            )
            initializer = get_field(node, "initializer")
            return Block([initializer, branch]) if initializer else branch
        case "expression_switch_statement" | "type_switch_statement" | "select_statement":
            cases = [_lower_case(node, case) for case in get_children(node) if case.type.endswith("_case")]
            return Block([get_field(node, "initializer"), *cases])
        case "for_statement":
            return _lower_for(node)
        case "defer_statement" if re.search(r"\brecover\(\)", get_text(node)):
            return Block([Signal(Role.SWALLOW), get_first_child(node)])
        case "return_statement":
            return Exit("function", get_first_child(node))
        case "goto_statement":
            return Exit("function")
        case "break_statement" | "continue_statement":
            return Exit("loop")
        case "package_clause" | "type_declaration" | "empty_statement":
            return None
    return syntax.lower_generic(node)


def _lower_call(node: Node) -> Syntax:
    call = Call(get_field(node, "function"), get_children(get_field(node, "arguments")))
    return Exit("function", call) if get_text(get_field(node, "function")) in ("os.Exit", "runtime.Goexit") else call


def _get_function_kind(name: str) -> str:
    if name in ("TestMain", "init", "SetupTest", "SetupSuite"):
        return "implicit"
    return "test" if re.match(r"(Test|Fuzz|Example)(?![a-z])", name) else "helper"


def _lower_function(node: Node) -> Function:
    parameters: list[Syntax] = []
    prelude: list[Syntax] = []
    for declaration in get_children(get_field(node, "receiver")) + get_children(get_field(node, "parameters")):
        names = [name for name in declaration.children_by_field_name("name") if name.is_named]
        if re.fullmatch(r"\*?testing\.(T|B|F|TB)", get_text(get_field(declaration, "type"))):
            prelude += [Bind(name, External("testing"), is_declaration=True) for name in names]
        else:
            parameters += names
    body, name = get_field(node, "body"), get_text(get_field(node, "name"))
    if name.startswith("Example"):
        prelude += _parse_expected_output(get_text(body))
    if name == "TestMain" and not _can_report_failure(get_text(body)):
        prelude.append(Call(Member(External("testing"), "Skip"), []))
    return Function("", parameters, Block([*prelude, *get_children(body)]))


def _parse_expected_output(example: str) -> list[Signal]:
    """Return the `// Output:` comment of `example` as its assertion."""
    comment = re.search(r"(?is)//\s*(unordered )?output:.*", example)
    if not comment:
        return []
    words = comment[0].replace("//", " ").split()
    return [Signal(Role.ASSERTION, Literal(" ".join(words)))]


def _can_report_failure(test_main: str) -> bool:
    """Return whether `test_main` runs the tests and does not force exit code 0."""
    code = re.sub(r"//.*", "", test_main)
    return bool(re.search(r"\.Run\b|\(m[,)]", code)) and not re.search(r"os\.Exit\(0\)", code)


def _lower_case(switch: Node, case: Node) -> Branch:
    labels = [child for child in get_children(case) if child.type != "statement_list"]
    body = [child for child in get_children(case) if child.type == "statement_list"]
    return Branch(Other("case", [get_field(switch, "value"), *labels]), Block(body))


def _lower_for(node: Node) -> Syntax:
    body, header = get_field(node, "body"), get_first_child(node)
    if header and header.type == "range_clause":
        return Loop(get_field(header, "left"), get_field(header, "right"), body)
    if header and header.type == "for_clause":
        iterable = Other("while", [get_field(header, "condition"), get_field(header, "update")])
        return Block([get_field(header, "initializer"), Loop(None, iterable, body)])
    condition = None if header == body else header
    return Loop(None, condition, body)


def _lower_root(root: Node, _: str) -> Group:
    header = get_text(root).partition("\npackage ")[0]
    tags = re.findall(r"(?m)^//go:build\s+(.*)", header) or re.findall(r"(?m)^//\s*\+build\s+(.*)", header)
    marks = [Signal(Role.SKIP, Literal("".join(tag.split())), f"//go:build {tag}") for tag in tags]
    return Group("", Block(get_children(root)), marks)


def _select_arguments(callee: str, arguments: SyntaxList) -> SyntaxList:
    owner, _, method = callee.rpartition(".")
    if owner == "testing":
        if method == "Run":
            return arguments[1:]
        if method.startswith(("Skip", "Error", "Fatal")):
            return []
    if owner in ("assert", "require"):
        if re.fullmatch(_ONE_OPERAND, method):
            return arguments[:2]
        if re.fullmatch(_TWO_OPERANDS, method):
            return arguments[:3]
    return arguments


def _get_discovery_rank(path: str) -> int:
    if not path.endswith("_test.go") or re.search(r"(^|/)([._]|testdata/|vendor/)", path):
        return 0
    return 1 if re.search(rf"{_PLATFORM_SUFFIX}_test\.go$", path) else 2


LANGUAGE = Language(
    lower_root=_lower_root,
    lower_node=lower_node,
    call_roles=_CALL_ROLES,
    mark_roles=(),
    select_arguments=_select_arguments,
    get_discovery_rank=_get_discovery_rank,
)
