"""The toggle that applies to a resumed loop."""

import pytest

from orchestrator.state.definition import LoopContext
from tests.support.project import FIX_ALL

TOGGLES = "planifest-overrides/loop-toggles.yml"
STOP_ONCE = f"[ $N = 1 ] && orchestrator stop || {FIX_ALL}"


def finish_loop(project, name):
    assert project.run(FIX_ALL, "--id", name).exit_code == 0
    project.commit({"bugs": "again\n"})


@pytest.fixture(params=["this release", "the first release"])
def arming_release(request, monkeypatch):
    if request.param == "the first release":
        monkeypatch.setattr("orchestrator.application.run.build_name_context", lambda *_: LoopContext())


@pytest.mark.usefixtures("arming_release")
@pytest.mark.parametrize(("toggle", "exit_code"), [("issue", 0), ("issue-12", 2)])
def test_number_in_explicit_id_is_part_of_toggle_name(project, toggle, exit_code):
    finish_loop(project, "issue")
    project.run(STOP_ONCE, "--id", "issue-12")
    project.commit({TOGGLES: f"{toggle}: off\n"})

    assert project.run_cli("resume", "issue-12").exit_code == exit_code


@pytest.mark.long
def test_explicit_id_with_next_number_ignores_base_toggle(project):
    finish_loop(project, "issue")
    project.commit({TOGGLES: "issue: off\n"})
    project.run(STOP_ONCE, "--id", "issue-2")

    assert project.run_cli("resume", "issue-2").exit_code == 0


@pytest.mark.usefixtures("arming_release")
@pytest.mark.parametrize("name", ["lint", "issue-12"])
def test_numbered_loop_uses_toggle_of_base_name(project, name):
    finish_loop(project, name)
    project.run(STOP_ONCE, "--id", name)
    project.commit({TOGGLES: f"{name}: off\n"})

    result = project.run_cli("resume", f"{name}-2")

    assert result.exit_code == 2
    assert f'"{name}" is off' in result.stderr
