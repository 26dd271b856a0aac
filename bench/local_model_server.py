"""A SmolLM2 model under llama-server, on loopback. Its dependencies are downloaded to `.tools/` on first use.

with serve_model("HuggingFaceTB/SmolLM2-135M-Instruct") as server:
    ...  # an OpenAI-compatible API is at server.url + "/v1"
"""

import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from tests.real_agents.installs import TOOLS_DIRECTORY, populate_once, run_installer

LLAMA_BUILD = "9222"
CONVERTER_PACKAGES = ("gguf==0.19.0", "huggingface-hub", "numpy")
CHECKPOINT_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
LOAD_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class ModelServer:
    """The address of a running llama-server."""

    port: int
    model: str  # The model name that requests must use.

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def serve_on(self, listener: socket.socket) -> None:
        """Forward connections from `listener` to the server, so that a sandbox without a network can reach it."""

        def accept_connections() -> None:
            with listener:
                while True:
                    threading.Thread(target=self._relay_connection, args=listener.accept()[:1], daemon=True).start()

        threading.Thread(target=accept_connections, daemon=True).start()

    def _relay_connection(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.port)) as server:
            peers = {client: server, server: client}
            while True:
                for readable in select.select(list(peers), [], [])[0]:
                    if not (data := readable.recv(65536)):
                        return
                    peers[readable].sendall(data)


@contextmanager
def serve_model(model: str, *, context_tokens: int = 8192, args: Sequence[str] = ()) -> Iterator[ModelServer]:
    """Run llama-server with `args` for `model`, a Hugging Face hub name, for the duration of the block."""
    weights = ensure_quantized_model(model)
    server = ModelServer(_find_free_port(), model.rpartition("/")[2])
    command = [str(ensure_llama_program("llama-server")), "--model", str(weights), "--alias", server.model, "--jinja"]
    command += ["--host", "127.0.0.1", "--port", str(server.port), "--ctx-size", str(context_tokens), "--parallel", "1"]
    with TemporaryFile() as log, subprocess.Popen([*command, *args], env={}, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + LOAD_TIMEOUT_SECONDS
            while not _is_ready(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"llama-server did not start:\n{log.read()[-2000:].decode(errors='replace')}")
                time.sleep(0.2)
            yield server
        finally:
            process.kill()  # It has no state to save, and on SIGTERM it would first finish its response.


def ensure_llama_program(name: str) -> Path:
    """Return the path of the program `name`, installing llama.cpp on first use."""
    return populate_once(TOOLS_DIRECTORY / f"llama.cpp-{LLAMA_BUILD}", _install_llama) / "env/bin" / name


def ensure_quantized_model(model: str) -> Path:
    """Return the path of `model` as a Q8_0 GGUF file, downloading and converting it on first use."""
    return (
        populate_once(TOOLS_DIRECTORY / model.replace("/", "--"), partial(_download_and_quantize, model)) / "q8_0.gguf"
    )


def _install_llama(directory: Path) -> None:
    channel = ("--override-channels", "--channel", "conda-forge")
    run_installer(
        "micromamba", "create", "--yes", "--prefix", directory / "env", *channel, f"llama.cpp={LLAMA_BUILD}=cpu*"
    )


def _install_converter(directory: Path) -> None:
    run_installer(sys.executable, "-m", "venv", directory)
    run_installer(directory / "bin/python", "-m", "pip", "install", *CONVERTER_PACKAGES)


def _download_and_quantize(model: str, directory: Path) -> None:
    quantize = ensure_llama_program("llama-quantize")
    converter = populate_once(TOOLS_DIRECTORY / "gguf-converter", _install_converter) / "bin"
    with TemporaryDirectory(dir=directory) as checkpoint:
        unquantized_file = Path(checkpoint, "bf16.gguf")
        run_installer(converter / "hf", "download", model, *CHECKPOINT_FILES, "--local-dir", checkpoint)
        run_installer(
            converter / "python", "-P", Path(__file__).with_name("local_model_gguf.py"), checkpoint, unquantized_file
        )
        run_installer(quantize, unquantized_file, directory / "q8_0.gguf", "Q8_0")


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _is_ready(server: ModelServer) -> bool:
    connection = HTTPConnection("127.0.0.1", server.port, timeout=5)
    try:
        with suppress(OSError, HTTPException):
            connection.request("GET", "/health")
            return connection.getresponse().status == HTTPStatus.OK
        return False
    finally:
        connection.close()
