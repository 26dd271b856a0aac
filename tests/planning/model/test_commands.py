"""The model planner and planner plugins, tested through the `plan` commands."""

import json
import signal
import sys

import pytest

from orchestrator.planning.planners.decisions import DecisionKey
from orchestrator.planning.planners.registry import discover_planner_plugins
from tests.planning.model.support import TASK_A, TASK_B, build_draft
from tests.support.project import wait_for_exit
from tests.support.scripted_api import REPLY_USAGE, ScriptedApi, SendText

KEY = "0123456789abcdef" * 2
TOOL_CONFIG = "capabilities:\n  crm: {{input_schema: {{type: {}}}, sample: {{id: {}}}, sensitivity: internal}}\n"


class ScriptedModel:
    """A shell agent that prints a configurable reply and counts its calls."""

    def __init__(self, project):
        self.project = project
        self.command = (
            f'echo 1 >> "{project.external_directory}/agent-calls"; sh "{project.external_directory}/reply.sh"'
        )
        self.set_reply(build_draft(TASK_A, TASK_B))

    def set_reply(self, reply, extra_script=""):
        (self.project.external_directory / "reply.sh").write_text(f"cat <<'END'\n{reply}\nEND\n{extra_script}\n")

    @property
    def plan_new_args(self):
        return "plan", "new", "Limit the rate", "--planner", "model", "--agent", self.command

    @property
    def call_count(self):
        return len(self.project.read_calls())


@pytest.fixture
def model(project):
    return ScriptedModel(project)


def list_decision_files(project):
    return [path for path in project.git("ls-files").split() if "/decisions/" in path]


@pytest.mark.long
def test_repeated_request_is_replayed_until_an_input_changes(project, model):
    first_result = project.run_subprocess(*model.plan_new_args, "--json")
    assert [task["id"] for task in first_result.json["tasks"]] == ["a", "b"]
    clone_result = project.clone().run_subprocess(*model.plan_new_args, "--json")
    assert clone_result.json == first_result.json
    assert model.call_count == 1
    assert "Replayed" in clone_result.stderr
    assert project.run_cli(*model.plan_new_args, "--fresh").exit_code == 0
    assert model.call_count == 2
    assert project.run_cli(*model.plan_new_args, "--model", "other").exit_code == 0
    assert model.call_count == 3
    project.commit({"api.py": ""})
    assert project.run_cli(*model.plan_new_args).exit_code == 0
    assert model.call_count == 4
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("reply", "extra_script", "code"),
    [
        ("I would rather not.", "", "model-output-invalid"),
        (build_draft(TASK_A), "exit 1", "model-error"),
        (build_draft(TASK_A), """echo '{"blocked": "no"}' > "$ORCHESTRATOR_RESULT_FILE" """, "model-error"),
    ],
)
def test_failed_request_is_recorded_and_replayed(project, model, reply, extra_script, code):
    model.set_reply(reply, extra_script)
    for _ in range(2):
        result = project.run_cli(*model.plan_new_args)
        assert result.exit_code == 1
        assert model.call_count == 2
        assert code in result.stderr
    assert not (project.root / "plan/current/plan.yml").exists()


def test_decision_key_produces_hmac_id_and_is_not_exposed(project, model, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_DECISION_KEY", KEY[:31])
    assert "shorter than 32 bytes" in project.run_cli(*model.plan_new_args).stderr
    monkeypatch.setenv("ORCHESTRATOR_DECISION_KEY", KEY)
    model.set_reply(build_draft({**TASK_A, "name": KEY}))
    output = project.run_cli(*model.plan_new_args).text + project.clone().run_cli(*model.plan_new_args).text
    assert model.call_count == 1
    assert "compose-k" in list_decision_files(project)[0]
    assert KEY not in output + project.git("log", "--all", "--patch") + repr(DecisionKey(KEY.encode()))
    monkeypatch.setenv("ORCHESTRATOR_DECISION_KEY", KEY[::-1])
    assert project.run_cli(*model.plan_new_args).exit_code == 0
    assert model.call_count == 2


def test_exhausted_budget_is_not_retried_or_recorded(project, model):
    model.set_reply("No.", """echo '{"cost_usd": 2}' > "$ORCHESTRATOR_RESULT_FILE" """)
    assert project.run_cli(*model.plan_new_args, "--max-cost", "1").exit_code == 3
    assert model.call_count == 1
    assert list_decision_files(project) == []


def test_interrupt_after_streamed_task_records_no_decision(project, model):
    head = project.git("rev-parse", "HEAD")
    model.set_reply('{"tasks": [' + json.dumps(TASK_A), "exec sleep 60")
    child = project.start(*model.plan_new_args)
    assert any("+ a: A" in line for line in child.stderr)
    child.send_signal(signal.SIGINT)
    assert wait_for_exit(child).exit_code == 130
    assert model.call_count == 1
    assert project.git("rev-parse", "HEAD") == head
    assert project.git("status", "--porcelain") == ""


def test_split_changes_only_the_split_task(project, model):
    old_tasks = project.run_cli(*model.plan_new_args, "--json").json["tasks"]
    model.set_reply(
        build_draft({"id": "a"}, {"id": "b", "name": "Half"}, {"id": "c", "name": "Rest", "dependencies": ["b"]})
    )
    new_tasks = project.run_cli("plan", "revise", "split the second task", "--agent", model.command, "--json").json[
        "tasks"
    ]
    assert new_tasks[:2] == [old_tasks[0], {**old_tasks[1], "name": "Half"}]
    assert len(new_tasks) == 3
    assert model.call_count == 2


@pytest.mark.parametrize(
    ("tool_settings", "expected_message"), [(("array", 1), "schema has"), (("object", "one"), "changed shape")]
)
def test_drift_is_reported_and_repaired_with_one_call(project, model, tool_settings, expected_message):
    repair_args = ("plan", "revise", "--drift", "--agent", model.command)
    project.configure(TOOL_CONFIG.format("object", 1))
    model.set_reply(build_draft({**TASK_A, "metadata": {"toolIds": ["crm"]}}, TASK_B))
    assert "[internal] The summary." in project.run_cli(*model.plan_new_args).stderr
    project.configure(TOOL_CONFIG.format("object", 2))
    assert project.run_cli(*model.plan_new_args).exit_code == 0
    assert project.run_cli(*repair_args).exit_code == 0
    assert model.call_count == 1

    project.configure(TOOL_CONFIG.format(*tool_settings))
    model.set_reply(build_draft({"id": "a"}, {"id": "b"}))
    project.run_cli("plan", "revise", "something else", "--agent", model.command)
    result = project.run_cli("plan", "validate")
    assert result.exit_code == 1
    assert expected_message in result.stdout
    assert project.run_cli(*repair_args).exit_code == 0
    assert project.run_cli("plan", "validate").exit_code == 0
    assert model.call_count == 3


@pytest.mark.parametrize(("provider", "path"), [("anthropic", ""), ("openai", "/v1")])
def test_direct_model_plans_through_provider_sdk(project, provider, path):
    with ScriptedApi([SendText(build_draft(TASK_B)), SendText(build_draft(TASK_A, TASK_B))]) as api:
        project.configure(f"""
            agents:
              direct: {{use: {provider}, model: small, base_url: "{api.url}{path}", price: {{input: 1, output: 1}}}}
            planner: {{agent: direct, temperature: 0.5, max_tokens: 900}}
        """)
        result = project.run_cli("plan", "new", "Limit the rate")
        assert result.exit_code == 0
        assert project.run_cli("plan", "new", "Limit the rate").exit_code == 0
    first_request, retry_request = api.requests
    assert first_request.streamed is True
    assert first_request.body["temperature"] == 0.5
    assert first_request.body["max_tokens"] == 900
    assert "there is no such task" in retry_request.text
    assert "+ a: A" in result.stderr
    assert f"{REPLY_USAGE.total * 2:,} tokens" in result.stderr


PLUGIN_SOURCE = """
from orchestrator import PlanReport, PlanResult, Task, diff

class ExternalPlanner:
    {declaration}

    def compose(self, request, ctx):
        ctx.decide("external", request.goal, lambda scope: scope.ask("", "Plan.").text)
        plan = request.plan.model_copy(update={{"tasks": (Task(id="a", name="A", metadata={{"toolIds": ["crm"]}}),)}})
        return PlanResult(operations=tuple(diff(request.plan, plan)), report=PlanReport(planner="external"))
"""


@pytest.mark.parametrize(
    ("declaration", "flags", "expected_error", "call_count"),
    [
        ('reach = ("model", "crm")', (), "", 1),
        ('reach: tuple = ("model", "crm")', ("--tool", "git"), '"crm", which is denied', 0),
        ('reach = ("model", "payroll")', (), '"payroll", which is denied', 0),
        ('reach = ("model",)', (), '"crm", which it does not declare', 1),
        ('reach = tuple(["model"])', (), '"model", which it does not declare', 0),
        ("", (), '"model", which it does not declare', 0),
    ],
)
def test_plugin_is_limited_to_declared_reach(
    project, model, monkeypatch, request, declaration, flags, expected_error, call_count
):
    project.configure(TOOL_CONFIG.format("object", 1))
    files = {
        "plugin_package/__init__.py": "",
        "plugin_package/planner.py": PLUGIN_SOURCE.format(declaration=declaration),
        "external-1.dist-info/METADATA": "Name: external\nVersion: 1\n",
        "external-1.dist-info/entry_points.txt": (
            "[orchestrator.planners]\nexternal = plugin_package.planner:ExternalPlanner\n"
        ),
    }
    project.write({f"../site/{name}": text for name, text in files.items()})
    monkeypatch.syspath_prepend(project.external_directory / "site")
    discover_planner_plugins.cache_clear()
    request.addfinalizer(discover_planner_plugins.cache_clear)

    result = project.run_cli("plan", "new", "Go", "--planner", "external", "--agent", model.command, *flags)
    loaded_modules = [sys.modules.pop(name, None) for name in ("plugin_package", "plugin_package.planner")]
    assert bool(result.exit_code) == bool(expected_error)
    assert model.call_count == call_count
    assert expected_error in result.stderr
    assert any(loaded_modules) == ("denied" not in expected_error)
