"""The MCP server for a surface, which communicates over stdin and stdout."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import anyio
from mcp import MCPError, stdio_server, types
from mcp.server.lowlevel import Server

from orchestrator.surface.caller import ToolCaller
from orchestrator.surface.http_request import CallError
from orchestrator.surface.tools import Tool, build_mcp_listing


def serve_tools(tools: list[Tool], caller: ToolCaller) -> None:
    """Serve `tools` until stdin is closed, making each call through `caller`."""
    definitions = build_mcp_listing(tools)
    tools_by_name = {tool.name: tool for tool in tools if not tool.uri}

    async def list_tools(_ctx: Any, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": definitions["tools"]})

    async def list_resources(_ctx: Any, _params: Any) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[])

    async def list_templates(_ctx: Any, _params: Any) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult.model_validate({"resourceTemplates": definitions["resources"]})

    async def call_tool(_ctx: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if params.name not in tools_by_name:
                raise CallError(f"there is no tool {params.name}")
            text = await anyio.to_thread.run_sync(caller.call_tool, tools_by_name[params.name], params.arguments or {})
            is_error = False
        except CallError as error:
            text = str(error)
            is_error = True
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=is_error)

    async def read_resource(_ctx: Any, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        try:
            tool, arguments = _match_resource(tools, str(params.uri))
            text = await anyio.to_thread.run_sync(caller.call_tool, tool, arguments)
        except CallError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from error
        return types.ReadResourceResult(contents=[types.TextResourceContents(uri=params.uri, text=text)])

    # The instructions repeat the resource templates, because few agents list templates but all read instructions.
    resource_list = "\n".join(
        f"{resource['uriTemplate']}: {resource['description']}" for resource in definitions["resources"]
    )
    server = Server(
        caller.spec.service_name,
        instructions=f"These can be read as resources:\n{resource_list}" if resource_list else None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
    )

    async def run_server() -> None:
        async with stdio_server() as (read_stream, write_stream):
            await server.run(read_stream, write_stream, server.create_initialization_options())

    anyio.run(run_server)


def _match_resource(tools: list[Tool], uri: str) -> tuple[Tool, dict[str, Any]]:
    """Return the tool whose URI template matches `uri`, with the arguments that `uri` contains."""
    # Templates with fewer parameters are tried first, so that a literal segment takes precedence over a parameter.
    for tool in sorted(tools, key=lambda tool: len(tool.arguments)):
        if not tool.uri:
            continue
        literals = re.split(r"\{\w+\}", tool.uri)
        match = re.fullmatch("([^/]+)".join(map(re.escape, literals)), uri)
        if match:
            names = re.findall(r"\{(\w+)\}", tool.uri)
            raw_values = dict(zip(names, map(unquote, match.groups()), strict=True))
            return tool, _parse_uri_arguments(tool, raw_values)
    raise CallError(f"there is no resource {uri}")


def _parse_uri_arguments(tool: Tool, raw_values: dict[str, str]) -> dict[str, Any]:
    """Return the strings from a URI, with the numeric and boolean arguments of `tool` parsed."""
    values: dict[str, Any] = dict(raw_values)
    for argument in tool.arguments:
        definition_name = argument.schema.get("$ref", "").rpartition("/")[2]
        schema = tool.definitions.get(definition_name, argument.schema)
        if schema.get("type") in ("integer", "number", "boolean"):
            with suppress(ValueError):
                values[argument.name] = json.loads(values[argument.name])
    return values
