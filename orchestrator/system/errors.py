"""The exception types. The command line renders an error's message and hint, and maps its class to an exit code."""

from collections.abc import Iterable


class OrchestratorError(Exception):
    """An error that the user can fix. `message` gives the cause, and `hint` the next step."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class NotFoundError(OrchestratorError):
    """The requested plan does not exist."""


class EscalatedError(OrchestratorError):
    """A limit stopped work that has no loop to record the escalation in."""


class SuspendedError(OrchestratorError):
    """Work has started and cannot continue for now. It can be resumed from the last commit."""


class SignalInterrupt(BaseException):
    """A signal requested termination. Like KeyboardInterrupt, it is not caught by `except Exception`."""

    def __init__(self, signal: int, hint: str = "") -> None:
        super().__init__(signal)
        self.signal = signal
        self.hint = hint


def suggest_choice(word: str, choices: Iterable[str]) -> str:
    """Return a hint that names the closest match for `word` in `choices`, or all of them if none is close."""
    from difflib import get_close_matches

    sorted_choices = sorted(choices)
    choice_by_spelling = {_normalize_spelling(choice): choice for choice in sorted_choices}
    if close_matches := get_close_matches(_normalize_spelling(word), choice_by_spelling, n=1):
        return f'did you mean "{choice_by_spelling[close_matches[0]]}"?'
    return f"choose from: {', '.join(sorted_choices)}." if sorted_choices else "there are none yet."


def _normalize_spelling(word: str) -> str:
    return word.lower().replace("-", "_")
