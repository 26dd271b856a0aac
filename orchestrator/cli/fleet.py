"""The `fleet` commands."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from rich.console import Console
from rich.progress import Progress

from orchestrator.cli import exit_codes
from orchestrator.cli.finish import forge_option
from orchestrator.cli.options import add_setting_options
from orchestrator.cli.output import json_option, print_json, print_line, print_table
from orchestrator.cli.progress import ProgressPrinter
from orchestrator.config.settings import parse_flag_settings
from orchestrator.fleet.messages import Amendment, Job
from orchestrator.state.budget import ResourceUsage
from orchestrator.system.errors import OrchestratorError, SignalInterrupt
from orchestrator.system.extras import require_extra
from orchestrator.system.files import read_text
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import format_count, make_slug, to_single_line

with require_extra("fleet"):
    from orchestrator.fleet import client as fleet
    from orchestrator.fleet.activities import Activities
    from orchestrator.fleet.connection import Server, open_client
    from orchestrator.fleet.worker import serve_queue

if TYPE_CHECKING:
    from temporalio.client import Client

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_SERVER_FLAGS = ("address", "namespace", "tls", "ca", "cert", "key")  # In the order of the fields of `Server`.
_TABLE_HEADER = ("LOOP", "REPO", "STATUS", "ITERATION", "SPEND", "PULL REQUEST", "OUTSTANDING")

queue_option = click.option(
    "--queue", default="orchestrator", metavar="NAME", help="The task queue. Default: orchestrator."
)
total_cost_option = click.option(
    "--max-total-cost", type=click.FloatRange(0, min_open=True), metavar="USD", help="The budget for all repositories."
)
repo_filter_option = click.option(
    "--repo", "repos", multiple=True, metavar="URL", help="Repeatable. Default: every escalated repository."
)


def add_server_options(function: F) -> F:
    """Add the options in `_SERVER_FLAGS` to the command `function`."""
    for option in (
        click.option("--tls-key", "key", type=_EXISTING_FILE, help="The client certificate's private key."),
        click.option("--tls-cert", "cert", type=_EXISTING_FILE, help="A client certificate."),
        click.option("--tls-ca", "ca", type=_EXISTING_FILE, help="The CA certificate that verifies the server."),
        click.option("--tls", is_flag=True, help="Use TLS. Implied by the other TLS options and by TEMPORAL_API_KEY."),
        click.option(
            "--namespace",
            default="default",
            envvar="TEMPORAL_NAMESPACE",
            metavar="NAME",
            help="The Temporal namespace.",
        ),
        click.option(
            "--server",
            "address",
            required=True,
            envvar="TEMPORAL_ADDRESS",
            metavar="ADDR",
            help="The Temporal server, as HOST:PORT.",
        ),
    ):
        function = option(function)
    return function


@click.group("fleet")
def command() -> None:
    """Run one loop over many repositories and machines, on Temporal."""


@command.command()
@add_server_options
@click.option(
    "--workdir",
    required=True,
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="The directory for the worker's clones.",
)
@queue_option
@click.option("--jobs", type=click.IntRange(1), default=1, metavar="N", help="Concurrent iterations. Default: 1.")
@click.option("--max-clones", type=click.IntRange(1), default=20, metavar="N", help="Clones kept on disk. Default: 20.")
def worker(workdir: Path, queue: str, jobs: int, max_clones: int, **flags: Any) -> None:
    """Run a fleet worker. Anyone who can submit to the queue can run commands on this machine."""
    workdir.mkdir(parents=True, exist_ok=True)
    print_line(f"Serving the queue {queue}, {format_count(jobs, 'job')} at a time.", err=True)
    activities = Activities(workdir, lambda repo_name: ProgressPrinter(f"[{repo_name}] "), max_clones)
    signal_number = _run_with_client(flags, lambda client: serve_queue(client, queue, jobs, activities))
    raise SignalInterrupt(signal_number, "any worker can continue from the pushed commits.")


@command.command()
@click.argument("goal", required=False)
@add_server_options
@click.option("--repo", "repos", multiple=True, metavar="URL", help="A repository to run the loop in. Repeatable.")
@click.option("--repos-from", type=_EXISTING_FILE, help="A file with one repository URL per line.")
@queue_option
@total_cost_option
@click.option("--wait", is_flag=True, help="Wait until every loop is done or escalated. Exit 3 if any escalated.")
@click.option("--pr", is_flag=True, help="Open a draft pull request for each loop. The workers need the forge token.")
@forge_option
@add_setting_options(exclude=("base", "worktree", "dry_run", "carry"))
@json_option
def submit(
    goal: str | None,
    repos: tuple[str, ...],
    repos_from: Path | None,
    queue: str,
    max_total_cost: float | None,
    wait: bool,
    pr: bool,
    forge: str | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Start the loop in each repository, on the branch orchestrator/ID. Repositories already submitted are skipped."""
    entries = [*repos, *_read_repo_list(repos_from)]
    urls = list(dict.fromkeys(_normalize_repo_url(entry) for entry in entries if entry and not entry.startswith("#")))
    if not urls:
        raise click.UsageError("specify a repository with --repo or --repos-from.")
    settings = _build_masked_settings(flags)
    goal = _mask_secrets((goal or "").strip())
    # With a `max_cost`, an interrupted call is charged, and an agent that reports no cost is stopped.
    implied_max_cost = None if "max_cost" in settings else max_total_cost
    if implied_max_cost:
        settings["max_cost"] = implied_max_cost
    default_id = make_slug(goal) if goal else "validate"
    loop_id = settings.pop("id", None) or default_id
    jobs = [Job(url, loop_id, goal, settings, total_cost=implied_max_cost, pr=pr, forge=forge) for url in urls]

    async def submit_and_summarize(client: "Client") -> list[fleet.JobSummary]:
        if max_total_cost and await fleet.has_budget(client, loop_id):
            print_line(f"{loop_id} has a total budget already, which only `fleet extend` changes.", err=True)
        with _show_progress_bar("Submitting", 2 * len(jobs)) as advance:
            started_jobs = await fleet.submit_jobs(client, queue, jobs, max_total_cost, advance)
        print_line(f"Started {loop_id} in {len(started_jobs)} of {len(jobs)}.", err=True)
        fetch_summary = fleet.wait_for_job if wait else fleet.get_job_summary
        with _show_progress_bar("Waiting" if wait else "Reading", len(jobs)) as advance:
            return await fleet.map_concurrently(partial(fetch_summary, client), jobs, advance)

    summaries = _run_with_client(flags, submit_and_summarize)
    _print_summaries(summaries, as_json)
    if wait and any(summary.loop_status.status != "done" for summary in summaries):
        return exit_codes.ESCALATED
    return exit_codes.OK


@command.command()
@click.argument("loop_id", metavar="[ID]", required=False)
@add_server_options
@json_option
def status(loop_id: str | None, as_json: bool, **flags: Any) -> None:
    """List each repository's iteration, cost and outstanding finding."""
    with _show_progress_bar("Reading", None) as advance:
        summaries = _run_with_client(flags, lambda client: fleet.list_job_summaries(client, loop_id, advance))
    _print_summaries(summaries, as_json)


@command.command()
@click.argument("loop_id", metavar="ID")
@add_server_options
@repo_filter_option
@click.option("--reason", metavar="TEXT", required=True, help="The reason, which is added to the next prompt.")
@total_cost_option
@add_setting_options(exclude=("base", "id", "worktree", "dry_run", "report_only"))
def extend(loop_id: str, repos: tuple[str, ...], reason: str, max_total_cost: float | None, **flags: Any) -> int:
    """Amend and resume the loops of escalated repositories."""
    amendment = Amendment(_mask_secrets(reason), _build_masked_settings(flags), total_cost=max_total_cost)
    return _run_with_client(flags, lambda client: _amend_jobs(client, loop_id, repos, amendment))


@command.command()
@click.argument("loop_id", metavar="ID")
@add_server_options
@repo_filter_option
@click.option("--reason", metavar="TEXT", default="no reason given", help="The reason to record.")
def close(loop_id: str, repos: tuple[str, ...], reason: str, **flags: Any) -> int:
    """Abandon the loops of escalated repositories."""
    amendment = Amendment(_mask_secrets(reason), close=True)
    return _run_with_client(flags, lambda client: _amend_jobs(client, loop_id, repos, amendment))


@command.command()
@click.argument("loop_id", metavar="ID")
@add_server_options
@repo_filter_option
@click.option("--accept/--reject", required=True, default=None, help="Approve the changes, or restore the tests.")
@click.option("--reason", metavar="TEXT", default="", help="The reason. With --reject, it is added to the next prompt.")
def review(loop_id: str, repos: tuple[str, ...], accept: bool, reason: str, **flags: Any) -> int:
    """Accept or reject the test changes that the repositories' loops propose.

    To read a repository's changes first, fetch its branch and run `orchestrator review ID` there.
    """
    reason = reason.strip()
    if not (accept or reason):
        raise OrchestratorError("--reject needs a reason.", 'give the agent one with `--reason "..."`.')
    amendment = Amendment(_mask_secrets(reason or "accepted in review"), review="accept" if accept else "reject")
    return _run_with_client(flags, lambda client: _amend_jobs(client, loop_id, repos, amendment))


async def _amend_jobs(client: "Client", loop_id: str, repos: Sequence[str], amendment: Amendment) -> int:
    """Send `amendment` to the jobs for `repos`, or to every job that can accept it, and return the exit code."""
    summaries = await fleet.list_job_summaries(client, loop_id)
    targets = [summary for summary in summaries if _can_amend(summary, amendment)]
    if repos:
        targets = [summary for summary in targets if summary.repo_url in map(_normalize_repo_url, repos)]
    if not targets or len(targets) < len(set(repos)):
        raise OrchestratorError(
            f'not every selected repository of "{loop_id}" is waiting for a decision.',
            "see `orchestrator fleet status`.",
        )
    if amendment.total_cost:
        if not all(target.budget_id for target in targets):
            raise OrchestratorError(
                f'"{loop_id}" was submitted with no total budget, so --max-total-cost does not apply.',
                "give each repository a `--max-cost`, or submit again with a new `--id`.",
            )
        for budget_id in {target.budget_id for target in targets if target.budget_id}:
            cost_usd = sum(summary.loop_status.cost_usd or 0 for summary in summaries if summary.budget_id == budget_id)
            await fleet.set_budget_limit(client, budget_id, amendment.total_cost, cost_usd)
    outcome = "closed" if amendment.close else f"{amendment.review or 'extend'}ed"
    rejection_reasons = await fleet.map_concurrently(
        lambda target: fleet.amend_job(client, target, amendment), targets, lambda _: None
    )
    for target, rejection_reason in zip(targets, rejection_reasons, strict=True):
        print_line(f"{target.repo_url}: {rejection_reason or outcome}", err=bool(rejection_reason))
    return exit_codes.ERROR if any(rejection_reasons) else exit_codes.OK


def _can_amend(summary: fleet.JobSummary, amendment: Amendment) -> bool:
    loop_status = summary.loop_status
    if loop_status.status != "escalated" or loop_status.closed:
        return False
    return bool(loop_status.proposals) or not amendment.review


@contextmanager
def _show_progress_bar(label: str, total: int | None) -> Iterator[fleet.ProgressCallback]:
    """Show a progress bar if stderr is a terminal, and yield the function that advances it."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress_bar:
        yield partial(progress_bar.advance, progress_bar.add_task(label, total=total))


def _run_with_client(flags: dict[str, Any], operation: Callable[["Client"], Awaitable[T]]) -> T:
    """Connect to the server that `flags` specifies, and return the result of `operation`."""

    async def run_operation() -> T:
        async with open_client(Server(*(flags[name] for name in _SERVER_FLAGS))) as client:
            return await operation(client)

    return asyncio.run(run_operation())


def _mask_secrets(text: str) -> str:
    return SecretMasker(os.environ).mask_text(text)


def _build_masked_settings(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the settings given in `flags`, with secrets masked. A worker unmasks them from its own environment."""
    masker = SecretMasker(os.environ)
    cli_settings = parse_flag_settings({name: value for name, value in flags.items() if name not in _SERVER_FLAGS})

    def mask_value(value: object) -> object:
        if isinstance(value, tuple):
            return [masker.mask_text(item) for item in value]
        return masker.mask_text(value) if isinstance(value, str) else value

    return {key: mask_value(value) for key, value in cli_settings.get_explicit_values().items()}


def _read_repo_list(file: Path | None) -> list[str]:
    if file is None:
        return []
    return [line.strip().strip("\"'") for line in (read_text(file) or "").split("\n")]


def _normalize_repo_url(url: str) -> str:
    """Return `url`, made absolute if it is a local path. Reject a URL that contains a credential."""
    if re.match(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", url) or _mask_secrets(url) != url:
        raise OrchestratorError(
            "a repository URL contains a credential, which would be stored in Temporal's history.",
            "remove it, and give the workers a git credential helper or an SSH key.",
        )
    return str(Path(url).resolve()) if Path(url).exists() else url


def _print_summaries(summaries: Sequence[fleet.JobSummary], as_json: bool) -> None:
    if as_json:
        print_json([_serialize_summary(summary) for summary in summaries])
    else:
        print_table(_TABLE_HEADER, [_format_row(summary) for summary in summaries])


def _serialize_summary(summary: fleet.JobSummary) -> dict[str, object]:
    loop_status = summary.loop_status
    return {
        "id": summary.loop_id,
        "repo": summary.repo_url,
        "status": loop_status.status,
        "iteration": loop_status.iteration,
        "cap": loop_status.cap,
        "stop_rule": loop_status.stop_rule,
        "cost_usd": loop_status.cost_usd,
        "has_unknown_cost": loop_status.has_unknown_cost,
        "finding": loop_status.finding,
        "proof": loop_status.proof,
        "doubts": loop_status.doubts,
        "evidence": loop_status.evidence,
        "proposals": loop_status.proposals,
        "pull_request": loop_status.pull_request,
    }


def _format_row(summary: fleet.JobSummary) -> tuple[str, ...]:
    loop_status = summary.loop_status
    status_text = "closed" if loop_status.closed else ", ".join(filter(None, [loop_status.status, loop_status.proof]))
    outstanding = loop_status.finding
    if loop_status.status == "done" and loop_status.doubts:
        outstanding = loop_status.doubts[0]
    return (
        summary.loop_id,
        summary.repo_url,
        status_text,
        f"{loop_status.iteration} of {loop_status.cap or '?'}",
        ResourceUsage(loop_status.cost_usd, has_unpriced_calls=loop_status.has_unknown_cost).format_total_cost(),
        loop_status.pull_request or "-",
        to_single_line(outstanding, 100),
    )
