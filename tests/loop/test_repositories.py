"""Tests of uncommitted user changes, unusual repository layouts and git configurations."""

import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.project import FILES, FIX_ALL, FIX_ONE, Project, write_executable


def assert_fixes_cleanly(project):
    result = project.run(f"{FIX_ONE}; echo $N > 'new $N é [x]*.txt'")
    assert result.exit_code == 0, result.text
    assert project.git("show", "HEAD:new $N é [x]*.txt") == "3"
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("git_command", ["", "git add -A", "git reset -q"])
def test_staged_and_untracked_changes_are_preserved(project, git_command):
    project.commit({"partial": "1\n", "deleted": "1\n"})
    project.write({"partial": "2\n", "staged": "new\n", "deleted": None})
    project.git("add", "partial", "staged")
    project.write({"partial": "3\n", "untracked": "user data\n"})
    initial_status = project.git("status", "-s")
    unstaged_diff = project.git("diff")
    staged_diff = project.git("diff", "--cached")

    assert project.run(f"{FIX_ONE}; {git_command}").exit_code == 0
    assert project.git("status", "-s") == initial_status
    assert project.git("diff") == unstaged_diff
    assert project.git("diff", "--cached") == staged_diff


def test_dirty_file_is_backed_up_before_agent_edits_it(project):
    project.write({"bugs": "staged\n"})
    project.git("add", "bugs")
    project.write({"bugs": "on disk\n"})

    result = project.run(FIX_ALL)

    backup_ref = project.read_state().last_record.backup_refs[0]
    assert f"including your uncommitted edits: bugs. Your versions are at {backup_ref}" in result.stderr
    assert project.git("show", f"{backup_ref}:bugs") == "on disk"
    assert project.git("show", f"{backup_ref}^2:bugs") == "staged"


def test_deletions_renames_symlinks_and_modes_are_committed(project):
    project.commit({"old": "1\n", "directory/file": "1\n", "leaf": "1\n"})
    project.write({"untracked": "user data\n"})
    script = "git mv old new; rm -r directory untracked leaf; echo 1 > directory; mkdir leaf; echo 1 > leaf/file"

    assert project.run(f"{script}; ln -s new link; chmod +x check.sh; {FIX_ALL}").exit_code == 0
    assert project.git("status", "--porcelain") == ""


def test_loop_runs_in_repository_without_commits(tmp_path):
    project = Project.create(tmp_path, files=None)
    project.write(FILES)

    assert project.run(FIX_ONE).exit_code == 0
    assert project.git("status", "--porcelain") == "?? check.sh"


@pytest.mark.parametrize(
    "setup_command",
    [
        "git switch -q --detach",
        "echo plan/ > .git/info/exclude",
        "git update-index --index-version 4",
        "git update-index --split-index",
        "git config core.autocrlf true; git config core.safecrlf false",
        "git config status.showUntrackedFiles no",
        "mkdir a b; touch a/1 b/1; git add .; git commit -qm more; git sparse-checkout set a",
        "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib",
    ],
)
def test_loop_runs_with_unusual_git_configuration(project, setup_command):
    subprocess.run(setup_command, shell=True, cwd=project.root, check=True)
    assert_fixes_cleanly(project)
    assert project.read_state().status == "done"


def test_loop_runs_with_sha256_and_spaces_in_path(tmp_path):
    assert_fixes_cleanly(Project.create(tmp_path, "--object-format=sha256", name="mon dépôt"))


def test_loop_runs_in_linked_worktree_and_submodule(project):
    project.git("worktree", "add", "-q", "../linked")
    assert_fixes_cleanly(Project(project.external_directory / "linked", project.external_directory))
    project.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(project.clone().root), "sub")
    assert_fixes_cleanly(Project(project.root / "sub", project.external_directory))


def test_state_file_with_crlf_and_bom_resumes(project):
    project.run(f"{FIX_ONE}; [ $N != 1 ] || orchestrator stop")
    project.write(
        {project.read_state().path: b"\xef\xbb\xbf" + project.read_state_text().replace("\n", "\r\n").encode()}
    )

    result = project.run_cli("resume")

    assert result.exit_code == 0
    assert project.read_calls() == [1, 2, 3]
    assert "Restored" not in result.stderr


def test_run_outside_repository_suggests_git_init(tmp_path):
    result = Project(tmp_path, tmp_path).run("true")
    assert result.exit_code == 2
    assert "git init" in result.stderr


def test_missing_git_identity_is_rejected_without_config_change(project):
    (Path.home() / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    config = project.read(".git/config")

    result = project.run("true")

    assert result.exit_code == 2
    assert project.read_calls() == []
    assert project.read(".git/config") == config
    assert "user.name" in result.stderr


def test_merge_in_progress_is_rejected(project):
    project.write({".git/MERGE_HEAD": project.git("rev-parse", "HEAD")})
    assert "git merge --abort" in project.run("true").stderr


@pytest.mark.long
def test_transient_index_lock_is_awaited(project):
    project.write({".git/index.lock": ""})
    threading.Timer(1, (project.root / ".git/index.lock").unlink).start()
    assert project.run(FIX_ALL).exit_code == 0


def test_persistent_index_lock_is_reported_and_not_removed(project, monkeypatch):
    monkeypatch.setattr("orchestrator.system.git.command.LOCK_TIMEOUT_SECONDS", 0.2)
    project.write({".git/index.lock": ""})

    result = project.run(FIX_ALL)

    assert result.exit_code == 2
    assert project.read_calls() == []
    assert project.git("status", "-s") == ""
    assert ".git/index.lock" in result.stderr
    assert (project.root / ".git/index.lock").exists()


@pytest.mark.parametrize("signer", ["exit 1", "sleep 600"])
def test_failing_or_hanging_signer_is_detected_before_any_call(project, monkeypatch, signer):
    monkeypatch.setattr("orchestrator.system.git.repo.SIGNING_TIMEOUT_SECONDS", 0.5)
    project.git("config", "commit.gpgsign", "true")
    project.git("config", "gpg.program", str(write_executable(project.external_directory / "gpg", signer)))

    result = project.run(FIX_ALL)

    assert result.exit_code == 2
    assert project.read_calls() == []
    assert "signing" in result.stderr


def test_commits_are_signed_when_signing_is_configured(project):
    if not shutil.which("ssh-keygen"):
        pytest.skip("needs ssh-keygen")
    key = project.external_directory / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    for name, value in {"commit.gpgsign": "true", "gpg.format": "ssh", "user.signingkey": str(key)}.items():
        project.git("config", name, value)

    assert project.run(FIX_ALL).exit_code == 0
    assert "BEGIN SSH SIGNATURE" in project.git("cat-file", "commit", "HEAD")


@pytest.mark.parametrize("is_enabled", [False, True])
def test_user_hooks_run_only_when_enabled(project, is_enabled):
    project.configure(f"run_git_hooks: {is_enabled}")
    write_executable(project.root / ".git/hooks/prepare-commit-msg", f"touch {project.external_directory}/ran")

    assert project.run(FIX_ALL).exit_code == 0
    assert (project.external_directory / "ran").exists() == is_enabled


@pytest.mark.long
def test_worktree_run_does_not_change_user_checkout(project):
    head = project.git("rev-parse", "HEAD")
    flags = ("--worktree", "--setup", f"echo once >> {project.external_directory}/setups", "--json")
    script = f"{FIX_ONE}; [ $N != 1 ] || orchestrator stop"

    assert project.run(script, *flags).exit_code == 4
    assert project.run_cli("status", "--json").json[0]["iteration"] == 1
    assert project.run_cli("resume").exit_code == 0

    assert project.git("rev-parse", "HEAD") == head
    assert project.git("status", "-s") == ""
    assert project.git("show", "orchestrator/validate:bugs") == ""
    assert project.wait_for_file("setups") == "once"
    assert project.run(script, *flags).json["id"] == "validate-2"


def test_worktree_loop_resumes_after_directory_is_deleted(project):
    args = project.build_run_args(f"{FIX_ONE}; [ $N != 1 ] || orchestrator stop", "--worktree", "--json")
    shutil.rmtree(Path(project.run_cli(*args).json["path"]).parents[2])

    assert project.run_cli(*args).exit_code == 0
    assert project.read_calls() == [1, 2, 3]


def test_files_unignored_by_agent_are_not_committed(project):
    project.commit({".gitignore": "cfg/\n.env\n"})
    project.write({"cfg/key": "user data", ".env": "user data"})

    assert project.run(f"{FIX_ALL}; : > .gitignore; touch cfg/new").exit_code == 0
    assert project.git("ls-files", "cfg", ".env") == "cfg/new"


def test_uncommitted_outputs_are_reported(project):
    script = f"{FIX_ALL}; echo good > made; git init -q inner; touch inner/file"

    result = project.run(script, check="test -e made || touch made; sh check.sh")

    assert "because the check generated them: made" in result.stderr
    assert "nested repositories: inner" in result.stderr


def test_user_changes_discarded_by_agent_are_backed_up(project):
    project.write({"notes": "user data"})

    assert "discarded or committed your uncommitted edits to notes" in project.run(f"{FIX_ALL}; rm notes").stderr
    assert project.git("show", f"{project.read_state().last_record.backup_refs[0]}:notes") == "user data"
