"""The summary that is printed when a loop ends, and the corresponding exit code."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from orchestrator.cli import exit_codes
from orchestrator.cli.output import print_json, print_line
from orchestrator.cli.progress import ProgressPrinter
from orchestrator.state import record_text
from orchestrator.state.layout import PLAN_DIRECTORY
from orchestrator.state.model import LoopState
from orchestrator.state.records import ProofRecord, truncate_lines
from orchestrator.store.catalog import find_better_record
from orchestrator.store.escalation import build_escalation, format_resume_command
from orchestrator.store.events import LoopFinished
from orchestrator.store.locations import get_branch_prefix, summarize_state
from orchestrator.system.errors import SignalInterrupt, SuspendedError
from orchestrator.system.git.repo import Repo
from orchestrator.system.process.cancellation import Cancellation
from orchestrator.system.text import format_count, strip_control_characters, to_single_line
from orchestrator.workspace.lifecycle import format_merge_command

MAX_SECTION_LINES = 10


@contextmanager
def track_progress(as_json: bool = False) -> Iterator[tuple[ProgressPrinter, Cancellation]]:
    """Display progress and convert signals to a cancellation. With `as_json`, an interruption prints the last state."""
    cancellation = Cancellation()
    progress = ProgressPrinter()
    try:
        with cancellation.handle_signals(), progress.show_status_line():
            yield progress, cancellation
    except (SignalInterrupt, SuspendedError):
        state = progress.latest_state
        if as_json and state:
            print_json(summarize_state(state, state.path).to_json())
        raise


def report_outcome(
    event: LoopFinished | None,
    repo: Repo,
    checkout: Repo,
    as_json: bool,
    *,
    include_json: bool = True,
    include_next_step: bool = True,
) -> int:
    """Print the outcome in `event` and return the exit code. The command ran in `repo`, and the loop in `checkout`."""
    assert event is not None
    state = event.state
    definition = state.definition
    is_separate_worktree = checkout.root != repo.root
    state_path = str(checkout.root / state.path) if is_separate_worktree else state.path
    if as_json and include_json:
        print_json(summarize_state(state, state_path).to_json())
    totals = f"{format_count(state.iteration, 'iteration')}; {record_text.format_total_usage(state.usage)}"
    if definition.sandbox:
        totals += "; in the sandbox"
    print_message = partial(print_line, err=as_json)

    if state.status == "escalated":
        report_escalation(state, state_path, as_json)
        report_best_iteration(state, repo, checkout, as_json)
        return exit_codes.ESCALATED
    if state.is_active:
        print_message(
            f"{definition.phase}: Paused ({definition.id}): {event.pause_reason}, after {totals}.", fg="yellow"
        )
        if state.awaits_review:
            report_proposals(definition.id, state.proposals, as_json)
        else:
            print_message(f"Continue with {format_resume_command(state)}.")
        return exit_codes.PAUSED

    observation_text = record_text.format_observation(state.observation)
    if definition.report_only:
        print_message(f"{definition.phase}: Report ({definition.id}): {observation_text}")
    else:
        print_message(f"{definition.phase}: Done ({definition.id}): {observation_text}. {totals}.", fg="green")
    report_proof(state.proof, as_json, has_metric=state.score is not None)
    _print_section("Rewritten tests, whose original versions still pass:", state.rewrites, err=as_json)
    print_message(f"Record: {state_path}")
    if is_separate_worktree:
        merge_command = format_merge_command(repo, get_branch_prefix(repo) + definition.id)
        print_message(f"The work is on its own branch. Merge it with {merge_command}.")
    if include_next_step and not definition.report_only and not definition.context.delivery_record:
        report_next_step(definition.id, as_json)
    return exit_codes.OK


def report_next_step(loop_id: str, as_json: bool) -> None:
    print_line(f"Next, create a clean branch: `orchestrator finish {loop_id}`", err=as_json, bold=True)


def report_best_iteration(state: LoopState, repo: Repo, checkout: Repo, as_json: bool) -> None:
    """Print an escalated loop's best result, and the command that restores it if it is not the current one."""
    if state.score:
        print_line(f"The metric went {state.score}, and the files are those of the best iteration.", err=as_json)
        return
    best = find_better_record(checkout, state)
    if not best:
        return
    git = "git" if checkout.root == repo.root else shlex.join(["git", "-C", str(checkout.root)])
    position = f"after iteration {best.record.iteration}" if best.record.iteration else "at the start"
    commit = best.commit[:8]
    # `git apply --index` fails rather than overwrite uncommitted edits.
    restore_command = (
        f"{git} diff --binary --no-ext-diff HEAD {commit} -- :/ ':/!{PLAN_DIRECTORY}' | {git} apply --index"
    )
    print_line(f"It was better {position}, in {commit}. To go back: `{restore_command}`", err=as_json)


def report_proof(proof: ProofRecord | None, as_json: bool, *, has_metric: bool = False) -> None:
    """Print the evidence and the doubts in `proof`."""
    if proof is None:
        return
    print_section = partial(_print_section, err=as_json)
    if has_metric:
        print_section("Unproven. The check passes, but:", proof.doubts, "yellow")
        heading = "Measured:" if proof.doubts else "Proven. The check passes on a fresh checkout, and:"
        print_section(heading, proof.evidence)
    elif proof.verdict == "proven":
        heading = "Proven. On a fresh checkout these fail without the change, and pass with it:"
        print_section(heading, proof.evidence, "green")
        print_line("The proof covers only what the check tests. Review the rest of the change.", err=as_json)
    else:
        print_section("Unproven. The check passes, but:", proof.doubts, "yellow")
        print_section("These do fail without the change, and pass with it:", proof.evidence)
    if proof.has_test_results is False:
        print_line("The check gave no per-test results, so a test that no longer runs is not detected.", err=as_json)
    print_section("Flaky, and so not counted:", proof.flaky_tests, "yellow")
    print_section("Still failing, as they did at the start:", proof.excused_tests, "yellow")


def report_proposals(loop_id: str, paths: Sequence[str], as_json: bool) -> None:
    """Print the test files in `paths` that await review, if any."""
    if paths:
        _print_section("Proposed changes to tests:", paths, err=as_json)
        print_line(f"Accept or reject them with `orchestrator review {loop_id}`.", err=as_json)


def report_escalation(state: LoopState, state_path: str, as_json: bool) -> None:
    """Print the stop rule, the next step, and the `Blocked` line that Planifest specifies."""
    definition = state.definition
    escalation = build_escalation(state)
    usage_text = record_text.format_total_usage(state.usage)
    print_line(f"Stopped by the rule {escalation.rule}. Spent: {usage_text}.\n{escalation.next_step}", err=True)
    phase = state.annotations.get("phase", definition.phase)
    print_line(f"{phase}: Blocked ({definition.id}): {to_single_line(escalation.finding, 1000)}", err=as_json, fg="red")
    print_line(f"Escalation context: {state_path}", err=as_json)


def _print_section(heading: str, lines: Sequence[str], color: str | None = None, *, err: bool) -> None:
    if not lines:
        return
    print_line(heading, err=err, fg=color)
    for line in truncate_lines(MAX_SECTION_LINES, lines):
        print_line(f"  {strip_control_characters(line)}", err=err)
