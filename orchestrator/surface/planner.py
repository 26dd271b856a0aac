"""The surface planner, which proposes changes to the tools of a spec. None applies until the user approves it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from orchestrator.surface.model import Argument, Operation, Spec, split_words
from orchestrator.surface.naming import (
    assign_baseline_names,
    extract_path_nouns,
    propose_names,
    sanitize_name,
)
from orchestrator.surface.schemas import extract_first_sentence

DECISION_KINDS = ("rename", "group", "project", "describe", "reclassify", "omit", "compose")
# Cursors, page numbers and offsets are not listed: without them, the model could not request a second page.
_TRANSPORT_PARAMETERS = {
    "query": {"page size", "per page", "pagesize", "pretty", "pretty print", "jsonp"},
    "header": {"request id", "correlation id", "trace id", "user agent", "accept", "content type"},
}
_PAGINATION_PATTERN = re.compile(r"page|cursor|offset|limit", re.I)
_EFFECT_WARNINGS = {"read": "", "write": " Changes data.", "destructive": " Destroys data."}


@dataclass(frozen=True)
class SurfaceDecision:
    """A proposed change to the tool of one operation, which the user accepts or rejects."""

    kind: str
    operation_id: str
    rationale: str
    signals: Mapping[str, bool]  # The confidence is the fraction of these that are true.
    change: Mapping[str, Any] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return make_decision_id(self.kind, self.operation_id)

    def to_json(self) -> dict[str, Any]:
        """Return the decision as an entry of `surface plan --json`."""
        missing_signals = [name for name, is_present in self.signals.items() if not is_present]
        rationale = self.rationale
        if missing_signals:
            rationale += f" It lacks: {', '.join(missing_signals)}."
        return {
            "id": self.id,
            "kind": self.kind,
            "target": self.operation_id,
            "rationale": rationale,
            "confidence": round(1 - len(missing_signals) / len(self.signals), 2),
            "signals": dict(self.signals),
            "change": dict(self.change),
        }


class _Proposal(NamedTuple):
    kind: str
    rationale: str
    change: dict[str, Any]


def make_decision_id(kind: str, operation_id: str) -> str:
    """Return `KIND:OPERATION_ID`, with unsafe characters replaced."""
    safe_operation_id = re.sub(r"[^A-Za-z0-9_./-]", "_", operation_id)
    return f"{kind}:{safe_operation_id}"


def propose_decisions(spec: Spec, accepted: Mapping[str, Mapping[str, Any]] | None = None) -> list[SurfaceDecision]:
    """Return the proposed decisions for `spec`, ordered by kind. `accepted` holds the approved changes by id."""
    operations = [operation for operation in spec.operations if not operation.problem]
    baseline_names = assign_baseline_names(operations)
    names = _merge_accepted_names(operations, baseline_names, accepted or {})
    used_names = {name.lower() for name in (*baseline_names.values(), *names.values())}
    decisions = []
    for operation in operations:
        signals = {
            "a description": bool(operation.summary or operation.description),
            "a schema for success": operation.has_response_schema,
            "a type for each argument": all(argument.schema for argument in operation.visible_arguments),
            "a description of each argument": all(argument.description for argument in operation.visible_arguments),
        }
        proposals = [
            *_propose_changes(spec, operation, baseline_names[operation.id], names[operation.id]),
            *_propose_composite(operation, operations, names, used_names),
        ]
        decisions += [
            SurfaceDecision(kind, operation.id, rationale, signals, change) for kind, rationale, change in proposals
        ]
    return sorted(decisions, key=lambda decision: DECISION_KINDS.index(decision.kind))


def _merge_accepted_names(
    operations: Sequence[Operation], baseline_names: Mapping[str, str], accepted: Mapping[str, Mapping[str, Any]]
) -> dict[str, str]:
    """Return the proposed name by operation id. An `accepted` name is retained, and is proposed for no other tool."""
    accepted_names = {}
    for operation in operations:
        if change := accepted.get(make_decision_id("rename", operation.id)):
            accepted_names[operation.id] = change["name"]
    proposed_names = {
        operation_id: baseline_names[operation_id] if name in accepted_names.values() else name
        for operation_id, name in propose_names(operations).items()
    }
    return proposed_names | accepted_names


def _propose_changes(spec: Spec, operation: Operation, old_name: str, new_name: str) -> Iterator[_Proposal]:
    if operation.deprecated:
        yield _Proposal("omit", "Its provider has deprecated it.", {})
    if new_name != old_name:
        rationale = f"`{new_name}` names the action and the object of `{old_name}`."
        yield _Proposal("rename", rationale, {"name": new_name})
    path_nouns = extract_path_nouns(operation.path)
    if path_nouns and operation.method != "SOAP":
        yield _Proposal("group", f"Its path begins with {path_nouns[0]}.", {"group": path_nouns[0]})
    hidden_names = [argument.name for argument in operation.visible_arguments if _is_optional_transport(argument)]
    if hidden_names:
        rationale = f"{', '.join(hidden_names)} concerns transport and not the task, and is optional."
        yield _Proposal("project", rationale, {"hide": hidden_names})
    rationale = "An agent needs only one sentence and the effect to choose a tool from a list."
    yield _Proposal("describe", rationale, {"description": _summarize_operation(operation, new_name)})
    if uri := _build_resource_uri(spec, operation):
        rationale = f"It is a read that {uri} identifies, so it can be a resource instead of a tool."
        yield _Proposal("reclassify", rationale, {"uri": uri})


def _is_optional_transport(argument: Argument) -> bool:
    name = " ".join(split_words(argument.wire_name)).removeprefix("x ")
    return not argument.required and name in _TRANSPORT_PARAMETERS.get(argument.location, ())


def _summarize_operation(operation: Operation, tool_name: str) -> str:
    sentence = extract_first_sentence(operation.summary or operation.description, 160)
    if not sentence:
        sentence = " ".join(split_words(tool_name)).capitalize()
    return sentence.rstrip(".") + "."


def _build_resource_uri(spec: Spec, operation: Operation) -> str | None:
    """Return a URI template if `operation` is a read-only GET whose arguments are all in its path, or else None."""
    locations = {argument.location for argument in operation.visible_arguments}
    if operation.effect != "read" or operation.method != "GET" or locations != {"path"}:
        return None
    path_template = operation.path.lstrip("/")
    for argument in operation.visible_arguments:
        if not re.fullmatch(r"\w+", argument.name):
            return None
        path_template = path_template.replace(f"{{{argument.wire_name}}}", f"{{{argument.name}}}")
    return f"{spec.service_name}://{path_template}"


def append_effect_warning(description: str, effect: str) -> str:
    """Return `description`, followed by a warning if `effect` is "write" or "destructive"."""
    return description + _EFFECT_WARNINGS[effect]


def _propose_composite(
    action: Operation, operations: Sequence[Operation], names: Mapping[str, str], used_names: set[str]
) -> Iterator[_Proposal]:
    """Propose a tool that runs a search from `operations`, then applies the write `action` to the single match.

    A destructive action is never composed.
    """
    identifiers = [argument for argument in action.visible_arguments if argument.location == "path"]
    if action.effect != "write" or action.deprecated or len(identifiers) != 1:
        return
    name = sanitize_name(f"find_then_{names[action.id]}")
    if name.lower() in used_names:
        return
    identifier = identifiers[0]
    collection_path = action.path.partition("/{")[0]
    for lookup in operations:
        if not _is_search(lookup, collection_path):
            continue
        if key := _find_identifier_field(identifier, lookup):
            rationale = (
                f"`{action.id}` needs {identifier.name}, which `{lookup.id}` finds. It acts only on a single match."
            )
            change = {"name": name, "lookup": lookup.id, "key": key, "argument": identifier.name}
            yield _Proposal("compose", rationale, change)
            return


def _is_search(operation: Operation, collection_path: str) -> bool:
    """Return whether `operation` reads `collection_path` with a filter and without a path parameter."""
    if operation.effect != "read" or operation.deprecated or "{" in operation.path:
        return False
    has_filter = any(not _PAGINATION_PATTERN.search(argument.wire_name) for argument in operation.visible_arguments)
    return has_filter and bool(re.match(rf"{re.escape(collection_path)}(?:[/.]|$)", operation.path))


def _find_identifier_field(identifier: Argument, lookup: Operation) -> str | None:
    """Return the field of a `lookup` result that supplies `identifier`: for `petId`, either `petId` or `id`."""
    identifier_words = split_words(identifier.wire_name)
    for key in lookup.list_item_fields:
        if split_words(key) in (identifier_words, identifier_words[-1:]):
            return key
    return None
