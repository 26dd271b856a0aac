"""Claude Code's adapter inside a loop."""

import json

from tests.support.project import CHECK, prepend_to_path, write_executable


def test_escalation_names_denied_tool(project, monkeypatch):
    event = {"type": "result", "result": "Done.", "total_cost_usd": 0.5, "permission_denials": [{"tool_name": "Edit"}]}
    write_executable(project.external_directory / "bin" / "claude", f"echo '{json.dumps(event)}'")
    prepend_to_path(monkeypatch, project.external_directory / "bin")

    result = project.run_cli("run", "--check", CHECK, "--agent", "claude")

    assert result.exit_code == 3
    assert "the agent was denied Edit" in result.stdout
