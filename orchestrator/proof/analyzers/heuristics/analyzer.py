"""Turn the heuristics' warnings about the added code, such as a hard-coded test output, into doubts."""

from functools import partial

from orchestrator.proof.analyzers.heuristics.model import HeuristicInput
from orchestrator.proof.analyzers.heuristics.search import find_heuristic_warnings
from orchestrator.proof.change_set import ChangeSet
from orchestrator.proof.executor import CheckExecutor
from orchestrator.proof.result import Doubt, DoubtKind, ProofResult
from orchestrator.system.git.trees import list_tree_entries


def analyze_heuristic_warnings(change_set: ChangeSet, executor: CheckExecutor) -> ProofResult:
    """Return one doubt for each kind of warning in each changed file. No check is run."""
    repo, tree = change_set.repo, change_set.working_tree
    inputs = HeuristicInput(
        change_set.changes,
        list_tree_entries(repo, tree),
        partial(repo.read_committed_file, tree),
        change_set.entry_points.text,
    )
    doubts_by_key: dict[str, Doubt] = {}
    for warning in find_heuristic_warnings(inputs):
        key = f"{warning.kind} {warning.path}"
        doubts_by_key.setdefault(key, Doubt(DoubtKind.HEURISTIC_WARNING, f"{warning}.", key))
    return ProofResult(doubts=tuple(doubts_by_key.values()))
