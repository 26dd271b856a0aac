"""The measurements of the metric that a loop minimizes or maximizes."""

from dataclasses import dataclass, replace
from typing import Annotated

from orchestrator.system.stored_keys import Key


@dataclass(frozen=True)
class Measurement:
    """The metric's value after one iteration."""

    value: Annotated[float | None, Key("value", since=2)] = None  # None if not measured, as when the check failed.
    noise: Annotated[float, Key("noise", since=2)] = 0.0  # The range of repeated runs.
    kept: Annotated[bool, Key("kept", since=2)] = False  # If False, the iteration's changes were reverted.
    unit: Annotated[str, Key("unit", since=2)] = ""  # As printed, for a unit of time or size.
    tree: Annotated[str, Key("tree", since=2)] = ""  # The measured git tree. Releases up to 0.2.0 stored none.
    # The starting tree's value, if it was measured again because the recorded one was no longer comparable.
    start: Annotated[float | None, Key("start", since=2)] = None


@dataclass(frozen=True)
class Score:
    """The metric's initial value, and its best value so far."""

    start: float
    best: float
    noise: float  # The noise of `best`.
    unit: str = ""  # The unit of `start`, to which later values are converted.

    @property
    def has_improved(self) -> bool:
        return self.best != self.start

    def __str__(self) -> str:
        return f"from {format_number(self.start)} to {format_number(self.best)}"


def update_score(score: Score | None, measurement: Measurement | None) -> Score | None:
    """Return `score` with `measurement` as its best value, if `measurement` was accepted."""
    if measurement is None or measurement.value is None or not measurement.kept:
        return score
    if score is None:
        return Score(measurement.value, measurement.value, measurement.noise, measurement.unit)
    start = score.start if measurement.start is None else measurement.start
    return replace(score, start=start, best=measurement.value, noise=measurement.noise)


def format_number(value: float) -> str:
    """Format a metric `value`. The output is frozen: see `record_text.py`."""
    return f"{value:.10g}"
