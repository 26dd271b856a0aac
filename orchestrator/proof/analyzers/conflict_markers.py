"""Find the merge conflict markers that a change adds. A check that does not read their file still passes."""

import re
from collections import Counter

from orchestrator.checks.findings import Finding
from orchestrator.proof.change_set import ChangeSet
from orchestrator.proof.executor import CheckExecutor
from orchestrator.proof.result import ProofResult
from orchestrator.system import globs

# The separator `=======` is not searched for, because it also underlines headings.
_MARKER_LINE = re.compile(rb"^(?:<{7}|>{7})(?: [^\r\n]*|(?=\r?$))", re.M)


def analyze_conflict_markers(change_set: ChangeSet, executor: CheckExecutor) -> ProofResult:
    """Return a finding for each file with a new marker. A marker that moved from another file is not new."""
    excluded_paths = change_set.uncommitted_source_paths | change_set.uncommitted_test_paths
    markers_by_path = {
        change.path: (_count_markers(change.before), _count_markers(change.after))
        for change in change_set.changes
        if change.path not in excluded_paths and not globs.matches_any(change.path, change_set.allowed_edits.globs)
    }
    removed_markers = sum((before - after for before, after in markers_by_path.values()), Counter[bytes]())
    findings = tuple(
        Finding(
            f"new merge conflict markers in {path}",
            "Resolve the conflict, keeping the intent of both sides, and remove the markers. If the file must contain "
            f"them, report that you are blocked: the user can permit them with `--allow-edit {path}`.",
        )
        for path, (before, after) in markers_by_path.items()
        if after - before - removed_markers
    )
    return ProofResult(findings=findings)


def _count_markers(content: bytes | None) -> Counter[bytes]:
    if content is None or b"\0" in content:
        return Counter()
    return Counter(_MARKER_LINE.findall(content))
