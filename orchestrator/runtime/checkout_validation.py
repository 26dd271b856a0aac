"""Before any agent call, make sure that an isolated checkout fails only where the user's checkout fails too."""

import re
from dataclasses import replace

from orchestrator.checks.check import HIDDEN_CHECK_SUMMARY
from orchestrator.checks.findings import Finding, Observation
from orchestrator.checks.flakes import get_failed_tests, get_passed_tests
from orchestrator.proof.executor import CheckTarget
from orchestrator.runtime.check_runner import CheckRunner
from orchestrator.state.records import format_paths
from orchestrator.system import globs
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import is_real_directory, remove_tree
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import Snapshot
from orchestrator.system.relocation import Relocation
from orchestrator.workspace.artifacts import BUILD_OUTPUT_GLOBS, CACHE_GLOBS
from orchestrator.workspace.population import OmittedFiles

_MISSING_FILE = re.compile(r"no such file|ENOENT|not ?found|cannot find|does not exist|no module", re.I)


def validate_isolated_checkout(
    runner: CheckRunner, omitted_files: OmittedFiles, before_baseline: Snapshot, baseline_run: Observation
) -> None:
    """Rerun what fails in `baseline_run` in the user's checkout. Raise OrchestratorError if it passes there."""
    checkout, workspace = runner.session.repo, runner.session.workspace
    if baseline_run.measurement:
        return  # The check passed, and the only finding asks for a better value.
    written_paths = workspace.tree.list_changes_since(before_baseline)
    if workspace.inventory.exclude_generated(written_paths) or workspace.inventory.select_check_outputs(written_paths):
        return  # A check that writes files, such as a formatter, must not run in the user's checkout.
    runner = replace(runner, definition=replace(runner.definition, hidden_check=None))
    if not baseline_run.findings or all(finding.summary == HIDDEN_CHECK_SUMMARY for finding in baseline_run.findings):
        return
    if not _may_lack_input(omitted_files, baseline_run):
        return
    with Repo.discover(checkout.origin_root) as origin:
        if origin.get_head() != checkout.get_head():
            return  # The two have different code, so their results say nothing about missing files.
        output_entries = _list_output_entries(before_baseline, workspace.current)
        if any((origin.root / entry).exists() for entry in output_entries):
            return  # The check would overwrite the user's own build output.
        origin_run = _run_in_origin(runner, origin, frozenset(get_passed_tests(baseline_run)), output_entries)
    if not _find_isolated_failure(baseline_run, origin_run):
        return
    # A second failure rules out a flaky test.
    failure = _find_isolated_failure(runner.run_commands(), origin_run)
    if failure is None:
        return

    differences = []
    hint = "run in your checkout with `--no-worktree`"
    if omitted_files.uncommitted_paths:
        differences.append(f"your uncommitted changes to {format_paths(omitted_files.uncommitted_paths)}")
        hint = f"commit what the check needs, or {hint}"
    if omitted_files.ignored_paths:
        differences.append(f"the ignored {format_paths(omitted_files.ignored_paths)}")
        hint = f"copy what the check needs with `--carry GLOB`, build it with `--setup CMD`, or {hint}"
    cause = (
        f"It lacks {', and '.join(differences)}." if differences else "The check may use a path outside the repository."
    )
    raise OrchestratorError(
        f"the check fails in the isolated checkout, and not in yours: {failure.summary}. {cause}", f"{hint}."
    )


def _may_lack_input(omitted_files: OmittedFiles, run: Observation) -> bool:
    """Return False if the checkout has all of the user's files, and in `run` only some tests fail, on no file."""
    if omitted_files.uncommitted_paths or omitted_files.ignored_paths or _has_load_error(run):
        return True
    if not get_passed_tests(run):
        return True
    return any(not finding.test or _MISSING_FILE.search(finding.detail) for finding in run.findings)


def _find_isolated_failure(isolated_run: Observation, origin_run: Observation) -> Finding | None:
    """Return a finding of `isolated_run` that `origin_run` shows to be caused by the checkout."""
    if not isolated_run.findings:
        return None
    is_load_error_fixed = _has_load_error(isolated_run) and origin_run.results and not _has_load_error(origin_run)
    is_start_error_fixed = isolated_run.start_error and not origin_run.start_error
    if not origin_run.findings or is_load_error_fixed or is_start_error_fixed:
        return isolated_run.findings[0]
    passing_tests = get_passed_tests(origin_run) & get_failed_tests(isolated_run)
    return next((finding for finding in isolated_run.findings if finding.test in passing_tests), None)


def _has_load_error(run: Observation) -> bool:
    return any(result.is_placeholder and result.result == "failed" for result in run.results)


def _list_output_entries(before_baseline: Snapshot, after_baseline: Snapshot) -> set[str]:
    """Return the ignored files and directories that the check writes, other than caches."""
    return {
        entry
        for entry in after_baseline.ignored
        if not globs.matches_any(entry, CACHE_GLOBS)
        and (entry not in before_baseline.ignored or globs.matches_any(entry, BUILD_OUTPUT_GLOBS))
    }


def _run_in_origin(
    runner: CheckRunner, origin: Repo, skipped_tests: frozenset[str], output_entries: set[str]
) -> Observation:
    """Run the check in the user's checkout `origin`, and remove the caches and `output_entries` that it creates."""
    initial_entries = _list_untracked_entries(origin)
    try:
        target = CheckTarget("in your checkout", Relocation(origin.root), skipped_tests, is_temporary=False)
        return runner.run_in_target(target)
    finally:
        for entry in _list_untracked_entries(origin) - initial_entries:
            if entry not in output_entries and not globs.matches_any(entry, (*CACHE_GLOBS, *BUILD_OUTPUT_GLOBS)):
                continue
            path = origin.root / entry
            if is_real_directory(path):
                remove_tree(path)
            else:
                path.unlink(missing_ok=True)


def _list_untracked_entries(repo: Repo) -> set[str]:
    lines = repo.git.list_paths(
        "status", "--porcelain", "--no-renames", "--untracked-files=normal", "--ignored=matching"
    )
    return {line[3:] for line in lines if line.startswith(("??", "!!"))}
