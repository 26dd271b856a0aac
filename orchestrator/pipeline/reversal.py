"""Reversals: correct an accepted artifact, and redo only the work that depends on it."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from orchestrator.checks.findings import Finding, compute_fingerprint
from orchestrator.pipeline import annotation_keys, artifacts
from orchestrator.pipeline.artifacts import DEFECT_REPORTS, REVISION_LOG
from orchestrator.pipeline.assessment import (
    Assessment,
    AssessmentStrategy,
    ReversalDecision,
    decide_reversal,
    get_assessment_name,
)
from orchestrator.pipeline.feature import Feature, PipelineStopped
from orchestrator.pipeline.gates import REVERSAL_PREFIX
from orchestrator.pipeline.strategies import DocumentStrategy
from orchestrator.planning.planners.decisions import read_decision
from orchestrator.ratchet import approvals
from orchestrator.runtime import amend
from orchestrator.runtime.session import open_session
from orchestrator.state.definition import MAX_REVERSALS, LoopType
from orchestrator.state.layout import get_decision_path
from orchestrator.state.model import LoopState
from orchestrator.state.runlog import escape_inline
from orchestrator.store.events import Notice, Reversal
from orchestrator.store.locations import find_loop_branch
from orchestrator.system.files import decode_text, read_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import make_slug
from orchestrator.system.units import format_timestamp

_REVISION_LOG_HEADER = b"# Revision log\n\n| When | Report | Class | Artifacts | Why |\n|---|---|---|---|---|\n"
_VERSION = re.compile(r"\A(---\n(?:.*\n)*?version: *[\"']?[\d.]*?)(\d+)(?=[\"']? *\n)")


def request_reversal(feature: Feature, blocked_loop: LoopState) -> bool:
    """Assess the defect report of `blocked_loop`, and return whether a reversal was granted.

    The grant is committed before any rework starts.
    """
    repo = feature.session.repo
    phase = blocked_loop.definition.phase
    level = feature.toggles["reversal_protocol"].level
    if level == "off":
        return False
    report_path = _fetch_pending_report(feature, blocked_loop)
    if report_path is None:
        return False
    name = f"{REVERSAL_PREFIX}{make_slug(PurePosixPath(report_path).stem)}"
    definition = feature.build_loop_definition("reversal_protocol", phase, report_only=level == "report-only")
    definition = replace(definition, allow_edit=(report_path,))
    feature.run_child_loop(name, definition, lambda session: AssessmentStrategy(session, report_path))
    stored = read_decision(repo, get_decision_path(get_assessment_name(report_path)))
    if stored is None or level == "report-only":
        return False

    binding_path = stored["value"]["binding"]
    assessment = Assessment.model_validate(stored["value"]["assessment"])
    cascade = artifacts.compute_cascade(artifacts.read_documents(repo.root), binding_path)
    remaining_reversals = MAX_REVERSALS - feature.reversal_count
    denial_key = annotation_keys.get_denial_key(binding_path)
    has_prior_denial = bool(feature.get_annotation(denial_key))
    decision = decide_reversal(assessment, binding_path, cascade, remaining_reversals, has_prior_denial)
    event = Reversal(
        "petitioned",
        report_path,
        phase,
        binding_path,
        assessment.classification,
        len(cascade),
        max(0, remaining_reversals),
    )
    emit = feature.options.emit
    if feature.get_annotation(report_path) != annotation_keys.REPORT_PENDING:
        annotations = {
            report_path: annotation_keys.REPORT_PENDING,
            annotation_keys.get_binding_key(report_path): binding_path,
        }
        feature.pipeline.commit_note(f"{report_path} asks to reverse {binding_path}", annotations)
        emit(event)
    if decision.outcome == "deny":
        annotations = {report_path: annotation_keys.REPORT_DENIED, denial_key: report_path}
        feature.pipeline.commit_note(f"denied {report_path}: {decision.reason}", annotations)
        emit(replace(event, outcome="denied"))
        emit(Notice(feature.session.secrets.sanitize_text(f"The reversal is denied: {decision.reason}")))
        return False
    if decision.outcome != "grant":
        _require_user_approval(feature, name, report_path, decision)
    _commit_grant(feature, report_path, cascade, assessment)
    emit(replace(event, outcome="granted", budget_remaining=max(0, remaining_reversals - 1)))
    return True


def run_rework(feature: Feature) -> None:
    """Run the loop that corrects the granted cascade, then return the pipeline to P3 to redo the dependent tasks.

    The coding agent can change only the documents in the cascade.
    """
    repo = feature.session.repo
    report_path = feature.get_annotation(annotation_keys.REWORK_REPORT)
    cascade = feature.get_annotation(annotation_keys.REWORK_CASCADE).split("\n")
    # This text is stored, and identifies the ratchet approvals of this reversal.
    reason = f"the reversal in {report_path} was granted"
    _close_blocked_loops(feature, reason)
    _grant_missing_approvals(repo, cascade, reason)

    def validate_correction(root: Path) -> list[Finding]:
        if _compute_digest(read_text(root / cascade[0]) or "") == feature.get_annotation(annotation_keys.GRANT_DIGEST):
            return [Finding(f"{cascade[0]} has not been corrected")]
        return []

    protected_patterns = ("**", *(f"!/{path}" for path in cascade))
    definition = replace(feature.build_loop_definition("rework", "P1"), allow_edit=(), protect=protected_patterns)
    report_text = (read_text(repo.root / report_path) or "")[:20_000]
    create_strategy = partial(
        DocumentStrategy,
        template="rework.md.j2",
        validate=validate_correction,
        template_variables={"report": report_path, "text": report_text, "cascade": cascade},
    )
    feature.run_child_loop("rework", definition, create_strategy)
    unused_approvals = [
        approval for approval in approvals.read_listed_approvals(repo, "HEAD") if approval.reason == reason
    ]
    changed_paths = approvals.revoke_approvals(repo, unused_approvals)
    annotations = {annotation_keys.REWORK_REPORT: "", annotation_keys.PHASE: "P3"}
    feature.pipeline.commit_note(f"reworked {', '.join(cascade)}", annotations, changed_paths)


def _require_user_approval(feature: Feature, gate_name: str, report_path: str, decision: ReversalDecision) -> None:
    """Stop at `gate_name` until the user approves it. An over-budget `decision` also escalates the pipeline."""
    question = f"grant the reversal in {report_path}? It requires approval, because {decision.reason}"
    try:
        feature.require_approval(gate_name, question)
    except PipelineStopped as stopped:
        if decision.outcome == "ask":
            raise
        finding = f"{report_path}: {decision.reason}; run `orchestrator approve` to grant it anyway"
        feature.pipeline.escalate("budget", decision.reason, [finding])
        raise PipelineStopped(loop=feature.pipeline.state) from stopped


def _close_blocked_loops(feature: Feature, reason: str) -> None:
    for state in feature.read_loop_states().values():
        is_phase_or_review = state.definition.loop_type in (LoopType.PHASE, LoopType.REVIEW)
        if is_phase_or_review and state.stop_rule == "blocked" and not state.is_finished:
            with open_session(
                feature.session.repo, state.definition.id, feature.options.emit, holds_lock=True
            ) as session:
                amend.close_loop(session, reason)


def _grant_missing_approvals(repo: Repo, paths: list[str], reason: str) -> None:
    """Grant a ratchet approval for each of `paths` that has no listed or consumed approval with `reason`."""
    existing_approvals = (
        *approvals.read_listed_approvals(repo, "HEAD"),
        *approvals.read_consumed_approvals(repo, "HEAD"),
    )
    approved_paths = {approval.path for approval in existing_approvals if approval.reason == reason}
    if missing_paths := [path for path in paths if path not in approved_paths]:
        approvals.grant_approvals(repo, missing_paths, reason)


def _fetch_pending_report(feature: Feature, blocked_loop: LoopState) -> str | None:
    """Return the path of the last undecided defect report. A task's report is copied from its branch and committed."""
    repo = feature.session.repo
    loop_id = blocked_loop.definition.id
    revision = "HEAD"
    if blocked_loop.definition.loop_type == LoopType.TASK:
        revision = find_loop_branch(repo, loop_id) or "HEAD"
    for path in reversed(repo.git.list_directory(revision, DEFECT_REPORTS)):
        if path.endswith(".md") and feature.get_annotation(path) in ("", annotation_keys.REPORT_PENDING):
            if repo.read_committed_file("HEAD", path) is None:
                repo.write_file(path, repo.read_committed_file(revision, path) or b"")
                feature.pipeline.commit_note(f"{loop_id} filed {path}", paths=[path])
            return path
    return None


def _commit_grant(feature: Feature, report_path: str, cascade: list[str], assessment: Assessment) -> None:
    """Increment the version of each document in `cascade`, append to the revision log, and commit the grant.

    The documents are read from HEAD, so that a retry after a crash does not increment a version twice.
    """
    repo = feature.session.repo
    texts = {path: _increment_version(decode_text(repo.read_committed_file("HEAD", path) or b"")) for path in cascade}
    row = (format_timestamp(), report_path, assessment.classification, ", ".join(cascade), assessment.reason)
    cells = [escape_inline(feature.session.secrets.sanitize_text(cell)) for cell in row]
    revision_log = decode_text(repo.read_committed_file("HEAD", REVISION_LOG) or _REVISION_LOG_HEADER)
    texts[REVISION_LOG] = f"{revision_log}| {' | '.join(cells)} |\n"
    for path, text in texts.items():
        repo.write_file(path, text)
    annotations = {
        annotation_keys.REVERSAL_COUNT: str(feature.reversal_count + 1),
        annotation_keys.REWORK_REPORT: report_path,
        annotation_keys.REWORK_CASCADE: "\n".join(cascade),
        report_path: annotation_keys.REPORT_GRANTED,
        annotation_keys.GRANT_DIGEST: _compute_digest(texts[cascade[0]]),
    }
    feature.pipeline.commit_note(f"granted {report_path}", annotations, texts)


def _increment_version(text: str) -> str:
    """Increment `version` in the front matter of `text`. A document without one gets version 2."""
    if _VERSION.search(text):
        return _VERSION.sub(lambda match: f"{match[1]}{int(match[2]) + 1}", text)
    if text.startswith("---\n"):
        return "---\nversion: 2\n" + text.removeprefix("---\n")
    return f"---\nversion: 2\n---\n{text}"


def _compute_digest(text: str) -> str:
    return compute_fingerprint([text])
