"""The command line that runs the benchmarks."""

import argparse
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench import (
    checkout,
    crash,
    fleet,
    fleet_scale,
    growth,
    hook,
    iteration,
    pddl,
    peers,
    plan,
    proof_cost,
    ratchet_accuracy,
    sandbox,
    scale,
    surface,
)
from bench.environment import isolate_environment

# A benchmark takes a temporary directory, prints its results, and returns whether it met its target.
BENCHMARKS: dict[str, Callable[[Path], bool]] = {
    "iteration": iteration.run_benchmark,
    "hook": hook.run_benchmark,
    "proof-cost": proof_cost.run_benchmark,
    "sandbox": sandbox.run_benchmark,
    "checkout": checkout.run_benchmark,
    "plan": plan.run_benchmark,
    "surface": surface.run_benchmark,
    "fleet": fleet.run_benchmark,
    "fleet-scale": fleet_scale.run_benchmark,
    "scale": scale.run_benchmark,
    "growth": growth.run_benchmark,
    "peers": peers.run_benchmark,
    "crash": crash.run_benchmark,
    "ratchet-accuracy": ratchet_accuracy.run_benchmark,
    "pddl": pddl.run_benchmark,
}


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench", description="Run benchmarks. Exit 1 if one misses its target.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} (default: all)")
    names = parser.parse_args().names or list(BENCHMARKS)
    for name in names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark {name}; choose from {', '.join(BENCHMARKS)}")

    git_version = subprocess.check_output(["git", "--version"], text=True).strip()
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    print(f"{machine}, Python {platform.python_version()}, {git_version}")
    failed_names = []
    for name in names:
        print(f"\n{name}", flush=True)
        with isolate_environment() as directory:
            if not BENCHMARKS[name](directory):
                failed_names.append(name)
    print(f"\nMissed the target: {', '.join(failed_names)}" if failed_names else "\nEvery target is met.")
    return 1 if failed_names else 0


if __name__ == "__main__":
    sys.exit(main())
