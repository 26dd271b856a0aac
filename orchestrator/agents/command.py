"""Run an arbitrary shell command as an agent."""

import json
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.agents.failures import classify_command_output
from orchestrator.agents.protocol import Reply, ReplyField, Request, Usage
from orchestrator.agents.reset_times import parse_retry_delay
from orchestrator.state.records import CallOutcome
from orchestrator.system.errors import SignalInterrupt
from orchestrator.system.files import read_text
from orchestrator.system.process.supervisor import START_FAILURE_EXIT_CODES, ProcessResult

EX_TEMPFAIL = 75  # From sysexits.h. A command exits with it to report a quota.
MAX_RESULT_BYTES = 10_000_000


@dataclass(frozen=True)
class CommandAgent:
    """An agent that receives its prompt on stdin, and may report through the file at ORCHESTRATOR_RESULT_FILE."""

    command_line: str

    def describe_reporting(self, reply_field: ReplyField) -> str:
        result = json.dumps({reply_field: True if reply_field == "more" else "why"})
        return f"write {result} to the file that the variable ORCHESTRATOR_RESULT_FILE names"

    def call(self, request: Request) -> Reply:
        result_file = request.file("result.json")
        result_file.unlink(missing_ok=True)
        prompt_file = request.file("prompt.txt")
        env = {
            **request.env,
            "ORCHESTRATOR_PROMPT_FILE": str(prompt_file),
            "ORCHESTRATOR_RESULT_FILE": str(result_file),
        }
        if request.model:
            env["ORCHESTRATOR_MODEL"] = request.model
        if request.mcp_servers:
            env["ORCHESTRATOR_MCP_CONFIG"] = str(request.write_mcp_config())
        if request.read_only:
            env["ORCHESTRATOR_READ_ONLY"] = "1"

        def show_stdout(line: str) -> None:
            if request.on_text is None:
                request.show(line)
            else:
                request.on_text(f"{line}\n")

        command_line = f"{self.command_line} {shlex.join(request.args)}".rstrip()
        command = request.command(command_line, env)
        try:
            process_result = request.supervisor.run_command(command, on_stdout=show_stdout, on_stderr=request.show)
        except SignalInterrupt:
            return replace(_read_result_file(result_file, request), outcome="interrupted", blocked="")
        output = process_result.stderr.strip() or process_result.stdout.strip()
        last_lines = "\n".join(output.split("\n")[-3:])
        outcome = _classify_exit(process_result, last_lines, request)
        reply = _read_result_file(result_file, request)
        error = ""
        if outcome not in ("ok", "timeout"):
            error = f"exit code {process_result.exit_code}: {last_lines}".rstrip(": ")
        return replace(
            reply,
            outcome=outcome,
            text=process_result.stdout,
            error=error,
            is_outcome_inferred=process_result.exit_code != EX_TEMPFAIL,
            retry_after=reply.retry_after or parse_retry_delay(last_lines),
        )

    def recover_usage(self, request: Request) -> Reply:
        return _read_result_file(request.file("result.json"), request)


def _read_result_file(result_file: Path, request: Request) -> Reply:
    """Build a reply from the JSON object in `result_file`. An invalid value is reported to the user and ignored."""
    if result_file.is_file() and result_file.stat().st_size > MAX_RESULT_BYTES:
        request.show(f"ignored the result file: it is larger than {MAX_RESULT_BYTES:,} bytes")
        return Reply(model=request.model or "")
    try:
        result = json.loads(read_text(result_file) or "{}")
    except (ValueError, RecursionError):
        result = None
    if not isinstance(result, dict):
        request.show("ignored the result file: it does not contain a JSON object")
        result = {}

    def read_amount(field: str) -> float | None:
        value = result.get(field)
        number = _parse_amount(value)
        if number is None and value is not None:
            request.show(f"ignored {field} in the result file: {value!r:.40} is not a number of 0 or more")
        return number

    input_tokens = read_amount("input_tokens")
    output_tokens = read_amount("output_tokens")
    cost = read_amount("cost_usd")
    usage = {}
    if input_tokens is not None or output_tokens is not None:
        usage[""] = Usage(int(input_tokens or 0), output_tokens=int(output_tokens or 0), cost_usd=cost)
    return Reply(
        notes=str(result.get("notes") or ""),
        blocked=_parse_reason(result.get("blocked")),
        more=bool(_parse_reason(result.get("more"))),
        unchanged=_parse_reason(result.get("unchanged")),
        cost_usd=cost,
        usage=usage,
        model=request.model or "",
        retry_after=read_amount("retry_after"),
    )


def _classify_exit(process_result: ProcessResult, last_lines: str, request: Request) -> CallOutcome:
    if process_result.timed_out:
        return "timeout"
    if process_result.exit_code in START_FAILURE_EXIT_CODES:
        return "unavailable"
    if process_result.exit_code == EX_TEMPFAIL:
        return "quota"
    return "ok" if process_result.exit_code == 0 else classify_command_output(last_lines, request.quota_patterns)


def _parse_reason(value: Any) -> str:
    """Convert a result file's `value` to a reason. Shell scripts may write `true` and `false` as strings."""
    text = str(value or "")
    return {"true": "no reason given", "false": ""}.get(text.lower(), text)


def _parse_amount(value: Any) -> float | None:
    """Return `value` as a non-negative number, or None. Shell scripts may write numbers as strings.

    A negative amount would increase the remaining budget, so it counts as not reported.
    """
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value.strip().removeprefix("$"))
    return value if type(value) in (int, float) and 0 <= value < 1e15 else None
