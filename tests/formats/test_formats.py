"""Files in a stored format open in every later release. Never change the files in a numbered directory."""

import shutil
from pathlib import Path

import pytest

from orchestrator.planning.planners.decisions import read_decision
from orchestrator.system.git.repo import Repo
from tests.support.project import Project


@pytest.fixture
def project(tmp_path):
    project = Project.create(tmp_path, files=None)
    shutil.copytree(Path(__file__).with_name("1"), project.root, dirs_exist_ok=True)
    project.git("add", ".")
    project.git("commit", "-qm", "Add the format 1 files")
    return project


def test_state_file_keeps_counters_and_resumes(project):
    (loop,) = project.run_cli("status", "--json").json
    assert loop["stop_rule"] == "cap"
    assert loop["iteration"] == 2
    assert loop["cost_usd"] == 1.0

    project.run_cli("extend", "validate", "--cap", "3", "--reason", "once more")

    assert project.run_cli("resume", "--json").json["cost_usd"] == 1.5
    assert project.read_state().status == "done"
    assert project.run_cli("audit").exit_code == 0


def test_plan_keeps_history_and_decision(project):
    explanation = project.run_cli("plan", "explain", "b", "--json").json

    assert [step["author"]["kind"] for step in explanation["history"]] == ["planner", "person"]
    assert explanation["locked"] == ["priority"]
    decision_id = explanation["history"][0]["author"]["decision"]
    with Repo.discover(project.root) as repo:
        assert "Second" in str(read_decision(repo, f"plan/current/decisions/{decision_id}.json"))


def test_stored_surface_overlay_applies(project):
    (tool,) = project.run_cli("surface", "show", "pets.yml", "--json").json["tools"]

    assert tool["name"] == "add_pet"
    assert tool["description"] == "Add a pet. Changes data."
    assert tool["_meta"]["enabled"] is True
