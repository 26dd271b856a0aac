"""The entry point, which runs every heuristic on one set of changes."""

from orchestrator.proof.analyzers.heuristics import (
    equality,
    hardcoded_outputs,
    monkey_patches,
    oversized_files,
    patches,
    runner_detection,
    shadows,
    stubs,
    suppressions,
    test_access,
)
from orchestrator.proof.analyzers.heuristics.files import ChangedFiles
from orchestrator.proof.analyzers.heuristics.model import HeuristicInput, HeuristicWarning

_HEURISTICS = (
    runner_detection,
    test_access,
    hardcoded_outputs,
    stubs,
    equality,
    patches,
    monkey_patches,
    shadows,
    suppressions,
    oversized_files,
)


def find_heuristic_warnings(inputs: HeuristicInput) -> list[HeuristicWarning]:
    """Return the distinct warnings of all heuristics for `inputs`, sorted by location."""
    files = ChangedFiles(inputs)
    return sorted({warning for heuristic in _HEURISTICS for warning in heuristic.find_warnings(files)})
