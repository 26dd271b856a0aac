"""Tests of starting, terminating and resuming loops in the sandbox."""

import json
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from orchestrator.system.resources import get_data_directory
from tests.proof.test_runs import create_editable_project
from tests.runners.conftest import tools  # noqa: F401 (a fixture)
from tests.support.project import FIX_ALL, Project, is_alive, wait_for_exit, wait_until
from tests.support.suite import FIX, PYTEST, SUITE

pytestmark = pytest.mark.sandbox

HANGING_AGENT = (
    'setsid env -i sleep 600 & trap "echo 1 > $OUT/terminated; exit" TERM; echo 1 > "$OUT/ready"; sleep 600 & wait'
)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_no_descendant_outlives_runner(sandboxed_project, signal_number):
    runner = sandboxed_project.start(*sandboxed_project.build_sandbox_args(HANGING_AGENT))
    sandboxed_project.wait_for_file("output/ready")
    descendant_pids = [child.pid for child in psutil.Process(runner.pid).children(recursive=True)]

    runner.send_signal(signal_number)
    wait_for_exit(runner)

    wait_until(lambda: not any(map(is_alive, descendant_pids)), timeout_seconds=10)
    assert (sandboxed_project.output_directory / "terminated").exists() == (signal_number == signal.SIGINT)


def test_timeout_lets_agent_handle_sigterm(sandboxed_project):
    assert sandboxed_project.run(HANGING_AGENT, "--timeout", "2s").exit_code == 3
    assert sandboxed_project.read_state().last_record.call.outcome == "timeout"
    assert (sandboxed_project.output_directory / "terminated").exists()


def test_resumed_loop_stays_in_sandbox(sandboxed_project):
    assert (
        sandboxed_project.run(f'[ $ORCHESTRATOR_ITERATION = 1 ] || {{ touch "$HOME/out"; {FIX_ALL}; }}').exit_code == 3
    )
    sandboxed_project.run_cli("extend", "validate", "--cap", "2", "--reason", "once more")

    assert sandboxed_project.run_subprocess("resume", "--json").json["sandbox"]
    assert sandboxed_project.read_state().status == "done"
    assert not (Path.home() / "out").exists()
    assert "in the sandbox" in sandboxed_project.read_state_text()


def test_plan_tasks_run_concurrently_in_sandbox(sandboxed_project):
    tasks = [{"id": name, "name": name, "check": f"test -e {name}"} for name in "ab"]
    sandboxed_project.write({"plan/current/plan.yml": json.dumps({"id": "p", "goal": "Both", "tasks": tasks})})

    result = sandboxed_project.run_subprocess(
        "plan", "run", "--sandbox", "--jobs", "2", "--json", "--agent", "touch ~/out || touch $ORCHESTRATOR_TASK"
    )

    assert result.exit_code == 0, result.text
    assert result.json["proof"] == "proven"


def test_pipeline_reviewers_service_and_probes_run_in_sandbox(sandboxed_project):
    demo = get_data_directory("templates") / "demo/pipeline"
    shutil.copytree(demo / "project", sandboxed_project.root, dirs_exist_ok=True)
    sandboxed_project.git("add", "--all")
    sandboxed_project.git("commit", "-qm", "Add the brief")
    agent, reviewer = (f"python -B {demo / name}" for name in ("maker.py", "reviewer.py"))
    flags = ("--agent", agent, "--reviewer", reviewer, "--check", "python -m unittest", "--sandbox", "--json")

    while (result := sandboxed_project.run_subprocess("pipeline", "run", "brief.md", *flags)).exit_code == 4:
        assert sandboxed_project.run_cli("approve").exit_code == 0, result.text

    assert result.exit_code == 0, result.text
    assert result.json["proof"] == "proven"
    assert result.json["sandbox"] is True
    (report,) = sandboxed_project.root.glob("plan/_archive/*/verification-report.md")
    assert report.read_text().count("| verified |") == 3


def test_init_and_verify_detect_working_sandbox(sandboxed_project):
    assert "set `sandbox: files`" in sandboxed_project.clone().run_cli("init").stdout
    assert sandboxed_project.run_cli("init", "--sandbox", "--agent", "true", "--check", "true").exit_code == 0
    assert "\nsandbox: true" in sandboxed_project.read("planifest-overrides/orchestrator.yml")
    assert sandboxed_project.run_cli("verify").exit_code == 0


GO_TEST = (
    'package calc\n\nimport "testing"\n\nfunc TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Fail()\n\t}\n}\n'
)
NODE_TEST = "require('node:test')('adds', () => require('node:assert').equal(require('./calc.js')(2, 3), 5));\n"
RUST_SOURCE = "pub fn add(a: i32, b: i32) -> i32 { a - b }\n#[test]\nfn adds() { assert_eq!(add(2, 3), 5); }\n"
PROJECTS = {
    "npm test": {
        "calc.js": "module.exports = (a, b) => a - b;\n",
        "calc.test.js": NODE_TEST,
        "package.json": '{"scripts": {"test": "node --test"}}',
    },
    "go test ./...": {
        "calc.go": "package calc\n\nfunc Add(a, b int) int { return a - b }\n",
        "calc_test.go": GO_TEST,
        "go.mod": "module calc\n\ngo 1.21\n",
    },
    "cargo test": {
        "src/lib.rs": RUST_SOURCE,
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
        ".gitignore": "target\nCargo.lock\n",
    },
}


@pytest.mark.parametrize("check", PROJECTS)
def test_real_test_runner_proves_fix_in_sandbox(sandboxed_project, check):
    sandboxed_project.commit(PROJECTS[check])

    result = sandboxed_project.run(f"sed -i 's/a - b/a + b/' {next(iter(PROJECTS[check]))}", check=check)

    assert result.exit_code == 0, result.text
    assert result.json["proof"] == "proven"
    assert "add" in result.json["evidence"][0].lower()


def test_editable_install_is_proven_in_sandbox(project_per_checkout, monkeypatch):
    project = create_editable_project(project_per_checkout.external_directory / "editable", monkeypatch, SUITE)
    args = project_per_checkout.build_sandbox_args(f"cd src; {FIX}", check=PYTEST)

    assert Project.run_subprocess(project, *args).json["proof"] == "proven"
