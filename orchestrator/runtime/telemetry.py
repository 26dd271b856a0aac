"""Write Planifest's telemetry events as JSON Lines, and optionally POST them. A failure never affects the loop."""

import json
import queue
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.config.settings import TelemetrySettings
from orchestrator.config.toggles import BUILT_IN_LOOPS
from orchestrator.state.model import LoopState
from orchestrator.store.events import Event, Listener, Notice, RecordCommitted, Reversal
from orchestrator.system.git.repo import Repo
from orchestrator.system.units import format_timestamp

FLUSH_TIMEOUT_SECONDS = 1.0
POST_TIMEOUT_SECONDS = 5.0
_PHASE_NAMES = {
    "P1": "spec",
    "P2": "adr",
    "P3": "codegen",
    "P4": "validate",
    "P5": "security",
    "P6": "docs",
    "P7": "ship",
}


@contextmanager
def attach_telemetry(repo: Repo, settings: TelemetrySettings | None, listener: Listener) -> Iterator[Listener]:
    """Yield a listener that calls `listener` and, if `settings` enable it, sends telemetry."""
    if settings is None or not settings.enabled:
        yield listener
        return
    sink = _TelemetrySink(repo, settings, listener)
    try:
        yield sink.handle_event
    finally:
        sink.close()


class _TelemetrySink:
    def __init__(self, repo: Repo, settings: TelemetrySettings, listener: Listener) -> None:
        self._file = repo.root / settings.file if settings.file else repo.common_dir / "orchestrator/telemetry.jsonl"
        self._url = settings.url
        self._listener = listener
        self._session_id = str(uuid.uuid4())
        self._has_failed = False
        self._post_queue: queue.SimpleQueue[str | None] = queue.SimpleQueue()  # None ends the thread.
        self._post_thread = threading.Thread(target=self._post_queued_lines, daemon=True)
        self._post_thread.start()

    def handle_event(self, event: Event) -> None:
        self._listener(event)
        match event:
            case RecordCommitted(state) if state.last_record.kind == "Iteration":
                self._send_iteration(state)
            case Reversal(outcome="petitioned"):
                data = {"report": event.report, "filing_phase": event.phase, "binding_artifact": event.binding}
                self._send_event("phase_reversal_petitioned", event.phase, data)
            case Reversal():
                decision = {
                    "report": event.report,
                    "classification": event.classification,
                    "cascade_size": event.cascade_size,
                    "budget_remaining": event.budget_remaining,
                }
                self._send_event(f"phase_reversal_{event.outcome}", event.phase, decision)

    def close(self) -> None:
        self._post_queue.put(None)
        self._post_thread.join(FLUSH_TIMEOUT_SECONDS)

    def _send_iteration(self, state: LoopState) -> None:
        definition, record = state.definition, state.last_record
        loop_name = definition.context.loop_name or definition.id
        data = {
            "loop_id": loop_name,
            "iteration": record.iteration,
            "cap": definition.cap,
            "decision": record.decision,
            "toggle_level": definition.toggle_level,
        }
        model = record.call.model if record.call and record.call.model else definition.model
        # The server's schema accepts only the five built-in loops.
        self._send_event("loop_iteration", definition.phase, data, model, should_post=loop_name in BUILT_IN_LOOPS)

    def _send_event(
        self, name: str, phase: str, data: object, model: str | None = None, *, should_post: bool = True
    ) -> None:
        payload = {
            "schema_version": "1.0",
            "event": name,
            "session_id": self._session_id,
            "timestamp": format_timestamp(),
            "phase": _PHASE_NAMES.get(phase, "orchestrator"),
            "agent": "loop-orchestrator",
            "tool": "loop-orchestrator",
            "model": model or "unknown",
            "mcp_mode": "none",
            "data": data,
        }
        line = json.dumps(payload)
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with self._file.open("a", encoding="utf-8") as file:
                file.write(line + "\n")
        except OSError as error:
            self._report_failure(error)
        if should_post and self._url:
            self._post_queue.put(line)

    def _post_queued_lines(self) -> None:
        while line := self._post_queue.get():
            from http.client import HTTPException
            from urllib.request import Request, urlopen

            try:
                request = Request(self._url or "", line.encode(), {"Content-Type": "application/json"})
                urlopen(request, timeout=POST_TIMEOUT_SECONDS).close()
            except (OSError, ValueError, HTTPException) as error:
                self._report_failure(error)

    def _report_failure(self, error: Exception) -> None:
        if not self._has_failed:
            self._has_failed = True
            self._listener(Notice(f"Telemetry failed, and the loop continues: {error}"))
