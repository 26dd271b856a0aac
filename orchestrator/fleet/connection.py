"""Connect to a Temporal server."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from temporalio.client import Client, TLSConfig
from temporalio.service import RPCError

from orchestrator.fleet.converter import DATA_CONVERTER
from orchestrator.system.errors import OrchestratorError

_CONNECTION_HINT = "check --server, --namespace, the TLS options and TEMPORAL_API_KEY."


@dataclass(frozen=True)
class Server:
    """The address and TLS options of a Temporal server."""

    address: str
    namespace: str = "default"
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None


@asynccontextmanager
async def open_client(server: Server) -> AsyncIterator[Client]:
    """Yield a client of `server`, and convert its RPC errors to `OrchestratorError`."""
    api_key = os.environ.get("TEMPORAL_API_KEY")
    ca, cert, key = (
        file.read_bytes() if file else None for file in (server.ca_file, server.cert_file, server.key_file)
    )
    uses_tls = server.tls or ca or cert or api_key
    tls = TLSConfig(server_root_ca_cert=ca, client_cert=cert, client_private_key=key) if uses_tls else False
    try:
        client = await Client.connect(
            server.address, namespace=server.namespace, tls=tls, api_key=api_key, data_converter=DATA_CONVERTER
        )
    except (RuntimeError, ValueError) as error:
        message = f"cannot reach Temporal at {server.address}: {error!s:.200}"
        raise OrchestratorError(message, _CONNECTION_HINT) from error
    try:
        yield client
    except RPCError as error:
        message = f"Temporal at {server.address} returned an error: {error.message}."
        raise OrchestratorError(message, _CONNECTION_HINT) from error
