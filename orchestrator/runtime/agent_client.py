"""Call an agent for a loop: the coding agent, which edits files, or a reviewer or planner, which may not."""

import os
import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.agents.protocol import Agent, Reply, Request
from orchestrator.agents.registry import create_agent, is_agent_program, is_direct, resolve_profile
from orchestrator.loop.recovery import Recovery
from orchestrator.runtime.sandbox_defaults import is_sandbox_needed
from orchestrator.runtime.sandboxed_agent import SandboxedAgent
from orchestrator.runtime.session import LoopSession
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.model import LoopState
from orchestrator.state.records import format_paths
from orchestrator.store.events import AgentOutput, Notice
from orchestrator.system.files import read_text
from orchestrator.system.git.snapshot import CLOCK_TICK_SECONDS, Snapshot, get_change_time
from orchestrator.system.nested_invocation import TURN_VARIABLE
from orchestrator.system.process.sandbox.protocol import SandboxAccess

# An agent allows the write on any exit code except 2, so a crash of the hook must become 2.
_PRE_WRITE_HOOK = f"{shlex.quote(sys.executable)} -P -m orchestrator hooks pre-write || exit 2"


@dataclass(frozen=True)
class AgentClient:
    """Builds agents and requests for the current iteration of `state`."""

    session: LoopSession
    state: LoopState

    def create_agent(self, name: str) -> Agent:
        """Return the agent `name`, with the secrets in its command line unmasked."""
        definition = self.state.definition
        unmask = self.session.secrets.unmask_text
        profile = resolve_profile(name, definition.agents)
        profile = replace(profile, use=unmask(profile.use), args=tuple(map(unmask, profile.args)))
        agent = create_agent(profile, self.session.agent_environments.get(name, {}), definition.prices)
        is_sandboxed = definition.sandbox or (is_sandbox_needed(definition) and is_agent_program(profile.use))
        return SandboxedAgent(agent, self.session.emit) if is_sandboxed and not is_direct(profile) else agent

    def build_request(self, prompt: str, *, model: str | None = None, role: str = "") -> Request:
        """Return a request that is limited to the remaining budget. `role` prefixes the names of its log files."""
        session, definition = self.session, self.state.definition
        remaining_budget = definition.budget.subtract_usage(self.state.usage)
        shared_limit = session.control.shared_limit
        cost_limits = [remaining_budget.cost_usd, shared_limit.remaining_cost_usd if shared_limit else None]
        timeout = definition.timeout
        if remaining_budget.seconds is not None:
            timeout = min(timeout, remaining_budget.seconds)
        prefix = f"{role}-" if role else ""
        exchange_directory = session.get_log_path(self.state, f"{prefix}files")
        access = self._build_access(exchange_directory) if is_sandbox_needed(definition) else None

        def get_file_path(name: str) -> Path:
            # A sandboxed agent must not be able to replace the two files that the orchestrator writes.
            if access and access.exchange_directory and name not in ("prompt.txt", "agent.log"):
                return access.exchange_directory / name
            return session.get_log_path(self.state, prefix + name)

        return Request(
            prompt=session.secrets.mask_user_text(prompt),
            root=session.repo.root,
            timeout=timeout,
            supervisor=session.supervisor,
            file=get_file_path,
            access=access,
            show=self._emit_output,
            env=self._build_environment(),
            model=model,
            budget_usd=min((limit for limit in cost_limits if limit is not None), default=None),
            pre_write_hook=_PRE_WRITE_HOOK,
            quota_patterns=definition.quota_patterns,
        )

    def build_coding_request(self, agent_index: int, prompt: str) -> Request:
        """Return the request for a coding agent. `--model` and `--agent-arg` apply only to the one at index 0."""
        definition = self.state.definition
        if definition.fallback:
            self._agent_index_path.write_text(str(agent_index))
        request = replace(self.build_request(prompt), root=self.session.repo.root / definition.dir)
        if agent_index:
            return request
        arguments = tuple(map(self.session.secrets.unmask_text, definition.agent_arg))
        return replace(request, model=definition.model, args=arguments)

    def call_read_only(self, name: str, request: Request) -> tuple[Reply, ResourceUsage]:
        """Call the agent `name`, and revert whatever it writes. Return its reply and the usage of all attempts."""
        workspace, journal = self.session.workspace, self.session.journal
        agent = self.create_agent(name)
        request = replace(request, read_only=True, pre_write_hook=None)
        if workspace.take_snapshot().dirty:
            workspace.create_backup("before-review")
        checkpoint = workspace.current
        entry = journal.read_entry()
        if entry:
            journal.write_entry(replace(entry, pre_review_snapshot=checkpoint, reviewer=name))
        try:
            return self.session.turn_runner.retry_on_quota(self.state, lambda _: agent.call(request))
        finally:
            self._revert_writes(checkpoint)
            if entry:
                journal.write_entry(entry)

    def read_reported_usage(self, name: str, role: str, start_time: float) -> ResourceUsage:
        """Return the usage that a call of the agent `name`, made after `start_time`, reported before a kill."""
        definition = self.state.definition
        agent_index = int(read_text(self._agent_index_path) or 0) if definition.fallback and not role else 0
        if agent_index:
            name = definition.coding_agents[agent_index]
        request = self.build_request("", model=None if role or agent_index else definition.model, role=role)
        prompt_path = request.file("prompt.txt")
        if not prompt_path.exists() or get_change_time(prompt_path) < start_time - CLOCK_TICK_SECONDS:
            return ResourceUsage()  # The call was never made, and any files are from an earlier one.
        reply = self.create_agent(name).recover_usage(replace(request, show=lambda _: None))
        return ResourceUsage(reply.cost_usd, reply.tokens)

    @property
    def _agent_index_path(self) -> Path:
        """The file that tells `read_reported_usage` which agent wrote this iteration's logs."""
        return self.session.get_log_path(self.state, "maker")

    def _build_access(self, exchange_directory: Path) -> SandboxAccess:
        exchange_directory.mkdir(exist_ok=True)
        surface_urls = tuple(
            self.session.secrets.unmask_text(url) for _, url in self.state.definition.surfaces.values()
        )
        return SandboxAccess(exchange_directory, hosts=surface_urls, worktree_root=self.session.repo.root)

    def _revert_writes(self, checkpoint: Snapshot) -> None:
        workspace = self.session.workspace
        changed_paths = workspace.detect_changes(checkpoint)
        has_head_moved = workspace.current.head != checkpoint.head or workspace.current.branch != checkpoint.branch
        if changed_paths or has_head_moved or workspace.repo.get_operation_in_progress():
            backup_ref = workspace.rollback_to(checkpoint, "read-only")[0]
            description = format_paths(changed_paths) or "git history"
            self.session.emit(
                Notice(f"Reverted the changes of a read-only call: {description}. They are saved at {backup_ref}.")
            )

    def _emit_output(self, line: str) -> None:
        # The line is masked before its final truncation, so that no prefix of a secret remains.
        self.session.emit(AgentOutput(self.session.secrets.sanitize_text(line[:20_000])[:2000]))

    def _build_environment(self) -> dict[str, str]:
        definition = self.state.definition
        variables = {
            **self.session.relocation.build_environment(
                os.environ
            ),  # The tests that the agent runs must import its work.
            "ORCHESTRATOR_LOOP": definition.id,
            "ORCHESTRATOR_ITERATION": str(self.state.iteration),
            TURN_VARIABLE: str(self.session.repo.common_dir),
        }
        if definition.context.task_id:
            variables["ORCHESTRATOR_TASK"] = definition.context.task_id
        return variables


def create_recovery(session: LoopSession) -> Recovery:
    """Return the `Recovery` for the loop of `session`, which reads an interrupted call's usage from its logs."""
    client = AgentClient(session, session.state)
    return Recovery(session.workspace, session.journal, session.emit, client.read_reported_usage)
