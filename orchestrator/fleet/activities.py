"""The activities that iterate, amend and deliver one repository's loop.

Temporal may run an activity more than once, so only the commits that the remote has accepted count as progress.
"""

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from orchestrator.application import review
from orchestrator.config.settings import Settings, load_config, parse_flag_settings
from orchestrator.config.toggles import check_toggle
from orchestrator.delivery.forges.registry import TOKEN_VARIABLES, resolve_remote
from orchestrator.fleet.budget import request_call_admission
from orchestrator.fleet.clones import PushConflictError, open_clone, push_loop_branch
from orchestrator.fleet.messages import Amendment, Job, LoopStatus
from orchestrator.fleet.pull_requests import deliver_loop
from orchestrator.runtime import amend
from orchestrator.runtime.check_strategy import CheckStrategy
from orchestrator.runtime.definition import DEFAULT_RUN_CAP, build_run_definition
from orchestrator.runtime.launcher import LoopOptions, run_loop
from orchestrator.runtime.session import LoopSession, open_session
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.model import LoopState
from orchestrator.state.records import ProofRecord, truncate_lines
from orchestrator.store import private_commands
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.escalation import AWAITING_REVIEW_REASON, build_escalation
from orchestrator.store.events import Event, Listener, QuotaWait, RecordCommitted
from orchestrator.system.errors import OrchestratorError, SignalInterrupt
from orchestrator.system.git.command import GitError
from orchestrator.system.git.repo import Repo
from orchestrator.system.process.cancellation import Cancellation
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import to_single_line
from orchestrator.system.units import format_duration
from orchestrator.workspace.setup import run_setup_command

HEARTBEAT_SECONDS = 2.0
MAX_GIT_ATTEMPTS = 3
MAX_REPORTED_LINES = 10


@dataclass(frozen=True)
class Activities:
    """The activities of a worker that keeps up to `max_clones` clones in `workdir`."""

    workdir: Path
    create_listener: Callable[[str], Listener]  # Takes the repository's URL.
    max_clones: int

    @activity.defn(name="orchestrator.iterate")
    async def run_iteration(self, job: Job) -> LoopStatus:
        if rejection_status := await request_call_admission(job):
            return rejection_status
        return await self._run_in_clone(job, partial(self._run_iteration, job))

    @activity.defn(name="orchestrator.send")
    async def send_pull_request(self, job: Job) -> LoopStatus:
        return await self._run_in_clone(job, partial(self._send_pull_request, job))

    @activity.defn(name="orchestrator.amend")
    async def amend_loop(self, job: Job, amendment: Amendment) -> LoopStatus:
        return await self._run_in_clone(job, lambda repo, _: self._amend_loop(job, amendment, repo))

    async def _run_in_clone(self, job: Job, operation: Callable[[Repo, Cancellation], LoopStatus]) -> LoopStatus:
        """Run `operation` on the clone for `job` in a thread, and send heartbeats until it returns."""
        cancellation = Cancellation()
        attempt = activity.info().attempt

        def run_operation() -> LoopStatus:
            try:
                with open_clone(self.workdir, job.repo_url, job.loop_id, self.max_clones) as repo:
                    return operation(repo, cancellation)
            except (Exception, SignalInterrupt) as error:
                raise _convert_error(error, attempt) from None

        future = asyncio.ensure_future(asyncio.to_thread(run_operation))
        try:
            while not future.done():
                activity.heartbeat()
                await asyncio.wait([future], timeout=HEARTBEAT_SECONDS)
        except asyncio.CancelledError:
            cancellation.cancel()
            await asyncio.gather(future, return_exceptions=True)
            raise
        return future.result()

    def _run_iteration(self, job: Job, repo: Repo, cancellation: Cancellation) -> LoopStatus:
        config = load_config(repo.root)
        listener = self.create_listener(job.repo_url)
        settings = _resolve_job_settings(job, config.get_loop_settings(job.loop_id))
        stored_state = LoopCatalog(repo).read_state(job.loop_id)
        report_only = check_toggle(repo.root, job.loop_id, is_armed=stored_state is not None)
        quota_delays: list[float] = []

        def build_definition() -> LoopDefinition:
            base = LoopDefinition(job.loop_id, job.goal, cap=DEFAULT_RUN_CAP)
            return replace(build_run_definition(repo, base, settings, config, report_only), worktree=False)

        def handle_event(event: Event) -> None:
            if isinstance(event, QuotaWait):
                quota_delays.append(event.seconds)
            if isinstance(event, RecordCommitted):
                # A record charges the next call, so the remote has the charge before the call starts.
                push_loop_branch(repo, job.loop_id)
            listener(event)

        if job.pr:
            resolve_remote(repo, job.forge or config.forge)  # Fail on a missing forge or token before any paid call.
        private_commands.save_commands(repo, settings)
        with open_session(repo, job.loop_id, listener, cancellation) as session:
            definition = stored_state.definition if stored_state else build_definition()
            session = session.configure_environment(definition, config)
            run_setup_command(repo, definition, session.supervisor, session.emit)
        options = LoopOptions(
            CheckStrategy,
            handle_event,
            cancellation,
            goal=job.goal,
            config=config,
            max_calls=1,
            waits_for_quota=False,
            excluded_variables=TOKEN_VARIABLES if job.pr else (),
        )
        state = run_loop(options, repo, job.loop_id, build_definition)
        if state is None:
            return LoopStatus("done", cap=build_definition().cap, cost_usd=0.0)
        if state.has_prepaid_call and state.is_active and not state.awaits_review:
            return _build_quota_status(state, job.last_status or LoopStatus(), max(quota_delays, default=None))
        return _build_status(state)

    def _send_pull_request(self, job: Job, repo: Repo, cancellation: Cancellation) -> LoopStatus:
        listener = self.create_listener(job.repo_url)
        config = load_config(repo.root)
        private_commands.save_commands(repo, _resolve_job_settings(job, config.get_loop_settings(job.loop_id)))
        options = LoopOptions(
            CheckStrategy, listener, cancellation, config=config, excluded_variables=TOKEN_VARIABLES, max_calls=0
        )
        delivery = deliver_loop(repo, job.loop_id, job.forge, options)
        status = job.last_status or LoopStatus("done")
        if delivery is None:
            return replace(status, pull_request="")
        return replace(_add_proof(status, delivery.proof), pull_request=delivery.pull_request_url)

    def _amend_loop(self, job: Job, amendment: Amendment, repo: Repo) -> LoopStatus:
        with open_session(repo, job.loop_id, self.create_listener(job.repo_url)) as session:
            if not session.state_file.exists:
                if amendment.close:
                    return LoopStatus("escalated", finding=amendment.reason, closed=True)
                return LoopStatus()
            state = session.state
            if state.is_finished or (state.last_record.reason == amendment.reason and state.is_active):
                return _build_status(state)  # An earlier attempt of this activity has applied the amendment.
            if amendment.review:
                return _apply_review(session, job, amendment)
            if amendment.close:
                amend.close_loop(session, amendment.reason)
            else:
                config = load_config(repo.root)
                settings = _resolve_amended_settings(job, amendment, config.get_loop_settings(job.loop_id))
                amend.extend_loop(session, amendment.reason, settings, config)
            push_loop_branch(repo, job.loop_id)
            return _build_status(session.state)


def _apply_review(session: LoopSession, job: Job, amendment: Amendment) -> LoopStatus:
    paths = review.list_undecided_paths(session.repo, session.state)
    if paths:  # There are none if an earlier attempt of this activity has applied the decision.
        apply_decision = review.accept_proposal if amendment.review == "accept" else review.reject_proposal
        apply_decision(session, paths, amendment.reason)
        push_loop_branch(session.repo, job.loop_id)
    return replace(_build_status(session.state), status=session.state.status, proposals=[])


def _convert_error(error: BaseException, attempt: int) -> ApplicationError:
    """Mask secrets in `error`, since the history stores it, and mark whether Temporal should retry the activity."""
    if isinstance(error, OrchestratorError):
        message = f"{error.message} Hint: {error.hint}"
        is_retryable = isinstance(error, GitError) and attempt < MAX_GIT_ATTEMPTS
    else:
        message = repr(error)
        is_declined_by_hook = isinstance(error, PushConflictError) and "declined" in message
        is_retryable = not is_declined_by_hook
    return ApplicationError(
        to_single_line(SecretMasker(os.environ).sanitize_text(message), 1000), non_retryable=not is_retryable
    )


def _resolve_job_settings(job: Job, repo_settings: Settings) -> Settings:
    """Apply the flags of `job` over `repo_settings`. An inherited `max_cost` never raises the repository's limit."""
    settings = _parse_settings(job.settings).merge_onto(repo_settings)
    if job.inherits_max_cost and repo_settings.max_cost and settings.max_cost:
        return settings.model_copy(update={"max_cost": min(repo_settings.max_cost, settings.max_cost)})
    return settings


def _resolve_amended_settings(job: Job, amendment: Amendment, repo_settings: Settings) -> Settings:
    amended_job = job.apply_amendment(amendment)
    if amended_job.total_cost == job.total_cost:
        return _parse_settings(amendment.settings)
    max_cost = _resolve_job_settings(amended_job, repo_settings).max_cost
    return _parse_settings(amendment.settings | {"max_cost": max_cost})


def _parse_settings(masked_flags: dict[str, Any]) -> Settings:
    """Parse `masked_flags`, and unmask only the private commands.

    A definition stores the masks of other settings. Of a private command it stores a digest of the full text.
    """
    unmask = SecretMasker(os.environ).unmask_text
    flags = {
        key: unmask(value) if key in private_commands.SETTING_KEYS else value for key, value in masked_flags.items()
    }
    return parse_flag_settings(flags)


def _build_status(state: LoopState) -> LoopStatus:
    if state.awaits_review:
        finding = AWAITING_REVIEW_REASON
    elif state.status == "escalated":
        finding = to_single_line(build_escalation(state).finding, 500)
    else:
        finding = to_single_line(next(iter(state.observation.findings), ""), 500)
    status = LoopStatus(
        status="escalated" if state.awaits_review else state.status,  # The workflow waits for the user in both cases.
        iteration=state.iteration,
        cap=state.definition.cap,
        cost_usd=state.usage.cost_usd,
        has_unknown_cost=state.usage.has_unknown_cost,
        max_call_cost_usd=state.max_call_usage.cost_usd,
        stop_rule=state.stop_rule,
        finding=finding,
        proposals=list(truncate_lines(MAX_REPORTED_LINES, state.proposals)),
        closed=state.last_record.kind == "Closed",
        is_waiting_for_quota=state.has_prepaid_call,
    )
    return _add_proof(status, state.proof)


def _build_quota_status(state: LoopState, previous_status: LoopStatus, retry_after_seconds: float | None) -> LoopStatus:
    """Enforce `--quota-wait`. The runner cannot, because each attempt is a separate activity."""
    status = _build_status(state)
    start_time = previous_status.quota_start_time or time.time()
    timeout_seconds = state.definition.quota_wait
    if time.time() + (retry_after_seconds or 0) - start_time > timeout_seconds:
        finding = f"a quota did not reset within {format_duration(timeout_seconds)}"
        return replace(status, status="escalated", is_waiting_for_quota=False, finding=finding)
    finding = "it is waiting for a quota"
    return replace(status, retry_after_seconds=retry_after_seconds, quota_start_time=start_time, finding=finding)


def _add_proof(status: LoopStatus, proof: ProofRecord | None) -> LoopStatus:
    if proof is None:
        return status
    return replace(
        status,
        proof=proof.verdict,
        doubts=list(truncate_lines(MAX_REPORTED_LINES, proof.doubts)),
        evidence=list(truncate_lines(MAX_REPORTED_LINES, proof.evidence)),
    )
