"""Helpers for the demo's scripted coding agent and reviewer."""

import json
import os
import signal
import time
from pathlib import Path

LOOP_ID = os.environ["ORCHESTRATOR_LOOP"]
PLAN_DIRECTORY = Path("plan/current")


def write_file(path: Path | str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def replace_in_file(path: Path | str, old: str, new: str) -> None:
    write_file(path, Path(path).read_text().replace(old, new))


def write_result(**result: object) -> None:
    write_file(os.environ["ORCHESTRATOR_RESULT_FILE"], json.dumps({"cost_usd": 0.1, **result}))


def kill_runner_once(phase: str) -> None:
    """Kill the runner on the first call for `phase`, if `$DEMO_KILLS` is set.

    The demo writes the runner's process id to `$DEMO_KILLS/runner`, and restarts the runner when it is killed.
    """
    directory = os.environ.get("DEMO_KILLS")
    if directory and not Path(directory, phase).exists():
        Path(directory, phase).touch()
        os.kill(int(Path(directory, "runner").read_text()), signal.SIGKILL)
        time.sleep(600)  # The restarted runner terminates this orphan process.
