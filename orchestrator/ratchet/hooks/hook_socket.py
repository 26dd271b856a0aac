"""The client with which the pre-write hook queries a live runner, which already has the parsers loaded.

The hook sends the agent's tool call. The runner's hook server replies with the rejection message, if any, and then
`END_OF_RESPONSE`. This module is loaded before each write, so it imports only the standard library.
"""

import socket
from pathlib import Path

# A symlink to the socket, relative to a work tree's git directory. The socket is elsewhere, as its path must be short.
SOCKET_LINK_PATH = "orchestrator/hook"
END_OF_RESPONSE = b"\0"
SOCKET_TIMEOUT_SECONDS = 5.0


def query_runner(tool_call: bytes) -> str | None:
    """Send `tool_call` to the runner and return its rejection message, or None if no runner responds."""
    try:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as reader:
            connection.settimeout(SOCKET_TIMEOUT_SECONDS)
            connection.connect(str((_find_git_directory() / SOCKET_LINK_PATH).resolve()))
            connection.sendall(tool_call)
            connection.shutdown(socket.SHUT_WR)
            response = reader.read()
    except (OSError, UnicodeError):
        return None
    return (
        response.removesuffix(END_OF_RESPONSE).decode(errors="replace") if response.endswith(END_OF_RESPONSE) else None
    )


def _find_git_directory() -> Path:
    directory = Path.cwd()
    for root in (directory, *directory.parents):
        if (root / ".git").is_dir():
            return root / ".git"
        if (root / ".git").is_file():  # A linked work tree has a file that points to its git directory.
            return root / (root / ".git").read_text(encoding="utf-8").removeprefix("gitdir:").strip()
    raise FileNotFoundError(".git")
