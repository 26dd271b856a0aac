"""The `review` command."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from orchestrator.application import review
from orchestrator.application.review import Proposal
from orchestrator.cli import exit_codes
from orchestrator.cli.completion import complete_loop_ids
from orchestrator.cli.outcome import (
    report_outcome,
    track_progress,
)
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.cli.progress import ProgressPrinter
from orchestrator.config.settings import load_config
from orchestrator.runtime.check_strategy import CheckStrategy
from orchestrator.runtime.launcher import LoopOptions, run_loop
from orchestrator.runtime.session import open_session
from orchestrator.state.definition import LoopType
from orchestrator.store.escalation import format_extend_command, format_resume_command
from orchestrator.store.worktrees import check_out_loop
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn
from orchestrator.system.text import strip_control_characters

_DIFF_COLORS = {"+": "green", "-": "red", "@": "cyan"}


@click.command("review")
@click.argument("loop_id", metavar="[ID]", required=False, shell_complete=complete_loop_ids)
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--accept", is_flag=True, help="Approve the changes to each PATH, or to all files.")
@click.option("--reject", is_flag=True, help="Restore those tests instead.")
@click.option("--reason", metavar="TEXT", default="", help="The reason. With --reject, it is added to the next prompt.")
@json_option
def command(loop_id: str | None, paths: tuple[str, ...], accept: bool, reject: bool, reason: str, as_json: bool) -> int:
    """Show the test changes that a loop proposes, and accept or reject them.

    The ID of a plan run or of the pipeline covers all of its loops.
    """
    if accept and reject:
        raise click.UsageError("--accept and --reject cannot be used together.")
    if reject and not reason.strip():
        raise OrchestratorError("--reject needs a reason.", 'give the agent one with `--reason "..."`.')
    with Repo.discover() as repo:
        require_outside_turn(repo, "review")
        proposals = _filter_proposals(repo, review.find_proposals(repo, loop_id), paths)
        if not proposals and (accept or reject):
            raise OrchestratorError("no change to a test is awaiting review.", "see `orchestrator status`.")
        proposals = [proposal._replace(loop=check_out_loop(proposal.loop)) for proposal in proposals]
        if not (accept or reject):
            _print_proposals(proposals, as_json)
            if proposals and not as_json:
                decision, reason = _prompt_for_decision(loop_id)
                accept = decision == "accept"
                reject = decision == "reject"
        if accept:
            return _accept_proposals(repo, proposals, reason.strip() or "accepted in review", as_json)
        if reject:
            _reject_proposals(proposals, reason, as_json)
    return exit_codes.OK


def _filter_proposals(repo: Repo, proposals: list[Proposal], path_arguments: Sequence[str]) -> list[Proposal]:
    """Restrict `proposals` to `path_arguments`, if any. Each is relative to the repository root or to the cwd."""
    proposed_paths = {path for proposal in proposals for path in proposal.paths}
    requested_paths = set()
    for argument in path_arguments:
        path = argument if argument in proposed_paths else repo.get_relative_path(Path(argument))
        if path not in proposed_paths:
            path_list = ", ".join(sorted(proposed_paths)) or "none"
            raise OrchestratorError(
                f"no change to {argument} waits for review.", f"files with proposed changes: {path_list}."
            )
        requested_paths.add(path)
    selected_paths = requested_paths or proposed_paths
    selected_proposals = []
    for proposal in proposals:
        if paths := [path for path in proposal.paths if path in selected_paths]:
            selected_proposals.append(proposal._replace(paths=paths))
    return selected_proposals


def _print_proposals(proposals: Sequence[Proposal], as_json: bool) -> None:
    proposal_diffs = [
        (proposal, review.get_proposal_diff(proposal.loop.repo, proposal.state, proposal.paths))
        for proposal in proposals
    ]
    if as_json:
        print_json(
            [
                {"id": proposal.loop.id, "proposals": proposal.paths, "reason": proposal.reason, "diff": diff}
                for proposal, diff in proposal_diffs
            ]
        )
        return
    for proposal, diff in proposal_diffs:
        goal = proposal.state.definition.goal or "make the check pass"
        print_line(strip_control_characters(f"{proposal.loop.id}: {goal}"), bold=True)
        print_line(strip_control_characters(f"The agent's reason: {proposal.reason or 'it gave none.'}\n"))
        for line in strip_control_characters(diff).split("\n"):
            print_line(line, fg=_DIFF_COLORS.get(line[:1]))
        print_line()
    if not proposals:
        print_line("No change to a test is awaiting review.")


def _prompt_for_decision(loop_id: str | None) -> tuple[str, str]:
    """Return the user's decision and reason. Without a terminal, print the commands to use and return "later"."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        review_command = f"orchestrator review {loop_id}" if loop_id else "orchestrator review"
        print_line(f'Decide with `{review_command} --accept`, or `{review_command} --reject --reason "..."`.')
        return "later", ""
    decision = click.prompt("Your decision", type=click.Choice(["accept", "reject", "later"]), default="later")
    reason = click.prompt("Tell the agent why") if decision == "reject" else ""
    return decision, reason


def _accept_proposals(repo: Repo, proposals: Sequence[Proposal], reason: str, as_json: bool) -> int:
    """Accept `proposals`. A single `run` loop that was paused for this review continues without calling its agent."""
    for loop, _, paths in proposals:
        with open_session(loop.repo, loop.id, ProgressPrinter()) as session:
            review.accept_proposal(session, paths, reason)
        print_line(strip_control_characters(f"Accepted for {loop.id}: {', '.join(paths)}."), err=as_json)
    loop, state, _ = proposals[0]
    if len(proposals) > 1 or state.definition.loop_type != LoopType.RUN or not state.awaits_review:
        _report_decision(proposals, "accepted", as_json)
        return exit_codes.OK
    with track_progress(as_json) as (progress, cancellation):
        options = LoopOptions(CheckStrategy, progress, cancellation, config=load_config(repo.root), max_calls=0)
        run_loop(options, loop.repo, loop.id)
    return report_outcome(progress.final_event, repo, loop.repo, as_json)


def _reject_proposals(proposals: Sequence[Proposal], reason: str, as_json: bool) -> None:
    rejected_proposals = []
    for proposal in proposals:
        loop = proposal.loop
        with open_session(loop.repo, loop.id, ProgressPrinter()) as session:
            state = review.reject_proposal(session, proposal.paths, reason)
        rejected_proposals.append(proposal._replace(state=state))
        print_line(strip_control_characters(f"Restored for {loop.id}: {', '.join(proposal.paths)}."), err=as_json)
    _report_decision(rejected_proposals, "rejected", as_json)


def _report_decision(proposals: Sequence[Proposal], decision: str, as_json: bool) -> None:
    """Print the commands that continue each loop. `decision` is "accepted" or "rejected", and is also a JSON key."""
    next_steps = []
    for _, state, _ in proposals:
        resume_command = format_resume_command(state)
        if state.is_active and (state.has_remaining_calls or decision == "accepted"):
            next_steps.append(f"Continue with {resume_command}.")
        else:
            next_steps.append(f"Run `{format_extend_command(state)}`, then continue with {resume_command}.")
    print_line("\n".join(dict.fromkeys(next_steps)), err=as_json)
    if as_json:
        print_json([{"id": proposal.loop.id, decision: proposal.paths} for proposal in proposals])
