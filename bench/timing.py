"""Paired timing of a candidate and a baseline. A ratio transfers to other machines better than an absolute time."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile

_PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Comparison:
    """The seconds that the candidate and the baseline took in each round."""

    candidate: Sequence[float]
    baseline: Sequence[float]

    @property
    def ratio(self) -> float:
        return median(self.candidate) / median(self.baseline)

    def __str__(self) -> str:
        ratios = [candidate / baseline for candidate, baseline in zip(self.candidate, self.baseline, strict=True)]
        return (
            f"{median(self.candidate) * 1000:.1f} ms against {median(self.baseline) * 1000:.1f} ms: "
            f"{self.ratio:.2f}x ({min(ratios):.2f} to {max(ratios):.2f} over {len(ratios)} rounds)"
        )


def compare_timings(time_candidate: Callable[[], float], time_baseline: Callable[[], float], rounds: int) -> Comparison:
    """Sample both functions, which return seconds. Their order alternates, so that load drift affects both equally."""
    candidate_seconds: list[float] = []
    baseline_seconds: list[float] = []
    samplers = [(time_candidate, candidate_seconds), (time_baseline, baseline_seconds)]
    for _ in range(rounds):
        for take_sample, samples in samplers:
            samples.append(take_sample())
        samplers.reverse()
    return Comparison(candidate_seconds, baseline_seconds)


def time_command(command: Sequence[str], cwd: Path, expected_exit_code: int = 0) -> float:
    """Run `command` and return its wall time in seconds. Exit with its output on an unexpected exit code."""
    with TemporaryFile() as output:
        start_time = time.perf_counter()
        result = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output, check=False)
        seconds = time.perf_counter() - start_time
        if result.returncode != expected_exit_code:
            output.seek(0)
            raise SystemExit(f"{command[0]} exited {result.returncode}:\n{output.read().decode(errors='replace')}")
    return seconds


def measure_peak_megabytes(command: Sequence[str], cwd: Path) -> float:
    """Return the peak resident size of the largest process that `command` runs."""
    # A child's peak starts at its parent's size, so a small intermediate process launches the command.
    max_rss = int(subprocess.check_output([sys.executable, "-c", _PEAK_MEMORY_SCRIPT, *command], cwd=cwd))
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return max_rss * bytes_per_unit / 1e6
