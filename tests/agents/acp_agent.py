"""A mock agent built on the ACP SDK. Its first argument names the method that handles the prompt."""

import asyncio
import json
import os
import sys
from pathlib import Path

import acp
from acp import schema

PERMISSION_OPTIONS = [
    schema.PermissionOption(option_id=f"id-{kind}", name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_once")
]


class MockAgent:
    def on_connect(self, client):
        self.client, self.cancelled = client, asyncio.Event()

    async def initialize(self, protocol_version, **_):
        return schema.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, mcp_servers, **_):
        self.servers = [server.name for server in mcp_servers]
        return schema.NewSessionResponse(session_id="one")

    async def cancel(self, session_id, **_):
        self.cancelled.set()

    async def prompt(self, session_id, prompt, **_):
        if sys.argv[1] != "exceed_quota":  # A rejected call is free. A paid one would count as an iteration.
            await self.send_update("usage_update", used=1, size=2, cost={"amount": 0.25, "currency": "USD"})
        return schema.PromptResponse(stop_reason=await getattr(self, sys.argv[1])() or "end_turn")

    async def send_update(self, kind, **fields):
        update = schema.SessionNotification(session_id="one", update={"sessionUpdate": kind, **fields}).update
        await self.client.session_update(session_id="one", update=update)

    async def edit_file(self):
        print("noise " * 200_000, file=sys.stderr)
        call = schema.ToolCallUpdate(tool_call_id="1", kind="edit", title="Write bugs")
        response = await self.client.request_permission(session_id="one", tool_call=call, options=PERMISSION_OPTIONS)
        if response.outcome.option_id == "id-allow_once":
            Path("bugs").write_text("")
        message = json.dumps({"verdict": "reject", "problems": [response.outcome.option_id]})
        await self.send_update("agent_message_chunk", content={"type": "text", "text": message})

    async def wait_for_cancel(self):
        await self.cancelled.wait()
        Path("cancelled").touch()
        return "cancelled"

    async def exceed_quota(self):
        raise RuntimeError("You've hit your usage limit. Try again in 3h.")

    async def require_login(self):
        raise acp.RequestError.auth_required()

    async def exit_abruptly(self):
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(9)


asyncio.run(acp.run_agent(MockAgent()))
