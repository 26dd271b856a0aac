"""The installed pre-write hook, invoked as an agent invokes it, compared with `node -e 0`."""

import json
import shlex
from pathlib import Path

from bench.timing import compare_timings, time_command
from tests.support.project import CHECK, Project
from tests.support.suite import PLAN, SUITE, TESTS

ROUNDS = 31
MAX_IDLE_RATIO = 0.3
MAX_RUNNING_RATIO = 2
WRITES = {
    "a source file": ("calc.py", SUITE["calc.py"] + "\n# One more line\n"),
    "a test": (TESTS, SUITE[TESTS] + "\n# One more line\n"),
    "a plan": (PLAN, SUITE[PLAN] + "\n# One more line\n"),
}
AGENT = 'echo > "$OUT/calling"; while [ ! -e "$OUT/measured" ]; do sleep 1; done; orchestrator stop'


def run_benchmark(directory: Path) -> bool:
    project = Project.create(directory)
    project.commit(SUITE)
    project.run_cli("hooks", "install", "--agent", "claude")

    idle_ratio = _measure_hook(project, "no loop active", *WRITES["a test"])
    runner = project.start("run", "--agent", project.create_agent(AGENT), "--check", CHECK)
    project.wait_for_file("calling")
    running_ratios = [_measure_hook(project, f"during a run, {name}", *write) for name, write in WRITES.items()]
    (project.external_directory / "measured").touch()
    runner.wait()
    for name, write in WRITES.items():
        _measure_hook(project, f"while the loop is paused, {name}", *write)
    print(f"  The targets are {MAX_IDLE_RATIO}x with no loop active, and {MAX_RUNNING_RATIO}x during a run.")
    return idle_ratio <= MAX_IDLE_RATIO and max(running_ratios) <= MAX_RUNNING_RATIO


def _measure_hook(project: Project, label: str, path: str, content: str) -> float:
    """Time the hook for a write of `content` to `path`, and return the ratio to the baseline."""
    command = json.loads(project.read(".claude/settings.json"))["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    call_file = project.external_directory / "call.json"
    call_file.write_text(json.dumps({"cwd": str(project.root), "tool_input": {"file_path": path, "content": content}}))
    hook_command = ["sh", "-c", f"exec < {shlex.quote(str(call_file))}; {command}"]
    comparison = compare_timings(
        lambda: time_command(hook_command, project.root),
        lambda: time_command(["node", "-e", "0"], project.root),
        ROUNDS,
    )
    print(f"  {label}: {comparison}", flush=True)
    return comparison.ratio
