"""The Linux sandbox: bubblewrap, with separate mount, process and network namespaces."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from orchestrator.system.process.sandbox import hosts
from orchestrator.system.process.sandbox.protocol import Sandbox, SandboxError, SandboxPolicy, WrappedCommand
from orchestrator.system.process.sandbox.proxy import Proxy, build_proxy_variables

_INIT_SCRIPT = Path(__file__).with_name("inside.py")
_PROXY_ADDRESS = ("127.0.0.1", 31280)
_ISOLATION_OPTIONS = ("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
# These get an empty tmpfs. Docker's and ssh-agent's sockets are in them, and a socket works through a read-only mount.
_TMPFS_DIRECTORIES = (Path("/tmp"), Path("/var/tmp"), Path("/run"))
_REQUIRED_PATHS = ("/etc/resolv.conf", "/run/current-system", sys.prefix, sys.base_prefix, _INIT_SCRIPT.parents[3])
# On SIGTERM, bwrap kills every process inside, which would leave the command no time to shut down.
_IGNORE_SIGTERM_PREFIX = ("/bin/sh", "-c", 'trap "" TERM; exec "$@"', "sh")


class Bubblewrap(Sandbox):
    failure_hint = (
        "install bubblewrap, as with `sudo apt install bubblewrap`. If it is there, let it make namespaces: on Ubuntu, "
        "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`; a container may need `--privileged`."
    )

    def __init__(self) -> None:
        # Resolve it once, before an agent could put another `bwrap` on the PATH.
        self._program = shutil.which("bwrap")

    @contextmanager
    def wrap(self, args: Sequence[str], env: Mapping[str, str], policy: SandboxPolicy) -> Iterator[WrappedCommand]:
        if self._program is None:
            raise SandboxError("`bwrap` is not on the PATH")
        with ExitStack() as stack:
            empty_file = stack.enter_context(NamedTemporaryFile(prefix="orchestrator-empty-"))
            network = stack.enter_context(_NetworkBridge(policy))
            options = [*_ISOLATION_OPTIONS, *_build_mount_options(policy, empty_file.name), "--chdir", str(policy.cwd)]
            env = {**env, "TMPDIR": "/tmp"}
            if policy.hosts is not None:
                options.append("--unshare-net")
                env |= build_proxy_variables(_PROXY_ADDRESS[1])
            init_command = [os.path.realpath(sys.executable), "-I", "-S", str(_INIT_SCRIPT), *network.arguments]
            command = [*_IGNORE_SIGTERM_PREFIX, self._program, *options, "--", *init_command, *args]
            yield WrappedCommand(command, env, [network.child_channel.fileno()], network.start_serving)


def _build_mount_options(policy: SandboxPolicy, empty_file: str) -> Iterator[str]:
    yield from ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
    tmpfs_directories = [
        directory for directory in _TMPFS_DIRECTORIES if directory.is_dir() and not directory.is_symlink()
    ]
    for directory in tmpfs_directories:
        yield from ("--tmpfs", str(directory))
    for path in (Path(name).resolve() for name in _REQUIRED_PATHS):
        if any(map(path.is_relative_to, tmpfs_directories)):
            yield from ("--ro-bind-try", str(path), str(path))
    for path, mode in policy.rules:
        if mode == "writable":
            yield from ("--bind-try", str(path), str(path))
        elif mode == "read_only":
            yield from ("--ro-bind-try", str(path), str(path))
        elif path.is_dir():
            yield from ("--tmpfs", str(path))
        elif path.exists():
            yield from ("--ro-bind", empty_file, str(path))


class _NetworkBridge(ExitStack):
    """Serves the listening sockets that `inside.py` creates. A socket stays in the namespace where it was created."""

    def __init__(self, policy: SandboxPolicy) -> None:
        super().__init__()
        self._runner_channel, self.child_channel = map(
            self.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET)
        )
        self._proxy = self.enter_context(Proxy(policy.hosts or (), policy.on_host_denied))
        self._addresses = [] if policy.hosts is None else [_PROXY_ADDRESS, *hosts.list_loopback_addresses(policy.hosts)]
        self._published_port = None if policy.hosts is None else policy.published_port
        self._lock = threading.Lock()

    @property
    def arguments(self) -> list[str]:
        addresses = " ".join(f"{host}:{port}" for host, port in self._addresses)
        return [str(self.child_channel.fileno()), addresses, "serves" if self._published_port else ""]

    def start_serving(self, child: "subprocess.Popen[bytes]") -> None:
        """Receive the listeners from `inside.py` in `child`, and start serving them."""
        self.child_channel.close()
        for address in self._addresses:
            listener = self._receive_socket(child)
            if listener and address == _PROXY_ADDRESS:
                self._proxy.serve_http(listener)
            elif listener:
                self._proxy.forward_port(listener, address)
        self._receive_socket(child)  # This last message means that `inside.py` is about to exec the command.
        if self._published_port:
            self._proxy.publish_port(self._published_port, self._request_sandbox_socket)

    def _receive_socket(self, child: "subprocess.Popen[bytes]") -> socket.socket | None:
        message, descriptors, _, _ = socket.recv_fds(self._runner_channel, 1, 1)
        if not message:
            pipe = child.stderr or child.stdout
            raise SandboxError(pipe.read().decode(errors="replace").strip() if pipe else "bwrap failed")
        return socket.socket(fileno=descriptors[0]) if descriptors else None

    def _request_sandbox_socket(self) -> socket.socket:
        with self._lock:
            self._runner_channel.send(b".")
            _, descriptors, _, _ = socket.recv_fds(self._runner_channel, 1, 1)
        if not descriptors:
            raise ConnectionRefusedError
        return socket.socket(fileno=descriptors[0])
