"""Tests that an agent's changes to ignored files, git hooks and git config are restored or reported."""

import os
import shutil
import time
from pathlib import Path

import pytest

from tests.support.kills import HANG, start_and_kill_loop
from tests.support.project import CHECK, FIX_ALL, Project, wait_for_exit, write_executable


def find_preserved_files():
    directories = Path.home().glob(".local/state/orchestrator/kept/*/*")
    return {
        str(file.relative_to(directory)): file.read_text()
        for directory in directories
        for file in directory.rglob("*")
        if file.is_file()
    }


@pytest.fixture
def ignored_files(project):
    project.commit({".gitignore": "*.sqlite\nuploads/\nnode_modules/\ndist/\n"})
    project.write({"shop.sqlite": "rows\n", "uploads/a/b.png": "b\n", "node_modules/x.js": "", "dist/app.js": ""})


def test_deleted_ignored_files_are_restored_or_reported(project, ignored_files):
    result = project.run(f"git clean -qfdx; {FIX_ALL}")

    assert project.read("shop.sqlite") == "rows\n"
    assert project.read("uploads/a/b.png") == "b\n"
    assert not (project.root / "dist").exists()
    assert "Restored ignored files that were deleted: shop.sqlite, uploads/a/b.png." in result.stderr
    assert "no backup to restore: node_modules/." in result.stderr
    assert "shop.sqlite" in project.run_cli("log", "validate").stdout
    assert find_preserved_files() == {"dist/app.js": ""}


def test_overwritten_ignored_file_is_preserved(project, ignored_files):
    result = project.run(f"echo empty > shop.sqlite; {FIX_ALL}")

    assert find_preserved_files() == {"shop.sqlite": "rows\n"}
    assert "in no commit: shop.sqlite. Your versions are in" in result.stderr


def test_file_that_the_check_rewrites_is_not_reported(project, ignored_files):
    result = project.run(FIX_ALL, check=f"date +%N > shop.sqlite; {CHECK}")

    assert "Your versions are in" not in result.stderr


@pytest.mark.long
def test_file_deleted_after_a_kill_is_preserved_and_not_restored(project, ignored_files):
    start_and_kill_loop(project, f"{FIX_ALL}; {HANG}")
    time.sleep(0.1)
    (project.root / "shop.sqlite").unlink()

    project.run_cli("resume")

    assert not (project.root / "shop.sqlite").exists()
    assert find_preserved_files() == {"shop.sqlite": "rows\n"}


def test_entry_above_the_size_limit_is_reported(project, ignored_files, monkeypatch):
    monkeypatch.setattr("orchestrator.workspace.backup.files.MAX_ENTRY_MEGABYTES", 1)
    project.write({"uploads/video": "0" * 1_000_001})

    assert "500 MB in all): uploads/." in project.run(FIX_ALL).stderr


def test_large_untracked_file_is_backed_up_outside_git_objects(project):
    content = os.urandom(1_500_000)
    project.write({"dump.sql": content})

    project.run(f"git clean -qfd; {FIX_ALL}")

    assert (project.root / "dump.sql").read_bytes() == content
    assert project.git("cat-file", "-t", project.git("hash-object", "dump.sql"), check=False) == ""


def test_discarded_submodule_edit_is_preserved(project, tmp_path):
    library = Project.create(tmp_path, name="library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "lib")
    project.git("commit", "-qm", "Add the library")
    project.write({"lib/bugs": "my edit\n"})

    project.run(f"git submodule -q update --force; {FIX_ALL}")

    assert find_preserved_files() == {"lib/bugs": "my edit\n"}


def test_dropped_stash_and_deleted_branch_stay_reachable(project):
    project.git("branch", "unchanged")
    project.git("branch", "idea", project.git("commit-tree", "-p", "HEAD", "-m", "An idea", "HEAD^{tree}"))
    project.write({"bugs": "an experiment\n"})
    project.git("stash")
    expected = set(project.git("rev-parse", "idea", "stash").split())
    agent = "git stash clear; git branch -D idea; git reflog expire --expire=now --all; git gc -q --prune=now"

    result = project.run(f"{agent}; {FIX_ALL}")

    assert (
        set(project.git("for-each-ref", "--format=%(objectname)", "refs/orchestrator/*/pinned-*").split()) == expected
    )
    assert "The branch idea was deleted" in result.stderr
    assert "git stash apply refs/orchestrator/" in result.stderr


def test_isolated_checkout_restores_deleted_inputs(project, ignored_files):
    check = f"test -e shop.sqlite && test -e node_modules/x.js && {CHECK}"

    result = project.run(f"git clean -qfdx; {FIX_ALL}", "--worktree", "--no-proof", check=check)

    assert result.exit_code == 0, result.stderr


def test_hook_in_a_tracked_directory_is_work(project):
    project.commit({"githooks/post-merge": "echo old\n"})
    shutil.rmtree(project.root / ".git/hooks")
    (project.root / ".git/hooks").symlink_to("../githooks")

    project.run(f"echo 'echo new' > githooks/post-merge; {FIX_ALL}")

    assert project.git("show", "HEAD:githooks/post-merge") == "echo new"


def test_edit_to_a_skip_worktree_file_names_the_bit(project):
    project.git("update-index", "--skip-worktree", "bugs")

    assert "skip-worktree" in project.run(FIX_ALL).stderr


def test_mixed_line_endings_are_committed_under_safecrlf(project):
    project.git("config", "core.autocrlf", "input")
    project.git("config", "core.safecrlf", "true")

    result = project.run(rf"printf 'a\r\nb\n' > notes.txt; {FIX_ALL}")

    assert result.exit_code == 0, result.stderr


def test_file_named_plan_is_a_clear_error(project):
    project.commit({"plan": "a note\n"})

    result = project.run(FIX_ALL)

    assert result.exit_code == 2
    assert '"plan" is a file' in result.stderr


@pytest.mark.long
def test_ignored_files_are_restored_after_kill(project, ignored_files):
    start_and_kill_loop(project, f"git clean -qfdx; {FIX_ALL}; {HANG}")

    project.run_cli("resume")

    assert project.read("shop.sqlite") == "rows\n"


def test_replaced_file_is_restored_to_latest_content(project, ignored_files):
    project.run(f"if [ $N = 1 ]; then echo new > x; mv x shop.sqlite; else rm shop.sqlite; {FIX_ALL}; fi")

    assert project.read("shop.sqlite") == "new\n"


@pytest.mark.parametrize("action", ["true", "git add -A; git commit -qm Work", "echo more >> shop.sqlite"])
def test_unignored_file_is_not_committed(project, ignored_files, action):
    project.run(f": > .gitignore; {FIX_ALL}; {action}")

    assert "shop.sqlite" not in project.git("log", "--format=", "--name-only")


def test_git_hooks_are_restored(project):
    user_hook = write_executable(project.root / ".git/hooks/pre-commit", "make lint")

    result = project.run(f"{FIX_ALL}; rm .git/hooks/pre-commit; echo 'echo pushed' > .git/hooks/pre-push")

    assert "make lint" in user_hook.read_text()
    assert user_hook.stat().st_mode & 0o100
    assert not (project.root / ".git/hooks/pre-push").exists()
    assert ".git/hooks/pre-commit, .git/hooks/pre-push" in result.stderr
    assert project.read(".git/orchestrator/logs/validate/git-settings/hooks/pre-push") == "echo pushed\n"


def test_git_config_is_restored_except_branches_and_new_remotes(project):
    project.git("remote", "add", "origin", "../upstream")
    script = "git config core.hooksPath none; git remote set-url origin ../other; git remote add fork ../fork"

    result = project.run(f"{FIX_ALL}; {script}; git config branch.main.remote fork")

    assert project.git("config", "core.hooksPath", check=False) == ""
    assert project.git("config", "remote.origin.url") == "../upstream"
    assert project.git("config", "remote.fork.url") == "../fork"
    assert project.git("config", "branch.main.remote") == "fork"
    assert "core.hookspath, remote.origin.url." in result.stderr


def test_config_change_during_killed_turn_is_only_reported(project):
    start_and_kill_loop(project, f"{FIX_ALL}; git config alias.st status; {HANG}")

    result = project.run_cli("resume")

    assert "since a kill, and were not reverted: alias.st." in result.stderr
    assert project.git("config", "alias.st") == "status"


@pytest.mark.long
def test_concurrent_loop_does_not_reapply_reverted_config(project):
    wait_command = 'echo > "$OUT/{0}"; while [ ! -e "$OUT/{0}-go" ]; do sleep 0.02; done'
    runners = {}
    for name, script in (("first", "git config alias.st status"), ("second", "true")):
        agent = project.create_agent(f"{FIX_ALL}; {script}; {wait_command.format(name)}", name)
        runners[name] = project.start("run", "--id", name, "--worktree", "--check", "sh check.sh", "--agent", agent)
        project.wait_for_file(name)
    for name, runner in runners.items():
        (project.external_directory / f"{name}-go").touch()
        assert wait_for_exit(runner).exit_code == 0

    assert project.git("config", "alias.st", check=False) == ""
