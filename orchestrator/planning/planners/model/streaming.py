"""Incremental extraction of tasks from a streamed reply, for display only. The plan is parsed from the full reply."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import ValidationError

from orchestrator.agents.structured import MAX_REPLY_CHARS, InvalidReplyError
from orchestrator.planning.planners.model.draft import MAX_ENTRIES, DraftTask
from orchestrator.planning.planners.model.parsing import build_task
from orchestrator.planning.planners.protocol import PlanContext, PlanRequest

_REPLY_DEPTH = 1  # The nesting depth inside the top-level object.
_LIST_DEPTH = 2  # The nesting depth inside one of its values, such as `tasks`.


class EntryScanner:
    """A single-pass scanner for the objects in a reply's `tasks` array. It buffers at most one object."""

    def __init__(self) -> None:
        self._remaining_chars = MAX_REPLY_CHARS
        self._depth = 0
        self._is_in_string = False
        self._is_escaped = False
        self._is_in_tasks = False
        self._buffer: list[str] = []  # The latest top-level key, or the incomplete entry.

    def scan_chunk(self, chunk: str) -> Iterator[str]:
        """Yield the JSON text of each entry that `chunk` completes."""
        chunk = chunk[: self._remaining_chars]
        self._remaining_chars -= len(chunk)
        for character in chunk:
            if self._depth or character == "{":
                self._buffer.append(character)
                if entry := self._scan_character(character):
                    yield entry

    def _scan_character(self, character: str) -> str | None:
        if self._is_in_string:
            self._is_in_string = self._is_escaped or character != '"'
            self._is_escaped = not self._is_escaped and character == "\\"
        elif character == '"':
            self._is_in_string = True
            if self._depth == _REPLY_DEPTH:
                self._buffer = []
        elif character in "{[":
            if self._depth == _REPLY_DEPTH:
                self._is_in_tasks = character == "[" and self._buffer[:6] == list('tasks"')
            elif self._depth == _LIST_DEPTH:
                self._buffer = [character]
            self._depth += 1
        elif character in "}]":
            self._depth -= 1
            if self._depth == _LIST_DEPTH and self._is_in_tasks:
                return "".join(self._buffer)
        return None


class TaskPreview:
    """A live display of the new and changed tasks in one streamed reply."""

    def __init__(self, request: PlanRequest, ctx: PlanContext) -> None:
        self._request = request
        self._ctx = ctx
        self._scanner = EntryScanner()
        self._remaining_entries = MAX_ENTRIES

    def consume_chunk(self, chunk: str) -> None:
        """Show each valid new or changed task that `chunk` completes."""
        for entry in self._scanner.scan_chunk(chunk):
            if not self._remaining_entries:
                return
            self._remaining_entries -= 1
            with suppress(ValidationError, InvalidReplyError):
                task = build_task(DraftTask.model_validate_json(entry), self._request)
                if task not in self._request.plan.tasks:
                    self._ctx.show_task(task)
