"""Capturing an output stream of any size in bounded memory."""

from collections.abc import Callable, Collection
from typing import BinaryIO

RETAINED_BYTES = 256 * 1024
MAX_LINE_BYTES = 4 * 1024 * 1024
MAX_LOG_BYTES = 64 * 1024 * 1024
_MAX_KEY_BYTES = 16 * 1024


class LogWriter:
    """Writes one stream to `file` through `redact`, in whole lines, so that no secret is split between two calls."""

    def __init__(self, file: BinaryIO, redact: Callable[[str], str]) -> None:
        self._file = file
        self._redact = redact
        self._pending = bytearray()

    def write(self, chunk: bytes) -> None:
        self._pending += chunk
        if b"\n" in chunk:
            end = self._pending.rfind(b"\n") + 1
            key_start = self._pending.rfind(b"-----BEGIN ", max(0, end - _MAX_KEY_BYTES), end)
            is_key_incomplete = key_start >= 0 and self._pending.find(b"-----END ", key_start, end) < 0
            self._write_pending(key_start if is_key_incomplete else end)
        elif len(self._pending) > MAX_LINE_BYTES:
            self._write_pending(self._pending.rfind(b" ") + 1 or len(self._pending))

    def flush(self) -> None:
        """Write the last line, which has no line break."""
        self._write_pending(len(self._pending))

    def _write_pending(self, byte_count: int) -> None:
        text = self._redact(self._pending[:byte_count].decode(errors="surrogateescape"))
        self._file.write(text.encode(errors="surrogateescape"))
        del self._pending[:byte_count]


class OutputCapture:
    """Retains the start and the end of a stream, copies it to `log`, and passes each line to `on_line`.

    With `start_markers`, `on_line` may miss the lines before the first marker, so that a large output is not split into
    lines needlessly.
    """

    def __init__(
        self, log: LogWriter | None, on_line: Callable[[str], None] | None, start_markers: Collection[str] = ()
    ) -> None:
        self._pending_markers = [marker.encode() for marker in start_markers]
        self._log = log
        self._on_line = on_line
        self._head = bytearray()
        self._tail = bytearray()
        self._line = bytearray()
        self._size = 0

    def feed(self, chunk: bytes) -> None:
        if self._log is not None and self._size < MAX_LOG_BYTES:
            self._log.write(chunk)
        self._size += len(chunk)
        head_capacity = RETAINED_BYTES - len(self._head)
        self._head += chunk[:head_capacity]
        self._tail += chunk[head_capacity:]
        del self._tail[:-RETAINED_BYTES]
        if self._on_line is not None:
            self._read_lines(self._skip_to_start_marker(chunk))

    def finish(self) -> str:
        """Flush the last line, and return the retained text."""
        if self._line:
            self._emit_line()
        if self._size <= 2 * RETAINED_BYTES:
            return (self._head + self._tail).decode(errors="replace")
        # Truncate at line boundaries, because masking would not recognize part of a secret.
        head = self._head.rpartition(b"\n")[0] or self._head
        tail = self._tail.partition(b"\n")[2] or self._tail
        return f"{head.decode(errors='replace')}\n[…]\n{tail.decode(errors='replace')}"

    def _skip_to_start_marker(self, chunk: bytes) -> bytes:
        """Return the part of `chunk` to split into lines: only its last partial line until a start marker occurs."""
        if not self._pending_markers:
            return chunk
        text = bytes(self._line) + chunk
        self._line.clear()
        if any(marker in text for marker in self._pending_markers):
            self._pending_markers.clear()
            return text
        return text.rpartition(b"\n")[2][-RETAINED_BYTES:]

    def _read_lines(self, chunk: bytes) -> None:
        *line_ends, remainder = chunk.split(b"\n")
        for line_end in line_ends:
            self._line += line_end
            self._emit_line()
        self._line += remainder[: max(0, MAX_LINE_BYTES - len(self._line))]

    def _emit_line(self) -> None:
        assert self._on_line is not None
        self._on_line(self._line.decode(errors="replace").rstrip("\r"))
        self._line.clear()
