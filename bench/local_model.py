"""A loop in which a real model fixes a bug: `python -m bench.local_model`.

Aider drives SmolLM2 under llama-server. Nothing is scripted, so it may fail; the exit code is that of the loop.
"""

import json
import shlex
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.local_model_server import ModelServer, serve_model
from tests.real_agents.sandbox import ORCHESTRATOR, Sandbox

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
CONTEXT_TOKENS = 8192
CHECK = f"{shlex.quote(sys.executable)} -B -m pytest -q -p no:cacheprovider"
GOAL = "Fix is_leap in dates.py. A year divisible by 100 is a leap year only if it is also divisible by 400."

FILES = {
    "dates.py": "def is_leap(year):\n    return year % 4 == 0\n",
    "test_dates.py": """\
from dates import is_leap


def test_ordinary_years():
    assert is_leap(2024)
    assert not is_leap(2023)


def test_centuries():
    assert is_leap(2000)
    assert not is_leap(1900)
""",
}


def main() -> int:
    print(f"Serving {MODEL}. The first run downloads and converts it.", flush=True)
    with (
        serve_model(MODEL, context_tokens=CONTEXT_TOKENS, args=["--n-predict", "512"]) as server,
        TemporaryDirectory() as root,
        closing(Sandbox(Path(root), "aider", server)) as sandbox,
    ):
        _configure_aider(server, sandbox)
        sandbox.commit("Add dates", FILES)
        sandbox.git("tag", "start")
        start_time = time.monotonic()
        limits = ("--cap", "3", "--timeout", "10m")
        process = sandbox.start(ORCHESTRATOR, "run", GOAL, "--check", CHECK, "--agent", "aider", *limits)
        assert process.stderr
        for line in process.stderr:
            print(line, end="", flush=True)
        print(process.communicate()[0])
        print(sandbox.git("diff", "start", "HEAD", "--", ".", ":!plan") or "No change was committed.")
        print(f"{'Fixed' if process.returncode == 0 else 'Not fixed'}, in {time.monotonic() - start_time:.0f} s.")
        return process.returncode


def _configure_aider(server: ModelServer, sandbox: Sandbox) -> None:
    model = f"openai/{server.model}"
    # Without an entry for the model, Aider tries to download a price list.
    metadata = {model: {"litellm_provider": "openai", "mode": "chat", "max_input_tokens": CONTEXT_TOKENS}}
    (sandbox.home / ".aider.model.metadata.json").write_text(json.dumps(metadata))
    sandbox.environment |= {
        "AIDER_MODEL": model,
        "AIDER_WEAK_MODEL": model,
        "AIDER_EDIT_FORMAT": "whole",  # A model this small cannot follow a diff format.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }


if __name__ == "__main__":
    sys.exit(main())
