"""The first program inside bubblewrap. It passes sockets of its namespace to the runner, then execs the command.

Its arguments are the descriptor of a socket to the runner, the addresses to listen on, whether the runner will connect
to a port inside, and the command. It runs before every command, so it imports only built-in modules.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys


def send_socket(channel: _socket.socket, payload: _socket.socket | None) -> None:
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, payload.fileno().to_bytes(4, sys.byteorder))] if payload else []
    channel.sendmsg([b"."], rights)


def create_listener(address: str) -> _socket.socket | None:
    host, _, port = address.rpartition(":")
    listener = _socket.socket()
    try:
        listener.bind((host, int(port)))
    except OSError:  # A port below 1024 cannot be bound.
        return None
    listener.listen(128)
    return listener


def serve_socket_requests(channel: _socket.socket) -> None:
    while channel.recv(1):
        send_socket(channel, _socket.socket())
    os._exit(0)


def main() -> None:
    descriptor, addresses, has_published_port, *command = sys.argv[1:]
    channel = _socket.socket(fileno=int(descriptor))
    for address in addresses.split():
        send_socket(channel, create_listener(address))
    send_socket(channel, None)
    if has_published_port and os.fork() == 0:
        serve_socket_requests(channel)
    channel.close()
    # The command would inherit an ignored signal.
    for signal_number in (_signal.SIGTERM, _signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(signal_number, _signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    main()
