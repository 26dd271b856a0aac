"""`--notify`: send a loop's final event to the user's command. A failure never changes the loop's outcome."""

import json
import os

from orchestrator.store import private_commands
from orchestrator.store.escalation import build_escalation
from orchestrator.store.events import Listener, LoopFinished, Notice
from orchestrator.store.locations import summarize_state
from orchestrator.store.redaction import create_masker
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import write_atomic
from orchestrator.system.git.repo import Repo
from orchestrator.system.process.cancellation import Cancellation
from orchestrator.system.process.supervisor import Command, Supervisor

TIMEOUT_SECONDS = 30.0


def send_notification(repo: Repo, event: LoopFinished, emit: Listener) -> None:
    """Run the loop's `notify` command, if it has one, with `event` as JSON on its standard input."""
    state = event.state
    if state.definition.notify is None:
        return
    payload = {
        "event": "paused" if state.is_active else state.status,
        **summarize_state(state, state.path).to_json(),
        "message": create_masker(repo, state.definition.secrets).sanitize_text(_build_message(event)),
        "repo": str(repo.root),
    }
    payload_path = repo.private_directory / f"notification-{os.getpid()}.json"
    try:
        command_line = private_commands.load_command(repo, state.definition, "notify")
        write_atomic(payload_path, json.dumps(payload) + "\n")
        result = Supervisor(Cancellation()).run_command(
            Command(command_line, repo.root, TIMEOUT_SECONDS, stdin=payload_path)
        )
    except (OrchestratorError, OSError) as error:
        cause = error.message if isinstance(error, OrchestratorError) else error
        emit(Notice(f"No notification was sent: {cause}"))
        return
    payload_path.unlink(missing_ok=True)
    if result.exit_code != 0:
        emit(Notice(f"The notify command {result.description}."))


def _build_message(event: LoopFinished) -> str:
    state = event.state
    if state.status == "escalated":
        return build_escalation(state).finding
    if state.proof:
        return " ".join([f"Done, {state.proof.verdict}.", *state.proof.doubts])
    return event.pause_reason
