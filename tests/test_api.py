"""The Python API's `Loop`, and the package's exports."""

import pytest

import orchestrator
from orchestrator import Attempt, Finding, Loop, OrchestratorError


def list_bugs(turn):
    return [Finding(line) for line in (turn.root / "bugs").read_text().split()]


def fix_first_bug(turn):
    (turn.root / "bugs").write_text("\n".join(finding.summary for finding in turn.findings[1:]))
    return Attempt(cost_usd=0.5)


def run_crashing_loop(project):
    with pytest.raises(ZeroDivisionError):
        Loop(id="custom", act=lambda _: 1 / 0, observe=list_bugs).run(project.root)


def test_python_loop_runs_until_done(project):
    result = Loop(id="custom", act=fix_first_bug, observe=list_bugs, cap=4).run(project.root)

    assert result.status == "done"
    assert result.iteration == 3
    assert result.cost_usd == 1.5
    assert result.path.read_text() == project.read_state_text("custom")
    assert project.git("status", "--porcelain") == ""


def test_exception_in_act_propagates_and_counts_as_iteration(project):
    run_crashing_loop(project)

    result = Loop(id="custom", act=fix_first_bug, observe=list_bugs, cap=9).run(project.root)

    assert result.stop_rule == "cap"
    assert result.iteration == 3


def test_resume_command_rejects_python_loop(project):
    run_crashing_loop(project)

    assert "is a python loop" in project.run_cli("resume").stderr


def test_loop_rejects_zero_cap(project):
    with pytest.raises(OrchestratorError, match="cap must be above zero"):
        Loop(id="custom", act=fix_first_bug, observe=list_bugs, cap=0).run(project.root)


def test_every_export_resolves():
    for name in orchestrator.__all__:
        assert getattr(orchestrator, name).__name__ == name
