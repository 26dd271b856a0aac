"""Approval gates. An approval is valid only for the digest of the files that the gate displayed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from orchestrator.checks.findings import compute_fingerprint
from orchestrator.pipeline import annotation_keys
from orchestrator.pipeline.artifacts import DESIGN, parse_open_questions
from orchestrator.runtime.parent_loop import ParentLoop
from orchestrator.runtime.session import LoopSession
from orchestrator.state.layout import OVERRIDES_DIRECTORY, PLAN_DIRECTORY, RUN_MODE_FILE, is_managed_path
from orchestrator.state.model import LoopState
from orchestrator.store.catalog import find_record_commit
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text, read_text
from orchestrator.system.git.repo import Repo

# A gate's name is either a phase name or starts with one of these prefixes.
REVERSAL_PREFIX = "reversal-"
CRITICAL_PREFIX = "critical-"


@dataclass(frozen=True)
class Gate:
    """A request for the user's approval of `files`."""

    name: str
    question: str
    files: tuple[str, ...]
    digest: str
    changed_paths: tuple[str, ...] = ()  # The paths that differ from `previous_commit`.
    previous_commit: str | None = None  # The commit that recorded the previous gate.
    open_questions: tuple[str, ...] = ()  # The design's open questions, for the P0 gate only.


def is_interactive(repo: Repo) -> bool:
    """Return whether every phase needs approval, which is the case unless the run mode is "continuous"."""
    run_mode = (read_text(repo.root / RUN_MODE_FILE) or "").strip().strip("\"'")
    return run_mode.lower() != "continuous"


def build_gate(repo: Repo, name: str, question: str) -> Gate:
    """Build the gate `name`. Its digest covers the feature's documents and, after P2, the committed code."""
    paths = sorted(file.relative_to(repo.root).as_posix() for file in (repo.root / PLAN_DIRECTORY).rglob("*.md"))
    files = tuple(path for path in paths if not is_managed_path(path))
    digest_inputs = [f"{path}\n{decode_text(repo.read_disk_file(path) or b'')}" for path in files]
    if name not in ("P0", "P1", "P2"):
        tree_entries = repo.git.list_paths("ls-tree", "HEAD")
        digest_inputs += [entry for entry in tree_entries if entry.split("\t")[1] not in ("plan", OVERRIDES_DIRECTORY)]
    questions = parse_open_questions(read_text(repo.root / DESIGN) or "") if name == "P0" else []
    return Gate(name, question, files, compute_fingerprint(digest_inputs), open_questions=tuple(questions))


def attach_changes(repo: Repo, pipeline: LoopState, pending_gate: Gate) -> Gate:
    """Return `pending_gate`, the last gate in `pipeline`, with the paths that changed since the gate before it."""
    record_indexes = [
        index for index, record in enumerate(pipeline.records) if annotation_keys.GATE_DIGEST in record.annotations
    ]
    commit = find_record_commit(repo, pipeline, record_indexes[-2]) if len(record_indexes) > 1 else None
    if not commit:
        return pending_gate
    paths = tuple(path for path in repo.list_changed_paths(commit, "HEAD") if not is_managed_path(path))
    return replace(pending_gate, changed_paths=paths, previous_commit=commit)


def is_approved(state: LoopState, current_gate: Gate) -> bool:
    return state.annotations.get(annotation_keys.get_approval_key(current_gate.name)) == current_gate.digest


def record_approval(session: LoopSession, pipeline: ParentLoop, approved_gate: Gate) -> None:
    user_name = session.repo.get_user_name()
    annotations = {annotation_keys.GATE: "", annotation_keys.get_approval_key(approved_gate.name): approved_gate.digest}
    pipeline.reopen()
    pipeline.commit_note(f"{user_name} approved: {approved_gate.question}", annotations)


def approve_gate(session: LoopSession) -> Gate:
    """Approve and return the pending gate. Raise `OrchestratorError` if its files changed after it was displayed."""
    annotations = _require_pending_gate(session)
    pending_gate = build_gate(
        session.repo, annotations[annotation_keys.GATE], annotations[annotation_keys.GATE_QUESTION]
    )
    if pending_gate.digest != annotations[annotation_keys.GATE_DIGEST]:
        raise OrchestratorError(
            f"the files have changed since the gate {pending_gate.name} was shown, so it cannot be approved.",
            "run `orchestrator pipeline run` to show the current files, then approve.",
        )
    record_approval(session, ParentLoop(session, session.state.definition), pending_gate)
    return pending_gate


def reject_gate(session: LoopSession, reason: str) -> str:
    """Reject the pending gate and return its name. A phase runs again with `reason`; a reversal is denied."""
    annotations = _require_pending_gate(session)
    reason = session.secrets.sanitize_text(reason)
    name = annotations[annotation_keys.GATE]
    if name.startswith(REVERSAL_PREFIX):
        updates = _build_denial_annotations(annotations)
    else:
        phase = "P5" if name.startswith(CRITICAL_PREFIX) else name
        count_key = annotation_keys.get_rejection_count_key(phase)
        updates = {
            annotation_keys.PHASE: phase,
            annotation_keys.get_rejection_reason_key(phase): reason,
            count_key: str(int(annotations.get(count_key, 0)) + 1),
        }
    pipeline = ParentLoop(session, session.state.definition)
    pipeline.reopen()
    pipeline.commit_note(
        f"{session.repo.get_user_name()} rejected {name}: {reason}", {annotation_keys.GATE: "", **updates}
    )
    return name


def _build_denial_annotations(annotations: Mapping[str, str]) -> dict[str, str]:
    """Return the annotations that deny each pending defect report in `annotations`.

    The denial is also recorded against the binding artifact, so that a later report against it requires approval.
    """
    report_paths = [key for key, value in annotations.items() if value == annotation_keys.REPORT_PENDING]
    updates = dict.fromkeys(report_paths, annotation_keys.REPORT_DENIED)
    for report_path in report_paths:
        if binding_path := annotations.get(annotation_keys.get_binding_key(report_path)):
            updates[annotation_keys.get_denial_key(binding_path)] = report_path
    return updates


def _require_pending_gate(session: LoopSession) -> Mapping[str, str]:
    """Return the pipeline's annotations. Raise `OrchestratorError` if no gate is pending."""
    annotations = session.state.annotations if session.state_file.exists else {}
    if not annotations.get(annotation_keys.GATE):
        raise OrchestratorError("no gate is waiting for approval.", "run `orchestrator status` to list the loops.")
    return annotations
