"""Call an ACP agent. Its process is supervised like any other, and its outcome comes from the protocol's messages."""

import json
import shlex
import shutil
import subprocess
from dataclasses import dataclass, replace

from orchestrator.agents.acp.presets import Preset
from orchestrator.agents.adapter import Transcript
from orchestrator.agents.program import build_reply, describe_reply_convention
from orchestrator.agents.protocol import Reply, ReplyField, Request, Usage
from orchestrator.system.files import read_text

_LOGIN_HINT = "run the agent interactively once, and log in"


@dataclass(frozen=True)
class AcpAgent:
    command_line: str = ""  # A shell command.
    preset: Preset | None = None  # Used instead of `command_line`.
    program: str | None = None  # The preset's executable, if it is not on PATH.

    def describe_reporting(self, reply_field: ReplyField) -> str:
        return describe_reply_convention(reply_field)

    def call(self, request: Request) -> Reply:
        # The SDK takes most of a second to import.
        from orchestrator.agents.acp.conversation import Conversation

        args, env, model = self._build_invocation(request)
        if self.preset and not shutil.which(args[0]):
            return Reply("unavailable", error=f"{args[0]} is not installed; install it with `{self.preset.install}`")
        request.file("usage.json").unlink(missing_ok=True)
        command = replace(request.command(args, env), has_stdin_pipe=True)
        with request.supervisor.start_process(command, subprocess.PIPE) as child:
            transcript = Conversation(request, model).run(child)
        return build_reply(transcript, request, _LOGIN_HINT)

    def recover_usage(self, request: Request) -> Reply:
        saved_usage = json.loads(read_text(request.file("usage.json")) or "{}")
        transcript = Transcript(usage={model: Usage(**usage) for model, usage in saved_usage.items()})
        return build_reply(transcript, request, _LOGIN_HINT)

    def _build_invocation(self, request: Request) -> tuple[str | list[str], dict[str, str], str | None]:
        """Return the command, its environment, and the model if that must be selected through the protocol."""
        preset = self.preset
        env = dict(request.env)
        if preset is None:
            return f"{self.command_line} {shlex.join(request.args)}".rstrip(), env, request.model
        flags = []
        if request.model and preset.model_variable:
            env[preset.model_variable] = request.model
        elif request.model:
            flags = ["--model", request.model]
        return [self.program or preset.program, *flags, *preset.args, *request.args], env, None
