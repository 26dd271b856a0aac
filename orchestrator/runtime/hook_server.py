"""Answer pre-write hook requests over a Unix socket while a loop runs, which saves each hook its start-up time."""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.ratchet.hooks import rejections
from orchestrator.ratchet.hooks.hook_socket import END_OF_RESPONSE, SOCKET_LINK_PATH, SOCKET_TIMEOUT_SECONDS
from orchestrator.system.git.repo import Repo, find_worktree_root

_DIRECTORY_PREFIX = "orchestrator-hook-"


@contextmanager
def serve_hook_requests(repo: Repo) -> Iterator[None]:
    """Serve the hooks of `repo` while the block runs. If no socket can be created, each hook decides by itself."""
    link = repo.git_dir / SOCKET_LINK_PATH
    _remove_stale_socket(link)
    with ExitStack() as stack:
        with suppress(OSError):
            socket_path = stack.enter_context(TemporaryDirectory(prefix=_DIRECTORY_PREFIX)) + "/socket"
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(socket_path)
            server.listen()
            stack.callback(_stop_server, server)
            threading.Thread(target=_accept_connections, args=(server, repo.root), daemon=True).start()
            link.symlink_to(socket_path)
            stack.callback(link.unlink, missing_ok=True)
        yield


def _accept_connections(server: socket.socket, root: Path) -> None:
    with suppress(OSError):
        while True:
            connection, _ = server.accept()
            with connection, suppress(OSError):
                _handle_request(connection, root)


def _handle_request(connection: socket.socket, root: Path) -> None:
    """Reply to one tool call, unless its working directory is outside the checkout at `root`."""
    connection.settimeout(SOCKET_TIMEOUT_SECONDS)
    with connection.makefile("rb") as stream:
        tool_call = stream.read()
    directory = rejections.get_working_directory(tool_call)
    if directory and directory.is_absolute() and find_worktree_root(directory.resolve()) == root:
        connection.sendall(rejections.check_write(directory, tool_call).encode(errors="replace") + END_OF_RESPONSE)


def _stop_server(server: socket.socket) -> None:
    with suppress(OSError):
        server.shutdown(socket.SHUT_RDWR)  # On Linux, `close` alone does not interrupt `accept`.


def _remove_stale_socket(link: Path) -> None:
    """Remove `link` and the socket that it points to, which a killed runner left."""
    with suppress(OSError):
        socket_path = link.readlink()
        if socket_path.is_socket() and socket_path.parent.name.startswith(_DIRECTORY_PREFIX):
            socket_path.unlink()
            socket_path.parent.rmdir()
    link.unlink(missing_ok=True)
