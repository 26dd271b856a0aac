"""Retries and redirects of the forge client, against scripted servers on loopback."""

import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from orchestrator.delivery.forges.http_client import ApiError, HttpClient
from orchestrator.system.errors import SuspendedError

TOKEN = "forge-token"
OK = (200, {})
DISCONNECT = (None, {})


class ScriptedHandler(BaseHTTPRequestHandler):
    """Answer each request with the server's next `(status, headers)` pair. The body echoes the token."""

    def send_next_response(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.methods.append(self.command)
        status, headers = self.server.responses.pop(0)
        if status is None:
            return
        body = f'"{self.headers.get("PRIVATE-TOKEN", "anonymous")}"'.encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = send_next_response

    def log_message(self, *_):
        pass


@contextmanager
def run_server():
    with HTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.responses = []
        server.methods = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server():
    with run_server() as server:
        yield server


@pytest.fixture
def delays():
    return []


@pytest.fixture
def client(server, delays):
    return HttpClient(server.url, ("PRIVATE-TOKEN", TOKEN), lambda seconds, _: delays.append(seconds))


def test_get_backs_off_after_server_errors(server, client, delays):
    server.responses = [(502, {})] * 5

    with pytest.raises(ApiError, match="HTTP 502 for GET /pulls"):
        client.request_json("GET", "/pulls")

    assert server.methods == ["GET"] * 5
    assert delays == [1, 2, 4, 8]


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH"])
@pytest.mark.parametrize(("response", "error"), [((503, {"Retry-After": 1}), ApiError), (DISCONNECT, SuspendedError)])
def test_write_that_may_have_succeeded_is_not_repeated(server, client, method, response, error):
    server.responses = [response, OK]

    with pytest.raises(error):
        client.request_json(method, "/pulls", {"title": "Fix"})

    assert server.methods == [method]


@pytest.mark.parametrize(
    ("response", "expected_delay"),
    [
        ((429, {}), 60),
        ((429, {"Retry-After": 7}), 7),
        ((403, {"Retry-After": 0}), 0),
        ((403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1}), 1),
    ],
)
def test_rate_limited_write_is_retried(server, client, delays, response, expected_delay):
    server.responses = [response, OK]

    assert client.request_json("POST", "/pulls", {"title": "Fix"}) == TOKEN
    assert delays == [expected_delay]


def test_distant_rate_limit_reset_suspends(server, client):
    server.responses = [(429, {"RateLimit-Reset": int(time.time()) + 7200})]

    with pytest.raises(SuspendedError, match="rate limit resets in 120 minutes"):
        client.request_json("GET", "/pulls")


def test_denied_request_fails_at_once_with_token_redacted(server, client):
    server.responses = [(403, {"X-RateLimit-Remaining": 9})]

    with pytest.raises(ApiError, match=r'HTTP 403 for GET /pulls: "\[token\]"'):
        client.request_json("GET", "/pulls")


def test_redirect_keeps_method_and_token_within_origin(server, client):
    server.responses = [(301, {"Location": "/moved"}), OK]

    assert client.request_json("POST", "/pulls", {"title": "Fix"}) == TOKEN
    assert server.methods == ["POST", "POST"]


def test_redirect_to_another_origin_drops_token(server, client):
    with run_server() as other_server:
        other_server.responses = [OK]
        server.responses = [(302, {"Location": other_server.url})]

        assert client.request_json("GET", "/logs") == "anonymous"


def test_redirect_loop_fails(server, client):
    server.responses = [(302, {"Location": "/pulls"})] * 5

    with pytest.raises(ApiError, match="HTTP 302"):
        client.request_json("GET", "/pulls")
