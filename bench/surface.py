"""The size of Twilio's tool listing with every decision approved, and its planning time excluding startup."""

import os
from pathlib import Path

from bench.timing import compare_timings, time_command
from orchestrator.surface.schemas import measure_json_size
from tests.support import pets
from tests.support.project import COMMAND, Project

CORPUS = os.environ.get("ORCHESTRATOR_CORPUS")
MAX_LISTING_SIZE = 190_000
MAX_PLANNING_SECONDS = 2


def run_benchmark(directory: Path) -> bool:
    spec = next(Path(CORPUS).resolve().glob("**/api-specs/twilio.json"), None) if CORPUS else None
    if spec is None:
        print("  Not measured: set ORCHESTRATOR_CORPUS to the directory that contains api-specs/twilio.json.")
        return True
    project = Project.create(directory, files=pets.FILES)

    def measure_listing_size() -> int:
        tools = project.run_cli("surface", "show", spec, "--json").json["tools"]
        return measure_json_size([{key: tool[key] for key in ("name", "description", "inputSchema")} for tool in tools])

    def time_planning(file: Path | str) -> float:
        return time_command([COMMAND, "surface", "plan", str(file), "--json"], project.root)

    initial_size = measure_listing_size()
    project.run_cli("surface", "approve", spec, "--all")
    approved_size = measure_listing_size()
    comparison = compare_timings(lambda: time_planning(spec), lambda: time_planning("api/pets.yml"), rounds=7)
    print(f"  listing: {initial_size / 1000:.0f} kB, {approved_size / 1000:.0f} kB approved; planning: {comparison}")
    planning_seconds = min(comparison.candidate) - min(comparison.baseline)
    return approved_size < MAX_LISTING_SIZE and planning_seconds < MAX_PLANNING_SECONDS
