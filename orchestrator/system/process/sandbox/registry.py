"""Selection and self-test of the platform's sandbox."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.system.errors import OrchestratorError
from orchestrator.system.process.sandbox.bubblewrap import Bubblewrap
from orchestrator.system.process.sandbox.protocol import Sandbox, SandboxError, SandboxPolicy
from orchestrator.system.process.sandbox.seatbelt import Seatbelt

_SELF_TEST_SCRIPT = "echo > allowed; { echo > read-only/denied; read -r line < hidden/file && echo > leaked; } 2>&-; :"


def create_sandbox(*, has_open_network: bool = False) -> Sandbox:
    """Return the platform's sandbox after testing it: the system can deny an installed program."""
    sandbox: Sandbox = Seatbelt() if sys.platform == "darwin" else Bubblewrap()
    try:
        with TemporaryDirectory(prefix="orchestrator-self-test-") as directory:
            _run_self_test(sandbox, Path(directory).resolve(), has_open_network)
    except (SandboxError, OSError) as error:
        raise OrchestratorError(
            f"the sandbox does not work here: {str(error).rstrip('.')}.",
            f"{sandbox.failure_hint} To run the agent with access to all your files instead, add `--no-sandbox`.",
        ) from error
    return sandbox


def _run_self_test(sandbox: Sandbox, directory: Path, has_open_network: bool) -> None:
    """Raise SandboxError unless `sandbox` enforces a writable, a read-only and a hidden path in `directory`."""
    read_only, hidden = directory / "read-only", directory / "hidden"
    read_only.mkdir()
    hidden.mkdir()
    (hidden / "file").write_text("text\n")
    policy = SandboxPolicy(directory, (directory,), (read_only,), (hidden,), None if has_open_network else ())
    with sandbox.wrap(["/bin/sh", "-c", _SELF_TEST_SCRIPT], os.environ, policy) as wrapped:
        with subprocess.Popen(
            wrapped.args,
            cwd=directory,
            env=wrapped.env,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=wrapped.pass_fds,
        ) as child:
            wrapped.on_start(child)
            stderr = child.communicate()[1].decode(errors="replace").strip()
        if child.returncode or not (directory / "allowed").exists():
            raise SandboxError(stderr or "a test command could not write to its working directory")
    if (read_only / "denied").exists() or (directory / "leaked").exists():
        raise SandboxError("a test command could access a path that the sandbox must deny")
