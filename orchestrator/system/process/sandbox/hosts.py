"""The network allow-list. An entry is `HOST`, `HOST:PORT` or a URL, and a host may start with `*.`."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

import psutil

WEB_PORTS = {"http": 80, "https": 443}
_HOST_PATTERN = re.compile(r"(\*\.)?[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?|[0-9a-f:]+")
_LOOPBACK_PATTERN = re.compile(r"localhost|::1|0\.0\.0\.0|127(\.\d+){3}")


def parse_entry(entry: str) -> tuple[str, int | None]:
    """Return the host and the port, if any, of `entry`. Raise ValueError if it is invalid."""
    address = urlsplit(entry.strip() if "://" in entry else f"//{entry.strip()}")
    host = (address.hostname or "").rstrip(".")
    if not _HOST_PATTERN.fullmatch(host):
        raise ValueError(entry)
    return host, address.port or WEB_PORTS.get(address.scheme)


def is_allowed(entries: Iterable[str], host: str, port: int) -> bool:
    """Return whether `entries` allow `host` on `port`.

    An entry without a port allows ports 80 and 443, or every port if it is a loopback address.
    """
    host = _normalize_host(host.lower().rstrip("."))
    for allowed_host, allowed_port in map(parse_entry, entries):
        is_default_port = bool(_LOOPBACK_PATTERN.fullmatch(allowed_host)) or port in WEB_PORTS.values()
        if fnmatchcase(host, _normalize_host(allowed_host)) and (
            port == allowed_port if allowed_port else is_default_port
        ):
            return True
    return False


def format_entry(host: str, port: int) -> str:
    """Return the shortest entry that allows `host` on `port`."""
    return host if port in WEB_PORTS.values() else f"{host}:{port}"


def list_loopback_addresses(entries: Iterable[str]) -> list[tuple[str, int]]:
    """List the loopback addresses in `entries`. Programs connect to those directly, and not through a proxy."""
    addresses: set[tuple[str, int]] = set()
    for host, port in map(parse_entry, entries):
        if _LOOPBACK_PATTERN.fullmatch(host):
            ports = {port} if port else _list_listening_ports()
            addresses |= {(_normalize_host(host), allowed_port) for allowed_port in ports}
    return sorted(addresses)


def _normalize_host(host: str) -> str:
    return "127.0.0.1" if host in ("localhost", "::1", "0.0.0.0") else host


def _list_listening_ports() -> set[int]:
    listeners = (connection for connection in psutil.net_connections("tcp") if connection.status == psutil.CONN_LISTEN)
    return {listener.laddr[1] for listener in listeners if listener.laddr}
