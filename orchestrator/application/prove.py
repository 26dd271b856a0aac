"""Run the proof's analyzers on the user's checkout, with no loop. `ratchet check --check` uses this."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from orchestrator.checks.findings import Observation
from orchestrator.proof.analyzers.edited_tests import EditOutcome, classify_test_edits
from orchestrator.proof.change_set import build_change_set, get_allowed_edits, write_baseline_tree, write_working_tree
from orchestrator.proof.executor import BaseResults, CleanCheckoutExecutor
from orchestrator.ratchet.baseline import Baseline
from orchestrator.ratchet.model import Weakening
from orchestrator.runtime.check_runner import CheckRunner
from orchestrator.runtime.session import open_session
from orchestrator.state.definition import LoopDefinition
from orchestrator.store.events import Listener
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.process.cancellation import Cancellation

_SESSION_NAME = "ratchet-check"  # Names the lock's holder, the logs and the temporary checkout.


def classify_checkout_edits(
    repo: Repo,
    baseline: Baseline,
    edits: Sequence[Weakening],
    commands: Sequence[str],
    emit: Listener,
    cancellation: Cancellation,
) -> dict[Weakening, EditOutcome]:
    """Classify the test `edits` between `baseline` and the files on disk, by running the check `commands`."""
    with open_session(repo, _SESSION_NAME, emit, cancellation) as session:
        workspace = session.workspace
        allowed_edits = get_allowed_edits(baseline)
        approved_paths = allowed_edits.approved_paths - {edit.path for edit in edits}
        change_set = build_change_set(
            repo,
            write_baseline_tree(repo, baseline),
            write_working_tree(repo, workspace.select_committable(workspace.current.dirty)),
            commands,
            allowed_edits=replace(allowed_edits, approved_paths=approved_paths),
            select_work=workspace.inventory.select_work,
        )

        def run_base() -> Observation:
            return executor.run_check(change_set.base_tree, "at the base")

        executor = CleanCheckoutExecutor(
            repo,
            _SESSION_NAME,
            CheckRunner(session, LoopDefinition(_SESSION_NAME, check=tuple(commands))).run_in_target,
            lambda: BaseResults.from_observation(run_base()),
            partial(workspace.list_clean_inputs, change_set.base_tree, change_set.working_tree, commands),
        )
        with executor:
            if start_error := run_base().start_error:
                raise OrchestratorError(
                    f"the check cannot start: {start_error}", "fix the command, or install what it needs."
                )
            head_run = executor.run_check(change_set.head_tree, "on the new source")
            if head_run.findings and not head_run.results:
                raise OrchestratorError(
                    f"the check fails and names no test, so it cannot classify edits: {head_run.findings[0].summary}",
                    "make it pass first, or omit `--check`.",
                )
            return classify_test_edits(edits, head_run, change_set, executor)
