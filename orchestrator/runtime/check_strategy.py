"""The strategy of `run`: a coding agent acts, and the check commands observe."""

import os
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from orchestrator.agents.protocol import McpServer, Reply
from orchestrator.checks.findings import Observation
from orchestrator.loop.protocols import CompletionPolicy, LoopStrategy, StepContext
from orchestrator.ratchet import approvals
from orchestrator.runtime.agent_client import AgentClient
from orchestrator.runtime.check_runner import CheckRunner
from orchestrator.runtime.prompt import render_agent_prompt
from orchestrator.runtime.session import LoopSession
from orchestrator.state.definition import LoopDefinition
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import CLOCK_TICK_SECONDS
from orchestrator.system.text import make_slug
from orchestrator.workspace.unsaved_work import track_generated_files


class CheckStrategy:
    """The `LoopStrategy` of every loop that writes code."""

    def __init__(self, session: LoopSession) -> None:
        self.session = session
        self._format_commands: set[str] = set()

    def act(self, step: StepContext) -> Reply:
        session, definition = self.session, step.state.definition
        client = AgentClient(session, step.state)
        agent_index = session.fallback_chain.select_agent(step.state)
        agent = client.create_agent(definition.coding_agents[agent_index])
        pending_approvals = approvals.get_pending_approvals(session.repo, session.workspace.current.head).values()
        prompt = render_agent_prompt(session.templates, step.state, step.findings, agent, pending_approvals)
        request = client.build_coding_request(agent_index, prompt)
        reply = agent.call(replace(request, mcp_servers=self._build_surface_servers(definition)))
        return session.fallback_chain.record_reply(step.state, agent_index, reply)

    def observe(self, step: StepContext) -> Observation:
        runner = replace(CheckRunner.from_state(self.session, step.state), format_commands=self._format_commands)
        start_time = time.time() - CLOCK_TICK_SECONDS
        observation = runner.run_in_checkout(step)
        state = step.state
        # Unless `no_proof` is set, `MetricPolicy` takes every measurement after the baseline.
        is_measured_here = state.definition.has_metric and (state.definition.no_proof or not state.records)
        if observation.findings or not is_measured_here:
            return observation
        from orchestrator.runtime.metric_runner import MetricRunner

        metric_runner = MetricRunner(self.session, state, start_time)
        metric_observation = metric_runner.observe_checkout() if state.records else metric_runner.observe_baseline()
        return replace(observation, findings=metric_observation.findings, measurement=metric_observation.measurement)

    def create_policies(self, definition: LoopDefinition) -> list[CompletionPolicy]:
        """Return the policies that code must satisfy, in the order in which they apply."""
        from orchestrator.loop.metric import MetricPolicy
        from orchestrator.runtime.metric_runner import compare_trees
        from orchestrator.runtime.proof_policy import ProofPolicy, RequireProofPolicy
        from orchestrator.runtime.second_opinion import SecondOpinionPolicy

        if definition.report_only or not definition.check:
            return []
        policies: list[CompletionPolicy] = [ProofPolicy()]
        if definition.has_metric:
            policies = [MetricPolicy(self.session.workspace, partial(compare_trees, self.session), policies[0])]
        if definition.second_opinion:
            policies.append(SecondOpinionPolicy(self.session))
        if definition.require_proof:
            policies.append(RequireProofPolicy())
        return policies

    def _build_surface_servers(self, definition: LoopDefinition) -> dict[str, McpServer]:
        tool_options = [word for tool in definition.tools for word in ("--only", tool)]
        servers = {}
        for name, (spec_path, base_url) in definition.surfaces.items():
            spec_argument = spec_path if definition.dir == "." else str(self.session.repo.root / spec_path)
            arguments = ("surface", "serve", spec_argument, "--base-url", self.session.secrets.unmask_text(base_url))
            prefix = make_slug(Path(spec_path).stem).upper().replace("-", "_")
            credential_variables = tuple(key for key in os.environ if key.startswith((prefix, f"API_{prefix}")))
            command = (sys.executable, "-P", "-m", "orchestrator", *arguments, *tool_options)
            servers[name] = McpServer(command, credential_variables)
        return servers


@dataclass(frozen=True)
class OutputTrackingStrategy:
    """Wraps `strategy` to record the files that its check creates, so that they are removed with `worktree`."""

    strategy: LoopStrategy
    worktree: Repo

    def act(self, step: StepContext) -> Reply:
        return self.strategy.act(step)

    def observe(self, step: StepContext) -> Observation:
        with track_generated_files(self.worktree):
            return self.strategy.observe(step)
