"""The cost of a proof: the number of check runs in addition to those of the same loop with `--no-proof`."""

from pathlib import Path
from tempfile import mkdtemp

from tests.support.project import Project
from tests.support.suite import FIX, PYTEST, SUITE, TESTS

ADD_TEST = f"printf '\\n\\ndef test_more():\\n    assert add(2, 2) == 4\\n' >> {TESTS}"
# Each scenario has an agent script and the maximum number of extra check runs.
SCENARIOS = {
    "a fix": (FIX, 2),
    "a fix that changes a test file": (f"{FIX}; {ADD_TEST}", 3),
    "a turn that fails": (ADD_TEST, 0),
}


def run_benchmark(directory: Path) -> bool:
    meets_targets = True
    for name, (agent, max_extra_runs) in SCENARIOS.items():
        extra_runs = _count_check_runs(directory, agent) - _count_check_runs(directory, agent, "--no-proof")
        print(f"  {name}: {extra_runs} more runs of the check; the target is {max_extra_runs}")
        meets_targets &= extra_runs <= max_extra_runs
    return meets_targets


def _count_check_runs(directory: Path, agent: str, *flags: str) -> int:
    project = Project.create(Path(mkdtemp(dir=directory)), files=SUITE)
    run_log = project.external_directory / "runs"
    project.run(agent, "--cap", "1", *flags, check=f"echo run >> {run_log}; {PYTEST}")
    return len(run_log.read_text().split())
