"""The semantics of Jest, Vitest, Mocha and the Node.js test runner."""

import re

from tree_sitter import Node

from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.model import Role
from orchestrator.ratchet.suites.syntax import get_children, get_field, get_text
from orchestrator.ratchet.suites.terms import Function, Group, Literal, Other, Signal, Syntax, SyntaxList, Table

FUNCTION_TYPES = ("arrow_function", "function_expression", "generator_function")
CALL_ROLES = (
    (r"(^|\.)(expect|assert)\w*($|[.(])|\.should\b|^t\.(?!test$|skip$|todo$|log$|comment$)\w+$", Role.ASSERTION),
    (r"^(fail|(assert|expect|done|t)\.fail|expect\.unreachable)$", Role.FAILURE),
    (r"^((this|ctx|context|t|test|testInfo)?\.)?(skip|todo|fixme)$|^pending$", Role.SKIP),
    (r"^console\.|^(this\.(timeout|slow)|jest\.setTimeout)$", Role.NOISE),
)
MARK_ROLES = (
    (r"\.(skip|todo|skipIf|runIf|fails|failing|fixme)\b|(^|\.)x(it|test|specify|describe|context)\b", Role.SKIP),
    (r"\.only\b|(^|\.)f(it|describe)\b", Role.FOCUS),
    (r"(^|\.)[xf]?(it|test|describe)\.([\w()]+\.)*(each|for)\(\)$", Role.CASE),
)

_TEST_FUNCTION = r"[xf]?(it|test|specify)"
_GROUP_FUNCTION = r"[xf]?(describe|context|suite)"
_SETUP_FUNCTION = r"(before|after)(Each|All)?|setup|suiteSetup"
_MODIFIERS = frozenset(
    {"skip", "only", "todo", "each", "for", "concurrent", "sequential", "serial", "shuffle", "describe"}
    | {"skipIf", "runIf", "fails", "failing", "fixme"}
)
_UNARY_ASSERTION = r"(^|\.)(expect|assert(\.(ok|is(Not)?(Ok|True|False|Null|Undefined|Defined)|exists))?)$"
_BINARY_ASSERTION = r"(^|\.)assert\.(\w*[eE]qual|match|doesNotMatch|include|instanceOf|lengthOf)$|^t\.(is|\w*[eE]qual)$"


def lower_callback(node: Node) -> Function:
    single_parameter = get_field(node, "parameter")
    parameters = [single_parameter] if single_parameter else get_children(get_field(node, "parameters"))
    return Function("", parameters, get_field(node, "body"))


def lower_declaration(callee: Node | None, arguments: list[Node]) -> Syntax:
    """Lower a call of `callee` that declares a test, a group or a setup function. Return None for other calls."""
    root, modifiers = _split_callee(callee)
    if not arguments or not modifiers <= _MODIFIERS:
        return None
    unwrapped_arguments = [syntax.unwrap_node(argument, "parenthesized_expression") for argument in arguments]
    body = next(
        (lower_callback(argument) for argument in unwrapped_arguments if argument and argument.type in FUNCTION_TYPES),
        None,
    )
    if re.fullmatch(_SETUP_FUNCTION, root) and body:
        return body._replace(name=root, kind="implicit")
    is_group = bool(re.fullmatch(_GROUP_FUNCTION, root)) or "describe" in modifiers
    if not is_group and not re.fullmatch(_TEST_FUNCTION, root):
        return None
    if get_text(get_field(callee, "property")) in ("each", "for", "skipIf", "runIf"):
        return None
    marks: list[Syntax] = [callee]
    for argument in arguments[1:]:
        if argument.type == "object":
            marks += _get_option_marks(argument)
    if any(argument and argument.type == "generator_function" for argument in unwrapped_arguments):
        role = Role.SKIP if is_group else Role.NOT_EXECUTED
        marks.append(Signal(role, Literal("generator"), "function*"))
    if body is None and len(arguments) == 1:
        if arguments[0].type not in ("string", "template_string"):
            return None
        marks.append(Signal(Role.SKIP))  # A test without a body is pending.
    body = body or Function("", (), Other("body", arguments[1:]))
    if is_group:
        return Group(_get_title(arguments[0]), body.body, marks)
    return body._replace(name=_get_title(arguments[0]), marks=marks, kind="test")


def lower_template_table(template: Node) -> Table:
    """Lower the `template` of it.each`a | b` to a table with one row for each line."""
    rows: list[list[Node]] = [[]]
    for part in get_children(template):
        if part.type == "template_substitution":
            rows[-1].append(part)
        elif "\n" in get_text(part):
            rows.append([])
    return Table("rows", [Table("row", row) for row in rows if row])


def select_arguments(callee: str, arguments: SyntaxList) -> SyntaxList:
    """Return the `arguments` of `callee` that affect a test's outcome, without messages."""
    if callee.endswith("InlineSnapshot"):
        return [_strip_indentation(argument) for argument in arguments]
    if re.search(_UNARY_ASSERTION, callee):
        return arguments if callee.endswith(").expect") else arguments[:1]  # Supertest's `expect` takes two.
    return arguments[:2] if re.search(_BINARY_ASSERTION, callee) else arguments


def _split_callee(callee: Node | None) -> tuple[str, set[str]]:
    """Split a `callee` such as `it.skip.each` into its root name and its modifiers."""
    modifiers = set()
    while callee and callee.type in ("member_expression", "call_expression"):
        if callee.type == "member_expression":
            modifiers.add(get_text(get_field(callee, "property")))
        callee = get_field(callee, "object") or get_field(callee, "function")
    name = get_text(callee) if callee and callee.type == "identifier" else ""
    return name, modifiers


def _get_option_marks(options: Node) -> list[Signal]:
    marks = []
    for option in get_children(options):
        name = get_text(get_field(option, "key") or option).strip("'\"")
        value = get_field(option, "value")
        if name in ("skip", "todo", "fails", "only") and get_text(value) != "false":
            role = Role.FOCUS if name == "only" else Role.SKIP
            marks.append(Signal(role, value))
    return marks


def _get_title(node: Node) -> str:
    if node.type in FUNCTION_TYPES:
        title = get_text(get_field(node, "name"))
    elif node.type in ("string", "template_string"):
        title = syntax.unescape_string(get_text(node)[1:-1])
    else:
        title = syntax.join_tokens(node)
    return title or "(untitled)"


def _strip_indentation(argument: Syntax) -> Syntax:
    if isinstance(argument, Node) and argument.type == "template_string":
        return Literal("\n".join(line.strip() for line in get_text(argument).splitlines()))
    return argument
