"""Cancellation points for long computations that have no side effects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current_check: ContextVar[Callable[[], None] | None] = ContextVar("check", default=None)


def poll_cancellation() -> None:
    """Call the callback that `use_cancellation_check` installed for this thread, if any. It may raise."""
    if check := _current_check.get():
        check()


@contextmanager
def use_cancellation_check(check: Callable[[], None]) -> Iterator[None]:
    """Make every `poll_cancellation` of this thread call `check` while the block runs."""
    token = _current_check.set(check)
    try:
        yield
    finally:
        _current_check.reset(token)
