"""The rules that check the state of earlier runs."""

from orchestrator.planning.planners.decisions import DecisionKey, serialize_decision
from orchestrator.state.definition import LoopDefinition
from orchestrator.state.layout import DECISIONS_DIRECTORY, get_state_path
from orchestrator.state.records import Record
from orchestrator.state.runlog import RunLog
from orchestrator.system import locks
from tests.preflight.conftest import assert_finding

TASKS = "[{id: a, name: A}]"


def arm_loop(project, loop="validate", kind="run", **annotations):
    definition = LoopDefinition(loop, loop_type=kind, agent="sh agent.sh", check=("sh check.sh",))
    log = RunLog.from_armed_record(Record("Armed", "now", definition=definition, annotations=annotations))
    front_matter = f"---\nformat: 1\nstatus: active\nchain: {log.head_hash}\n---\n"
    project.commit({get_state_path(loop): f"{front_matter}\n## Run Log\n\n{log.text}## Escalation Context\n"})


def test_active_loop_is_compared_with_the_config(project, run_rule):
    arm_loop(project)
    assert_finding(run_rule("replay-safety", "cap: 3"), None)
    assert_finding(run_rule("replay-safety", "cap: 9"), "warning: keeps its committed cap")


def test_unsupported_formats_are_errors(project, run_rule):
    project.commit({get_state_path("new"): "---\nformat: 3\n---\n", f"{DECISIONS_DIRECTORY}/d.json": '{"format": 7}'})
    findings = run_rule("replay-safety")
    assert_finding(findings, "error: has format 3")
    assert_finding(findings, "error: has format 7")


def test_decision_key_must_not_change_during_plan(project, run_rule, monkeypatch):
    key = DecisionKey(b"a" * 32)
    project.commit(serialize_decision(f"compose-{key.compute_digest(1)}", {}, key))
    assert_finding(run_rule("replay-safety", tasks=TASKS), "warning: is not set")
    monkeypatch.setenv("ORCHESTRATOR_DECISION_KEY", "a" * 32)
    assert_finding(run_rule("replay-safety"), None)
    monkeypatch.setenv("ORCHESTRATOR_DECISION_KEY", "b" * 32)
    assert_finding(run_rule("replay-safety"), "error: has changed")
    assert_finding(run_rule("replay-safety", tasks="[{id: a, name: A, done: true}]"), None)


def test_active_loop_requires_runner_and_git_hook(project, run_rule):
    arm_loop(project)
    assert_finding(run_rule("suspension-safety"), "warning: no runner")
    assert_finding(run_rule("suspension-safety"), "warning: no git hook is installed")
    project.run_cli("hooks", "install")
    with locks.hold_lock(project.root / ".git/orchestrator", "validate"):
        assert_finding(run_rule("suspension-safety"), None)
    project.git("config", "core.hooksPath", "elsewhere")
    assert_finding(run_rule("suspension-safety"), "warning: core.hooksPath points elsewhere")


def test_gate_that_cannot_be_approved_is_reported(project, run_rule):
    arm_loop(project, "pipeline", "pipeline", gate="P0", shown="other files")
    assert_finding(run_rule("suspension-safety"), "warning: the gate P0 cannot be approved")
    project.git("config", "--global", "--unset", "user.email")
    assert_finding(run_rule("suspension-safety"), "warning: git has no user identity")


def test_external_state_file_requires_cap(project, run_rule):
    front_matter = "---\nstatus: active\n---\n"
    assert_finding(run_rule("resource-compat", files={get_state_path("x"): front_matter}), "error: states no cap")
    assert_finding(
        run_rule("resource-compat", files={get_state_path("x"): front_matter + "| Iteration | 1 of 3 |\n"}), None
    )
