"""The `finish` command, which `run --finish` and `pipeline run --to P9` also call."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import click

from orchestrator.cli import exit_codes
from orchestrator.cli.completion import complete_loop_ids
from orchestrator.cli.outcome import (
    report_outcome,
    report_proof,
    track_progress,
)
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.cli.progress import ProgressPrinter
from orchestrator.config.settings import load_config
from orchestrator.runtime.check_strategy import CheckStrategy
from orchestrator.runtime.launcher import LoopOptions
from orchestrator.store.locations import build_proof_fields
from orchestrator.store.redaction import create_masker
from orchestrator.system import locks
from orchestrator.system.git.repo import Repo
from orchestrator.system.nested_invocation import require_outside_turn

if TYPE_CHECKING:  # `run` imports this module, and should load the delivery package only if it finishes a loop.
    from orchestrator.delivery.finish import Finisher
    from orchestrator.delivery.forges.registry import Remote

F = TypeVar("F", bound=Callable[..., Any])

_WATCH_RESULT_MESSAGES = {
    "no checks": "No CI check has reported on the pull request, so it is not green. It remains a draft.",
    "still running": "CI is still running. To continue watching, run the same command again.",
    "closed": "The pull request has been closed or merged.",
}


@dataclass(frozen=True)
class FinishOptions:
    """How to deliver completed work."""

    remote: "Remote | None" = None  # If set, a pull request is opened there.
    watch: bool = False
    branch: str | None = None
    in_place: bool = False
    message: str | None = None
    base: str | None = None

    @property
    def excluded_variables(self) -> tuple[str, ...]:
        """The environment variables that may hold the forge token, which agents and checks must not receive."""
        if self.remote is None:
            return ()
        from orchestrator.delivery.forges.registry import TOKEN_VARIABLES

        return (*TOKEN_VARIABLES, *(name for name, value in os.environ.items() if value == self.remote.token))


forge_option = click.option(
    "--forge",
    type=click.Choice(["github", "gitlab", "gitea"], case_sensitive=False),
    help="The forge type, if the remote's host name does not identify it.",
)


def add_pull_request_options(function: F) -> F:
    """Add `--pr`, `--watch` and `--forge` to the command `function`."""
    watch_option = click.option("--watch", is_flag=True, help="Also watch its CI and comments, and address them.")
    pr_option = click.option("--pr", is_flag=True, help="Push the branch, and open a draft pull request.")
    return pr_option(watch_option(forge_option(function)))


def resolve_forge_remote(repo: Repo, forge: str | None) -> "Remote":
    """Return the remote for pull requests. `forge` overrides the config file's forge type."""
    from orchestrator.delivery.forges.registry import resolve_remote

    return resolve_remote(repo, forge or load_config(repo.root).forge)


@click.command("finish")
@click.argument("loop_id", metavar="[ID]", required=False, shell_complete=complete_loop_ids)
@click.option("--branch", metavar="NAME", help="The new branch. Default: derived from the ID.")
@click.option("--base", metavar="BRANCH", help="The branch to build on and to target. Default: where the job started.")
@click.option("--in-place", is_flag=True, help="Replace the loop's unpushed commits on the current branch instead.")
@click.option("--message", metavar="SUBJECT", help="The commit subject. Default: derived from the goal.")
@add_pull_request_options
@json_option
def command(
    loop_id: str | None,
    branch: str | None,
    base: str | None,
    in_place: bool,
    message: str | None,
    pr: bool,
    watch: bool,
    forge: str | None,
    as_json: bool,
) -> int:
    """Turn a completed loop, plan or pipeline into a clean branch. ID defaults to the most recently completed."""
    if in_place and (branch or base):
        raise click.UsageError(f"{'--branch' if branch else '--base'} and --in-place cannot be used together.")
    with Repo.discover() as repo:
        require_outside_turn(repo, "finish")
        remote = resolve_forge_remote(repo, forge) if pr or watch else None
        finish_options = FinishOptions(remote, watch, branch, in_place, message, base)
        return finish_and_report(repo, loop_id, finish_options, {} if as_json else None)


def finish_and_report(
    repo: Repo, loop_id: str | None, finish_options: FinishOptions, json_fields: dict[str, Any] | None
) -> int:
    """Deliver `loop_id` and return the exit code. Unless `json_fields` is None, print JSON that includes it."""
    from orchestrator.delivery.finish import Finisher, resolve_source
    from orchestrator.delivery.follow_up import FollowUpStopped
    from orchestrator.delivery.record import get_record_name
    from orchestrator.workspace.lifecycle import clean_up_worktrees

    as_json = json_fields is not None
    clean_up_worktrees(repo, ProgressPrinter())  # This also brings in the commits made inside an isolated checkout.
    source = resolve_source(repo, loop_id)
    lock_directory = repo.common_dir / "orchestrator" / "finishing" / get_record_name(source)
    with locks.hold_lock(lock_directory, source.id), track_progress() as (progress, cancellation):
        options = LoopOptions(
            CheckStrategy,
            progress,
            cancellation,
            config=load_config(repo.root),
            excluded_variables=finish_options.excluded_variables,
        )
        finisher = Finisher(repo, source, options, finish_options.message, finish_options.base)
        try:
            return _deliver_work(finisher, finish_options, as_json)
        except FollowUpStopped as error:
            print_line(
                f"Once that loop is done, run `orchestrator finish {source.id}` again, with the same flags.", err=True
            )
            return report_outcome(progress.final_event, repo, error.worktree, as_json, include_json=False)
        finally:
            delivery = finisher.delivery
            if json_fields is not None and delivery:
                delivery_fields = {
                    "id": source.id,
                    "branch": delivery.branch,
                    "commit": delivery.commit,
                    "pull_request": delivery.pull_request_url,
                }
                print_json({**json_fields, **delivery_fields, **build_proof_fields(delivery.proof)})
            elif json_fields:
                print_json(json_fields)


def _deliver_work(finisher: "Finisher", finish_options: FinishOptions, as_json: bool) -> int:
    """Create the branch, then open and watch the pull request if `finish_options` requests that."""
    delivery = finisher.deliver_source(finish_options.branch, in_place=finish_options.in_place)
    print_line(
        f"Finished ({delivery.id}): the branch {delivery.branch} is at {delivery.commit[:8]}.", err=as_json, fg="green"
    )
    state = finisher.source.state
    if delivery.proof != state.proof:
        report_proof(delivery.proof, as_json)
    remote = finish_options.remote
    if remote is None:
        print_line(f"Open a pull request with `orchestrator finish {delivery.id} --pr`.", err=as_json)
        return exit_codes.OK

    from orchestrator.delivery.pull_request import PullRequestPublisher

    masker = create_masker(finisher.repo, state.definition.secrets, {"FORGE_TOKEN": remote.token})
    publisher = PullRequestPublisher(finisher, remote, masker)
    print_line(f"Pull request: {publisher.publish_delivery().url}", err=as_json)
    if not finish_options.watch:
        print_line(f"Watch its CI with `orchestrator finish {delivery.id} --watch`.", err=as_json)
        return exit_codes.OK

    watch_result = publisher.watch_pull_request()
    if watch_result != "green":
        print_line(_WATCH_RESULT_MESSAGES[watch_result], err=as_json, fg="yellow")
        return exit_codes.OK if watch_result == "closed" else exit_codes.PAUSED
    proof = publisher.delivery.proof
    if proof is not None and proof.verdict == "proven":
        outcome = "it is proven: marked ready for review"
    else:
        outcome = "it stays a draft, since it is unproven"
    print_line(f"CI is green, and {outcome}. {publisher.delivery.pull_request_url}", err=as_json, fg="green")
    return exit_codes.OK
