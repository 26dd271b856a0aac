"""The macOS sandbox: `sandbox-exec` with a Seatbelt profile. It has no namespaces, so it shares the host's loopback."""

import json
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.system.process.sandbox.protocol import Sandbox, SandboxPolicy, WrappedCommand
from orchestrator.system.process.sandbox.proxy import Proxy, build_proxy_variables

# Agents hard-code /tmp, `mktemp` and `xcrun` ignore TMPDIR, and the Security framework locks a file in C/mds.
_BASE_RULES = """\
(version 1)
(allow default)
(deny file-write*)
(allow file-write* (regex #"^/dev/(null$|zero$|ptmx$|dtracehelper$|tty|fd/|std)"))
(allow file-write* (subpath "/private/tmp") (regex #"^/private/var/folders/[^/]+/[^/]+/(T|C/mds|C/clang)(/|$)"))
(deny signal process-info*)
(allow signal process-info* (target same-sandbox))
(deny appleevent-send lsopen)"""
# Docker's and ssh-agent's sockets would give access to everything. DNS and logging need these two.
_OPEN_NETWORK_RULES = """\
(deny network-outbound (remote unix-socket))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/syslog")))"""
_SOCKET_RULE = "(allow network-bind network-outbound (subpath {0}))"
_LOOPBACK_ONLY_RULES = """\
(deny network*)
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""
_RULE_BY_MODE = {
    "writable": "(allow file-read* file-write* (subpath {0}))",
    "read_only": "(allow file-read* (subpath {0}))\n(deny file-write* (subpath {0}))",
    "hidden": "(deny file-read-data file-write* (subpath {0}))",
}


class Seatbelt(Sandbox):
    failure_hint = "run this outside any other sandbox: `sandbox-exec` cannot be nested."

    @contextmanager
    def wrap(self, args: Sequence[str], env: Mapping[str, str], policy: SandboxPolicy) -> Iterator[WrappedCommand]:
        with (
            TemporaryDirectory(prefix="orchestrator-") as temporary_directory,
            Proxy(policy.hosts or (), policy.on_host_denied) as proxy,
        ):
            policy = replace(policy, writable=(*policy.writable, Path(temporary_directory).resolve()))
            env = {**env, "TMPDIR": temporary_directory}
            if policy.hosts is not None:
                listener = socket.create_server(("127.0.0.1", 0))
                proxy.serve_http(listener)
                env |= build_proxy_variables(listener.getsockname()[1])
            yield WrappedCommand(["/usr/bin/sandbox-exec", "-p", build_profile(policy), *args], env)


def build_profile(policy: SandboxPolicy) -> str:
    """Build the Seatbelt profile for `policy`. In a profile, the last matching rule takes precedence."""
    rules = [_BASE_RULES]
    if policy.can_update_keychain:
        # A refresh invalidates the old token, so a keychain that is only readable would log the user out.
        rules.append(_RULE_BY_MODE["writable"].format(_quote_path(Path.home() / "Library/Keychains")))
    # A program replaces a file through siblings, such as `.claude.json.lock` and `.claude.json.tmp.1`.
    rules += [f"(allow file-write* (prefix {_quote_path(f'{path}.')}))" for path in policy.writable if path.is_file()]
    rules += [_RULE_BY_MODE[mode].format(_quote_path(path)) for path, mode in policy.rules]
    # A rule matches a path, so renaming a parent directory would move a file out of its rule.
    parents = {parent for path in (*policy.read_only, *policy.hidden) for parent in path.parents}
    movable_parents = sorted(parent for parent in parents if any(map(parent.is_relative_to, policy.writable)))
    rules += [f"(deny file-write-unlink (literal {_quote_path(parent)}))" for parent in movable_parents]
    rules.append(_OPEN_NETWORK_RULES if policy.hosts is None else _LOOPBACK_ONLY_RULES)
    rules += [_SOCKET_RULE.format(_quote_path(path)) for path in policy.writable]
    return "\n".join(rules)


def _quote_path(path: Path | str) -> str:
    return json.dumps(str(path), ensure_ascii=False)
