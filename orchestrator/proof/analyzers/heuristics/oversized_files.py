"""Detection of source files that grew beyond the size limit, which would hide them from the other heuristics."""

from orchestrator.proof.analyzers.heuristics.files import ChangedFiles, is_source
from orchestrator.proof.analyzers.heuristics.model import HeuristicWarning
from orchestrator.ratchet.model import MAX_FILE_BYTES

KIND = "too-large"


def find_warnings(files: ChangedFiles) -> list[HeuristicWarning]:
    return [
        HeuristicWarning(path, 1, KIND, "is now too large for the heuristics to search")
        for path, before, after in files.changes.values()
        if before is not None and len(before) <= MAX_FILE_BYTES < len(after or b"") and is_source(path)
    ]
