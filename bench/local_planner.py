"""Planning with a real model, streamed through the OpenAI SDK: `python -m bench.local_planner`.

Nothing is scripted, so it may fail. The exit code is 0 if the plan is valid and the same request then replays.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.local_model_server import serve_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GOAL = "add rate limiting to the API"
SERVER_ARGS = ("--threads", "1", "--repeat-penalty", "1.2")  # Without a penalty, it can repeat up to max_tokens.
ORCHESTRATOR = (sys.executable, "-m", "orchestrator")
CONFIG = """\
checks: {{tests: pytest -q}}
agents:
  local: {{use: openai, model: {model}, base_url: "{url}/v1", price: {{input: 0, output: 0}}}}
planner:
  agent: local
  temperature: 0.7
  max_tokens: 250
  attempts: 6
  system_prompt: Make two short tasks, with the ids "code" and "test".
"""
FILES = {
    "README.md": "# Notes\n\nA small HTTP API for notes. The routes are in api.py.\n",
    "api.py": "def list_notes():\n    return []\n",
    "test_api.py": "from api import list_notes\n\n\ndef test_starts_empty():\n    assert list_notes() == []\n",
}


def main() -> int:
    print(f"Serving {MODEL}. The first run downloads and converts it.", flush=True)
    with serve_model(MODEL, args=SERVER_ARGS) as server, TemporaryDirectory() as directory:
        root = Path(directory)
        config = CONFIG.format(model=server.model, url=server.url)
        _create_repo(root, {**FILES, "planifest-overrides/orchestrator.yml": config})
        if exit_code := _run_with_timestamps(root, "plan", "new", GOAL):
            return exit_code
        print((root / "plan/current/plan.yml").read_text(), flush=True)
        return _run_with_timestamps(root, "plan", "validate") or _run_with_timestamps(root, "plan", "new", GOAL)


def _create_repo(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    identity = (("config", "user.name", "Bench"), ("config", "user.email", "bench@example.invalid"))
    for args in (("init", "--quiet"), *identity, ("add", "."), ("commit", "--quiet", "-m", "Add notes")):
        subprocess.run(["git", *args], cwd=root, check=True)


def _run_with_timestamps(root: Path, *args: str) -> int:
    """Run orchestrator with `args`, and print each output line with its arrival time to show the streaming."""
    print("$ orchestrator", *args, flush=True)
    start_time = time.monotonic()
    with subprocess.Popen(
        [*ORCHESTRATOR, *args], cwd=root, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        for line in process.stdout or ():
            print(f"{time.monotonic() - start_time:6.1f} s  {line}", end="", flush=True)
    return process.returncode


if __name__ == "__main__":
    sys.exit(main())
