"""Run an agent program. Its `Adapter` builds the command line and parses the output."""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.agents.adapter import Adapter, Transcript
from orchestrator.agents.failures import classify_api_error
from orchestrator.agents.protocol import Reply, ReplyField, Request
from orchestrator.agents.reset_times import parse_retry_delay
from orchestrator.system.errors import SignalInterrupt
from orchestrator.system.files import read_text
from orchestrator.system.process.supervisor import ProcessResult
from orchestrator.system.process.suspension import get_active_time

# A program that has printed its final result is terminated if it has not exited after this long.
EXIT_TIMEOUT_SECONDS = 10.0
# Another version of a program may print events with an unknown structure. That must not end the loop.
_PARSE_ERRORS = (LookupError, TypeError, AttributeError, ValueError)


class _StalledError(Exception):
    pass


@dataclass(frozen=True)
class ProgramAgent:
    adapter: Adapter
    program: str | None = None  # The executable, if it is not `adapter.program` on PATH.

    def describe_reporting(self, reply_field: ReplyField) -> str:
        return describe_reply_convention(reply_field)

    def call(self, request: Request) -> Reply:
        name = self.program or self.adapter.program
        program = shutil.which(name)
        if program is None:
            return Reply("unavailable", error=f"{name} is not installed; install it with `{self.adapter.install}`")
        transcript = Transcript()
        try:
            process_result = self._run_program(program, request, transcript)
        finally:
            with suppress(*_PARSE_ERRORS):
                self.adapter.finish(request, transcript)
        return self._build_reply(request, transcript, process_result)

    def recover_usage(self, request: Request) -> Reply:
        transcript = Transcript()
        for line in (read_text(request.file("agent.log")) or "").split("\n"):
            with suppress(*_PARSE_ERRORS):
                list(self.adapter.read(line, transcript))
        with suppress(*_PARSE_ERRORS):
            self.adapter.finish(request, transcript)
        return self._build_reply(request, transcript, None)

    def _build_reply(self, request: Request, transcript: Transcript, process_result: ProcessResult | None) -> Reply:
        if process_result and process_result.timed_out:
            transcript.outcome = "timeout"
        elif process_result and process_result.exit_code != 0:
            transcript.error = (
                transcript.error or f"exit code {process_result.exit_code}: {process_result.stderr.strip()[-500:]}"
            )
        return build_reply(transcript, request, self.adapter.login)

    def _run_program(self, program: str, request: Request, transcript: Transcript) -> ProcessResult | None:
        """Run `program`. Return None if it was terminated because it was stuck or a signal arrived."""

        def make_line_handler(read: Callable[[str, Transcript], Iterable[str]]) -> Callable[[str], None]:
            def handle_line(line: str) -> None:
                with suppress(*_PARSE_ERRORS):
                    for display_line in read(line, transcript):
                        request.show(display_line)

            return handle_line

        last_active_time = get_active_time()

        def check_progress() -> None:
            nonlocal last_active_time
            if not transcript.is_over:
                last_active_time = get_active_time()
            if get_active_time() - last_active_time > EXIT_TIMEOUT_SECONDS or self.adapter.is_stuck(
                request, transcript
            ):
                raise _StalledError

        invocation = self.adapter.invoke(request)
        defaults = {name: value for name, value in invocation.defaults.items() if name not in os.environ}
        command = request.command([program, *invocation.args], {**defaults, **request.env, **invocation.env})
        try:
            process_result = request.supervisor.run_command(
                command,
                on_stdout=make_line_handler(self.adapter.read),
                on_stderr=make_line_handler(self.adapter.read_stderr),
                on_tick=check_progress,
            )
        except _StalledError:
            return None
        except SignalInterrupt:
            transcript.outcome = "interrupted"  # The usage reported so far still counts.
            return None
        transcript.exit_code = None if process_result.timed_out else process_result.exit_code
        return process_result


def build_reply(transcript: Transcript, request: Request, login_hint: str) -> Reply:
    """Convert `transcript` to a reply. `login_hint` is appended to the error if the agent is unavailable."""
    error = transcript.error
    outcome = transcript.outcome
    if not outcome:
        outcome = classify_api_error(error, transcript.status, request.quota_patterns) if error else "ok"
    retry_after = transcript.retry_after
    if not retry_after:
        retry_after = parse_retry_delay(error) if outcome == "quota" else None
    return Reply(
        outcome,
        text=transcript.text,
        error=f"{error.rstrip('.')}; {login_hint}" if outcome == "unavailable" else error,
        notes=transcript.text,
        blocked=_extract_reason("blocked", transcript.text),
        more=bool(_extract_reason("more", transcript.text)),
        unchanged=_extract_reason("unchanged", transcript.text),
        usage=transcript.usage,
        retry_after=retry_after,
        model=transcript.model or request.model or "",
        denied=tuple(dict.fromkeys(transcript.denied)),
    )


def describe_reply_convention(reply_field: ReplyField) -> str:
    """Return the prompt's instruction for setting `reply_field` through the last line of the agent's reply."""
    if reply_field == "notes":
        return "say why in your reply"
    content = "what is left" if reply_field == "more" else "why"
    return f"end your reply with a line that starts with `{reply_field.upper()}:` and says {content}"


def _extract_reason(reply_field: ReplyField, text: str) -> str:
    """Return the reason in a last line such as `BLOCKED: reason`, or "" if it does not start with `reply_field`."""
    last_line = text.strip().rpartition("\n")[2].strip("*`_ ")
    label, colon, reason = last_line.partition(":")
    if not colon or label.rstrip("*`") != reply_field.upper():
        return ""
    return reason.strip("*` ") or "no reason given"


def get_env_value(request: Request, name: str) -> str:
    """Return the variable `name` from `request.env`, or else from the process environment, or ""."""
    return request.env.get(name, os.environ.get(name, ""))


def remove_flags(
    args: Iterable[str], *, switches: Collection[str] = (), options: Collection[str] = ()
) -> Iterator[str]:
    """Yield `args` without `switches`, which take no value, and `options`, which take one."""
    words = iter(args)
    for word in words:
        if word in options:
            next(words, None)
        elif word.partition("=")[0] not in (*switches, *options):
            yield word


def parse_json_event(line: str) -> dict[str, Any]:
    """Return the JSON object on `line`, or an empty dict if the line holds anything else."""
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return event if isinstance(event, dict) else {}


def describe_tool(name: str, arguments: Mapping[str, Any]) -> str:
    """Return a progress line for a call to the tool `name`, with the most informative of its `arguments`."""
    subject = next((value for value in arguments.values() if isinstance(value, str)), "")
    for key in ("command", "file_path", "filePath", "path", "pattern"):
        subject = arguments.get(key, subject)
    return f"> {name} {subject}".rstrip()
