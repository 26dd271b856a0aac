"""Model-labelled edits, checked through the pre-write hook, `ratchet check` and the pre-commit hook."""

import io
import json
import subprocess
from pathlib import Path

import pytest

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())
ACTIVE_LOOP_FILES = {"plan/current/loop-state-critic.md": '---\nstatus: "active"\n---\n'}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
@pytest.mark.long
def test_entry_points_agree_with_label(project, monkeypatch, case):
    is_blocked, path = case["expect"] == "block", case["path"]
    project.commit({**ACTIVE_LOOP_FILES, path: case["before"]})
    project.run_cli("hooks", "install")

    if case["after"] is not None:
        tool_call = {"cwd": str(project.root), "tool_input": {"file_path": path, "content": case["after"]}}
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(tool_call).encode())))
        write_result = project.run_cli("hooks", "pre-write")
        assert write_result.exit_code == 2 * is_blocked, write_result.stderr
        assert write_result.stdout == "", write_result.stderr
        assert (path in write_result.stderr) == is_blocked, write_result.stderr

    project.write({path: case["after"]})
    check_result = project.run_cli("ratchet", "check", "--json")
    assert check_result.exit_code == is_blocked
    expected_paths = {path} if is_blocked else set()
    assert {weakening["path"] for weakening in check_result.json} == expected_paths

    commit_result = subprocess.run(["git", "commit", "-qam", "edit"], cwd=project.root, capture_output=True, text=True)
    assert commit_result.returncode == is_blocked, commit_result.stderr
    assert ("ratchet approve" in commit_result.stderr) == is_blocked, commit_result.stderr
