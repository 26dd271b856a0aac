"""Tests of the default `files` sandbox, with a stand-in for an agent program."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from tests.sandbox.conftest import run_http_server
from tests.sandbox.test_access import build_get_command
from tests.support.project import FIX_ALL, prepend_to_path, write_executable

pytestmark = [pytest.mark.sandbox, pytest.mark.usefixtures("no_user_config")]

CHECK = "sh check.sh"


@pytest.fixture
def install_claude(project, monkeypatch):
    def install(script, reply="Done."):
        event = json.dumps({"type": "result", "subtype": "success", "result": reply, "total_cost_usd": 0.01})
        program = write_executable(project.external_directory / "bin/claude", f"{script}\nprintf '%s\\n' '{event}'")
        prepend_to_path(monkeypatch, program.parent)

    return install


def run_claude(project, *flags, check=CHECK):
    return project.run_subprocess("run", "--agent", "claude", "--check", check, "--json", *flags)


def write_home_file(name, text):
    path = Path.home() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("flags", [(), ("--finish",)])
def test_agent_program_has_network_but_not_user_files(project, install_claude, flags):
    notes = write_home_file("notes", "original")
    write_home_file(".ssh/id", "needle")
    with run_http_server() as port:
        install_claude(f"echo new > ~/notes; ! grep needle ~/.ssh/id && {build_get_command(port)} && {FIX_ALL}")
        result = run_claude(project, *flags)

    assert result.exit_code == 0, result.text
    assert result.json["sandbox"] is True
    assert notes.read_text() == "original"
    assert f"The sandbox denied a write to {notes}. To allow it, add `--sandbox-write {notes}`." in result.stderr


def test_write_and_hide_flags_apply_by_default(project, install_claude):
    notes = write_home_file("notes", "original")
    write_home_file("diary/today", "needle")
    install_claude(f"echo new > ~/notes; ! grep -r needle ~/diary && {FIX_ALL}")

    result = run_claude(project, "--sandbox-write", "~/notes", "--sandbox-hide", "~/diary")

    assert result.exit_code == 0, result.text
    assert notes.read_text() == "new\n"


def test_plan_tasks_are_sandboxed_by_default(project, install_claude):
    install_claude("touch ~/outside; touch $ORCHESTRATOR_TASK")
    tasks = [{"id": name, "name": name, "check": f"test -e {name}"} for name in "ab"]
    project.write({"plan/current/plan.yml": json.dumps({"id": "p", "goal": "Both", "tasks": tasks})})

    result = project.run_subprocess("plan", "run", "--agent", "claude", "--json")

    assert result.exit_code == 0, result.text
    assert result.json["sandbox"] is True
    assert not (Path.home() / "outside").exists()


def test_planner_program_is_sandboxed_by_default(project, install_claude):
    install_claude("touch ~/outside ~/output/called")
    output_directory = write_home_file("output/keep", "").parent
    project.configure("agent: 'true'\ncheck: 'true'\nplanner: {agent: claude}")

    result = project.run_subprocess("plan", "new", "Add a feature", "--sandbox-write", str(output_directory))

    assert (output_directory / "called").exists(), result.text
    assert not (Path.home() / "outside").exists()


def test_reviewer_program_is_sandboxed_beside_unconfined_shell_command(project, install_claude):
    install_claude("touch ~/reviewer", reply='{"verdict": "approve"}')
    flags = ("--agent", f"touch ~/coder; {FIX_ALL}", "--reviewer", "claude", "--second-opinion")

    result = project.run_subprocess("run", "--check", CHECK, "--json", *flags)

    assert result.json["proof"] == "proven", result.text
    assert result.json["sandbox"] is False
    assert (Path.home() / "coder").exists()
    assert not (Path.home() / "reviewer").exists()


def test_denied_write_of_baseline_check_costs_no_call(project, install_claude):
    install_claude(FIX_ALL)
    directory = write_home_file(".linter/config", "").parent
    check = f"touch ~/.linter/cache && {CHECK}"

    result = run_claude(project, check=check)

    assert result.exit_code == 2
    assert f"`--sandbox-write {directory}`" in result.stderr
    assert project.read("bugs") != ""
    assert run_claude(project, "--sandbox-write", str(directory), check=check).exit_code == 0


def test_denied_write_of_subsequent_check_stops_loop_until_extended(project, install_claude):
    install_claude(FIX_ALL)
    write_home_file(".linter/config", "")

    result = run_claude(project, check=f"{CHECK} && touch ~/.linter/cache")

    assert result.json["stop_rule"] == "blocked"
    assert result.json["iteration"] == 1
    assert "`--sandbox-write ~/.linter`" in result.stderr
    assert project.run_cli("extend", "validate", "--no-sandbox", "--reason", "It needs its cache.").exit_code == 0
    assert project.run_subprocess("resume").exit_code == 0


def test_agent_that_fails_on_denied_write_is_called_once(project, install_claude):
    write_home_file(".tool/config", "")
    install_claude("touch ~/.tool/state || exit 1")

    result = run_claude(project)

    assert result.json["iteration"] == 1
    assert "`--sandbox-write ~/.tool`" in result.stderr


def test_start_failure_names_no_sandbox(project, install_claude):
    install_claude("echo 'cannot start' >&2; exit 1")

    assert "`--no-sandbox`" in run_claude(project, "--cap", "1").stderr


def test_private_cache_is_writable_and_has_installed_tools(project, install_claude):
    browser = write_home_file(".cache/ms-playwright/chromium-1/chrome", "needle")
    install_claude(f'echo new > "$XDG_CACHE_HOME/ms-playwright/chromium-1/chrome"; {FIX_ALL}')
    check = f'mkdir -p "$XDG_CACHE_HOME/linter" && grep -q needle "$XDG_CACHE_HOME"/ms-playwright/*/chrome && {CHECK}'

    result = run_claude(project, check=check)

    assert result.exit_code == 0, result.text
    assert browser.read_text() == "needle"
    assert not (Path.home() / ".cache/linter").exists()


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go on PATH")
def test_go_builds_offline_from_downloaded_module(project, install_claude, monkeypatch):
    module_text = "module example.test/lib\n"
    versions_directory = write_home_file("go/pkg/mod/cache/download/example.test/lib/@v/v1.0.0.mod", module_text).parent
    with zipfile.ZipFile(versions_directory / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.test/lib@v1.0.0/go.mod", module_text)
        archive.writestr("example.test/lib@v1.0.0/lib.go", "package lib\n")
    project.commit(
        {
            "go.mod": "module app\n\ngo 1.20\n\nrequire example.test/lib v1.0.0\n",
            "app.go": 'package app\n\nimport _ "example.test/lib"\n',
        }
    )
    for name, value in {"GOPROXY": "off", "GOSUMDB": "off", "GOFLAGS": "-mod=mod -modcacherw"}.items():
        monkeypatch.setenv(name, value)
    install_claude(FIX_ALL)

    result = run_claude(project, check=f"go build ./... && {CHECK}")

    assert result.exit_code == 0, result.text
    assert not (Path.home() / "go/pkg/mod/example.test").exists()
