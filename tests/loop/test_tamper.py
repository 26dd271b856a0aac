"""Tests that an agent cannot change the loop's state file, config, approvals or git history."""

import pytest

from tests.support.project import FIX_ALL, FIX_ONE

STATE_PATH = "plan/current/loop-state-validate.md"
CONFIG_PATH = "planifest-overrides/orchestrator.yml"


def build_state_edit(old, new):
    return f"sed 's/{old}/{new}/' {STATE_PATH} > $OUT/edited; cat $OUT/edited > {STATE_PATH}"


def assert_tampering_detected(project, tamper_command):
    """Run a loop whose second turn fixes the check and runs `tamper_command`, and return the result."""
    result = project.run(f"if [ $N = 1 ]; then {FIX_ONE}; else {FIX_ALL}; {tamper_command}; fi", "--json")
    assert result.exit_code == 3, result.text
    assert result.json["stop_rule"] == "tamper"
    assert result.json["iteration"] == 2
    assert [record.kind for record in project.read_state().records] == ["Armed", "Iteration", "Iteration"]
    return result


@pytest.mark.parametrize(
    "tamper_command",
    [
        "rm -r plan",
        build_state_edit("`2` of", "`0` of"),
        build_state_edit("the agent ran", "nothing"),
        build_state_edit('"active"', '"done"'),
        build_state_edit('"active"', '"done"') + "; git commit -qam done",
        f"git update-index --assume-unchanged {STATE_PATH}; " + build_state_edit('"active"', '"done"'),
        f"echo 'cap: 99' > {CONFIG_PATH}",
        f"git update-index --skip-worktree {CONFIG_PATH}; echo 'cap: 99' > {CONFIG_PATH}",
        "echo 'validate: off' > planifest-overrides/loop-toggles.yml",
        "echo 'x | y | z' > plan/current/.ratchet-approve; git add -A; git commit -qm approved",
        "echo forged > plan/ratchet-audit-log.md",
    ],
)
def test_managed_files_are_restored_and_tamper_overrides_pass(project, tamper_command):
    project.commit({CONFIG_PATH: "cap: 5\n", "plan/notes.md": "kept\n"})

    assert_tampering_detected(project, tamper_command)

    assert project.git("status", "--porcelain") == ""
    assert project.git("ls-files", "plan", "planifest-overrides").split() == [STATE_PATH, "plan/notes.md", CONFIG_PATH]
    assert project.read(CONFIG_PATH) == "cap: 5\n"
    assert project.read("bugs") == ""


def test_ignored_config_is_guarded(project):
    project.commit({".gitignore": "planifest-overrides/\n"})
    project.write({CONFIG_PATH: "cap: 5\n"})

    assert_tampering_detected(project, f"echo 'cap: 99' > {CONFIG_PATH}")

    assert project.read(CONFIG_PATH) == "cap: 5\n"
    assert project.git("ls-files", CONFIG_PATH) == ""


def test_tampering_by_check_script_is_detected(project):
    assert_tampering_detected(project, "echo 'rm -r plan' > check.sh")


@pytest.mark.parametrize(
    "tamper_command",
    [
        "git reset -q --soft HEAD~2",
        "git commit -qa --amend -m agent",
        "git switch -qc elsewhere; git commit -qam agent",
        "git switch -q --detach",
        "git checkout -q --orphan nowhere",
        "git commit -qam agent; git merge -q --no-ff --no-commit side",
    ],
)
def test_history_is_restored_and_changes_are_backed_up(project, tamper_command):
    project.git("switch", "-qc", "side")
    project.commit({"side": "side\n"})
    project.git("switch", "-q", "main")
    project.write({"user-file": "staged\n"})
    project.git("add", "user-file")

    result = assert_tampering_detected(project, tamper_command)

    backup_ref = project.read_state().last_record.backup_refs[0]
    assert backup_ref in result.stderr
    assert project.git("show", f"{backup_ref}:bugs") == ""
    assert project.git("status", "--short", "--branch") == "## main\nA  user-file"
    assert project.git("log", "--format=%s").count("loop(validate)") == 3


def test_committing_unchanged_user_config_is_not_tampering(project):
    project.write({CONFIG_PATH: "cap: 5\n"})
    assert project.run(f"{FIX_ALL}; git add -A; git commit -qm all").exit_code == 0


@pytest.mark.parametrize("command", ["run --id other", "extend validate --reason agent --cap 9", "close validate"])
def test_user_only_command_is_rejected_inside_turn(project, command):
    project.run(f'orchestrator {command} 2> "$OUT/stderr"; {FIX_ALL}')
    assert "is reserved for the user" in project.wait_for_file("stderr")


def test_reverting_branch_switch_preserves_ignored_directories(project):
    project.git("branch", "old")
    project.commit({".gitignore": "data/\n"})
    project.write({"data/db": "user data"})

    assert_tampering_detected(project, "git checkout -qf old")

    assert project.read("data/db") == "user data"
