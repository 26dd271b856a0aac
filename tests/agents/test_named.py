"""Named agents, prices, and adapters from other packages."""

import json

import pytest

from orchestrator.agents import registry
from orchestrator.agents.pricing import look_up_cost
from orchestrator.agents.protocol import Usage
from tests.support.project import CHECK, FIX_ALL, FIX_ONE, write_executable

REPORT_TOKENS = """echo '{"input_tokens": 1000000, "output_tokens": 100000}' > $RESULT"""

PLUGIN_SOURCE = """
from orchestrator import Adapter, Invocation, Usage

class Tiny(Adapter):
    program, install, login, reports_cost = "sh", "", "", True

    def invoke(self, request):
        return Invocation(["-c", ": > bugs; echo 42", *request.args])

    def read(self, line, transcript):
        transcript.add_usage("tiny-1", Usage(output_tokens=int(line), cost_usd=0.25))
        yield f"used {line} tokens"
"""


def test_named_agent_applies_model_args_env_and_price(project, monkeypatch):
    monkeypatch.setenv("OUTER_VALUE", "from-outside")
    script = f'echo "$ORCHESTRATOR_MODEL $* $PLAIN $SOME_KEY" | tee "$OUT/arguments"; {REPORT_TOKENS}; {FIX_ALL}'
    settings = {
        "use": project.create_agent(script),
        "model": "small",
        "args": ["--fast"],
        "env": {"PLAIN": "${OUTER_VALUE}", "SOME_KEY": "canary-key"},
        "price": {"input": 1, "output": 10},
    }
    project.write({"planifest-overrides/orchestrator.yml": json.dumps({"agents": {"cheap": settings}})})

    result = project.run_cli("run", "--check", CHECK, "--agent", "cheap", "--agent-arg", "two words", "--json")

    assert result.exit_code == 0
    assert result.json["cost_usd"] == 2
    assert project.wait_for_file("arguments") == "small --fast two words from-outside canary-key"
    assert "canary" not in result.text + project.git("log", "-p")


def test_unknown_price_stops_budget_until_configured(project):
    result = project.run(f"{REPORT_TOKENS}; {FIX_ONE}", "--model", "custom-model", "--max-cost", "50", "--json")
    assert result.json["stop_rule"] == "budget"
    assert result.json["cost_usd"] is None
    assert "`prices:`" in result.stderr

    project.configure("prices:\n  custom-model: {input: 2, output: 20}")
    project.run_cli("extend", "validate", "--reason", "priced")

    assert project.run_cli("resume", "--json").json["cost_usd"] == 8


def test_total_usage_is_not_priced_as_one_long_request():
    single_usage, total_usage = Usage(10_000, 2_000, 0, 500), Usage(1_000_000, 200_000, 0, 50_000)
    expected = 100 * look_up_cost("gpt-5.5", single_usage)

    assert look_up_cost("gpt-5.5", total_usage, is_single_request=False) == pytest.approx(expected, rel=1e-3)
    assert look_up_cost("gpt-5.5", total_usage) > 1.5 * expected


def test_named_agent_can_set_program_path(project):
    program = write_executable(project.external_directory / "pinned-claude", FIX_ALL)
    project.configure(f"agents:\n  pinned: {{use: claude, program: {program}}}")
    assert project.run_cli("run", "--check", CHECK, "--agent", "pinned").exit_code == 0


def test_direct_model_is_rejected_as_coding_agent(project):
    assert "cannot edit files" in project.run_cli("run", "--check", CHECK, "--agent", "openai:gpt-5.5").stderr


def test_adapter_registers_through_entry_point(project, tmp_path, monkeypatch, request):
    (tmp_path / "tiny_adapter.py").write_text(PLUGIN_SOURCE)
    (tmp_path / "tiny-1.dist-info").mkdir()
    (tmp_path / "tiny-1.dist-info/METADATA").write_text("Name: tiny\nVersion: 1\n")
    (tmp_path / "tiny-1.dist-info/entry_points.txt").write_text("[orchestrator.agents]\ntiny = tiny_adapter:Tiny\n")
    monkeypatch.syspath_prepend(tmp_path)
    registry.find_adapter_plugins.cache_clear()
    request.addfinalizer(registry.find_adapter_plugins.cache_clear)

    result = project.run_cli("run", "--check", CHECK, "--agent", "tiny", "--json")

    assert result.exit_code == 0
    assert result.json["cost_usd"] == 0.25
    assert "used 42 tokens" in result.stderr
