"""The HTTP server, which consumes one step of the script for each model request."""

import json
import socket
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import urlsplit

from tests.support.scripted_api.script import REPLY_USAGE, Fail, SendText, Step, Usage
from tests.support.scripted_api.wire import Json, Reply, get_wire_format

DEFAULT_STEP = SendText("Done.")


@dataclass(frozen=True)
class Request:
    path: str
    headers: Mapping[str, str]  # The names are in lower case.
    body: Json

    @property
    def model(self) -> str:
        """Gemini names the model in the path, the others in the body."""
        return self.body.get("model") or self.path.rpartition("/")[2].partition(":")[0]

    @property
    def streamed(self) -> bool:
        return bool(self.body.get("stream")) or self.path.endswith(":streamGenerateContent")

    @property
    def text(self) -> str:
        """All the strings in the body, unescaped, so that a test can search them in any wire format."""
        return "\n".join(_iterate_strings(self.body))


class ScriptedApi:
    """Serves requests inside its `with` block. After the last step, every reply is `DEFAULT_STEP`."""

    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self.remaining_steps = deque(steps)
        self.requests: list[Request] = []  # Only model requests, including the rejected ones.
        self.billed = Usage()
        self._lock = threading.Lock()
        self._servers: list[_Server] = []

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.serve_on(listener)
        return self

    def __exit__(self, *_: object) -> None:
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def add_steps(self, *steps: Step) -> None:
        """Add steps to the end of the script."""
        self.remaining_steps.extend(steps)

    def serve_on(self, listener: socket.socket) -> None:
        """Also accept connections on `listener`, and close it on exit."""
        server = _Server(listener, self)
        self._servers.append(server)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def take_step(self, request: Request) -> Reply | Fail:
        """Log `request`, consume the next step, and bill its usage."""
        with self._lock:
            self.requests.append(request)
            step = self.remaining_steps.popleft() if self.remaining_steps else DEFAULT_STEP
            if isinstance(step, Fail):
                if step.forever:
                    self.remaining_steps.appendleft(step)
                return step
            self.billed += step.usage
            return Reply(step, request.model, number=len(self.requests))


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, listener: socket.socket, api: ScriptedApi) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.api = api

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Tests kill clients in mid-request on purpose.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    """Uses HTTP/1.0, in which closing the connection ends the body, so a stream needs no framing."""

    server: _Server

    def do_HEAD(self) -> None:
        self._send_headers(HTTPStatus.OK, "text/plain")

    def do_GET(self) -> None:
        self._send_not_found()

    def do_POST(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(self.rfile.read(int(headers.get("content-length", 0))) or "{}")
        request = Request(urlsplit(self.path).path, headers, body)
        wire_format = get_wire_format(request.path)
        if request.path.endswith(("/count_tokens", ":countTokens")):
            count = REPLY_USAGE.input
            self._send_json(HTTPStatus.OK, {"input_tokens": count, "totalTokens": count})
        elif wire_format is None:
            self._send_not_found()
        elif isinstance(answer := self.server.api.take_step(request), Fail):
            self._send_json(answer.status, wire_format.render_error(answer), answer.headers)
        elif request.streamed:
            self._send_headers(HTTPStatus.OK, "text/event-stream")
            for event in wire_format.render_events(answer):
                self.wfile.write(event.encode())
        else:
            self._send_json(HTTPStatus.OK, wire_format.render_response(answer))

    def log_message(self, format: str, *args: Any) -> None:
        """Write nothing to stderr: `ScriptedApi.requests` is the log."""

    def _send_not_found(self) -> None:
        self._send_json(HTTPStatus.NOT_FOUND, {"error": {"message": f"No such endpoint: {self.path}"}})

    def _send_json(self, status: int, body: Json, headers: Mapping[str, str] | None = None) -> None:
        self._send_headers(status, "application/json", headers)
        self.wfile.write(json.dumps(body).encode())

    def _send_headers(self, status: int, content_type: str, headers: Mapping[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"content-type": content_type, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()


def _iterate_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        for child in children:
            yield from _iterate_strings(child)
