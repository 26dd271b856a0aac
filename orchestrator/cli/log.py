"""The `log` command."""

import click

from orchestrator.cli.completion import complete_loop_ids
from orchestrator.cli.output import json_option, print_json, print_line
from orchestrator.state import record_text
from orchestrator.state.records import Record
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.locations import StateFileLocation, build_proof_fields
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import strip_control_characters, to_single_line


@click.command("log")
@click.argument("loop_id", metavar="ID", shell_complete=complete_loop_ids)
@json_option
def command(loop_id: str, as_json: bool) -> None:
    """Show a loop's records."""
    with Repo.discover() as repo:
        loop = _find_state_file(repo, loop_id)
        state = loop.read_state()
        if state is None and as_json:
            raise OrchestratorError(
                f"{loop.display_path} contains free text, not orchestrator records.", "omit --json to read it."
            )
        if state is None:
            print_line(strip_control_characters(loop.read_text()))
        elif as_json:
            print_json([_serialize_record(record, state.definition.agent) for record in state.records])
        else:
            for record in state.records:
                print_line(f"{record_text.format_heading(record)} ({record.time})", bold=True)
                for label, text in record_text.build_bullets(record).items():
                    print_line(f"  {label}: {to_single_line(text, 2000)}")
            log_directory = loop.repo.get_log_directory(loop.id)
            if log_directory.is_dir():
                print_line(f"Prompts and full output: {log_directory}", dim=True)


def _find_state_file(repo: Repo, loop_id: str) -> StateFileLocation:
    """Locate the state file of `loop_id`. After `finish`, it may be reachable only through a delivery record."""
    try:
        return LoopCatalog(repo).find_loop(loop_id)
    except OrchestratorError:
        from orchestrator.delivery.record import list_deliveries, locate_state_file

        for delivery in list_deliveries(repo):
            location = locate_state_file(repo, delivery, loop_id)
            if location.read_committed_state():
                return location
        raise


def _serialize_record(record: Record, default_agent: str | None) -> dict[str, object]:
    agent = None
    if record.call:
        agent = record.call.agent or default_agent
    observation = record.observation
    return {
        "kind": record.kind.lower(),
        "time": record.time,
        "iteration": record.iteration,
        "agent": agent,
        "action": record_text.format_action(record),
        "findings": observation.findings if observation else None,
        "finding_count": observation.finding_count if observation else None,
        "decision": record.decision,
        "stop_rule": record.stop_rule,
        "cost_usd": record.usage.cost_usd,
        "tokens": record.usage.tokens,
        "seconds": record.usage.seconds,
        "saved": record.backup_refs,
        "notices": record.notices,
        "rewrites": record.rewrites,
        "proposals": record.proposals,
        **build_proof_fields(record.proof),
    }
