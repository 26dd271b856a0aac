"""The only route out of a sandbox's network: an HTTP proxy that checks each host, and relays for loopback ports."""

import base64
import socket
import threading
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from urllib.parse import unquote, urlsplit

from orchestrator.system.process.sandbox import hosts

CONNECT_TIMEOUT_SECONDS = 30.0
_MAX_HEADER_BYTES = 65536


def build_proxy_variables(port: int) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    values = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "ALL_PROXY": url, "NO_PROXY": "localhost,127.0.0.1,::1"}
    return {**values, **{name.lower(): value for name, value in values.items()}, "NODE_USE_ENV_PROXY": "1"}


class Proxy(ExitStack):
    """Serves until its `with` block exits. A host that is not in `allowed_hosts` is reported to `on_host_denied`."""

    def __init__(self, allowed_hosts: Collection[str], on_host_denied: Callable[[str], None]) -> None:
        super().__init__()
        self._allowed_hosts = allowed_hosts
        self._on_host_denied = on_host_denied
        self._stop_event = threading.Event()
        self.callback(self._stop_event.set)

    def serve_http(self, listener: socket.socket) -> None:
        """Serve HTTP proxy requests on `listener`."""
        self._start_accepting(listener, self._handle_request)

    def forward_port(self, listener: socket.socket, address: tuple[str, int]) -> None:
        """Relay each connection on `listener` to `address` on this machine."""
        host = "localhost" if address[0] == "127.0.0.1" else address[0]  # A server may listen on ::1 only.
        self._start_accepting(listener, lambda client: _relay_traffic(client, _open_connection(host, address[1])))

    def publish_port(self, port: int, create_sandbox_socket: Callable[[], socket.socket]) -> None:
        """Relay `port` on this machine to the same port in the sandbox, once a process listens on it there."""

        def connect_to_sandbox() -> socket.socket:
            connection = create_sandbox_socket()
            if connection.connect_ex(("127.0.0.1", port)):
                connection.close()
                raise ConnectionRefusedError
            return connection

        def wait_for_listener() -> None:
            while not self._stop_event.wait(0.02):
                with suppress(OSError), connect_to_sandbox():
                    self._start_accepting(
                        socket.create_server(("127.0.0.1", port)),
                        lambda client: _relay_traffic(client, connect_to_sandbox()),
                    )
                    return

        _start_thread(wait_for_listener)

    def _start_accepting(self, listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
        def handle_client(client: socket.socket) -> None:
            with client:
                handle(client)

        def accept_connections() -> None:
            while True:
                _start_thread(handle_client, listener.accept()[0])

        self.enter_context(listener)
        # The shutdown makes `accept` fail, which ends its thread.
        self.callback(_shut_down_socket, listener, socket.SHUT_RDWR)
        _start_thread(accept_connections)

    def _handle_request(self, client: socket.socket) -> None:
        head, body = _read_request_head(client)
        request_line, _, headers = head.partition(b"\r\n")
        method, target, version = request_line.decode("ascii").split()
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host, port = hosts.parse_entry(url.netloc.rpartition("@")[2])
        port = port or hosts.WEB_PORTS["http"]
        if not hosts.is_allowed(self._allowed_hosts, host, port):
            self._on_host_denied(hosts.format_entry(host, port))
            _send_response(client, "403 Forbidden", f"The sandbox does not allow {hosts.format_entry(host, port)}.\n")
            return
        upstream_proxy = _find_upstream_proxy(host, "https" if method == "CONNECT" else "http")
        try:
            server = _open_connection(*upstream_proxy[:2]) if upstream_proxy else _open_connection(host, port)
        except OSError as error:
            _send_response(client, "502 Bad Gateway", f"{host}: {error}\n")
            return
        if method == "CONNECT" and not upstream_proxy:
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            server.sendall(body)
        else:
            path = target if upstream_proxy else url._replace(scheme="", netloc="").geturl() or "/"
            request = f"{method} {path} {version}\r\n{upstream_proxy[2] if upstream_proxy else ''}".encode()
            server.sendall(request + _disable_keep_alive(headers, method) + body)
        _relay_traffic(client, server)


def _find_upstream_proxy(host: str, scheme: str) -> tuple[str, int, str] | None:
    """Return the host, port and authorization header of the user's proxy for `host`, or None if none applies."""
    from urllib.request import getproxies, proxy_bypass

    proxy_url = getproxies().get(scheme)
    if not proxy_url or proxy_bypass(host) or hosts.list_loopback_addresses([f"{host}:1"]):
        return None
    url = urlsplit(proxy_url if "://" in proxy_url else f"//{proxy_url}")
    credentials = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
    return url.hostname or "", url.port or 80, f"Proxy-Authorization: Basic {credentials}\r\n" if url.username else ""


def _disable_keep_alive(headers: bytes, method: str) -> bytes:
    """Rewrite `headers` to close the connection, which a client would otherwise reuse for any other host."""
    retained_lines = [
        request_line
        for request_line in headers.split(b"\r\n")
        if request_line and not request_line.lower().startswith((b"connection:", b"proxy-"))
    ]
    connection_lines = [] if method == "CONNECT" else [b"Connection: close"]
    return b"\r\n".join([*retained_lines, *connection_lines, b"", b""])


def _read_request_head(client: socket.socket) -> tuple[bytes, bytes]:
    received = b""
    while b"\r\n\r\n" not in received:
        chunk = client.recv(_MAX_HEADER_BYTES)
        if not chunk or len(received) > _MAX_HEADER_BYTES:
            raise ConnectionAbortedError
        received += chunk
    head, _, body = received.partition(b"\r\n\r\n")
    return head, body


def _send_response(client: socket.socket, status: str, text: str) -> None:
    body = text.encode()
    client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body)


def _open_connection(host: str, port: int) -> socket.socket:
    server = socket.create_connection((host, port), CONNECT_TIMEOUT_SECONDS)
    server.settimeout(None)
    return server


def _relay_traffic(client: socket.socket, server: socket.socket) -> None:
    with server:
        upload = _start_thread(_copy_stream, client, server)
        _copy_stream(server, client)
        upload.join()


def _copy_stream(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(65536):
            sink.sendall(chunk)
    _shut_down_socket(sink, socket.SHUT_WR)


def _shut_down_socket(connection: socket.socket, how: int) -> None:
    with suppress(OSError):
        connection.shutdown(how)


def _start_thread(function: Callable[..., None], *arguments: object) -> threading.Thread:
    """Run `function` in a daemon thread. A broken connection or a malformed request ends only that thread."""

    def run_function() -> None:
        with suppress(OSError, ValueError):
            function(*arguments)

    thread = threading.Thread(target=run_function, daemon=True)
    thread.start()
    return thread
