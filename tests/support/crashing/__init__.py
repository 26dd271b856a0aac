"""Kill the real command at random times, run it again, and check its invariants.

The seed fixes the delays. What the runner is doing when a delay ends depends on the scheduler, so a violated
invariant is reported with the history of kills that led to it.
"""

import random
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.crashing.loops import LoopTrial, WorkTreeTrial
from tests.support.crashing.plans import PipelineTrial, PlanTrial
from tests.support.crashing.trial import KILL_MODES, Trial

TRIAL_KINDS: dict[str, type[Trial]] = {
    "loop": LoopTrial,
    "work-tree loop": WorkTreeTrial,
    "plan": PlanTrial,
    "pipeline": PipelineTrial,
}


@dataclass
class CrashReport:
    kills: int = 0
    trials: int = 0
    kill_counts: Counter[str] = field(default_factory=Counter)  # The number of kills by what they interrupted.
    faults: list[str] = field(default_factory=list)


def run_crash_trials(directory: Path, kind: str, kills: int, seed: int) -> CrashReport:
    """Run trials of `kind` under `directory`, until `kills` signals have reached a live runner."""
    random_source, outcome = random.Random(seed), CrashReport()
    with TRIAL_KINDS[kind](directory) as reference_trial:
        max_delay = reference_trial.measure_max_delay()
    while outcome.kills < kills:
        with TRIAL_KINDS[kind](directory) as trial:
            for _ in range(min(trial.max_kills, kills - outcome.kills)):
                kill_label = trial.kill(random_source.uniform(0, max_delay), random_source.choice(KILL_MODES))
                if kill_label is None:
                    break
                outcome.kills += 1
                outcome.kill_counts[kill_label] += 1
            trial.run_to_completion()
        outcome.trials += 1
        history = "; ".join(trial.history)
        outcome.faults += [f"{trial.project.root}: {fault} ({history})" for fault in trial.faults]
        if trial.faults and not trial.history:  # The command fails even without a kill.
            break
    return outcome
