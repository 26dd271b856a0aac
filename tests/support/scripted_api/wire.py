"""The four wire formats. Each renders a complete response, a stream of server-sent events, and an error."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from tests.support.scripted_api.script import CallTool, Fail, SendText

Json = dict[str, Any]

CHUNKS_PER_REPLY = 3


@dataclass(frozen=True)
class Reply:
    step: SendText | CallTool
    model: str
    number: int  # Makes ids unique, which clients need in order to match a tool call with its result.


class WireFormat(Protocol):
    def render_response(self, reply: Reply) -> Json: ...
    def render_events(self, reply: Reply) -> Iterator[str]: ...
    def render_error(self, failure: Fail) -> Json: ...


def get_wire_format(path: str) -> WireFormat | None:
    if path.endswith("/messages"):
        return AnthropicMessages()
    if path.endswith("/responses"):
        return OpenAiResponses()
    if path.endswith("/chat/completions"):
        return OpenAiChat()
    if path.endswith((":generateContent", ":streamGenerateContent")):
        return Gemini()
    return None


class AnthropicMessages:
    def render_response(self, reply: Reply) -> Json:
        step = reply.step
        if isinstance(step, SendText):
            block, stop_reason = {"type": "text", "text": step.text}, "end_turn"
        else:
            call = {"id": f"toolu_{reply.number}", "name": step.name, "input": step.arguments}
            block, stop_reason = {"type": "tool_use", **call}, "tool_use"
        return {
            "id": f"msg_{reply.number}",
            "type": "message",
            "role": "assistant",
            "model": reply.model,
            "content": [block],
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": {
                "input_tokens": step.usage.uncached_input,
                "cache_read_input_tokens": step.usage.cached_input,
                "cache_creation_input_tokens": 0,
                "output_tokens": step.usage.output,
            },
        }

    def render_events(self, reply: Reply) -> Iterator[str]:
        step, message = reply.step, self.render_response(reply)
        (block,) = message["content"]
        if isinstance(step, SendText):
            empty_block = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": chunk} for chunk in _split_chunks(step.text)]
        else:
            empty_block = block | {"input": {}}
            chunks = _split_chunks(json.dumps(step.arguments))
            deltas = [{"type": "input_json_delta", "partial_json": chunk} for chunk in chunks]

        # The output count is only known at the end, so a client that reads the first one undercounts.
        initial_fields = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
        yield _render_named_event("message_start", message=message | initial_fields)
        yield _render_named_event("content_block_start", index=0, content_block=empty_block)
        for delta in deltas:
            yield _render_named_event("content_block_delta", index=0, delta=delta)
        yield _render_named_event("content_block_stop", index=0)
        final_delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield _render_named_event("message_delta", delta=final_delta, usage={"output_tokens": step.usage.output})
        yield _render_named_event("message_stop")

    def render_error(self, failure: Fail) -> Json:
        kinds = {
            400: "invalid_request_error",
            401: "authentication_error",
            403: "permission_error",
            404: "not_found_error",
            429: "rate_limit_error",
            529: "overloaded_error",
        }
        kind = kinds.get(failure.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": failure.message}}


class OpenAiResponses:
    def render_response(self, reply: Reply) -> Json:
        usage = reply.step.usage
        return {
            "id": f"resp_{reply.number}",
            "object": "response",
            "created_at": 0,
            "status": "completed",
            "model": reply.model,
            "output": [{"id": f"item_{reply.number}", "status": "completed", **self._render_item(reply)}],
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": usage.cached_input},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.total,
            },
        }

    def render_events(self, reply: Reply) -> Iterator[str]:
        response = self.render_response(reply)
        (item,) = response["output"]
        initial_fields = {"status": "in_progress", "output": [], "usage": None}
        yield _render_named_event("response.created", response=response | initial_fields)
        if isinstance(reply.step, SendText):
            (part,) = item["content"]
            part_location = {"item_id": item["id"], "output_index": 0, "content_index": 0}
            yield _render_named_event("response.output_item.added", output_index=0, item=item | {"content": []})
            yield _render_named_event("response.content_part.added", **part_location, part=part | {"text": ""})
            for chunk in _split_chunks(reply.step.text):
                yield _render_named_event("response.output_text.delta", **part_location, delta=chunk)
            yield _render_named_event("response.output_text.done", **part_location, text=reply.step.text)
            yield _render_named_event("response.content_part.done", **part_location, part=part)
        else:
            yield _render_named_event("response.output_item.added", output_index=0, item=item)
        yield _render_named_event("response.output_item.done", output_index=0, item=item)
        yield _render_named_event("response.completed", response=response)

    def render_error(self, failure: Fail) -> Json:
        return _render_openai_error(failure)

    def _render_item(self, reply: Reply) -> Json:
        step = reply.step
        if isinstance(step, SendText):
            part = {"type": "output_text", "text": step.text, "annotations": []}
            return {"type": "message", "role": "assistant", "content": [part]}
        call = {"call_id": f"call_{reply.number}", "name": step.name}
        if isinstance(step.arguments, str):
            return {"type": "custom_tool_call", **call, "input": step.arguments}
        return {"type": "function_call", **call, "arguments": json.dumps(step.arguments)}


class OpenAiChat:
    def render_response(self, reply: Reply) -> Json:
        step = reply.step
        if isinstance(step, SendText):
            content, finish_reason = {"content": step.text}, "stop"
        else:
            function = {"name": step.name, "arguments": json.dumps(step.arguments)}
            call = {"index": 0, "id": f"call_{reply.number}", "type": "function", "function": function}
            content, finish_reason = {"content": None, "tool_calls": [call]}, "tool_calls"
        message = {"role": "assistant", **content}
        return {
            "id": f"chatcmpl-{reply.number}",
            "object": "chat.completion",
            "created": 0,
            "model": reply.model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {
                "prompt_tokens": step.usage.input,
                "prompt_tokens_details": {"cached_tokens": step.usage.cached_input},
                "completion_tokens": step.usage.output,
                "total_tokens": step.usage.total,
            },
        }

    def render_events(self, reply: Reply) -> Iterator[str]:
        completion = self.render_response(reply) | {"object": "chat.completion.chunk"}
        (choice,) = completion["choices"]
        if isinstance(reply.step, SendText):
            deltas = [{"role": "assistant"}, *({"content": chunk} for chunk in _split_chunks(reply.step.text))]
        else:
            deltas = [choice["message"]]
        for delta in deltas:
            unfinished = {"index": 0, "delta": delta, "finish_reason": None}
            yield _render_event(completion | {"choices": [unfinished], "usage": None})
        finished = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
        yield _render_event(completion | {"choices": [finished]})
        yield "data: [DONE]\n\n"

    def render_error(self, failure: Fail) -> Json:
        return _render_openai_error(failure)


class Gemini:
    def render_response(self, reply: Reply) -> Json:
        step = reply.step
        if isinstance(step, SendText):
            part: Json = {"text": step.text}
        else:
            part = {"functionCall": {"name": step.name, "args": step.arguments}}
        return {
            "candidates": [self._render_candidate(part) | {"finishReason": "STOP"}],
            "modelVersion": reply.model,
            "usageMetadata": {
                "promptTokenCount": step.usage.input,
                "cachedContentTokenCount": step.usage.cached_input,
                "candidatesTokenCount": step.usage.output,
                "totalTokenCount": step.usage.total,
            },
        }

    def render_events(self, reply: Reply) -> Iterator[str]:
        if isinstance(reply.step, SendText):
            *leading_chunks, last_chunk = _split_chunks(reply.step.text)
            for chunk in leading_chunks:
                yield _render_event(
                    {"candidates": [self._render_candidate({"text": chunk})], "modelVersion": reply.model}
                )
            reply = Reply(SendText(last_chunk, reply.step.usage), reply.model, reply.number)
        yield _render_event(self.render_response(reply))

    def render_error(self, failure: Fail) -> Json:
        kinds = {
            400: "INVALID_ARGUMENT",
            401: "UNAUTHENTICATED",
            403: "PERMISSION_DENIED",
            404: "NOT_FOUND",
            429: "RESOURCE_EXHAUSTED",
            503: "UNAVAILABLE",
        }
        kind = kinds.get(failure.status, "INTERNAL")
        return {"error": {"code": failure.status, "status": kind, "message": failure.message}}

    def _render_candidate(self, part: Json) -> Json:
        return {"index": 0, "content": {"role": "model", "parts": [part]}}


def _render_openai_error(failure: Fail) -> Json:
    kinds = {400: "invalid_request_error", 401: "invalid_api_key", 429: "rate_limit_exceeded"}
    kind = kinds.get(failure.status, "server_error")
    return {"error": {"type": kind, "code": kind, "param": None, "message": failure.message}}


def _split_chunks(text: str) -> list[str]:
    size = len(text) // CHUNKS_PER_REPLY + 1
    return [text[start : start + size] for start in range(0, len(text), size)] or [""]


def _render_event(data: Json) -> str:
    return f"data: {json.dumps(data)}\n\n"


def _render_named_event(name: str, **fields: Any) -> str:
    return f"event: {name}\n" + _render_event({"type": name, **fields})
