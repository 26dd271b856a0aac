"""Errors for missing optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.system.errors import OrchestratorError


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import in the block to an error with the command that installs the package extra `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise OrchestratorError(
            f"this needs the `{extra}` extra, and {error.name} is not installed.", format_install_hint(extra)
        ) from error


def format_install_hint(extra: str) -> str:
    return f'in your clone of loop-orchestrator, run `pip install ".[{extra}]"`.'
