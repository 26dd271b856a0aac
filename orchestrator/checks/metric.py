"""Measure a metric repeatedly, and distinguish an improvement from noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from orchestrator.checks.findings import Finding
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.metric import Measurement, format_number

DETERMINISTIC_RUN_COUNT = 3  # If this many runs agree, the metric has no noise.
NOISY_RUN_COUNT = 5

Sampler = Callable[[], float]  # Runs the metric command once on one tree, and returns its value.


class MeasurementError(Exception):
    """The metric has no value. `reason` completes "the metric's command ...", and `hint` is the user's next step."""

    def __init__(self, reason: str, output: str = "", hint: str = "", *, may_lack_input: bool = False) -> None:
        super().__init__(reason)
        self.summary = f"the metric's command {reason}"
        self.reason = reason
        self.output = output
        self.hint = hint
        self.may_lack_input = may_lack_input  # Whether a file that the checkout lacks could be the cause.


class ReferenceTreeError(MeasurementError):
    """The metric has no value on the reference tree, so no change can be compared with it."""


@dataclass(frozen=True)
class Comparison:
    """The metric's values on two trees."""

    reference: Measurement
    candidate: Measurement
    maximize: bool
    uncommitted_inputs: tuple[str, ...] = ()  # The user's untracked files, if the metric runs only with them.

    @property
    def noise(self) -> float:
        return max(self.reference.noise, self.candidate.noise)

    @property
    def gain(self) -> float:
        assert self.reference.value is not None and self.candidate.value is not None
        return _compute_gain(self.reference.value, self.candidate.value, self.maximize)

    @property
    def is_improvement(self) -> bool:
        return self.gain > self.noise

    def describe_shortfall(self) -> str:
        assert self.reference.value is not None and self.candidate.value is not None
        value, reference_value = format_number(self.candidate.value), format_number(self.reference.value)
        margin = f" by more than the noise of {format_number(self.noise)}" if self.noise else ""
        return f"the metric is {value}, which does not beat {reference_value}{margin}"


def is_at_target(definition: LoopDefinition, value: float) -> bool:
    return definition.target is not None and _compute_gain(definition.target, value, definition.maximize) >= 0


def build_target_findings(definition: LoopDefinition, best_value: float, detail: str = "") -> tuple[Finding, ...]:
    """Return the finding that asks for a better value than `best_value`, or nothing if that meets the target."""
    if is_at_target(definition, best_value):
        return ()
    direction = "raise" if definition.maximize else "lower"
    target_suffix = "" if definition.target is None else f" to {format_number(definition.target)}"
    return (Finding(f"the metric is {format_number(best_value)}: {direction} it{target_suffix}", detail),)


def measure_repeatedly(sample: Sampler, first_value: float, *, maximize: bool) -> Measurement:
    """Call `sample` until there are enough values, counting `first_value`, and summarize them."""
    values = [first_value]
    while _needs_more_runs(values):
        values.append(sample())
    return _summarize_values(values, maximize)


def compare_interleaved(
    sample_reference: Sampler, sample_candidate: Sampler, first_reference_value: float, *, maximize: bool
) -> Comparison:
    """Alternate between the two samplers, so that a change in the machine's load affects both.

    A candidate whose first value is no better than `first_reference_value` is not run again.
    """
    reference_values, candidate_values = [first_reference_value], [sample_candidate()]
    if _compute_gain(first_reference_value, candidate_values[0], maximize) > 0:
        series = [(sample_reference, reference_values), (sample_candidate, candidate_values)]
        while _needs_more_runs(reference_values) or _needs_more_runs(candidate_values):
            series.reverse()  # With a fixed order, a steady drift would favour the tree that runs second.
            for sample, values in series:
                values.append(sample())
    return Comparison(
        _summarize_values(reference_values, maximize), _summarize_values(candidate_values, maximize), maximize
    )


def _needs_more_runs(values: Sequence[float]) -> bool:
    return len(values) < (DETERMINISTIC_RUN_COUNT if len(set(values)) == 1 else NOISY_RUN_COUNT)


def _summarize_values(values: Sequence[float], maximize: bool) -> Measurement:
    # The worst run is excluded from the noise, since it is often the one that filled a cache.
    retained_values = sorted(values, reverse=maximize)[:-1] or values
    return Measurement(median(values), round(max(retained_values) - min(retained_values), 12))


def _compute_gain(old_value: float, new_value: float, maximize: bool) -> float:
    return new_value - old_value if maximize else old_value - new_value
