"""The crash recovery test, with many more kills than `make test` sends."""

from pathlib import Path

from tests.support.crashing import TRIAL_KINDS, run_crash_trials

KILLS_PER_KIND = 250
SEED = 2


def run_benchmark(directory: Path) -> bool:
    fault_count = 0
    for kind in TRIAL_KINDS:
        outcome = run_crash_trials(directory, kind, KILLS_PER_KIND, SEED)
        print(f"  {kind}: {outcome.kills} kills in {outcome.trials} trials, {len(outcome.faults)} faults", flush=True)
        for kill_point, kill_count in sorted(outcome.kill_counts.items()):
            print(f"    {kill_count} {kill_point}")
        for fault in outcome.faults:
            print(f"  {fault}")
        fault_count += len(outcome.faults)
    return fault_count == 0
