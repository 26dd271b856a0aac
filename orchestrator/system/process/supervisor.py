"""Running agents and checks in a separate session, with a timeout, and terminating their descendants."""

import os
import selectors
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import psutil

from orchestrator.system.git.command import get_inherited_environment
from orchestrator.system.process import reaper, suspension
from orchestrator.system.process.cancellation import Cancellation
from orchestrator.system.process.capture import LogWriter, OutputCapture
from orchestrator.system.process.sandbox.protocol import SandboxAccess, WrappedCommand
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import encode_argument

START_FAILURE_EXIT_CODES = (126, 127)
POLL_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class Command:
    """A child process to run. `args` is a shell command line, or a program and its arguments."""

    args: str | Sequence[str]
    cwd: Path
    timeout: float
    env: Mapping[str, str] = field(default_factory=dict)
    # A file and not a pipe, so that a child that never reads it cannot block the runner.
    stdin: Path | None = None
    has_stdin_pipe: bool = False  # Read stdin from a pipe, which the caller must write to.
    log: Path | None = None
    merge_stderr: bool = False
    start_markers: Sequence[str] = ()  # Output before the first of these markers need not reach `on_stdout`.
    access: SandboxAccess = field(default_factory=SandboxAccess)  # This applies only in a sandbox.


# Takes a command with its full arguments and environment, and returns the command to start in its place.
CommandWrapper = Callable[[Command, Sequence[str], Mapping[str, str]], AbstractContextManager[WrappedCommand]]


@dataclass(frozen=True)
class ProcessResult:
    """The exit code and the captured output of a child process."""

    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool = False

    @property
    def description(self) -> str:
        return "ran out of time" if self.timed_out else f"exited {self.exit_code}"


class Supervisor:
    """Runs a runner's children. Each has a marker variable, so that it can be found after the runner dies."""

    def __init__(self, cancellation: Cancellation, on_spawn: Callable[[int], None] = lambda _: None) -> None:
        self.cancellation = cancellation
        self.mark = f"ORCHESTRATOR_CHILD_{os.urandom(8).hex()}"
        self.excluded_variables: Collection[str] = ()  # The environment variables that no child inherits.
        self.wrap_command: CommandWrapper = lambda _, args, env: nullcontext(WrappedCommand(args, env))
        self.redact_log: Callable[[str], str] = SecretMasker(os.environ).redact_secrets
        self._on_spawn = on_spawn

    @contextmanager
    def open_log(self, path: Path | None) -> Iterator[LogWriter | None]:
        """Yield a writer that appends one stream to the log at `path` with its secrets redacted, or None if no path."""
        if path is None:
            yield None
            return
        with path.open("ab", buffering=0) as file:
            writer = LogWriter(file, self.redact_log)
            try:
                yield writer
            finally:
                writer.flush()

    def run_command(
        self,
        command: Command,
        *,
        on_stdout: Callable[[str], None] | None = None,
        on_stderr: Callable[[str], None] | None = None,
        on_tick: Callable[[], None] = lambda: None,
    ) -> ProcessResult:
        """Run `command` to completion or timeout. On cancellation, terminate it and raise `SignalInterrupt`."""
        self.cancellation.raise_if_cancelled()
        with ExitStack() as stack:
            stdout_log, stderr_log = (stack.enter_context(self.open_log(command.log)) for _ in range(2))
            stdout_capture, stderr_capture = (
                OutputCapture(stdout_log, on_stdout, command.start_markers),
                OutputCapture(stderr_log, on_stderr),
            )
            selector = stack.enter_context(selectors.DefaultSelector())
            with self.start_process(command, subprocess.PIPE) as child:
                for pipe, capture in ((child.stdout, stdout_capture), (child.stderr, stderr_capture)):
                    if pipe is not None:
                        selector.register(stack.enter_context(pipe), selectors.EVENT_READ, capture)
                timed_out = not self._wait_for_exit(child, selector, command.timeout, on_tick)
            drain_deadline = time.monotonic() + 1
            while _read_ready_pipes(selector, 0) and time.monotonic() < drain_deadline:
                pass
        return ProcessResult(child.returncode, stdout_capture.finish(), stderr_capture.finish(), timed_out)

    @contextmanager
    def start_process(self, command: Command, output: int | IO[Any]) -> Iterator["subprocess.Popen[bytes]"]:
        """Start `command` with its output sent to `output`. Terminate it and its descendants when the block exits."""
        call_id = os.urandom(4).hex()
        existing_pids = set(psutil.pids())
        args = ["/bin/sh", "-c", command.args] if isinstance(command.args, str) else command.args
        inherited_variables = {
            name: value for name, value in get_inherited_environment().items() if name not in self.excluded_variables
        }
        env = {**inherited_variables, "PWD": str(command.cwd), **command.env, self.mark: call_id}

        def find_descendants() -> set[psutil.Process]:
            new_pids = set(psutil.pids()) - existing_pids
            return reaper.find_process_tree(
                new_pids, session=child.pid, is_marked=lambda environ: environ.get(self.mark) == call_id
            )

        with self.wrap_command(command, args, env) as wrapped:
            child = _spawn_process(command, wrapped, output)
            try:
                self._on_spawn(child.pid)
                wrapped.on_start(child)
                with suspension.register_children(find_descendants):
                    yield child
            finally:
                reaper.terminate_processes(find_descendants)
                child.wait()

    def _wait_for_exit(
        self,
        child: "subprocess.Popen[bytes]",
        selector: selectors.BaseSelector,
        timeout: float,
        on_tick: Callable[[], None],
    ) -> bool:
        """Read the output of `child` until it exits, and return False on timeout.

        This waits for the process and not for end of file, because its descendants may keep the pipes open.
        """
        deadline = suspension.get_active_time() + timeout
        poll_interval = 0.00005
        while child.poll() is None:
            self.cancellation.raise_if_cancelled()
            if suspension.get_active_time() >= deadline:
                return False
            if selector.get_map():
                _read_ready_pipes(selector, POLL_INTERVAL_SECONDS)
            else:  # Closed pipes nearly always mean that the exit is microseconds away.
                time.sleep(poll_interval)
                poll_interval = min(poll_interval * 2, POLL_INTERVAL_SECONDS)
            on_tick()
        return True


def _spawn_process(command: Command, wrapped: WrappedCommand, output: int | IO[Any]) -> "subprocess.Popen[bytes]":
    with (command.stdin or Path(os.devnull)).open("rb") as stdin:
        return subprocess.Popen(
            [encode_argument(argument) for argument in wrapped.args],
            cwd=command.cwd,
            env={name: encode_argument(value) for name, value in wrapped.env.items()},
            stdin=subprocess.PIPE if command.has_stdin_pipe else stdin,
            stdout=output,
            stderr=subprocess.STDOUT if command.merge_stderr else output,
            pass_fds=wrapped.pass_fds,
            start_new_session=True,
        )


def _read_ready_pipes(selector: selectors.BaseSelector, timeout_seconds: float) -> bool:
    """Feed the available output to its captures, and return whether any pipe was ready within `timeout_seconds`."""
    ready = selector.select(timeout_seconds)
    for key, _ in ready:
        if chunk := os.read(key.fd, 65536):
            key.data.feed(chunk)
        else:
            selector.unregister(key.fileobj)
    return bool(ready)
