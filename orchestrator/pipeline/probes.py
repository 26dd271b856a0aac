"""Probes, which test an acceptance criterion on the running software with a shell command or an HTTP request."""

import http.client
import json
import re
import socket
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

from pydantic import BaseModel, Field

from orchestrator.agents.structured import InvalidReplyError, parse_reply
from orchestrator.runtime.session import LoopSession
from orchestrator.system.files import write_atomic
from orchestrator.system.process.capture import MAX_LOG_BYTES
from orchestrator.system.process.sandbox.protocol import SandboxAccess
from orchestrator.system.process.supervisor import Command

STARTUP_TIMEOUT_SECONDS = 60.0
PROBE_TIMEOUT_SECONDS = 60.0
_MAX_RESPONSE_BYTES = 1 << 20
_TEST_RUNNER = re.compile(
    r"\b(?:pytest|unittest|tox|jest|vitest|mocha|rspec|(?:go|cargo|npm|yarn|pnpm|make|mvn|gradlew?)(?: run)? test)\b"
)
_CRASH_OUTPUT = re.compile(
    r'^\s*(File ".*", line \d|at .*:\d+(:\d+)?\)?$|goroutine \d+ \[|thread .* panicked at|\S*sh: .*not found$)', re.M
)


class Request(BaseModel):
    method: str = Field(default="GET", pattern="^[A-Z]+$")
    path: str = Field(pattern=r"^/[!-~]*$")
    headers: dict[str, str] = {}
    body: Any = None


class Probe(BaseModel):
    criterion: str
    command: str | None = None
    request: Request | None = None
    not_verifiable: str | None = Field(default=None, description="The reason that the criterion cannot be observed.")
    status: int | None = Field(default=None, description="The exit code or HTTP status; 0 or 200 by default.")
    contains: str = Field(default="", description="Whole words that the output or the response body must contain.")


class ProbePlan(BaseModel):
    service: str | None = Field(default=None, description="A command that serves on 127.0.0.1:$PORT.")
    probes: list[Probe] = Field(max_length=300)


@dataclass(frozen=True)
class ProbeResult:
    outcome: Literal["verified", "failed", "not-verifiable"]
    action: str  # The shell command or the request line.
    detail: str  # The expected and actual results, or the reason that the criterion is not verifiable.


def parse_probe_plan(
    reply: str, criterion_ids: Collection[str], check_commands: Collection[str], has_service: bool
) -> ProbePlan:
    """Parse `reply`. Raise `InvalidReplyError` unless it covers exactly `criterion_ids` with valid probes.

    A probe must not run a test runner or one of `check_commands`. `has_service` is true if the config sets `service`.
    """
    plan = parse_reply(reply, ProbePlan)
    mismatched_ids = sorted({probe.criterion for probe in plan.probes}.symmetric_difference(criterion_ids))
    if mismatched_ids:
        raise InvalidReplyError(
            f"the probes must cover exactly the listed criteria; missing or unknown: {', '.join(mismatched_ids[:5])}"
        )
    for probe in plan.probes:
        if sum(map(bool, (probe.command, probe.request, probe.not_verifiable))) != 1:
            raise InvalidReplyError(f"{probe.criterion} needs exactly one of command, request and not_verifiable")
        if probe.command and (_TEST_RUNNER.search(probe.command) or probe.command in check_commands):
            raise InvalidReplyError(f"{probe.criterion} runs the tests, and test output does not count as evidence")
        if probe.request and not (plan.service or has_service):
            raise InvalidReplyError(f"{probe.criterion} makes a request, but `service` is not set")
    return plan


@contextmanager
def run_service(session: LoopSession, command: str | None, log_path: Path) -> Iterator[tuple[int, str]]:
    """Start `command`, and yield its port and its startup error, which is empty on success.

    The port is 0 if `command` is None. The service and its descendants are terminated on exit.
    """
    if command is None:
        yield 0, ""
        return
    with socket.create_server(("127.0.0.1", 0)) as temporary_socket:
        port = temporary_socket.getsockname()[1]
    access = SandboxAccess(published_port=port)
    service = Command(command, session.repo.root, 0, _build_environment(port), access=access)
    with (
        _open_service_log(session, log_path) as log_file,
        session.supervisor.start_process(service, log_file) as process,
    ):
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while not _is_listening(port):
            if process.poll() or time.monotonic() > deadline:
                yield port, f"the service did not start: {log_path.read_text(errors='replace')[-1000:]}"
                return
            session.supervisor.cancellation.raise_if_cancelled()
            time.sleep(0.02)
        yield port, ""


@contextmanager
def _open_service_log(session: LoopSession, log_path: Path) -> Iterator[BinaryIO]:
    """Yield the file at `log_path`, and redact it on exit, because the service writes to it directly."""
    try:
        with log_path.open("wb") as log_file:
            yield log_file
    finally:
        with log_path.open("rb") as written_file:
            text = written_file.read(MAX_LOG_BYTES).decode(errors="replace")
        write_atomic(log_path, session.secrets.redact_secrets(text))


def run_probe(session: LoopSession, probe: Probe, port: int, startup_error: str) -> ProbeResult:
    """Run `probe` against the service on `port`. A request is not sent, and fails, if `startup_error` is set."""
    if probe.request:
        action = f"{probe.request.method} {probe.request.path}"
        expected_status = probe.status or 200
        status, output = (None, startup_error) if startup_error else _send_request(probe.request, port)
    elif probe.command:
        action = probe.command
        expected_status = probe.status or 0
        status, output = _run_command(session, probe.command, port)
    else:
        return ProbeResult("not-verifiable", "", probe.not_verifiable or "")
    expected = f"expected {expected_status}"
    if probe.contains:
        expected += f' with "{probe.contains}"'
    actual = session.secrets.sanitize_text(output if status is None else f"got {status}: {output}")
    # A shell pipeline masks the exit code of a crash, and the traceback can quote the expected text from the source.
    has_crashed = expected_status == 0 and bool(_CRASH_OUTPUT.search(output))
    is_verified = status == expected_status and not has_crashed and _contains_whole_words(output, probe.contains)
    return ProbeResult("verified" if is_verified else "failed", action, f"{expected}; {actual[:1000]}")


def _contains_whole_words(text: str, expected: str) -> bool:
    """Return whether `expected` is in `text` outside a longer word or number: "1" is not in "10", "-1" or "1.5"."""
    pattern = re.escape(expected)
    if expected[:1].isdigit():
        pattern = r"(?<!\w)(?<!\d[.,])(?<!(?<!\w)-)" + pattern
    elif expected[:1].isalpha():
        pattern = r"(?<!\w)" + pattern
    if expected[-1:].isdigit():
        pattern += r"(?!\w|[.,]\d)"
    elif expected[-1:].isalpha():
        pattern += r"(?!\w)"
    return re.search(pattern, text, re.ASCII) is not None


def _build_environment(port: int) -> dict[str, str]:
    return {"PORT": str(port), "PYTHONDONTWRITEBYTECODE": "1"}


def _is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def _run_command(session: LoopSession, shell_command: str, port: int) -> tuple[int | None, str]:
    """Return the exit code and output of `shell_command`, or None and an error message if it times out."""
    access = SandboxAccess(hosts=(f"localhost:{port}",) if port else ())
    environment = _build_environment(port)
    command = Command(
        shell_command, session.repo.root, PROBE_TIMEOUT_SECONDS, environment, merge_stderr=True, access=access
    )
    result = session.supervisor.run_command(command)
    if result.timed_out:
        return None, "the command timed out"
    return result.exit_code, result.stdout


def _send_request(request: Request, port: int) -> tuple[int | None, str]:
    """Return the HTTP status and body of the response to `request`, or None and an error message.

    The request reaches only the service on `port`: it uses no proxy and follows no redirect.
    """
    body = request.body
    headers = request.headers
    if body is not None and not isinstance(body, str):
        body = json.dumps(body)
        headers = {"Content-Type": "application/json"} | headers
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PROBE_TIMEOUT_SECONDS)) as connection:
            connection.request(request.method, request.path, body and body.encode(), headers)
            response = connection.getresponse()
            return response.status, response.read(_MAX_RESPONSE_BYTES).decode(errors="replace")
    except (OSError, ValueError, http.client.HTTPException) as error:
        return None, f"no response ({error})"
