"""Record the output of the real agent programs, for the adapter tests.

Usage: `python -m tests.real_agents.capture [AGENT...]`. A recording is a text file with these sections: `== printed`,
where each line starts with its file descriptor; `== exit`; and one section for each file that the adapter reads
afterwards.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.real_agents.recipes import RECIPES
from tests.real_agents.sandbox import Sandbox
from tests.support.scripted_api import Fail, ScriptedApi, SendText, Step

OUTPUT = Path(__file__).resolve().parents[1] / "agents/output"
ANSWER = "It subtracted.\nNow it adds."
# Each program's quota messages, quoted by a model that is only discussing them.
RATE_LIMIT_TALK = "\n".join(
    [
        "The client now survives these:",
        *["litellm.RateLimitError: Rate limit exceeded", "Retrying in 0.2 seconds..."] * 4,
        "Model gpt-4o has hit a token limit!",
        "unexpected status 401 Unauthorized: Invalid API key",
        "API Error: 429 Too Many Requests. You have hit your usage limit, try again in 5 minutes.",
    ]
)


def _script_edit(sandbox: Sandbox) -> list[Step]:
    return sandbox.script_edit("calc.py", "    return a - b", "    return a + b")


def _script_fix(sandbox: Sandbox) -> list[Step]:
    *tool_steps, last_step = _script_edit(sandbox)
    return (
        [SendText(f"{last_step.text}\n{ANSWER}")]
        if isinstance(last_step, SendText)
        else [*tool_steps, last_step, SendText(ANSWER)]
    )


def _script_late_failure(sandbox: Sandbox) -> list[Step]:
    initial_steps = sandbox.script_shell("true") if sandbox.recipe.script_shell else [SendText("Show me notes.txt")]
    return [*initial_steps, Fail(429, forever=True)]


CASES: dict[str, Callable[[Sandbox], list[Step]]] = {
    "fix": _script_fix,
    "talk": lambda _: [SendText(RATE_LIMIT_TALK)],
    "late-429": _script_late_failure,
    "400": lambda _: [Fail(400, forever=True)],
    "401": lambda _: [Fail(401, forever=True)],
    "429": lambda _: [Fail(429, forever=True)],
    "500": lambda _: [Fail(500, forever=True)],
}


def capture_case(agent: str, case: str) -> None:
    with TemporaryDirectory() as root, ScriptedApi() as api, closing(Sandbox(Path(root), agent, api)) as sandbox:
        sandbox.commit("Add calc", {"calc.py": "def add(a, b):\n    return a - b\n", "notes.txt": "None.\n"})
        api.add_steps(*CASES[case](sandbox))
        reply = sandbox.call_adapter("Make add() in calc.py add.")
        # Omit Node's stack traces.
        output_lines = (line for line in reply["lines"] if not line.startswith("2     at "))
        sections = {
            "printed": "\n".join(output_lines),
            "exit": json.dumps(reply["code"]),
            **dict(_collect_files(sandbox)),
        }
        text = "".join(f"== {name}\n{body.rstrip()}\n" for name, body in sections.items())
        text = text.replace(root, "/scratch").replace(str(sandbox.program.parents[2]), "/tools")
        text = text.replace(re.sub(r"\W", "-", root), "-scratch").replace(api.url, "http://127.0.0.1")
        (OUTPUT / agent).mkdir(parents=True, exist_ok=True)
        (OUTPUT / agent / f"{case}.txt").write_text(text, encoding="utf-8")
        print(agent, case, reply["outcome"], f"{len(api.requests)} requests", reply["error"], flush=True)


def _collect_files(sandbox: Sandbox) -> Iterator[tuple[str, str]]:
    """Yield the files that an adapter reads, without the programs' prompts, which are long and third-party text."""
    for file in sandbox.call_directory.glob("aider-e*"):
        prompts = r"^(?:SYSTEM|USER|-------).*\n(?:(?!LLM RESPONSE).*\n)*"
        yield f"calls/{file.name}", re.sub(prompts, "", file.read_text(), flags=re.M)
    for file in sandbox.home.glob(".codex/sessions/*/*/*/*.jsonl"):
        entries = [json.loads(line) for line in file.read_text().splitlines()]
        retained_entries = [
            entry | {"payload": {key: value for key, value in entry["payload"].items() if len(str(value)) < 250}}
            for entry in entries
            if entry["type"] in ("session_meta", "turn_context", "token_usage_record")
        ]
        yield f"home/{file.relative_to(sandbox.home)}", "\n".join(map(json.dumps, retained_entries))


if __name__ == "__main__":
    for agent_name in sys.argv[1:] or RECIPES:
        for name in CASES:
            capture_case(agent_name, name)
