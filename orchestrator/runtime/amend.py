"""The amendments that only the user may make to an armed loop: extending it and closing it."""

import os
import re
from dataclasses import replace

from orchestrator.config.settings import Config, Settings, format_commit_message
from orchestrator.runtime.agent_client import create_recovery
from orchestrator.runtime.definition import amend_definition, find_differing_keys, format_flags
from orchestrator.runtime.session import LoopSession
from orchestrator.state.model import LoopState
from orchestrator.state.records import Record
from orchestrator.store import private_commands
from orchestrator.store.escalation import format_extend_command
from orchestrator.store.locations import StateFileLocation
from orchestrator.system import locks
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import to_single_line
from orchestrator.system.units import format_timestamp

_IMMUTABLE_KEYS = ("worktree", "report_only", "dir")
# This text is stored in records and matched by `sync_parent_check`, so it must not change.
_PARENT_CHECK_REASON = "the plan's check has changed"


def extend_loop(session: LoopSession, reason: str, settings: Settings, config: Config) -> LoopState:
    """Commit an "Extended" record that applies `settings` to the loop. `reason` becomes guidance for the agent."""
    state = _get_unfinished_state(session)
    if immutable_keys := [key for key in find_differing_keys(state.definition, settings) if key in _IMMUTABLE_KEYS]:
        raise OrchestratorError(
            f"{format_flags(settings, immutable_keys)} cannot change once a loop is armed.",
            "close it, and start another.",
        )
    create_recovery(session).recover_iteration()
    definition = amend_definition(state.definition, settings, config)
    _require_remaining_limits(replace(session.state, definition=definition))
    private_commands.save_commands(session.repo, settings)
    reason = session.secrets.sanitize_text(reason)
    record = Record("Extended", format_timestamp(), state.iteration, reason=reason, definition=definition)
    return session.state_file.commit_records(record)


def sync_parent_check(session: LoopSession, check: tuple[str, ...]) -> None:
    """Give a task its plan's new `check`, unless the user has set a different check for the task."""
    state = session.state
    inheriting_records = [
        state.armed_record,
        *(record for record in state.records if record.reason == _PARENT_CHECK_REASON),
    ]
    inherited_checks = [record.definition.check for record in inheriting_records if record.definition]
    if state.definition.check != check and state.definition.check in inherited_checks:
        create_recovery(session).recover_iteration()
        if session.state.is_active:
            definition = replace(state.definition, check=check)
            record = Record(
                "Extended", format_timestamp(), state.iteration, reason=_PARENT_CHECK_REASON, definition=definition
            )
            session.state_file.commit_records(record)


def close_loop(session: LoopSession, reason: str) -> LoopState:
    """Commit a "Closed" record with the user's `reason`."""
    state = _get_unfinished_state(session)
    create_recovery(session).recover_iteration()
    record = Record("Closed", format_timestamp(), state.iteration, decision="escalate", reason=reason)
    return session.state_file.commit_records(record)


def close_external_loop(loop: StateFileLocation, reason: str) -> None:
    """Close an external state file. It has no records, so change its status and append a line with `reason`."""
    repo = loop.repo
    if (status := loop.read_summary().status) != "active":
        raise OrchestratorError(f'the loop "{loop.id}" is {status}.', "there is nothing to close.")
    text = re.sub(r"(?im)^(status\s*:\s*\W?)active", r"\1escalated", loop.read_text(), count=1)
    sanitized_reason = to_single_line(SecretMasker(os.environ).sanitize_text(reason), 600)
    line = f"The user closed this loop at {format_timestamp()}: {sanitized_reason}"
    with locks.hold_lock(repo.private_directory, loop.id):
        repo.require_ready()
        repo.write_file(loop.path, f"{text.rstrip()}\n\n{line}\n")
        repo.commit_paths(
            format_commit_message(repo.root, f"loop({loop.id}): closed"), [loop.path], new_paths=[loop.path]
        )


def _get_unfinished_state(session: LoopSession) -> LoopState:
    if not session.state_file.exists:
        status = "never armed"
    elif session.state.is_finished:
        status = "done" if session.state.status == "done" else "closed"
    else:
        return session.state
    loop_id = session.state_file.loop_id
    raise OrchestratorError(f'the loop "{loop_id}" is {status}.', "start a new one with `orchestrator run`.")


def _require_remaining_limits(state: LoopState) -> None:
    exhausted_limit = state.exhausted_limit
    if not state.has_remaining_calls:
        exhausted_limit = f"{state.iteration} iterations are used, and the cap would be {state.definition.cap}"
    if exhausted_limit:
        raise OrchestratorError(
            f"the loop would stop immediately: {exhausted_limit}.",
            f"pass each limit as a new total, as in `{format_extend_command(state)}`.",
        )
