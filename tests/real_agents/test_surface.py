"""A real agent uses a surface's tools inside a loop."""

import shlex
import sys

import pytest

from tests.support import pets
from tests.support.scripted_api import CallTool, SendText

pytestmark = pytest.mark.agents


@pytest.mark.parametrize("flag", ["", "--sandbox"])
def test_claude_uses_a_surface_inside_a_loop(sandbox, api, flag):
    config = "surfaces:\n  pets: {spec: api/pets.yml, base_url: 'http://127.0.0.1:18473'}\n"
    sandbox.commit("Add the API", {**pets.FILES, "planifest-overrides/orchestrator.yml": config})
    sandbox.run_orchestrator("surface", "approve", "api/pets.yml", "--all").check_returncode()
    api.add_steps(
        CallTool("mcp__pets__list_pets", {"tags": ["good"]}),
        CallTool("ReadMcpResourceTool", {"server": "pets", "uri": "pets://pets/7"}),
        CallTool("mcp__pets__delete_pet", {"petId": 7}),
        *sandbox.script_shell("touch done"),
        SendText("Done."),
    )

    # Each command runs in its own network namespace, so the API must be started by the same command.
    python = shlex.quote(sys.executable)
    run_command = f"{python} -m orchestrator run --agent claude --check 'test -e done' {flag}"
    script = f"{python} {shlex.quote(pets.__file__)} 18473 & {run_command}; code=$?; kill $!; exit $code"
    result = sandbox.run("sh", "-c", script)

    assert result.returncode == 0, result.stderr
    assert all(part in api.requests[-1].text for part in ("/pets?tags=good", "/pets/7", "is not enabled"))
