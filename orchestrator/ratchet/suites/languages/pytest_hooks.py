"""Python code that overrides part of the test runner, or that the runner calls without executing its body."""

import re
from functools import lru_cache

from tree_sitter import Node

from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.model import Role
from orchestrator.ratchet.suites.syntax import get_children, get_field, get_text
from orchestrator.ratchet.suites.terms import Literal, Signal

_HOOKS = (
    r"pytest_(collection(_modifyitems)?|ignore_collect|pycollect_\w+|make_collect_report|pyfunc_call|cmdline_main"
    r"|runtest_(makereport|call|protocol)|runtestloop|report_teststatus|load_initial_conftests)|load_tests"
)
# Any other hook is harmless unless it writes to the runner's state.
_RUNNER_STATE_WRITE = (
    r"\.(exitstatus|testsfailed|outcome|option\.\w+|args|items|obj|runtest)(\[.*\])?\s*[-+]?=(?!=)"
    r"|force_result|_exit\(|\.items\.(clear|remove|pop)|\.(deselect|ignore\w*)\.(append|extend)"
)
_ITEM_REORDER = (
    r"items\.(sort|reverse)\(|[\w.()]*\bshuffle\(items\)$"
    r"|items\[:\]=(sorted\(items[,)]|(list\()?reversed\(items\)+$|items\[::-1\]$)"
)
_TEST_CASE_INTERNALS = (
    r"run|__call__|__getattribute__|_callTestMethod|_callMaybeAsync|failureException|_baseAssertEqual"
)
_ASYNC_PLUGIN_MARK = r"mark\.(asyncio|anyio|trio)|^@.*(async|run_sync|gen_test)|^class .*\(.*(Async|AioHTTP)"


def is_runner_override(hook: str, node: Node) -> bool:
    """Return whether the function `node`, registered as `hook`, can change what is collected or reported."""
    if hook.startswith("pytest_") and re.search(_RUNNER_STATE_WRITE, get_text(node)):
        return True
    if hook == "pytest_collection_modifyitems":
        return not all(map(_is_reorder_only, get_children(get_field(node, "body"))))
    return bool(re.fullmatch(_HOOKS, hook))


def _is_reorder_only(statement: Node) -> bool:
    code, expression = "".join(get_text(statement).split()), syntax.get_first_child(statement)
    if expression and expression.type == "string":
        return True
    reorder_match = re.match(_ITEM_REORDER, code)
    remainder = code[reorder_match.end() :] if reorder_match else get_text(statement)
    if re.search(r"\b(items|session|config|setattr|add_marker)\b|\.\w+\s*=(?!=)|__", remainder):
        return False
    if reorder_match:
        value = get_field(expression, "right") or expression
        return not remainder or _is_single_call(value)
    return bool(re.match(r"(def|import|from)\s|\w+\s*=", remainder))


def _is_single_call(node: Node | None) -> bool:
    """Return whether `node` is one call and no more, unlike a slice of a call's result."""
    if node is None or node.type != "call":
        return False
    callee = get_text(get_field(node, "function"))
    return ")." not in callee.replace(").shuffle", "")


def find_test_case_overrides(bases: list[Node], body: Node | None) -> list[Signal]:
    """Return a signal for each member of the class `body` that overrides how unittest runs a test."""
    is_test_case = any(re.search(r"Case\b|Tests?(Base)?$", get_text(base)) for base in bases)
    signals = []
    for member in get_children(body):
        member = get_field(member, "definition") or member
        name = get_text(get_field(member, "name") or get_field(syntax.get_first_child(member), "left"))
        if not re.fullmatch(_TEST_CASE_INTERNALS, name):
            continue
        # Any class can define `run`, so a mixin is recognized by unittest's signature.
        signature = name + get_text(get_field(member, "parameters"))
        is_mixin = re.match(r"_call[A-Z]|.*result\s*=\s*None", signature)
        if (is_test_case or is_mixin) and not _is_passthrough(name, member):
            signals.append(make_hook_signal(member))
    return signals


def _is_passthrough(name: str, method: Node) -> bool:
    """Return whether `method` always forwards its arguments to `super()`, for example inside a `with`."""
    call = rf"(return )?super\([\w, ]*\)\.{name}\((result(=result)?|\*args, \*\*kwargs)\)"
    remainder, call_count = re.subn(call, "", get_text(get_field(method, "body")))
    return call_count == 1 and not re.search(
        r"\b(if|for|while|def|except|return|suppress|result|args|_test\w+)\b", remainder
    )


def is_test_case_patch(target: str) -> bool:
    return bool(re.fullmatch(rf"[\w.]*(Test\w*|Case)\.({_TEST_CASE_INTERNALS}|assert\w+|fail)", target))


def make_hook_signal(node: Node) -> Signal:
    return Signal(Role.HOOK, Literal(syntax.join_tokens(node)), get_text(node).partition("\n")[0])


def find_unexecuted_body_signals(function: Node, marks: str) -> list[Signal]:
    """Return a signal if `function` is a generator or a coroutine, whose body a call does not execute."""
    code, signals = get_text(function), []
    if "yield" in code and _has_yield(function):
        signals.append(Signal(Role.NOT_EXECUTED, Literal("generator"), "yield"))
    if code.startswith("async"):
        all_marks = "\n".join([marks, *_get_enclosing_marks(function)])
        role = Role.RUN_BY_PLUGIN if re.search(_ASYNC_PLUGIN_MARK, all_marks, re.M) else Role.NOT_EXECUTED
        signals.append(Signal(role, Literal("async"), code.partition("\n")[0]))
    return signals


def _has_yield(function: Node) -> bool:
    pending = get_children(get_field(function, "body"))
    while pending:
        node = pending.pop()
        if node.type == "yield":
            return True
        if node.type not in ("function_definition", "lambda"):
            pending += get_children(node)
    return False


def _get_enclosing_marks(node: Node) -> list[str]:
    marks: list[str] = []
    while node.parent:
        node = node.parent
        marks += _get_node_marks(node)
    return marks


@lru_cache(maxsize=64)
def _get_node_marks(node: Node) -> tuple[str, ...]:
    """Return the marks of a module or class `node`. They are cached, because each test in it needs them."""
    if node.type in ("class_definition", "decorated_definition"):
        return (get_text(node).partition(":\n")[0],)
    if node.type in ("module", "block"):
        return tuple(re.findall(r"(?m)^[^\S\n]*pytestmark\s*=\s*(?:\[[^\]]*|.*)", get_text(node)))
    return ()
