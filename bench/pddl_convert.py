"""The conversion of a typed or untyped STRIPS problem in PDDL to a playbook, by grounding every action."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

Expression = list[Any]


def convert_to_playbook(domain_text: str, problem_text: str) -> dict[str, Any]:
    domain, problem = _parse_definition(domain_text), _parse_definition(problem_text)
    parent_types = _parse_typed_list(_get_section(domain, ":types"))
    objects = _parse_typed_list(_get_section(domain, ":constants") + _get_section(problem, ":objects"))
    initial = [" ".join(atom) for atom in _get_section(problem, ":init")]
    actions = [part for part in domain if part[0] == ":action"]
    operators = [operator for action in actions for operator in _ground_action(action, objects, parent_types)]
    producible_facts = {*initial, *(fact for operator in operators for fact in operator["adds"])}
    return {
        "initial": initial,
        "goals": [" ".join(atom) for atom in _get_conjuncts(_get_section(problem, ":goal")[0])],
        "operators": [operator for operator in operators if producible_facts.issuperset(operator["needs"])],
    }


def _ground_action(
    action: Expression, objects: dict[str, str], parent_types: dict[str, str]
) -> Iterator[dict[str, Any]]:
    fields = dict(zip(action[2::2], action[3::2], strict=True))
    parameters, effects = _parse_typed_list(fields[":parameters"]), _get_conjuncts(fields[":effect"])
    atoms = {
        "needs": _get_conjuncts(fields[":precondition"]),
        "adds": [effect for effect in effects if effect[0] != "not"],
        "removes": [effect[1] for effect in effects if effect[0] == "not"],
    }
    candidate_objects = [
        [name for name in objects if _is_subtype(objects[name], type_name, parent_types)]
        for type_name in parameters.values()
    ]
    for arguments in product(*candidate_objects):
        bindings = dict(zip(parameters, arguments, strict=True))
        facts = {key: [" ".join(bindings.get(term, term) for term in atom) for atom in atoms[key]] for key in atoms}
        yield {"name": " ".join([action[1], *arguments]), **facts}


def _is_subtype(type_name: str, expected_type: str, parent_types: dict[str, str]) -> bool:
    return expected_type in (type_name, "object") or (
        type_name in parent_types and _is_subtype(parent_types[type_name], expected_type, parent_types)
    )


def _parse_typed_list(tokens: list[str]) -> dict[str, str]:
    """Map each name in a typed list such as `a b - truck c` to its type. The default type is `object`."""
    types: dict[str, str] = {}
    remaining_tokens = tokens
    while "-" in remaining_tokens:
        dash_index = remaining_tokens.index("-")
        types |= dict.fromkeys(remaining_tokens[:dash_index], remaining_tokens[dash_index + 1])
        remaining_tokens = remaining_tokens[dash_index + 2 :]
    return types | dict.fromkeys(remaining_tokens, "object")


def _get_conjuncts(formula: Expression) -> Expression:
    return formula[1:] if formula[0] == "and" else [formula]


def _get_section(definition: Expression, keyword: str) -> Expression:
    return next((part[1:] for part in definition if part[0] == keyword), [])


def _parse_definition(text: str) -> Expression:
    """Parse `text`, and return the elements of its `(define ...)` form."""
    stack: list[Expression] = [[]]
    for token in re.findall(r"[()]|[^\s()]+", re.sub(r";.*", "", text.lower())):
        if token == "(":
            stack.append([])
        else:
            element = stack.pop() if token == ")" else token
            stack[-1].append(element)
    return stack[0][0][1:]
