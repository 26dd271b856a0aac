"""Commands for an orchestrator loop and an equivalent shell loop, and the timing of their agent calls."""

import subprocess
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp

from bench.timing import time_command
from tests.support.project import CHECK, COMMAND, Project

AGENT = "echo '# one more' >> calc.py"  # Editing a source file next to tests makes the ratchet run.

_SHELL_LOOP = """
i=0
while [ $i -lt "$3" ]; do
    i=$((i + 1))
    echo "Make the check pass." | sh -c "$1"
    sh -c "$2" >> progress.log 2>&1 && break
    git add --all
    git commit --quiet -m "Iteration $i"
done
"""


def build_orchestrator_command(iterations: int, check: str = CHECK) -> list[str]:
    limits = ["--cap", str(iterations), "--no-progress", str(iterations + 1)]
    return [COMMAND, "run", "--agent", AGENT, "--check", check, *limits]


def build_shell_loop_command(iterations: int, check: str = CHECK) -> list[str]:
    return ["sh", "-ec", _SHELL_LOOP, "loop", AGENT, check, str(iterations)]


def record_call_times(project: Project, command: list[str], expected_exit_code: int) -> list[float]:
    """Run `command`, return the timestamps of its launch and of each agent call, and reset `project` for reuse."""
    # The timestamps are the modification times of marker files, which the agent creates without a subprocess.
    marker_directory = Path(mkdtemp(dir=project.external_directory))
    (marker_directory / "launch").touch()
    recording_agent = f"{AGENT}; : > {marker_directory}/$$"
    time_command([recording_agent if arg == AGENT else arg for arg in command], project.root, expected_exit_code)
    subprocess.run([COMMAND, "close", "validate"], cwd=project.root, capture_output=True, check=False)
    project.git("rm", "-rq", "--ignore-unmatch", "plan/current/loop-state-validate.md")
    project.git("commit", "-qm", "Reset", "--allow-empty")
    return sorted(marker.stat().st_mtime for marker in marker_directory.iterdir())


def measure_call_intervals(project: Project, command: list[str], expected_exit_code: int) -> list[float]:
    """Run `command`, and return the seconds between consecutive agent calls."""
    call_times = record_call_times(project, command, expected_exit_code)[1:]
    return [end_time - start_time for start_time, end_time in pairwise(call_times)]
