"""The client side of one ACP turn, which runs in a new session."""

import asyncio
import json
import logging
import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from typing import IO, Any

import acp
from acp import schema
from acp.connection import StreamEvent

from orchestrator.agents.adapter import Transcript
from orchestrator.agents.protocol import Request, Usage
from orchestrator.system.files import write_atomic
from orchestrator.system.process.capture import MAX_LINE_BYTES, OutputCapture
from orchestrator.system.process.supervisor import POLL_INTERVAL_SECONDS, START_FAILURE_EXIT_CODES
from orchestrator.system.process.suspension import get_active_time

CANCEL_TIMEOUT_SECONDS = 3.0
_AUTH_REQUIRED_CODE = -32000
_READ_ONLY_TOOL_KINDS = ("read", "search", "think")
_NULL_HANDLER = logging.NullHandler()  # The SDK logs each unrecognized line to the root logger.


class _SessionSetupError(Exception):
    pass


class Conversation:
    """Sends one prompt, and handles the agent's requests and notifications.

    `model` is selected through the protocol.
    """

    def __init__(self, request: Request, model: str | None) -> None:
        self._request = request
        self._model = model
        self._transcript = Transcript()
        self._session_id: str | None = None
        self._is_cancelled = False
        self._tool_call_kinds: dict[str, str | None] = {}  # By tool call id. A permission request may omit the kind.
        self._partial_line = ""

    def run(self, child: "subprocess.Popen[bytes]") -> Transcript:
        logging.getLogger().addHandler(_NULL_HANDLER)
        with self._request.supervisor.open_log(self._request.file("agent.log")) as log:
            asyncio.run(self._supervise_turn(child, OutputCapture(log, None)))
        self._show_text("\n")
        return self._transcript

    # The agent calls the next two methods, whose names the protocol defines.

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        """Allow or reject `tool_call`.

        A one-time option is preferred, since some agents save "always" in the user's settings.
        """
        kind = tool_call.kind or self._tool_call_kinds.get(tool_call.tool_call_id)
        is_allowed = not self._request.read_only or kind in _READ_ONLY_TOOL_KINDS
        preferred_kinds = ("allow_once", "allow_always") if is_allowed else ("reject_once", "reject_always")
        selected_option = next(
            (option for option_kind in preferred_kinds for option in options if option.kind == option_kind), None
        )
        if not is_allowed:
            self._transcript.denied.append(tool_call.title or kind or "a tool")
        if selected_option is None or self._is_cancelled:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=selected_option.option_id)
        )

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        transcript = self._transcript
        if update.session_update == "agent_message_chunk" and update.content.type == "text":
            transcript.answered = True
            transcript.text += update.content.text
            self._show_text(update.content.text)
        elif update.session_update == "tool_call":
            self._tool_call_kinds[update.tool_call_id] = update.kind
            transcript.answered = True
            transcript.text = ""  # The final message is the text after the last tool call.
            self._show_text(f"\n> {update.title}\n")
        elif update.session_update == "usage_update" and update.cost and update.cost.currency.upper() == "USD":
            # The amount is the session's running total. Some agents report 0 for a model with no known price.
            self._record_usage(replace(transcript.usage.get("", Usage()), cost_usd=update.cost.amount or None))

    async def _supervise_turn(self, child: "subprocess.Popen[bytes]", stderr: OutputCapture) -> None:
        assert child.stdin and child.stdout and child.stderr
        drain_task = asyncio.ensure_future(_drain_stream(await _open_reader(child.stderr), stderr))
        client: Any = self
        agent = acp.connect_to_agent(
            client,
            await _open_writer(child.stdin),
            await _open_reader(child.stdout),
            observers=[self._handle_raw_event],
        )
        turn_task = asyncio.ensure_future(self._run_turn(agent))
        deadline = get_active_time() + self._request.timeout
        # The process is polled too, because a child of a dead agent may keep its pipe open.
        while not turn_task.done() and child.poll() is None and not self._check_cancellation(deadline):
            await asyncio.wait([turn_task], timeout=POLL_INTERVAL_SECONDS)
        grace_seconds = 0.2
        if self._is_cancelled and self._session_id:
            with suppress(OSError, TimeoutError):
                await asyncio.wait_for(agent.cancel(session_id=self._session_id), CANCEL_TIMEOUT_SECONDS)
            grace_seconds = CANCEL_TIMEOUT_SECONDS
        await asyncio.wait([turn_task], timeout=grace_seconds)
        failure = turn_task.exception() if turn_task.done() else ConnectionError()
        if failure and not self._is_cancelled:
            await asyncio.wait([drain_task], timeout=0.5 if isinstance(failure, ConnectionError) else 0)
            self._record_failure(failure, child.poll(), stderr.finish().strip()[-500:])
        with suppress(OSError, TimeoutError):
            await asyncio.wait_for(agent.close(), 1)

    def _check_cancellation(self, deadline: float) -> bool:
        """Return whether the turn is cancelled, and record the outcome if a signal or `deadline` cancels it now."""
        if self._request.supervisor.cancellation.signal:
            self._transcript.outcome = "interrupted"
            self._is_cancelled = True
        elif get_active_time() >= deadline:
            self._transcript.outcome = "timeout"
            self._is_cancelled = True
        return self._is_cancelled

    async def _run_turn(self, agent: Any) -> None:
        request = self._request
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        session = await agent.new_session(cwd=str(request.root), mcp_servers=self._build_mcp_servers())
        self._session_id = session.session_id
        if self._model:
            await self._select_model(agent, session)
        prompt = schema.TextContentBlock(type="text", text=request.file("prompt.txt").read_text(encoding="utf-8"))
        stop_reason = (await agent.prompt(session_id=self._session_id, prompt=[prompt])).stop_reason
        if stop_reason != "end_turn" and not self._is_cancelled:
            self._transcript.error = f"the agent's turn is incomplete ({stop_reason})"
            self._transcript.outcome = "limit" if stop_reason.startswith("max_") else "failed"

    async def _select_model(self, agent: Any, session: schema.NewSessionResponse) -> None:
        option = next((option for option in session.config_options or () if option.category == "model"), None)
        if option is None:
            raise _SessionSetupError(
                "the agent has no model option; omit `--model`, and put the agent's model flag in its command"
            )
        try:
            await agent.set_config_option(config_id=option.id, session_id=session.session_id, value=self._model)
        except acp.RequestError as error:
            raise _SessionSetupError(f"the agent rejects the model {self._model}: {error}") from error
        self._transcript.model = self._model or ""

    def _build_mcp_servers(self) -> list[schema.McpServerStdio]:
        return [
            schema.McpServerStdio(
                name=name,
                command=server.argv[0],
                args=list(server.argv[1:]),
                env=[schema.EnvVariable(name=variable, value=os.environ[variable]) for variable in server.variables],
            )
            for name, server in self._request.mcp_servers.items()
        ]

    def _handle_raw_event(self, event: StreamEvent) -> None:
        """Read token counts and the model's name from raw responses: they are not stable parts of the protocol."""
        with suppress(LookupError, TypeError, AttributeError, ValueError):
            result = event.message["result"]
            if "stopReason" in result:
                self._record_usage(_parse_usage(result, self._transcript.usage.get("", Usage())))
            elif "sessionId" in result:
                self._transcript.model = _parse_model(result)

    def _record_usage(self, usage: Usage) -> None:
        """Store `usage` in the transcript, and in a file from which it can be recovered after a crash."""
        self._transcript.usage[""] = usage
        write_atomic(self._request.file("usage.json"), json.dumps({"": asdict(usage)}))

    def _record_failure(self, failure: BaseException, exit_code: int | None, stderr_tail: str) -> None:
        transcript = self._transcript
        if isinstance(failure, acp.RequestError):
            transcript.error = f"{failure}: {failure.data}" if failure.data else str(failure)
            transcript.status = failure.code if 400 <= failure.code < 600 else None
            needs_login = failure.code == _AUTH_REQUIRED_CODE and not transcript.answered
            transcript.outcome = "unavailable" if needs_login else None
            transcript.settle_refusal()
        elif isinstance(failure, ConnectionError):
            transcript.error = f"the agent exited with code {exit_code} before it replied: {stderr_tail}".rstrip(": ")
            transcript.outcome = "unavailable" if exit_code in START_FAILURE_EXIT_CODES else None
        else:
            transcript.error = str(failure)[:500]
            transcript.outcome = "unavailable" if isinstance(failure, _SessionSetupError) else "failed"

    def _show_text(self, text: str) -> None:
        *lines, self._partial_line = (self._partial_line + text).split("\n")
        for line in filter(None, lines):
            self._request.show(line)


def _parse_usage(result: Mapping[str, Any], previous_usage: Usage) -> Usage:
    if usage := result.get("usage"):
        cached_tokens = usage.get("cachedReadTokens") or 0
        cache_write_tokens = usage.get("cachedWriteTokens") or 0
        output_tokens = usage["outputTokens"] + (usage.get("thoughtTokens") or 0)
        # Some agents include cached tokens in `inputTokens`. `totalTokens` gives the uncached count.
        uncached_tokens = usage["totalTokens"] - cached_tokens - cache_write_tokens - usage["outputTokens"]
        input_tokens = min(usage["inputTokens"], max(0, uncached_tokens))
        return Usage(input_tokens, cached_tokens, cache_write_tokens, output_tokens, previous_usage.cost_usd)
    token_count = result["_meta"]["quota"]["token_count"]  # Gemini CLI's extension.
    return Usage(token_count["input_tokens"], 0, 0, token_count["output_tokens"], previous_usage.cost_usd)


def _parse_model(session: Mapping[str, Any]) -> str:
    models = (
        option["currentValue"] for option in session.get("configOptions") or () if option.get("category") == "model"
    )
    return str(next(models, None) or session["models"]["currentModelId"])


async def _open_reader(pipe: IO[bytes]) -> asyncio.StreamReader:
    reader = asyncio.StreamReader(limit=16 * MAX_LINE_BYTES)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    return reader


async def _open_writer(pipe: IO[bytes]) -> asyncio.StreamWriter:
    loop = asyncio.get_running_loop()
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), pipe
    )
    return asyncio.StreamWriter(transport, protocol, None, loop)


async def _drain_stream(stream: asyncio.StreamReader, capture: OutputCapture) -> None:
    """Copy `stream` into `capture`. An agent would block on a full pipe that is not read."""
    while chunk := await stream.read(65536):
        capture.feed(chunk)
