"""Call an adapter once, without a loop: `python driver.py AGENT DIRECTORY [--read-only] [ARG...] < PROMPT`.

This runs inside a sandbox, and prints the reply and the program's full output as JSON.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from orchestrator.agents.protocol import Request
from orchestrator.agents.registry import create_agent
from orchestrator.state.definition import AgentProfile
from orchestrator.system.process.cancellation import Cancellation
from orchestrator.system.process.supervisor import Command, ProcessResult, Supervisor


class RecordingSupervisor(Supervisor):
    def __init__(self) -> None:
        super().__init__(Cancellation())
        self.lines: list[str] = []  # Each starts with its file descriptor.
        self.exit_code: int | None = None  # None if the adapter terminated the program.

    def run_command(self, command: Command, **callbacks: Any) -> ProcessResult:
        for descriptor, name in enumerate(("on_stdout", "on_stderr"), start=1):
            callbacks[name] = self._wrap_callback(descriptor, callbacks[name])
        process_result = super().run(command, **callbacks)
        self.exit_code = process_result.exit_code
        return process_result

    def _wrap_callback(self, descriptor: int, callback: Callable[[str], None]) -> Callable[[str], None]:
        def record_line(line: str) -> None:
            self.lines.append(f"{descriptor} {line}")
            callback(line)

        return record_line


def main(agent: str, directory: str, *args: str) -> None:
    recorder, displayed_lines = RecordingSupervisor(), list[str]()
    request = Request(
        prompt=sys.stdin.read(),
        root=Path.cwd(),
        timeout=240,
        supervisor=recorder,
        file=Path(directory).joinpath,
        show=displayed_lines.append,
        read_only="--read-only" in args,
        args=tuple(arg for arg in args if arg != "--read-only"),
    )
    reply = create_agent(AgentProfile(agent)).call(request)
    print(json.dumps({**asdict(reply), "shown": displayed_lines, "lines": recorder.lines, "code": recorder.exit_code}))


if __name__ == "__main__":
    main(*sys.argv[1:])
