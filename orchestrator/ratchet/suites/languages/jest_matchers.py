"""JavaScript that redefines the built-in assertions. Adding a custom matcher is not reported."""

import re

from tree_sitter import Node

from orchestrator.ratchet.suites import syntax
from orchestrator.ratchet.suites.model import Role
from orchestrator.ratchet.suites.syntax import get_children, get_field, get_text
from orchestrator.ratchet.suites.terms import Literal, Signal

_BUILTIN_MATCHER = (
    r"toBe(CloseTo|Defined|Undefined|Falsy|Truthy|(Greater|Less)Than(OrEqual)?|InstanceOf|NaN|Null|Called\w*)?"
    r"|to(Strict)?Equal|toContain(Equal)?|toMatch(Object|(Inline|File)?Snapshot)?|toThrow(Error(Matching\w+)?)?"
    r"|toHave(Length|Property|Been(Last|Nth)?Called(Times|With)?|(Last|Nth)?Returned(Times|With)?)"
    r"|eq|eqls?|equals?|ok|true|false|throws?|includes?|contains?|match|property|lengthOf|above|below|closeTo"
)
_ASSERTION_TARGET = (
    r"(global|globalThis|window)\.(expect|assert|it|test)|(chai\.)?assert\.\w+|(chai\.)?Assertion\.prototype\.\w+"
)


def find_call_hooks(callee: str, arguments: list[Node]) -> list[Signal]:
    """Return a signal for each built-in matcher that a call to `callee` overrides."""
    if callee.endswith("expect.addEqualityTesters"):
        return [_make_hook_signal(argument, callee) for argument in arguments]
    if re.search(r"(expect\.extend|jasmine\.addMatchers)$", callee):
        members = [member for argument in arguments for member in _get_members(argument)]
        matchers = [(_get_member_name(member), member) for member in members]
    elif re.search(r"Assertion\.(add|overwrite)\w+$", callee) and arguments:
        matchers = [(get_text(arguments[0])[1:-1], arguments[-1])]
    else:
        return []
    return [
        _make_hook_signal(node, f"{callee}({name})") for name, node in matchers if re.fullmatch(_BUILTIN_MATCHER, name)
    ]


def find_assignment_hook(assignment: Node) -> Signal | None:
    """Return a signal if `assignment` replaces an assertion with an inline function.

    An assignment such as `global.expect = chai.expect` is ordinary setup.
    """
    target, value = get_text(get_field(assignment, "left")), get_field(assignment, "right")
    if not value:
        return None
    is_new_function = "function" in value.type or re.match(r"(jest|vi)\.fn\(", get_text(value))
    if is_new_function and re.fullmatch(_ASSERTION_TARGET, target) and not _is_custom_assertion(target):
        return _make_hook_signal(value, f"{target} = ...")
    return None


def _is_custom_assertion(target: str) -> bool:
    if not target.startswith(("assert.", "chai.", "Assertion.")):
        return False
    return not re.search(rf"\.({_BUILTIN_MATCHER}|\w*Equal|rejects|fail|assert)$", target)


def _get_member_name(member: Node) -> str:
    name = get_field(member, "key") or get_field(member, "name") or member
    return get_text(name).strip("[]'\"`")


def _get_members(argument: Node) -> list[Node]:
    """Return the members of `argument`, which is an object literal or a variable declared as one in this file."""
    if argument.type != "identifier":
        return get_children(argument)
    root = argument
    while root.parent:
        root = root.parent
    for node in syntax.iter_descendants(root):
        if node.type == "variable_declarator" and get_text(get_field(node, "name")) == get_text(argument):
            return get_children(get_field(node, "value"))
    return []


def _make_hook_signal(node: Node, display_text: str) -> Signal:
    return Signal(Role.HOOK, Literal(syntax.join_tokens(node).replace('"', "")), display_text)
