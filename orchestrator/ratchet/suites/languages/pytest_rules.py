"""The semantics of pytest and unittest: the names that they collect, call and treat specially."""

import re

from tree_sitter import Node

from orchestrator.ratchet.suites.languages import pytest_hooks
from orchestrator.ratchet.suites.model import Role
from orchestrator.ratchet.suites.syntax import get_children, get_field, get_text
from orchestrator.ratchet.suites.terms import (
    Bind,
    Block,
    Call,
    External,
    Function,
    Group,
    Name,
    Other,
    Signal,
    Syntax,
    SyntaxList,
    Table,
)

CALL_ROLES = (
    (r"(^|\.)_?assert\w*$|\.fail(If|Unless)\w*$|^pytest\.(raises|warns|deprecated_call)$", Role.ASSERTION),
    (r"^(pytest|self)\.fail$", Role.FAILURE),
    (r"^_?pytest\.(\w+\.)?(skip|xfail|importorskip|exit)$|(^|\.)(skipTest|SkipTest)$", Role.SKIP),
    (r"^(print|pprint|breakpoint)$|^(pprint|logging|log|logger)\.|(^|\.)sleep$", Role.NOISE),
)
MARK_ROLES = (
    (r"(?i)(^|[. ])_?(skip|xfail|expectedFailure|nottest|requires?_|needs_)", Role.SKIP),
    (r"(^|\.)(parametrize|fixture|parameterized(\.expand)?)\(\)$", Role.CASE),
    (r"(^|\.)(suppress|raises|assertRaises\w*)\(\)$", Role.SWALLOW),
)

_SETUP_FUNCTION = r"(async)?[sS]etUp(Class|Module)?|setup(_(method|class|module|function))?|pytest_\w+"
_ALIASES = {
    **dict.fromkeys(("assertEquals", "failUnlessEqual"), "assertEqual"),
    **dict.fromkeys(("assertNotEquals", "failIfEqual"), "assertNotEqual"),
    **dict.fromkeys(("assertAlmostEquals", "failUnlessAlmostEqual"), "assertAlmostEqual"),
    **dict.fromkeys(("assertNotAlmostEquals", "failIfAlmostEqual"), "assertNotAlmostEqual"),
    **dict.fromkeys(("assert_", "failUnless"), "assertTrue"),
    "failIf": "assertFalse",
    "failUnlessRaises": "assertRaises",
    "assertRaisesRegexp": "assertRaisesRegex",
    "assertRegexpMatches": "assertRegex",
    "assertNotRegexpMatches": "assertNotRegex",
    "assertItemsEqual": "assertCountEqual",
}
_UNARY_ASSERTION = r"assert(True|False|Is(Not)?None|_)"
_BINARY_ASSERTION = r"assert(\w*(?<!Almost)Equals?|Is(Not)?|(Not)?(In|IsInstance|Regex)|Greater|Less)"


def get_canonical_name(attribute: str) -> str:
    """Return the current name of a deprecated unittest assertion, or else `attribute` itself."""
    return _ALIASES.get(attribute, attribute)


def lower_function(node: Node, parameters: dict[str, Node | None], decorators: list[Node]) -> Syntax:
    name = get_text(get_field(node, "name"))
    marks = "\n".join(map(get_text, decorators))
    kind = _get_function_kind(name, marks)
    positional = _get_positional_parameters(parameters, kind, marks)
    prelude = _build_parameter_prelude(parameters, positional)
    if kind == "test" or (kind == "helper" and not decorators and "assert" in get_text(node)):
        prelude += pytest_hooks.find_unexecuted_body_signals(node, marks)
    body = Block([*prelude, *get_children(get_field(node, "body"))])
    function = Function(name, list(map(Name, positional)), body, decorators, kind)

    specnames = re.findall(r"specname\W+(\w+)", marks)
    hook = specnames[-1] if specnames else name
    if pytest_hooks.is_runner_override(hook, node):
        hook_function = function._replace(name="", kind="hook")
        return Block([Signal(Role.HOOK, Other(hook, [hook_function])), function])
    return function


def _get_function_kind(name: str, marks: str) -> str:
    if re.search(r"autouse\s*=\s*(?!False)", marks) or re.fullmatch(_SETUP_FUNCTION, name):
        return "implicit"
    if name.startswith("test") and not re.search(r"^@[\w.]*(fixture|property)\b", marks, re.M):
        return "test"
    return "helper"


def _get_positional_parameters(parameters: dict[str, Node | None], kind: str, marks: str) -> list[str]:
    """Return the `parameters` that can be renamed without changing the function's behaviour.

    pytest injects fixtures by name, so in a test or a fixture only the names that `parametrize` defines qualify.
    """
    is_fixture = re.search(r"^@[\w.]*fixture\b", marks, re.M)
    if kind == "test" or is_fixture:
        columns = re.findall(r"""parametrize\(\s*([\[(][^\])]*|"[^"]*"|'[^']*')""", marks)
        return [name for name in re.findall(r"\w+", " ".join(columns)) if name in parameters]
    return [name for name in parameters if name not in ("self", "cls")]


def _build_parameter_prelude(parameters: dict[str, Node | None], positional: list[str]) -> list[Syntax]:
    """Build the statements that bind `self`, the fixtures and the default values."""
    prelude: list[Syntax] = []
    for parameter, default in parameters.items():
        name = Name(parameter)
        if parameter not in positional:
            source = "self" if parameter == "cls" else parameter
            prelude.append(Bind(name, External(source), is_declaration=True))
            if source != "self":
                prelude.append(Signal(Role.CALL, name))
        if default:
            prelude.append(Bind(name, Other("default", [name, default]), is_declaration=True))
    return prelude


def lower_class(name: str, bases: list[Node], body: Node | None, decorators: list[Node]) -> Group:
    methods = {get_text(get_field(get_field(member, "definition") or member, "name")) for member in get_children(body)}
    is_test_case = any(re.search(r"Test|Case", get_text(base)) for base in bases)
    is_collected = is_test_case or (name.startswith("Test") and not methods & {"__init__", "__new__"})
    # A class also runs the tests of its bases, so inheritance is modelled as a call.
    base_calls = [Signal(Role.CALL, base) for base in bases if is_collected and base.type != "keyword_argument"]
    statements: SyntaxList = [*base_calls, *pytest_hooks.find_test_case_overrides(bases, body), *get_children(body)]
    return Group(name, Block(statements), decorators, is_collected)


def lower_special_assignment(assignment: Node) -> Syntax:
    """Lower an `assignment` to a name that the runner reads. Return None for other names."""
    target, value = get_text(get_field(assignment, "left")), get_field(assignment, "right")
    if pytest_hooks.is_test_case_patch(target):
        return pytest_hooks.make_hook_signal(assignment)
    match target.rpartition(".")[2]:
        case "pytestmark":
            return Signal(Role.WRAPPER, value)
        case "__test__" if get_text(value) != "True":
            return Call(Name("skipTest"), [])
        case "__unittest_skip__" if get_text(value) == "True":
            return Call(Name("skipTest"), [])
        case "collect_ignore" | "collect_ignore_glob":
            return Block([Signal(Role.SKIP, path) for path in _get_items(value)])
        case "pytest_plugins":
            # Plugins in the test directory are guarded files, and those named pytest_* are installed packages.
            unguarded = [name for name in _get_items(value) if not re.match(r".(tests?\.|pytest)", get_text(name))]
            return Block([Signal(Role.HOOK, name) for name in unguarded])
    return None


def lower_special_call(callee: str, arguments: list[Node]) -> Syntax:
    """Lower a call that defines a case, a mark or an ignored path. Return None for other calls."""
    if callee in ("pytest.param", "param"):
        values = [argument for argument in arguments if not _get_keyword(argument)]
        row = values[0] if len(values) == 1 else Table("tuple", values)
        marks = next((get_text(argument) for argument in arguments if _get_keyword(argument) == "marks"), "")
        return Other("skipped", [row]) if re.search(r"skip|xfail|needs_|requires?_", marks) else row
    if callee.endswith("mark.filterwarnings") and any(
        get_text(argument)[1:].startswith("error") for argument in arguments
    ):
        return Signal(Role.ASSERTION, Other("warnings", arguments))
    if callee.startswith(("collect_ignore.", "collect_ignore_glob.")):
        return Signal(Role.SKIP, Other("paths", arguments))
    if callee.endswith((".add_marker", ".applymarker")) and arguments:
        name_match = re.fullmatch(r"""["'](skip|xfail)["']""", get_text(arguments[0]))
        mark = Name(name_match[1]) if name_match else arguments[0]
        return Signal(Role.WRAPPER, mark)
    return None


def select_arguments(callee: str, arguments: SyntaxList) -> SyntaxList:
    """Return the `arguments` of `callee` that affect a test's outcome, without messages and reasons."""
    name = callee.rpartition(".")[2]
    if callee == "range":
        return _normalize_range_arguments(arguments)
    if name in ("parametrize", "fixture"):
        table_arguments = [argument for argument in arguments if _get_keyword(argument) in ("argvalues", "params")]
        if table_arguments and isinstance(table_arguments[0], Node):
            return [get_field(table_arguments[0], "value")]
        return arguments[1:2] if name == "parametrize" else []
    if name in ("skip", "skipTest", "fail") or callee == "pytest.xfail":
        return [] if callee.startswith(("pytest.", "unittest.", "self.")) else arguments
    if name in ("skipIf", "skipUnless") or re.fullmatch(_UNARY_ASSERTION, name):
        return arguments[:1]
    if re.fullmatch(_BINARY_ASSERTION, name):
        return arguments[:2]
    if name.startswith("assert") and "_call" not in name:
        return _drop_keywords(arguments, "msg", "err_msg")
    if name in ("skipif", "xfail", "importorskip"):
        return _drop_keywords(arguments, "reason")
    return arguments


def _normalize_range_arguments(arguments: SyntaxList) -> SyntaxList:
    """Drop the default start and step, so that `range(0, n, 1)` equals `range(n)`."""
    argument_texts = [get_text(argument) if isinstance(argument, Node) else "" for argument in arguments]
    bounds = arguments[:2] if argument_texts[2:] == ["1"] else arguments
    return bounds[1:] if len(bounds) == 2 and argument_texts[0] == "0" else bounds


def _drop_keywords(arguments: SyntaxList, *keywords: str) -> SyntaxList:
    return [argument for argument in arguments if _get_keyword(argument) not in keywords]


def _get_keyword(argument: Syntax) -> str:
    if isinstance(argument, Node) and argument.type == "keyword_argument":
        return get_text(get_field(argument, "name"))
    return ""


def _get_items(value: Node | None) -> list[Node]:
    if value is None:
        return []
    return get_children(value) if value.type in ("list", "tuple") else [value]
