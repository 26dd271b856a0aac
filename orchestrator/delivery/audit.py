"""Audit delivered commits: each must have a tree that its record lists, and the record's loops must pass the audit."""

import re
from collections import defaultdict
from collections.abc import Iterator

from orchestrator.delivery import record
from orchestrator.delivery.record import RECORD_REF_PREFIX, RECORD_TRAILER, Delivery
from orchestrator.store.audit import SQUASHED_NOTE, AuditResult, audit_loops
from orchestrator.system.git.repo import Repo

# Git parses trailers only in the last paragraph, and a commit-msg hook may have appended another paragraph.
_TRAILER_PATTERN = re.compile(rf"^{RECORD_TRAILER}: ({RECORD_REF_PREFIX}\S+)", re.MULTILINE)
_NO_HISTORY_NOTE = "the iteration commits are not pushed, so the records are verified and the test baseline is not"
_EXCLUDE_MERGED_ARGS = ("--not", "--remotes=*/main", "--remotes=*/master")


def audit_deliveries(repo: Repo, base: str | None) -> Iterator[AuditResult]:
    """Yield a result for each record that a commit after `base` names.

    Without `base`, audit HEAD and the commits that no remote main branch has: merged ones may have been squashed.
    """
    if not repo.get_head():
        return
    revision_ranges = [(f"{base}..HEAD",)] if base else [("HEAD", *_EXCLUDE_MERGED_ARGS), ("-1", "HEAD")]
    commits_by_ref: dict[str, list[str]] = defaultdict(list)
    for revision_range in revision_ranges:
        output = repo.git("log", "-z", "--no-show-signature", "--format=%H%n%B", *revision_range, "--")
        for entry in output.split("\0"):
            commit, _, message = entry.partition("\n")
            for ref in _TRAILER_PATTERN.findall(message):
                commits_by_ref[ref].append(commit)
    for ref, commits in commits_by_ref.items():
        yield _audit_delivery(repo, ref, list(dict.fromkeys(commits)))


def _audit_delivery(repo: Repo, ref: str, commits: list[str]) -> AuditResult:
    """Audit the record at `ref`, and the `commits` that name it, which are ordered newest first."""
    delivery = record.read_delivery(repo, ref)
    if delivery is None:
        problem = f"its record is not in this clone: run `git fetch origin {ref}:{ref}`"
        return AuditResult(ref.removeprefix(RECORD_REF_PREFIX), ref, commit=commits[0], problem=problem)

    loop_heads = [delivery.source_commit, *(follow_up.head_commit for follow_up in delivery.follow_ups)]
    has_history = all(map(repo.git.resolve_object, loop_heads))
    if has_history:
        start_commit = delivery.start_commit or delivery.base_commit
        loop_results = [result for head in loop_heads for result in audit_loops(repo, start_commit, head)]
    else:
        loop_results = audit_loops(repo, None, repo.resolve_commit(ref))
    if not has_history and not any(result.id == delivery.id and result.record_count for result in loop_results):
        return AuditResult(delivery.id, ref, commit=commits[0], problem="its record has no valid state file")
    failed_results = [result for result in loop_results if result.problem]
    delivered_trees = {_resolve_tree(repo, commit) for commit in (*delivery.managed_commits, *delivery.branch_heads)}
    delivered_trees.update(delivery.trees)
    altered_commits = [commit for commit in commits if _resolve_tree(repo, commit) not in delivered_trees]

    result = AuditResult(delivery.id, ref, sum(loop_result.record_count for loop_result in loop_results))
    if altered_commits:
        result.commit = altered_commits[-1]
        result.problem = "its tree is not the one that was delivered and proved"
    elif failed_results:
        result.commit = failed_results[0].commit
        result.problem = failed_results[0].problem
    else:
        result.notes = [note for loop_result in loop_results for note in loop_result.notes]
        if not has_history:
            result.notes = [_NO_HISTORY_NOTE, *(note for note in result.notes if note != SQUASHED_NOTE)]
        result.notes.append(_describe_head_tree(repo, delivery))
    return result


def _describe_head_tree(repo: Repo, delivery: Delivery) -> str:
    status = delivery.proof.verdict if delivery.proof else "delivered"
    if _resolve_tree(repo, "HEAD") == _resolve_tree(repo, delivery.commit):
        return f"this tree is the {status} one"
    return f"the {status} tree is that of {delivery.commit[:8]}, and HEAD has a different tree"


def _resolve_tree(repo: Repo, commit: str) -> str | None:
    return repo.git.resolve_object(f"{commit}^{{tree}}")
