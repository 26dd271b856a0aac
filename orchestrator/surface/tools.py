"""The effective tools of a spec: one for each operation, modified only by the approved decisions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.surface import schemas
from orchestrator.surface.model import Argument, Operation, Schema, Spec
from orchestrator.surface.naming import assign_baseline_names
from orchestrator.surface.overlay import Overlay
from orchestrator.surface.planner import DECISION_KINDS, append_effect_warning, make_decision_id
from orchestrator.system.text import to_single_line

LOOKUP_PREFIX = "where_"


@dataclass(frozen=True)
class Lookup:
    """The search that a composite tool runs before its action."""

    operation: Operation
    key: str  # The field to read from the single match.
    argument: str  # The argument of the action that receives the value of `key`.


@dataclass(frozen=True)
class Tool:
    """An operation as it is exposed over MCP."""

    name: str
    description: str
    operation: Operation
    arguments: tuple[Argument, ...]
    enabled: bool
    brief: bool = False  # Whether the input schema has shortened descriptions.
    group: str | None = None
    uri: str | None = None  # If set, the operation is exposed as a resource template instead of a tool.
    lookup: Lookup | None = None

    @property
    def definitions(self) -> Mapping[str, Schema]:
        if self.lookup is None:
            return self.operation.definitions
        return {**self.operation.definitions, **self.lookup.operation.definitions}

    def to_mcp(self) -> dict[str, Any]:
        """Return the MCP definition of the tool or resource template."""
        metadata = {
            "operation": self.operation.id,
            "effect": self.operation.effect,
            "enabled": self.enabled,
            "group": self.group,
        }
        common_fields = {"name": self.name, "description": self.description, "_meta": metadata}
        if self.uri:
            return {**common_fields, "uriTemplate": self.uri}
        annotations = {
            "readOnlyHint": self.operation.effect == "read",
            "destructiveHint": self.operation.effect == "destructive",
        }
        return {
            **common_fields,
            "inputSchema": schemas.build_display_schema(self.arguments, self.definitions, brief=self.brief),
            "annotations": annotations,
        }


def build_tools(spec: Spec, overlay: Overlay) -> list[Tool]:
    """Return the enabled and disabled tools of `spec`, with the decisions in `overlay` applied."""
    operations = {
        operation.id: replace(operation, effect=overlay.effects.get(operation.id, operation.effect))
        for operation in spec.operations
        if not operation.problem
    }
    baseline_names = assign_baseline_names(list(operations.values()))
    tools = []
    for operation in operations.values():
        changes = _get_approved_changes(operation, overlay)
        if "omit" in changes:
            continue
        is_enabled = operation.id in overlay.enabled or _is_permitted_read(operation, overlay)
        tool = _build_tool(operation, baseline_names[operation.id], changes, is_enabled=is_enabled)
        tools.append(tool)
        if composition := changes.get("compose"):
            search_operation = operations[composition["lookup"]]
            if _is_permitted_read(search_operation, overlay):
                lookup = Lookup(search_operation, composition["key"], composition["argument"])
                tools.append(_build_composite_tool(tool, composition["name"], lookup))
    return tools


def _is_permitted_read(operation: Operation, overlay: Overlay) -> bool:
    return operation.effect == "read" and operation.id not in overlay.disabled


def _get_approved_changes(operation: Operation, overlay: Overlay) -> dict[str, dict[str, Any]]:
    """Return the changes to `operation` that `overlay` accepts, by decision kind."""
    decision_ids = {kind: make_decision_id(kind, operation.id) for kind in DECISION_KINDS}
    return {
        kind: overlay.accepted[decision_id]
        for kind, decision_id in decision_ids.items()
        if decision_id in overlay.accepted
    }


def _build_tool(
    operation: Operation, baseline_name: str, changes: Mapping[str, dict[str, Any]], *, is_enabled: bool
) -> Tool:
    hidden_names = changes.get("project", {}).get("hide", ())
    uri = changes.get("reclassify", {}).get("uri") if operation.effect == "read" else None
    return Tool(
        name=changes.get("rename", {}).get("name", baseline_name),
        description=_build_description(operation, changes.get("describe")),
        operation=operation,
        arguments=tuple(argument for argument in operation.visible_arguments if argument.name not in hidden_names),
        enabled=is_enabled,
        brief="describe" in changes,
        group=changes.get("group", {}).get("group"),
        uri=uri,
    )


def _build_description(operation: Operation, describe_change: Mapping[str, Any] | None) -> str:
    if describe_change:
        return append_effect_warning(describe_change["description"], operation.effect)
    spec_texts = [text for text in (operation.summary, operation.description) if text]
    return to_single_line("\n".join(dict.fromkeys(spec_texts)) or operation.id, 1000)


def _build_composite_tool(action: Tool, name: str, lookup: Lookup) -> Tool:
    filters = (replace(argument, name=LOOKUP_PREFIX + argument.name) for argument in lookup.operation.visible_arguments)
    action_arguments = (argument for argument in action.arguments if argument.name != lookup.argument)
    description = f"Find the one match for the {LOOKUP_PREFIX}* arguments, then: {action.description}"
    return replace(action, name=name, description=description, arguments=(*filters, *action_arguments), lookup=lookup)


def build_mcp_listing(tools: list[Tool]) -> dict[str, list[dict[str, Any]]]:
    """Return the MCP definitions of `tools`, divided into "tools" and "resources"."""
    return {
        "tools": [tool.to_mcp() for tool in tools if not tool.uri],
        "resources": [tool.to_mcp() for tool in tools if tool.uri],
    }
