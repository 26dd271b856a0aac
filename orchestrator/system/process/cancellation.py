"""Cooperative cancellation: a signal sets a flag, so that work stops where its state can be committed."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from orchestrator.system.errors import SignalInterrupt
from orchestrator.system.process import suspension

GRACE_SECONDS = 5.0


class Cancellation:
    """The cancellation flag. `signal` is the first signal received, or None."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._grace_deadline: float | None = None

    def cancel(self, signal_number: int = signal.SIGTERM) -> None:
        self.signal = self.signal or signal_number

    def raise_if_cancelled(self) -> None:
        """Raise `SignalInterrupt` if a signal was received."""
        if self.signal:
            raise SignalInterrupt(self.signal)

    def raise_after_grace_period(self) -> None:
        """Raise `SignalInterrupt` only `GRACE_SECONDS` after first seeing a signal, so that short work can finish."""
        if not self.signal:
            return
        if self._grace_deadline is None:
            self._grace_deadline = time.monotonic() + GRACE_SECONDS
        if time.monotonic() >= self._grace_deadline:
            raise SignalInterrupt(self.signal, "the last changes are not judged yet. Go on with the same command.")

    @contextmanager
    def handle_signals(self) -> Iterator[None]:
        """Cancel on SIGINT, SIGTERM and SIGHUP, and suspend on SIGTSTP, while the block runs.

        An ignored SIGHUP, as under `nohup`, stays ignored.
        """

        def handle_signal(signal_number: int, _: object) -> None:
            self.cancel(signal_number)

        handlers: dict[int, Callable[[int, object], None]] = {
            signal.SIGINT: handle_signal,
            signal.SIGTERM: handle_signal,
        }
        for signal_number, handler in ((signal.SIGHUP, handle_signal), (signal.SIGTSTP, suspension.suspend_processes)):
            if signal.getsignal(signal_number) != signal.SIG_IGN:
                handlers[signal_number] = handler
        if threading.current_thread() is not threading.main_thread():
            handlers = {}
        previous_handlers = {
            signal_number: signal.signal(signal_number, handler) for signal_number, handler in handlers.items()
        }
        try:
            yield
        finally:
            for handled_signal, previous_handler in previous_handlers.items():
                signal.signal(handled_signal, previous_handler)
