"""Publish a delivery as a pull request, and respond to its CI results and comments. Nothing here merges it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal

from orchestrator.checks.findings import Finding
from orchestrator.delivery.base import find_unpushed_loops
from orchestrator.delivery.branch import HEADS_PREFIX
from orchestrator.delivery.finish import Finisher
from orchestrator.delivery.forges.protocol import Job, PullRequest
from orchestrator.delivery.forges.registry import Remote
from orchestrator.delivery.messages import build_title, escape_forge_commands
from orchestrator.delivery.record import Delivery
from orchestrator.delivery.source import DeliverySource
from orchestrator.ratchet import approvals
from orchestrator.state.budget import ResourceUsage
from orchestrator.state.model import LoopState
from orchestrator.state.records import format_paths, truncate_lines
from orchestrator.state.view import build_definition_view, build_proof_view, build_score_view, build_usage_view
from orchestrator.store.events import Notice
from orchestrator.store.locations import get_local_ref_prefix
from orchestrator.store.redaction import redact_text
from orchestrator.system.errors import EscalatedError, OrchestratorError
from orchestrator.system.git import remote as git_remote
from orchestrator.system.markdown import format_code_block, format_code_span
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.templates import Templates
from orchestrator.system.text import format_count, to_single_line, truncate_middle
from orchestrator.system.units import format_duration

# A forge starts CI after a delay, and does not report whether the repository has any.
CI_START_TIMEOUT_SECONDS = 90.0
MIN_POLL_SECONDS = 0.5
MAX_POLL_SECONDS = 30.0
_BEGIN_MARKER = "<!-- orchestrator: begin -->"
_END_MARKER = "<!-- orchestrator: end -->"

WatchResult = Literal["green", "no checks", "still running", "closed"]


class PullRequestPublisher:
    """Publishes the delivery of `finisher` on `remote`. `secrets` must also mask the forge token."""

    def __init__(self, finisher: Finisher, remote: Remote, secrets: SecretMasker) -> None:
        self._finisher = finisher
        self._repo = finisher.repo
        self._emit = finisher.options.emit
        self._remote = remote
        self._forge = remote.create_forge(self._wait_before_retry)
        self._has_write_access = cache(self._forge.has_write_access)
        self._secrets = secrets

    @property
    def delivery(self) -> Delivery:
        assert self._finisher.delivery is not None
        return self._finisher.delivery

    def publish_delivery(self) -> PullRequest:
        """Push the branch and its record, then open a draft pull request or update the existing one."""
        finisher = self._finisher
        pull_request = self._find_managed_pull_request()
        base_branch = "" if pull_request else self._choose_base_branch()
        self._require_no_loop_commits()
        self._report_unpushed_base()
        has_new_commits = self._push_delivery()
        body = self._build_body(pull_request)
        if pull_request:
            self._forge.update_pull_request(pull_request, body, draft=pull_request.is_draft or has_new_commits)
        else:
            title = finisher.subject or finisher.subject_style.format_subject(build_title(finisher.source.state))
            pull_request = self._forge.open_pull_request(self.delivery.branch, base_branch, title, body)
        finisher.save_delivery(replace(self.delivery, pull_request_url=pull_request.url))
        return pull_request

    def watch_pull_request(self) -> WatchResult:
        """Run a follow-up loop on each batch of CI failures and comments, until none remain."""
        while True:
            if self._finisher.follow_ups.has_pending_follow_up():
                self._fix_findings([])
            pull_request, jobs = self._wait_for_ci()
            if pull_request is None:
                return "closed"
            if findings := [*self._iter_job_findings(jobs), *self._iter_comment_findings(pull_request)]:
                self._fix_findings(findings)
            elif any(job.state == "pending" for job in jobs):
                return "still running"
            elif not any(job.state == "passed" for job in jobs):
                return "no checks"
            elif self._get_remote_head() != self.delivery.commit:
                self.publish_delivery()
            else:
                proof = self.delivery.proof
                is_proven = proof is not None and proof.verdict == "proven"
                self._forge.update_pull_request(pull_request, self._build_body(pull_request), draft=not is_proven)
                return "green"

    def _find_managed_pull_request(self) -> PullRequest | None:
        """Return the delivery's open pull request. Raise OrchestratorError if it is closed, or another one is open."""
        delivery = self.delivery
        pull_request = self._forge.find_pull_request(delivery.branch)
        if pull_request is None and delivery.pull_request_url:
            raise OrchestratorError(
                f"{delivery.pull_request_url} is closed or merged, or is not for the branch {delivery.branch}.",
                "to update it, reopen it, or pass its branch to `--branch`.",
            )
        if pull_request and delivery.ref not in pull_request.body and pull_request.url != delivery.pull_request_url:
            raise OrchestratorError(
                f'{pull_request.url} is open for the branch {delivery.branch}, and is not for "{delivery.id}".',
                "pass another name to `--branch`.",
            )
        return pull_request

    def _fix_findings(self, findings: list[Finding]) -> None:
        for finding in findings:
            self._emit(Notice(f"{finding.summary}."))
        self._adopt_remote_commits()
        self._finisher.fix_findings(findings)
        self.publish_delivery()

    def _wait_for_ci(self) -> tuple[PullRequest | None, list[Job]]:
        """Poll until every job has ended or a timeout expires. The pull request is None once it is closed."""
        self._emit(Notice(f"Waiting for CI on {self.delivery.commit[:8]}."))
        loop_timeout = self._finisher.source.state.definition.timeout
        start_time = time.monotonic()
        poll_seconds = MIN_POLL_SECONDS
        while pull_request := self._forge.find_pull_request(self.delivery.branch):
            jobs = list(self._forge.iter_jobs(pull_request, self.delivery.commit))
            is_complete = bool(jobs) and all(job.state != "pending" for job in jobs)
            timeout_seconds = loop_timeout if jobs else min(loop_timeout, CI_START_TIMEOUT_SECONDS)
            if is_complete or time.monotonic() - start_time > timeout_seconds:
                return pull_request, jobs
            self._sleep_unless_cancelled(poll_seconds)
            poll_seconds = min(poll_seconds * 1.3, MAX_POLL_SECONDS)
        return None, []

    def _iter_job_findings(self, jobs: list[Job]) -> Iterator[Finding]:
        key = f"ci-{self.delivery.commit}"
        for job in jobs:
            if job.state != "failed":
                continue
            job_name = to_single_line(self._secrets.sanitize_text(job.name), 80)
            if key in self._finisher.follow_ups.read_handled_keys():
                raise EscalatedError(
                    f'the CI job "{job_name}" fails, and the agent changed nothing to fix it.',
                    f"fix it on the branch {self.delivery.branch}, or run the job again. Then repeat this command.",
                )
            detail = self._secrets.sanitize_text(f"{job.fetch_log()}\n(the job {job_name})")
            yield Finding("A CI job failed", detail, key)

    def _iter_comment_findings(self, pull_request: PullRequest) -> Iterator[Finding]:
        handled_keys = self._finisher.follow_ups.read_handled_keys()
        for comment in self._forge.iter_comments(pull_request):
            if comment.key not in handled_keys and self._has_write_access(comment.author):
                detail = self._secrets.sanitize_text(f"{comment.location}\n{comment.text}".strip())
                yield Finding("A reviewer with write access commented", detail, comment.key)

    def _require_no_loop_commits(self) -> None:
        if loop_ids := find_unpushed_loops(self._repo, self.delivery.commit).loop_ids:
            raise OrchestratorError(
                f"the branch {self.delivery.branch} has unpushed iteration commits of {format_paths(loop_ids)}.",
                "pass a new name to `--branch` to deliver this job alone, or push the branch yourself.",
            )

    def _report_unpushed_base(self) -> None:
        base = self.delivery.base_commit
        if base is None:
            return
        commit_count = int(self._repo.git("rev-list", "--count", base, "--not", f"--remotes={self._remote.name}"))
        if commit_count:
            self._emit(Notice(f"This also pushes {format_count(commit_count, 'commit')} from before the loop."))

    def _push_delivery(self) -> bool:
        """Push the record and the branch, and return whether the remote branch moved."""
        remote = self._remote
        remote_head = self._adopt_remote_commits()
        delivery = self.delivery
        refspecs, leases = [], []
        if remote_head != delivery.commit:
            ref = HEADS_PREFIX + delivery.branch
            # A hook can act on the local ref's name.
            local_ref = ref if self._repo.git.resolve_object(ref) == delivery.commit else delivery.commit
            refspecs.append(f"{local_ref}:{ref}")
            leases.append(f"{ref}:{remote_head or ''}")
        refspecs.append(f"{delivery.ref}:{delivery.ref}")
        # A record from release 0.2.0 is no ancestor of its next version, which omits the history.
        remote_record = self._get_remote_commit(delivery.ref)
        if remote_record and self._repo.is_ancestor(remote_record, delivery.history_ref):
            leases.append(f"{delivery.ref}:{remote_record}")
        # With one push, a rejection by the pre-push hook holds back the record too.
        git_remote.push_refs(self._repo, remote.name, refspecs, remote.credentials, leases=leases, hooks=True)
        return remote_head != delivery.commit

    def _adopt_remote_commits(self) -> str | None:
        """Adopt commits that others pushed on top of the delivery. Return the remote head, which is safe to replace."""
        repo = self._repo
        delivery = self.delivery
        remote_head = self._get_remote_head()
        if remote_head in (None, delivery.commit):
            return remote_head
        assert remote_head is not None
        if not repo.git.resolve_object(remote_head):
            git_remote.fetch_ref(repo, self._remote.name, HEADS_PREFIX + delivery.branch, self._remote.credentials)
        is_replaceable = remote_head in delivery.branch_heads and not delivery.is_appended_head(repo, remote_head)
        if is_replaceable or repo.is_ancestor(remote_head, delivery.commit):
            return remote_head
        if not repo.is_ancestor(delivery.commit, remote_head):
            alternative = "" if delivery.pull_request_url else ", or pass another name to `--branch`"
            raise OrchestratorError(
                f"the branch {delivery.branch} has diverged on {self._remote.name}, and a push would overwrite "
                f"the commit {remote_head[:8]}.",
                f"merge the remote branch into the local one{alternative}.",
            )
        self._finisher.adopt_commit(remote_head, delivery.branch)
        return remote_head

    def _get_remote_head(self) -> str | None:
        return self._get_remote_commit(HEADS_PREFIX + self.delivery.branch)

    def _get_remote_commit(self, ref: str) -> str | None:
        return git_remote.list_refs(self._repo, self._remote.name, ref, login=self._remote.credentials).get(ref)

    def _choose_base_branch(self) -> str:
        """Return `--base`, or the branch where the job started if the remote has it, or else the remote's default."""
        remote = self._remote
        branch_name = self.delivery.branch
        definition = self._finisher.source.state.definition
        requested_name = self.delivery.base_branch or definition.base
        if requested_name:
            name = requested_name.removeprefix(f"{remote.name}/")
        else:
            name = definition.context.start_branch or self._infer_start_branch()
        ref = HEADS_PREFIX + name
        remote_refs = git_remote.list_refs(self._repo, remote.name, "HEAD", ref, login=remote.credentials)
        if ref in remote_refs and name != branch_name and not ref.startswith(get_local_ref_prefix(self._repo)):
            return name
        if requested_name:
            raise OrchestratorError(
                f"{remote.name} has no branch {name} for {branch_name} to be merged into.",
                "push it, or pass another branch to `--base`.",
            )
        default_branch = remote_refs.get("HEAD", "").removeprefix(HEADS_PREFIX)
        if default_branch in ("", branch_name):
            raise OrchestratorError(
                f"the remote has no branch for {branch_name} to be merged into.",
                "pass another name to `--branch`. If the remote is empty, push your main branch first.",
            )
        return default_branch

    def _infer_start_branch(self) -> str:
        """For a job that stored no branch, return the current one if it contains the job's base commit."""
        start_commit = self._finisher.source.base_commit
        if start_commit and not self._repo.is_ancestor(start_commit, "HEAD"):
            return ""
        return (self._repo.get_branch_ref() or "").removeprefix(HEADS_PREFIX)

    def _build_body(self, pull_request: PullRequest | None) -> str:
        follow_ups = self._finisher.follow_ups
        description = _render_description(
            self._finisher.source, self.delivery, follow_ups.read_states(), follow_ups.compute_total_usage()
        )
        return replace_description(
            pull_request.body if pull_request else None,
            redact_text(description, self._finisher.source.repo, self._secrets),
        )

    def _wait_before_retry(self, seconds: float, reason: str) -> None:
        self._emit(Notice(f"{reason}. Trying again in {format_duration(seconds)}."))
        self._sleep_unless_cancelled(seconds)

    def _sleep_unless_cancelled(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._finisher.options.cancellation.raise_if_cancelled()
            time.sleep(0.05)


def replace_description(body: str | None, description: str) -> str:
    """Put `description` between the markers in `body`, which is None for a new pull request.

    Text outside the markers is the user's. If the user removed the markers, `body` is returned unchanged.
    """
    if body is None:
        body = _BEGIN_MARKER + _END_MARKER
    prefix, _, remainder = body.partition(_BEGIN_MARKER)
    _, end_marker, suffix = remainder.rpartition(_END_MARKER)
    if not end_marker:
        return body
    return f"{prefix}{_BEGIN_MARKER}\n{description}\n{_END_MARKER}{suffix}"


def _format_inert_code_span(text: str, limit: int = 400) -> str:
    """Format `text` as code. A squash merge can copy the description into a commit message, where that is no escape."""
    return format_code_span(escape_forge_commands(to_single_line(text, limit)), 2 * limit)


def _is_proved_again(source: DeliverySource, delivery: Delivery) -> bool:
    """Return whether the evidence of `delivery` differs from that of the loop in `source`."""
    return bool(delivery.proof and source.state.proof and delivery.proof.evidence != source.state.proof.evidence)


def _render_description(
    source: DeliverySource, delivery: Delivery, follow_up_states: Sequence[LoopState], usage: ResourceUsage
) -> str:
    """Render the pull request template. Its variable names are public, because projects can override it."""
    states = [*source.loop_states, *follow_up_states]
    records = [record for state in states for record in state.records]
    parsed_approvals = (approvals.parse_approval(line) for record in records for line in record.approved)
    return Templates(source.repo.root).render(
        "pull-request.md.j2",
        definition=build_definition_view(source.state.definition),
        goal=truncate_middle(source.state.definition.goal, 1500),
        proof=build_proof_view(delivery.proof),
        score=build_score_view(source.state.score),
        is_remeasured=bool(source.state.score) and _is_proved_again(source, delivery),
        rewrites=sorted({path for state in states for path in state.rewrites}),
        approved=list(filter(None, parsed_approvals)),
        undone=sum(len(record.rejected) for record in records),
        calls=sum(record.call is not None for record in records),
        is_estimated=any(record.call and record.call.is_usage_estimated for record in records),
        spend=build_usage_view(usage),
        record=delivery.ref,
        code=_format_inert_code_span,
        block=format_code_block,
        at_most=truncate_lines,
        plural=format_count,
    )
