"""Tell the user when the sandbox may be the reason that an agent's call failed."""

from dataclasses import dataclass, replace

from orchestrator.agents.protocol import Agent, Reply, ReplyField, Request
from orchestrator.store.events import Listener, Notice
from orchestrator.system.files import read_text
from orchestrator.system.process.sandbox.denials import find_denied_write

_START_FAILURE_NOTICE = "The agent failed in the sandbox. If it works outside, disable the sandbox with `--no-sandbox`."


@dataclass(frozen=True)
class SandboxedAgent:
    """Wraps `agent`, which runs in the sandbox. A call that failed on a denied write is not repeated."""

    agent: Agent
    emit: Listener

    def describe_reporting(self, reply_field: ReplyField) -> str:
        return self.agent.describe_reporting(reply_field)

    def recover_usage(self, request: Request) -> Reply:
        return self.agent.recover_usage(request)

    def call(self, request: Request) -> Reply:
        reply = self.agent.call(request)
        log = read_text(request.file("agent.log"))
        if log is None:  # No process was started.
            return reply
        root = (request.access and request.access.worktree_root) or request.root
        denied_write = find_denied_write(reply.error, root)
        if denied_write and reply.outcome == "failed":
            return replace(reply, outcome="unavailable", error=f"{denied_write.message}; {denied_write.hint[:-1]}")
        # In a log of JSON events, the output of the agent's tools has escaped newlines and quotes.
        denied_write = find_denied_write(log.replace("\\n", "\n").replace('\\"', '"'), root)
        if denied_write and not request.read_only:
            self.emit(
                Notice(f"The sandbox denied a write to {denied_write.path}. To allow it, add `{denied_write.flag}`.")
            )
        if reply.outcome in ("failed", "unavailable") or (reply.outcome == "timeout" and not reply.usage):
            self.emit(Notice(_START_FAILURE_NOTICE))
        return reply
