"""Call a model through its provider's SDK, with no tools. Such a model can review and plan, but cannot edit files."""

import os
import queue
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.agents.failures import classify_api_error
from orchestrator.agents.protocol import Reply, ReplyField, Request, Usage
from orchestrator.agents.reset_times import parse_retry_delay
from orchestrator.state.records import CallOutcome
from orchestrator.system.extras import require_extra
from orchestrator.system.process.supervisor import POLL_INTERVAL_SECONDS
from orchestrator.system.process.suspension import get_active_time

DEFAULT_OUTPUT_TOKENS = 8192
CHARACTERS_PER_TOKEN = 4  # Used to estimate the tokens that a broken stream did not report.
_ALLOWED_HEADERS = (
    "host",
    "accept",
    "accept-encoding",
    "content-type",
    "content-length",
    "user-agent",
    "anthropic-version",
)


@dataclass(frozen=True)
class Endpoint:
    base_url: str | None
    key: str
    is_third_party: bool

    def build_client_options(self, sdk: Any, key_header: tuple[str, str]) -> dict[str, Any]:
        """Return the keyword arguments for the client class of `sdk`. `key_header` is the header that carries `key`.

        An SDK adds tokens and headers from the environment. Those are meant only for its vendor, so they are removed
        from requests to a third party.
        """

        def strip_vendor_headers(request: Any) -> None:
            for name in [name for name in request.headers if name.lower() not in _ALLOWED_HEADERS]:
                del request.headers[name]
            request.headers.update([key_header])

        options = {"api_key": self.key, "base_url": self.base_url, "max_retries": 0}
        if not self.is_third_party:
            return options
        hooks = {"request": [strip_vendor_headers]}
        return options | {"http_client": sdk.DefaultHttpxClient(event_hooks=hooks, follow_redirects=False)}


@dataclass(frozen=True)
class IncompleteResponse:
    """Marks a response that the model truncated or refused."""

    reason: str


class _BrokenStreamError(Exception):
    pass


Chunk = str | Usage | IncompleteResponse


def _stream_anthropic(endpoint: Endpoint, request: Request) -> Iterator[Chunk]:
    import anthropic

    options: dict[str, Any] = {"system": request.system} if request.system else {}
    if request.temperature is not None:
        options["extra_body"] = {"temperature": request.temperature}
    with (
        anthropic.Anthropic(**endpoint.build_client_options(anthropic, ("x-api-key", endpoint.key))) as client,
        client.messages.stream(
            model=request.model or "",
            max_tokens=request.max_output_tokens or DEFAULT_OUTPUT_TOKENS,
            messages=[{"role": "user", "content": request.prompt}],
            timeout=request.timeout,
            **options,
        ) as stream,
    ):
        for event in stream:
            if event.type == "text":
                yield event.text
            elif event.type in ("message_start", "message_delta"):
                usage = stream.current_message_snapshot.usage
                cached_tokens = usage.cache_read_input_tokens or 0
                cache_write_tokens = usage.cache_creation_input_tokens or 0
                yield Usage(usage.input_tokens, cached_tokens, cache_write_tokens, usage.output_tokens)
        message = stream.get_final_message()
    if message.stop_reason is None:
        raise _BrokenStreamError("the response has no stop reason")
    if message.stop_reason in ("max_tokens", "refusal"):
        yield IncompleteResponse(message.stop_reason)


def _stream_openai(endpoint: Endpoint, request: Request) -> Iterator[Chunk]:
    """Stream a response from Chat Completions, the API that OpenAI-compatible servers implement."""
    import openai

    options: dict[str, Any] = {}
    if request.temperature is not None:
        options["temperature"] = request.temperature
    if request.max_output_tokens:
        limit_option = "max_tokens" if endpoint.base_url else "max_completion_tokens"
        options[limit_option] = request.max_output_tokens
    if request.schema:
        options["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": request.schema}}
    roles = {"system": request.system, "user": request.prompt}
    messages: list[Any] = [{"role": role, "content": text} for role, text in roles.items() if text]
    with (
        openai.OpenAI(**endpoint.build_client_options(openai, ("authorization", f"Bearer {endpoint.key}"))) as client,
        client.chat.completions.create(
            model=request.model or "",
            messages=messages,
            stream=True,
            stream_options={"include_usage": True},
            timeout=request.timeout,
            **options,
        ) as stream,
    ):
        for chunk in stream:
            for choice in chunk.choices or ():  # A content filter's chunks have no choices, or no delta.
                yield (choice.delta and choice.delta.content) or ""
                if (choice.delta and choice.delta.refusal) or choice.finish_reason in ("length", "content_filter"):
                    yield IncompleteResponse(choice.finish_reason or "refusal")
            if usage := chunk.usage:
                token_details = usage.prompt_tokens_details
                cached_tokens = (token_details.cached_tokens or 0) if token_details else 0
                yield Usage((usage.prompt_tokens or 0) - cached_tokens, cached_tokens, 0, usage.completion_tokens or 0)


APIS: dict[str, Callable[[Endpoint, Request], Iterator[Chunk]]] = {
    "anthropic": _stream_anthropic,
    "openai": _stream_openai,
}


@dataclass(frozen=True)
class DirectModel:
    """An `Agent` that makes one API request. `api` is a key of `APIS`, and also the name of the SDK's module."""

    api: str
    base_url: str | None = None

    def describe_reporting(self, reply_field: ReplyField) -> str:
        return "say so"

    def recover_usage(self, request: Request) -> Reply:
        return Reply()  # Usage arrives at the end of the stream, which was lost with the runner.

    def call(self, request: Request) -> Reply:
        with require_extra("llm"):
            sdk = __import__(self.api)
        environ = {**os.environ, **request.env}
        prefix = self.api.upper()
        # The provider's key is sent to another server only if the agent's `env` setting supplies it.
        key_source = request.env if self.base_url else environ
        key = key_source.get(f"{prefix}_API_KEY")
        base_url = self.base_url or environ.get(f"{prefix}_BASE_URL")
        if not request.model:
            return Reply("unavailable", error=f"no model is specified; write `{self.api}:MODEL`")
        if not key and not base_url:
            return Reply("unavailable", error=f"no API key is available; set {prefix}_API_KEY")
        request.write_prompt()
        endpoint = Endpoint(base_url, key or "none", is_third_party=bool(self.base_url))
        received_chunks: list[Chunk] = []
        try:
            return self._collect_reply(request, APIS[self.api](endpoint, request), received_chunks)
        except TimeoutError:
            reply = Reply("timeout", model=request.model)
        except Exception as error:  # A broken stream also raises the exceptions of the SDK's HTTP library.
            if received_chunks:
                reply = Reply("quota", error=f"the stream broke: {error}", model=request.model)
            elif isinstance(error, sdk.APIStatusError):
                reply = self._build_failure_reply(request, str(error), error.status_code, error.response.headers)
            else:
                reply = self._build_failure_reply(request, f"{base_url or self.api}: {error}", None, {})
        if not received_chunks:
            return reply
        return replace(reply, usage={"": _estimate_usage(request, received_chunks)}, is_usage_estimated=True)

    def _collect_reply(self, request: Request, chunks: Iterator[Chunk], received_chunks: list[Chunk]) -> Reply:
        parts = []
        usage = {}
        error = ""
        for chunk in _iterate_interruptibly(chunks, request):
            received_chunks.append(chunk)
            if isinstance(chunk, Usage):
                usage = {"": chunk}
            elif isinstance(chunk, IncompleteResponse):
                error = f"the model's response is incomplete ({chunk.reason})"
            elif chunk:
                parts.append(chunk)
                if request.on_text:
                    request.on_text(chunk)
        text = "".join(parts)
        request.file("agent.log").write_text(request.supervisor.redact_log(text), encoding="utf-8", errors="replace")
        outcome: CallOutcome = "limit" if error else "ok"
        return Reply(outcome, text, error, usage=usage, model=request.model or "")

    def _build_failure_reply(
        self, request: Request, error: str, status: int | None, headers: Mapping[str, str]
    ) -> Reply:
        # If the user's `base_url` does not respond, that is a configuration error and not a quota.
        outcome = (
            "failed" if status is None and self.base_url else classify_api_error(error, status, request.quota_patterns)
        )
        hint = f"; check {self.api.upper()}_API_KEY and the model's name" if outcome == "unavailable" else ""
        retry_after = parse_retry_delay(f"retry-after {headers.get('retry-after')}") or parse_retry_delay(error)
        usage = {} if status is None else {"": Usage(cost_usd=0.0)}  # A rejected request is not billed.
        return Reply(outcome, error=error + hint, usage=usage, model=request.model or "", retry_after=retry_after)


def _estimate_usage(request: Request, received_chunks: list[Chunk]) -> Usage:
    """Return the last usage that a broken stream reported, completed with estimates from the length of its text."""
    usage = Usage(len(request.system + request.prompt) // CHARACTERS_PER_TOKEN)
    output_length = 0
    for chunk in received_chunks:
        if isinstance(chunk, Usage):
            usage = chunk
        elif isinstance(chunk, str):
            output_length += len(chunk)
    return replace(usage, output_tokens=max(usage.output_tokens, output_length // CHARACTERS_PER_TOKEN))


def _iterate_interruptibly(chunks: Iterator[Chunk], request: Request) -> Iterator[Chunk]:
    """Yield `chunks` from a reader thread, so that a blocking SDK read delays neither a signal nor the timeout."""
    chunk_queue: queue.SimpleQueue[Chunk | Exception | None] = queue.SimpleQueue()
    abandoned = threading.Event()

    def read_chunks() -> None:
        try:
            for chunk in chunks:
                if abandoned.is_set():
                    return
                chunk_queue.put(chunk)
            chunk_queue.put(None)
        except Exception as error:
            chunk_queue.put(error)

    deadline = get_active_time() + request.timeout
    threading.Thread(target=read_chunks, daemon=True).start()
    try:
        while get_active_time() < deadline:
            request.supervisor.cancellation.raise_if_cancelled()
            try:
                item = chunk_queue.get(timeout=POLL_INTERVAL_SECONDS)
            except queue.Empty:
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item
        raise TimeoutError
    finally:
        abandoned.set()
