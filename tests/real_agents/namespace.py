"""Start a command in a network namespace that has only a loopback interface.

A socket belongs to the namespace in which it was created, whichever process holds it. So this file runs as a script
inside the new namespace, opens a listening socket, sends it to the test process, and executes the command. The
scripted API stays in the test process, and is the only server that the command can reach.
"""

import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
from functools import cache
from typing import Any

UNSHARE = shutil.which("unshare")  # Resolved at import, before a test restricts PATH.

SIOCSIFFLAGS = 0x8914
IFF_UP = 0x1


@cache
def get_isolation_prefix() -> tuple[str, ...]:
    """Return the arguments that run a command in a new network namespace, or none if the system does not allow it."""
    if UNSHARE is None:
        return ()
    prefix = (UNSHARE, "--net") if os.geteuid() == 0 else (UNSHARE, "--net", "--map-root-user")
    # Some systems create the namespace but grant no privileges in it, so the probe also enables loopback.
    probe = subprocess.run([*prefix, sys.executable, "-I", __file__], capture_output=True, check=False)
    return prefix if probe.returncode == 0 else ()


def start_isolated(command: list[str], port: int, **options: Any) -> tuple[subprocess.Popen[str], socket.socket]:
    """Start `command`, and return it with a socket that listens on `port` in its namespace. `options` go to `Popen`."""
    parent_socket, child_socket = socket.socketpair()
    with parent_socket:
        with child_socket:
            launcher = [sys.executable, "-I", __file__, str(child_socket.fileno()), str(port)]
            argv = [*get_isolation_prefix(), *launcher, *command]
            process = subprocess.Popen(argv, pass_fds=[child_socket.fileno()], **options)
        _, descriptors, _, _ = socket.recv_fds(parent_socket, bufsize=1, maxfds=1)
    if not descriptors:
        raise OSError(f"could not set up a network namespace: {process.communicate()[1]}")
    return process, socket.socket(fileno=descriptors[0])


def _enable_loopback() -> None:
    with socket.socket() as control_socket:
        fcntl.ioctl(control_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def _send_listener(channel_descriptor: int, port: int) -> None:
    with socket.socket(fileno=channel_descriptor) as channel:
        listener = socket.create_server(("127.0.0.1", port))
        socket.send_fds(channel, [b"."], [listener.fileno()])


if __name__ == "__main__":
    _enable_loopback()
    if sys.argv[1:]:
        _send_listener(int(sys.argv[1]), int(sys.argv[2]))
        # Python ignores these two signals, and the command would inherit that.
        for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(signal_number, signal.SIG_DFL)
        os.execvp(sys.argv[3], sys.argv[3:])
