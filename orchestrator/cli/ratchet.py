"""The `ratchet` commands.

`ratchet check` must start quickly, so the modules that run loops and proofs are imported lazily.
"""

import os
from pathlib import Path

import click

from orchestrator.cli import exit_codes
from orchestrator.cli.completion import complete_loop_ids
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.ratchet import approvals
from orchestrator.ratchet.hooks.entry_points import Ratchet
from orchestrator.ratchet.model import Weakening, filter_lowered
from orchestrator.state.layout import PLAN_FILE, is_managed_path
from orchestrator.system import locks
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import strip_control_characters


@click.group("ratchet")
def command() -> None:
    """Find weakened tests and criteria, or approve a weakening."""


@command.command()
@click.option("--staged", is_flag=True, help="Check the index instead of the working tree.")
@click.option("--base", metavar="REV", help="Compare with this commit instead of HEAD.")
@click.option("--only", type=click.Choice(["lowered"]), help="Omit the edits whose severity is `changed`.")
@click.option(
    "--check", "commands", metavar="CMD", multiple=True, help="Classify `changed` edits with this test command."
)
@json_option
def check(staged: bool, base: str | None, only: str | None, commands: tuple[str, ...], as_json: bool) -> int:
    """List the weakened tests and criteria. Exit 1 if there are any."""
    if staged and (base or commands):
        raise click.UsageError(f"--staged and {'--base' if base else '--check'} cannot be used together.")
    with Repo.discover() as repo:
        ratchet = Ratchet(repo, repo.resolve_commit(base) if base else None)
        weakenings = ratchet.check_index() if staged else ratchet.check_work_tree()
        unapproved, used_approvals = ratchet.split_by_approval(weakenings)
        if commands:
            unapproved = _classify_weakenings(repo, ratchet, unapproved, commands)
        if only:
            unapproved = filter_lowered(unapproved)
        for approval in used_approvals:
            reason = strip_control_characters(approval.reason)
            print_line(f"{approval.path}: weakened, with an approval: {reason}", err=True)
        if as_json:
            print_json([_serialize_weakening(weakening) for weakening in unapproved])
        elif unapproved:
            labeled = [
                weakening._replace(detail=f"{weakening.detail} [{weakening.severity}]") for weakening in unapproved
            ]
            print_line(strip_control_characters(ratchet.explain_weakenings(labeled)))
        else:
            subject = "Nothing else" if used_approvals else "Nothing"
            print_line(f"{subject} was {'lowered' if only else 'weakened'}.")
    return exit_codes.FINDINGS if unapproved else exit_codes.OK


def _serialize_weakening(weakening: Weakening) -> dict[str, str]:
    return {"path": weakening.path, "kind": weakening.kind, "detail": weakening.detail, "severity": weakening.severity}


def _classify_weakenings(
    repo: Repo, ratchet: Ratchet, weakenings: list[Weakening], commands: tuple[str, ...]
) -> list[Weakening]:
    """Classify the `changed` edits by running `commands`: drop rewrites, and mark overfitted edits as `lowered`."""
    from orchestrator.application.prove import classify_checkout_edits
    from orchestrator.cli.outcome import track_progress
    from orchestrator.proof.analyzers.edited_tests import EditOutcome

    explanations = {
        EditOutcome.REWRITE: "It is a rewrite: the original test passes on the new source",
        EditOutcome.OVERFITTED: "It is overfitted to the code: the original test still fails",
        EditOutcome.BEHAVIOUR_CHANGE: (
            "It is a change of behaviour: the original test fails on the new source, or was removed with its code"
        ),
        EditOutcome.INCONCLUSIVE: "The check does not run it, or it fails in both versions",
    }
    edits = [weakening for weakening in weakenings if weakening.severity == "changed"]
    if not edits:
        return weakenings
    with track_progress() as (progress, cancellation):
        outcomes = classify_checkout_edits(repo, ratchet.comparator.armed, edits, commands, progress, cancellation)
    remaining_weakenings = filter_lowered(weakenings)
    for edit, outcome in outcomes.items():
        explained_edit = edit._replace(detail=f"{edit.detail}. {explanations[outcome]}")
        if outcome in (EditOutcome.REWRITE, EditOutcome.INCONCLUSIVE):
            print_line(strip_control_characters(f"{edit.path}: {explained_edit.detail}"), err=True)
        if outcome is EditOutcome.OVERFITTED:
            remaining_weakenings.append(explained_edit._replace(severity="lowered"))
        elif outcome is not EditOutcome.REWRITE:
            remaining_weakenings.append(explained_edit)
    return remaining_weakenings


@command.command()
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--reason", metavar="TEXT", required=True, help="The reason, which is recorded in the audit log.")
@click.option(
    "--loop",
    "loop_id",
    metavar="ID",
    shell_complete=complete_loop_ids,
    help="Commit the approval on this loop's branch.",
)
def approve(path: Path, reason: str, loop_id: str | None) -> None:
    """Approve one weakening of the file PATH, and commit the approval."""
    with Repo.discover() as repo:
        require_outside_turn(repo, "ratchet approve")
        relative_path = _resolve_approvable_path(repo, path)
        checkout = _check_out_unfinished_loop(repo, loop_id) if loop_id else repo
        if holder := locks.get_lock_holder(checkout.private_directory):
            raise OrchestratorError(
                f'the loop "{holder.loop_id}" is running, and would attribute this approval to its agent.',
                f"run `orchestrator stop {holder.loop_id}`, approve once it has paused, then resume.",
            )
        checkout.require_ready()
        approvals.grant_approvals(checkout, [relative_path], SecretMasker(os.environ).sanitize_text(reason))
        print_line(f"Approved one weakening of {relative_path}.")
        if not (checkout.root / relative_path).exists() and checkout.read_committed_file("HEAD", relative_path) is None:
            print_line(
                f"{relative_path} does not exist. If that is a typo, approve the correct path.", err=True, fg="yellow"
            )
        if not loop_id:
            _warn_about_other_branches(repo, relative_path)


def _check_out_unfinished_loop(repo: Repo, loop_id: str) -> Repo:
    from orchestrator.store.catalog import LoopCatalog
    from orchestrator.store.worktrees import check_out_loop

    loop = LoopCatalog(repo).find_loop(loop_id)
    state = loop.read_committed_state()
    if state and state.is_finished:
        raise OrchestratorError(f'the loop "{loop.id}" has ended, and cannot use an approval.', "omit `--loop`.")
    return check_out_loop(loop).repo


def _warn_about_other_branches(repo: Repo, path: str) -> None:
    """Warn about each loop that rejected an edit to `path` and cannot see an approval on the current branch."""
    from orchestrator.store.catalog import LoopCatalog

    for loop in LoopCatalog(repo).list_loops().values():
        if loop.repo is repo and not loop.rev:
            continue
        state = loop.read_committed_state()
        if state and not state.is_finished and path in state.recently_rejected_paths:
            print_line(
                f"{loop.id} is on a separate branch. To approve there, add `--loop {loop.id}`.", err=True, fg="yellow"
            )


def _resolve_approvable_path(repo: Repo, path: Path) -> str:
    """Return `path` relative to the repository root."""
    # Messages print paths relative to the root, and the user may paste one in any directory.
    is_root_relative = not _is_present_or_committed(repo, path) and _is_present_or_committed(repo, repo.root / path)
    relative_path = repo.get_relative_path(repo.root / path if is_root_relative else path)
    if relative_path is None or (is_managed_path(relative_path) and relative_path != PLAN_FILE):
        raise OrchestratorError(f"{path} cannot be approved.", "specify a test or a plan in this repository.")
    return relative_path


def _is_present_or_committed(repo: Repo, file: Path) -> bool:
    """Return whether `file` exists on disk or in HEAD. The weakening to approve may be its deletion."""
    if file.exists():
        return True
    relative_path = repo.get_relative_path(file)
    return relative_path is not None and repo.read_committed_file("HEAD", relative_path) is not None
